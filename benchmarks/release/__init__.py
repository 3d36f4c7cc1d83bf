"""This tree against an earlier release, taking turns on the same work."""
