"""From actors to batches: registration, actors' streams, flow control and batching."""
