"""Every feature's speed, beside its bare cost."""
