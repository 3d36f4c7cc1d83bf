"""An actor whose environments are in clients. Start reading at loop.py."""
