"""From batches to updates: prefetching, the device and the trainer."""
