"""The networks: inputs, encoders, recurrent cores, heads and action distributions."""
