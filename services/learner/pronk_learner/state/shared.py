"""The three objects that nearly every part of the learner needs."""

from typing import NamedTuple

from pronk_learner.state.events import EventStream
from pronk_learner.state.progress import RunProgress
from pronk_learner.state.supervisor import Supervisor


class SharedState(NamedTuple):
    progress: RunProgress
    events: EventStream
    supervisor: Supervisor
