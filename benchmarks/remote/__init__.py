"""What it costs to have the environments in clients."""
