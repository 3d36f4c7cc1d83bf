"""Batch connectors that misbehave."""

from torch import distributed


def only_on_the_leader(config, spaces):
    def connector(batch):
        if distributed.get_rank():
            raise MemoryError("out of room")
        return batch

    return connector
