"""`pronk sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pronk.cli import arguments as flags
from pronk.cli.arguments import Overrides, What
from pronk.errors import InputError
from pronk.host.resources import limit_threads
from pronk.runtime.program import exit_on_first_signal

_MOST = 10_000


def sweep(
    what: What,
    overrides: Overrides = None,
    over: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUES",
            show_default=False,
            help="A setting to vary, with its values as A,B,C. A search or a population also takes "
            "a range, as LOW..HIGH. Repeat the option for more settings.",
        ),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=_MOST, help="Runs of each point of a grid.")] = 1,
    trials: Annotated[
        int | None,
        Option(min=1, max=_MOST, help="Search with Optuna, in this many runs, instead of a grid."),
    ] = None,
    population: Annotated[
        int | None, Option(min=2, max=_MOST, help="Train a population of this size instead.")
    ] = None,
    rounds: Annotated[
        int, Option(min=1, max=_MOST, help="The parts into which a population divides stop.steps.")
    ] = 8,
    jobs: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            show_default="up to one for each CPU, or 4 on a cluster",
            help="Runs at a time.",
        ),
    ] = None,
    folder: Annotated[
        str | None,
        Option(
            "--dir",
            metavar="DIR",
            show_default="a new one under runs/",
            help="The folder for the runs. If it already holds this sweep, that is resumed.",
        ),
    ] = None,
    on_cluster: Annotated[
        bool,
        Option(
            "--cluster",
            help="Train the runs on Kubernetes, as `pronk submit` does with the options below.",
        ),
    ] = False,
    code: flags.Code = "",
    values_files: flags.ValuesFiles = None,
    chart_settings: flags.ChartSettings = None,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Train many runs: a grid of settings and seeds, a search, or a population."""
    exit_on_first_signal()
    limit_threads(1)

    from pronk.config.loading import parse_overrides
    from pronk.launch.cluster.submission import Shipping
    from pronk.launch.cluster.tools import Cluster
    from pronk.launch.local.new_runs import NewRun
    from pronk.launch.sweeps import sweeping
    from pronk.launch.sweeps.on_cluster import Remote
    from pronk.launch.sweeps.running import Base
    from pronk.launch.sweeps.space import parse_space

    if folder and "://" in folder:
        raise InputError(f"--dir should be a folder on this machine, not {folder}")
    cluster = Cluster(kubeconfig, context, namespace)
    if not on_cluster and (code or chart_settings or cluster.flags):
        raise InputError("--code, --set, --namespace, --context and --kubeconfig need --cluster")
    remote = Remote(cluster, Shipping(code, values_files or [], chart_settings or []))
    path = Path(folder).expanduser() if folder else NewRun(f"sweep-{Path(what).name}").path
    base = Base(what, parse_overrides(overrides or []), path)
    plan = sweeping.Plan(parse_space(over or []), seeds, trials, population, rounds, jobs)
    plan = plan._replace(remote=remote if on_cluster else None)
    print(sweeping.sweep(base, plan))
