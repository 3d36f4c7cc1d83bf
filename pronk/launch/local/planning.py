"""Plans and validates a local run before any service starts."""

from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from pronk.algorithms.size_limits import check_sizes
from pronk.config.agent_checks import check_agents
from pronk.config.callables import share_named, unimportable_names
from pronk.config.loading import chosen_keys
from pronk.config.recipes import RECIPES
from pronk.config.run import Config
from pronk.errors import InputError
from pronk.host.gpus import may_have_gpu
from pronk.host.resources import usable_cpus
from pronk.launch.local.capacity import check_metrics_ports, check_processes, most_processes
from pronk.launch.local.new_runs import NewRun
from pronk.launch.local.probe import Probe
from pronk.launch.local.request import Request
from pronk.launch.local.resuming import changed_settings, check_resume
from pronk.launch.local.sizing import Sizing, fit_to_cpus, fit_to_gpu
from pronk.runs.directory import RunDirectory
from pronk.runs.resolving import resolve_config


class Plan(NamedTuple):
    """A validated config, with the run's directory and its numbers of processes and threads."""

    config: Config
    sizing: Sizing
    gpus: list[str]
    """The names of the GPUs that the learner will use."""
    directory: RunDirectory
    new_run: NewRun | None
    """Set if the launcher has chosen the directory."""
    changes: list[str]
    """The settings that differ from those of the run that is resumed."""
    recipe: str
    """The recipe that was chosen for an environment and why, or ""."""
    live_config: Config
    """`config` with the changes that were made during the run that is resumed."""


def plan_run(request: Request, probe: Probe, find_gpus: Callable[[], list[str]]) -> Plan:
    """`find_gpus` waits for torch to load, so it is called only if there may be a GPU."""
    with chdir(Path.cwd()):  # Importing the user's algorithm may change the working directory.
        config, source = resolve_config(request.what, request.overrides, probe, request.run_dir)
    if not request.listen and (request.advertise or config.actors.count == 0):
        culprit = "--advertise" if request.advertise else "actors.count=0"
        raise InputError(f"{culprit} needs --listen")
    if request.listen and config.reproducible:
        raise InputError(
            "a reproducible run has exactly actors.count actors, and pronk train starts them all "
            "here; leave out --listen, or start the services by hand"
        )
    share_named(settings := config.model_dump(mode="json"))
    if request.listen and (name := next(unimportable_names(settings), None)):
        raise InputError(
            f"actors on other machines can't import {name}, and code is never sent over the "
            "network; move it to a module that they have"
        )
    ranks = config.learner.ranks
    check_processes("learner.ranks", ranks, others=config.actors.count != 0)
    check_processes("actors.count", config.actors.count or 0, others=ranks)

    spaces = probe.spaces(config.env).parts()
    check_agents(config, spaces.env)
    wants_gpu = config.learner.device != "cpu" and may_have_gpu()
    gpus = find_gpus()[:ranks] if wants_gpu else []
    most_actors = max(1, most_processes() - ranks)
    if gpus:
        # A run that is named by its directory keeps the sizes that it has.
        keeps_sizes = source.kind == "run"
        document = source.name if source.kind == "preset or file" else None
        chosen = chosen_keys(document, request.overrides, RECIPES)
        kept = {"algo.batch_steps", "algo.max_lag"} if keeps_sizes else chosen
        config, sizing = fit_to_gpu(config, spaces, usable_cpus(), most_actors, kept)
    else:
        sizing = fit_to_cpus(config, spaces, usable_cpus())
    check_sizes(config, spaces)
    if config.actors.count is None:
        sizing = sizing._replace(actors=min(sizing.actors, most_actors))
        if config.reproducible:  # The number of actors is one of the settings that it depends on.
            actors = config.actors.model_copy(update={"count": sizing.actors})
            config = config.model_copy(update={"actors": actors})
    if request.metrics_port is not None:
        check_metrics_ports(request.metrics_port, services=sizing.actors + 2)

    if not (request.run_dir or source.kind == "run"):
        new_run = NewRun(source.name)
        return Plan(
            config, sizing, gpus, RunDirectory(new_run.path), new_run, [], source.recipe, config
        )
    directory = RunDirectory(request.run_dir or source.name)
    live = check_resume(directory, config, probe)
    changes = changed_settings(directory, config)
    return Plan(config, sizing, gpus, directory, None, changes, source.recipe, live)
