"""The order in which a local run starts, so that its slow imports overlap."""

import random
from collections.abc import Callable
from typing import TYPE_CHECKING

from pronk.local.probe import probing
from pronk.local.request import Request
from pronk.local.standby import standing_by

if TYPE_CHECKING:
    from pronk.runs.ending import Ending


def launch(make_request: Callable[[], Request]) -> "Ending":
    """Plans a run and trains it. `make_request` is called once the children are starting."""
    with standing_by() as standby:
        with probing() as probe:
            state = random.getstate()  # Importing rich draws from the caller's generator.
            from pronk.local.planning import plan_run
            from pronk.local.running import run_plan

            random.setstate(state)
            request = make_request()
            plan = plan_run(request, probe, standby.gpus)
        return run_plan(request, plan, standby)
