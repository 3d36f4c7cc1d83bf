"""Makes sure that no other live environment of the run has the `env_index` of one of this actor's.

The learner gives a slot to a new actor once it has lost touch with the previous one, which may
still be alive. On the same machine, a lock shows that for certain. Between machines, the previous
actor closes its environments when it has been out of touch for a while, and the new one waits a
little longer than that.
"""

import errno
import logging
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pronk_actor.learner_link import LearnerLink, Registration

log = logging.getLogger(__name__)

_SECONDS_OUT_OF_TOUCH = 15.0


class SlotTakenError(Exception):
    """Another process on this machine has environments with the slot's indexes."""


@contextmanager
def holding_indexes(learner: LearnerLink, registration: Registration) -> Iterator[None]:
    if seconds := registration.slot_free_in_seconds:
        log.info("waiting %.0f seconds for another actor to close its environments", seconds)
        time.sleep(seconds)
    learner.most_seconds_out_of_touch = _SECONDS_OUT_OF_TOUCH
    with socket.socket(socket.AF_UNIX) as lock:
        if sys.platform == "linux":  # An abstract socket needs no disk, and ends with its process.
            try:
                lock.bind(f"\0pronk-{registration.identity.run[:64]}-{registration.slot}")
            except OSError as error:
                raise SlotTakenError if error.errno == errno.EADDRINUSE else error from None
        yield
