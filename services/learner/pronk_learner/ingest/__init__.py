"""From actors to batches: registration, actors' streams, flow control and batching.

service.py receives the gRPC calls and passes chunks to intake.py. That drives the flow control in
credit.py, and sharder.py splits each full batch among the ranks.
"""
