"""The prioritised replay buffer."""
