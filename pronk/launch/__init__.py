"""Starts runs: on this machine, on a Kubernetes cluster, or many of them in a sweep."""
