"""What only a run on Kubernetes needs."""
