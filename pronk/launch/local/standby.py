"""A learner's process that imports torch while the launcher is still planning the run.

That import is the longest part of a launch. This module is also the program of that process.
"""

import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from pronk.host import gpus
from pronk.host.allocator import lasting_objects, reuse_freed_memory
from pronk.host.resources import limit_threads
from pronk.launch.local.helpers import Helper, answer_requests, connect_to_launcher, helping
from pronk.launch.processes import Service


class Standby:
    """The waiting process, and the group that the run's other services will join."""

    def __init__(self, helper: Helper) -> None:
        self.group = helper.group
        self._helper = helper

    @cached_property
    def gpus(self) -> list[str]:
        """The names of the GPUs that torch can use. If there is a driver, it waits for torch."""
        try:
            return list(self._helper.ask("name_usable_gpus")) if gpus.may_have_gpu() else []
        except EOFError:
            raise self._helper.service.error() from None

    def become_learner(self, flags: Sequence[str], config: bytes) -> Service:
        """Runs the learner with the group's current variables, as `group.start` would."""
        self._helper.tell("finish", flags, self.group.variables, config.decode())
        return self._helper.service

    def dismiss(self) -> None:
        self._helper.service.process.kill()
        self._helper.service.process.wait()


@contextmanager
def standing_by() -> Iterator[Standby]:
    with helping("learner", __name__, "pronk_learner") as helper:
        yield Standby(helper)


def _stand_by(package: str) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC reads this when it is imported.
    limit_threads(1)  # The learner raises this once it has its flags.
    reuse_freed_memory()
    with connect_to_launcher() as launcher:
        with lasting_objects():
            program = importlib.import_module(f"{package}.main")
            with suppress(Exception):  # The learner will meet the same error, and report it.
                importlib.import_module(f"{package}.incarnation")
        order = answer_requests(launcher, gpus)
    if order:
        flags, variables, config = order
        os.environ.update(variables)
        sys.argv[1:] = flags
        sys.stdin = io.TextIOWrapper(io.BytesIO(config.encode()))
        program.main()


if __name__ == "__main__":
    _stand_by(sys.argv[1])
