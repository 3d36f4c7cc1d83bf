"""The program that imports the learner on behalf of `Standby`, and runs it when it is told to.

Its arguments are the learner's package and the descriptor of a connection.
"""

import importlib
import io
import json
import os
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from pronk.host.allocator import lasting_objects, reuse_freed_memory
from pronk.host.gpus import name_usable_gpus
from pronk.host.resources import limit_threads


def stand_by(package: str, launcher: Connection) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC reads this when it is imported.
    limit_threads(1)  # The learner raises this once it has its flags.
    reuse_freed_memory()
    with lasting_objects():
        program = importlib.import_module(f"{package}.main")
        with suppress(Exception):  # The learner will meet the same error, and report it.
            importlib.import_module(f"{package}.incarnation")

    with launcher:
        try:
            while "ask" in (order := json.loads(launcher.recv_bytes())):
                launcher.send_bytes(json.dumps(name_usable_gpus()).encode())
        except (EOFError, OSError):  # The launcher has gone.
            return
    os.environ.update(order["variables"])
    sys.argv[1:] = order["flags"]
    sys.stdin = io.TextIOWrapper(io.BytesIO(order["stdin"].encode()))
    program.main()


if __name__ == "__main__":
    stand_by(sys.argv[1], Connection(int(sys.argv[2])))
