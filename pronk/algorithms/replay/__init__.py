"""The prioritised replay buffer, and the base class of the algorithms that use it."""
