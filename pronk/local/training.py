"""`pronk.train`: a whole run on this machine."""

import os
import random
import sys
from collections.abc import Mapping
from typing import Any

from pronk.local.probe import probing
from pronk.local.request import Request
from pronk.service.security import Security


def train(
    what: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    *,
    resume_from: str | None = None,
    listen: str | None = None,
    advertise: str | None = None,
    security: Security | None = None,
    metrics_port: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains until a stop condition, and returns what result.json holds, with `run_dir` added.

    However it ends, no process is left, and an interrupted learner first saves a checkpoint.
    The environment is imported and made only in child processes.

    Args:
        what: a preset, a YAML file, an environment id, or a run directory to resume.
        overrides: changes to the config, by dotted key or as nested mappings.
        run_dir: a folder or a URL; a run that is already there is resumed. By default, in runs/.
        resume_from: `best` or a checkpoint's name, to rewind the run to.
        listen: `HOST:PORT` for actors on other machines; the weight store takes the next port.
        advertise: the host by which those actors reach this machine, if `listen` doesn't say.
        security: the token and TLS files for `listen`; by default `PRONK_TOKEN` or a new token.
        metrics_port: the first of consecutive ports for Prometheus metrics; by default, any.
        quiet: show only warnings, and no progress.

    Raises:
        InputError: the config, the environment or the run directory is at fault.
        RunError: the run failed.
    """
    options = resume_from, listen, advertise, security, metrics_port, quiet
    request = Request(what, overrides or {}, os.fspath(run_dir or ""), *options)
    with probing() as probe:
        # These take as long to import as the probe takes to start, so the two overlap.
        state = random.getstate()  # Importing rich draws from the caller's generator.
        from pronk.local.planning import plan_run
        from pronk.local.running import run_plan

        random.setstate(state)
        plan = plan_run(request, probe)
    ending = run_plan(request, plan)
    if ending.was_finished and not quiet:
        print(ending.lines()[0], file=sys.stderr)
    return ending.result
