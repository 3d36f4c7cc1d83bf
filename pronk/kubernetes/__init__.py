"""Programs that are needed only on Kubernetes."""
