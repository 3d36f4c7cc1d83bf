"""Runs on a Kubernetes cluster, driven from the user's machine through Helm and kubectl."""
