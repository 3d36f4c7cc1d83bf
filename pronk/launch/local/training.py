"""`pronk.train`: a whole run on this machine."""

import os
import random
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from pronk.config.callables import callers_objects
from pronk.errors import InputError
from pronk.launch.local.probe import probing
from pronk.launch.local.standby import standing_by
from pronk.runtime.security import Security

if TYPE_CHECKING:
    from pronk.launch.local.callbacks import Callback
    from pronk.launch.local.planning import Request
    from pronk.runs.ending import Ending
    from pronk.runs.records import Result


def launch(make_request: Callable[[], "Request"]) -> "Ending":
    """Plans a run and trains it. `make_request` is called once the children are starting."""
    with standing_by() as standby, ExitStack() as stack:
        with probing() as probe:
            state = random.getstate()  # Importing rich draws from the caller's generator.
            from pronk.launch.local.planning import prepare_launch
            from pronk.launch.local.remote import Inspector
            from pronk.launch.local.running import run_launch
            from pronk.launch.local.wiring import Wiring

            random.setstate(state)
            request = make_request()
            wiring = stack.enter_context(closing(Wiring(request, standby.group)))
            inspector = Inspector(probe, wiring.start_first_actor)
            prepared = prepare_launch(request, inspector, lambda: standby.gpus)
        return run_launch(request, prepared, standby, wiring)


def train(
    what: str | os.PathLike[str] | Callable[..., Any],
    overrides: Mapping[str, Any] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    *,
    callbacks: "Iterable[Callback] | None" = None,
    resume_from: str | None = None,
    listen: str | None = None,
    advertise: str | None = None,
    serve: str | None = None,
    security: Security | None = None,
    metrics_port: int | None = None,
    quiet: bool = False,
) -> "Result":
    """Trains until a stop condition, and returns what result.json holds, with `run_dir` added.

    The result is a dict whose keys are attributes too. Its `metrics` are the run's metrics lines.

    However it ends, no process is left, and an interrupted learner first saves a checkpoint.
    The environment is imported and made only in child processes.

    Args:
        what: a preset, a YAML file, a run directory to resume, or an environment: its id, its
            class or a function that returns one.
        overrides: changes to the config, by dotted key or as nested mappings. A class or a
            function may stand wherever the config takes a `module:name`.
        run_dir: a folder or a URL; a run that is already there is resumed. By default, in runs/.
        callbacks: instances of `pronk.Callback`, which watch the run and may steer it.
        resume_from: `best` or a checkpoint's name, to rewind the run to.
        listen: `HOST:PORT` for actors on other machines; the weight store takes the next port.
        advertise: the host by which those actors reach this machine, if `listen` doesn't say.
        serve: `[HOST:]PORT` for the clients of `env.id=remote`; by default, port 50060 here.
        security: the token and TLS files for `listen`; by default `PRONK_TOKEN` or a new token.
        metrics_port: the first of consecutive ports for Prometheus metrics; by default, any.
        quiet: show only warnings, and no progress.

    Raises:
        InputError: the config, the environment or the run directory is at fault.
        RunError: the run failed.
    """

    def make_request() -> "Request":
        from pronk.config.bounds import check_overrides
        from pronk.launch.local.callbacks import checked_callbacks
        from pronk.launch.local.planning import Request

        source = what
        if not isinstance(source, str | os.PathLike):
            if not isinstance(name := objects.named(source, "env.id"), str):
                raise InputError(
                    "the first argument should be an environment's id, class or function, a "
                    f"preset, a file or a run directory, not a {type(what).__name__}"
                )
            source = f"env.id={name}"
        check_overrides(overrides)
        options = resume_from, listen, advertise, security, metrics_port, quiet
        changes = objects.named(overrides or {})
        return Request(
            source,
            changes,
            os.fspath(run_dir or ""),
            *options,
            serve=serve,
            from_python=True,
            callbacks=checked_callbacks(callbacks),
        )

    with callers_objects(for_children=True) as objects:
        objects.share_registry()
        ending = launch(make_request)
    if ending.was_finished and not quiet:
        print(ending.lines()[0], file=sys.stderr)
    return ending.result
