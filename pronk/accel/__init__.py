"""Everything that only makes torch code faster: graphs, int8, fast layers and private kernels.

The maths uses `layers`, `private` and `recording`, and knows nothing of the tracer. The services
make graphs with `captured` or `tracer`, and run them with `session`, which needs no torch.
"""
