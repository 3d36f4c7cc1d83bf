"""The weight store: the newest weights, in memory, served by long poll."""
