"""Validates a local run and prepares its start, before any service is started."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pronk.algorithms.size_limits import check_sizes
from pronk.config.agent_checks import check_agents
from pronk.config.callables import share_named, unimportable_names
from pronk.config.checking import settings_by_key
from pronk.config.live import redone
from pronk.config.remote import REMOTE
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.data.space_differences import spaces_difference
from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError
from pronk.host.resources import usable_cpus
from pronk.launch.local.callbacks import Callback
from pronk.launch.local.capacity import check_metrics_ports, check_processes, most_processes
from pronk.launch.local.new_runs import NewRun
from pronk.launch.local.remote import Inspector
from pronk.recipes.plan import Processes, Resources, plan_processes
from pronk.recipes.without_env import DatasetInspector
from pronk.runs.checkpoint import Checkpoint, DamagedError
from pronk.runs.directory import RunDirectory
from pronk.runs.resolving import Resolved, resolve_config
from pronk.runtime.security import Security


class Request(NamedTuple):
    """The arguments of `pronk.train` and `pronk train`, which describe them."""

    what: str | os.PathLike[str]
    overrides: Mapping[str, Any]
    run_dir: str | None
    resume_from: str | None
    listen: str | None
    advertise: str | None
    security: Security | None
    metrics_port: int | None
    quiet: bool = False
    from_python: bool = False
    callbacks: tuple[Callback, ...] = ()
    address_file: Path | None = None
    total_actors: int | None = None
    serve: str | None = None


class Launch(NamedTuple):
    """A validated config, with the run's directory and its numbers of processes and threads."""

    resolved: Resolved
    processes: Processes
    gpus: list[str]
    """The names of the GPUs that the learner will use."""
    directory: RunDirectory
    new_run: NewRun | None
    """Set if the launcher has chosen the directory."""
    changes: list[str]
    """The settings that differ from those of the run that is resumed."""
    live_config: Config
    """The config with the changes that were made during the run that is resumed."""


def this_machine(has_gpu: Callable[[], bool], total_actors: int | None = None) -> Resources:
    return Resources(usable_cpus(), has_gpu, most_processes(), total_actors)


def prepare_launch(
    request: Request, probe: Inspector, find_gpus: Callable[[], list[str]]
) -> Launch:
    resources = this_machine(lambda: bool(find_gpus()), request.total_actors)
    with chdir(Path.cwd()):  # Importing the user's algorithm may change the working directory.
        resolved = resolve_config(
            request.what, request.overrides, probe, resources, request.run_dir
        )
    config, recipe, source = resolved
    _check_actors(request, config)
    inspector = probe if config.has_env else DatasetInspector(config.dataset.path)
    spaces = inspector.spaces(config.env).parts()
    _check_evaluation_env(config, spaces.env, probe)
    check_agents(config, spaces.env)
    check_sizes(config, spaces)
    processes = plan_processes(config, spaces, resources, recipe.facts)
    if request.metrics_port is not None:
        check_metrics_ports(
            request.metrics_port, services=processes.actors + config.actors.clients + 2
        )
    gpus = [] if config.learner.device == "cpu" else find_gpus()[: config.learner.ranks]

    if not (request.run_dir or source.kind == "run"):
        new_run = NewRun(source.name if config.has_env else Path(config.dataset.path).stem)
        return Launch(resolved, processes, gpus, RunDirectory(new_run.path), new_run, [], config)
    directory = RunDirectory(request.run_dir or source.name)
    live = _check_resume(directory, config, probe)
    return Launch(resolved, processes, gpus, directory, None, _changes(directory, config), live)


def _check_actors(request: Request, config: Config) -> None:
    """Raises if the actors can't be started here, or can't join from elsewhere."""
    for_other_machines = {
        "--advertise": request.advertise,
        "--total-actors": request.total_actors,
        "actors.count=0": config.actors.count == 0 and config.has_env,
    }
    for name, is_given in for_other_machines.items():
        if is_given and not request.listen:
            raise InputError(f"{name} needs --listen")
    if request.serve and not config.has_clients:
        raise InputError(f"--serve needs env.id={REMOTE} or actors.clients")
    if config.has_clients and config.actors.count == 0:
        raise InputError("clients need an actor here, so actors.count can't be 0")
    if request.listen and config.reproducible:
        raise InputError(
            "a reproducible run has exactly actors.count actors, and pronk train starts them all "
            "here; leave out --listen, or start the services by hand"
        )
    settings = config.model_dump(mode="json")
    share_named(settings)
    unimportable = next(unimportable_names(settings), None)
    if request.listen and unimportable:
        raise InputError(
            f"actors on other machines can't import {unimportable}, and code is never sent "
            "over the network; move it to a module that they have"
        )
    ranks = config.learner.ranks
    check_processes("learner.ranks", ranks, others=config.actors.count != 0)
    check_processes("actors.count", config.actors.count or 0, others=ranks)
    check_processes("actors.clients", config.actors.clients, others=ranks + 1)


def _check_evaluation_env(config: Config, spaces: EnvSpaces, probe: Inspector) -> None:
    if not config.evaluation.env:
        return
    try:
        probe.find(config.evaluation_env, [])
        found = probe.spaces(config.evaluation_env)
    except InputError as error:
        raise InputError(f"with evaluation.env, {error}") from None
    if difference := spaces_difference(spaces, found):
        raise InputError(f"evaluation.env has other spaces than training has: {difference}")


def _check_resume(directory: RunDirectory, config: Config, probe: Inspector) -> Config:
    """Raises if the settings or spaces don't fit the run's checkpoint. A new run passes.

    Returns `config` with the changes that were made during the run.
    """
    if (checkpoint := _newest_whole_checkpoint(directory)) is None:
        return config
    check_resumable(checkpoint.config, config)
    found = probe.spaces_after_reset(config.env) if config.has_env else checkpoint.spaces.env
    if difference := spaces_difference(checkpoint.spaces.env, found):
        raise InputError(
            f"can't resume {directory}, because the spaces of {config.env.id} have changed since "
            f"its checkpoint: {difference}; change them back, or use a new run directory"
        )
    return redone(config, checkpoint.progress.changes)


def _changes(directory: RunDirectory, config: Config) -> list[str]:
    """Describes each setting in which `config` differs from the run's own."""
    if not directory.holds_run():
        return []
    try:
        old, new = settings_by_key(directory.config()), settings_by_key(config)
    except InputError:  # The learner will replace a config.yaml that can't be read.
        return []
    return [
        f"{key} from {json.dumps(old[key])} to {json.dumps(value)}"
        for key, value in new.items()
        if old.get(key, value) != value
    ]


def _newest_whole_checkpoint(directory: RunDirectory) -> Checkpoint | None:
    for name in reversed(directory.checkpoints.names()):
        with suppress(DamagedError):  # The learner reports these.
            return directory.checkpoints.load(name)
    return None
