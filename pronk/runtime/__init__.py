"""What the three services have in common as programs: flags, logs, servers and channels."""
