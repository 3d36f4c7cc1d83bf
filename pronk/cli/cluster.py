"""`pronk submit`, `watch`, `logs`, `fetch`, `list`, `scale` and `delete`: runs on Kubernetes."""

import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from pronk.cli import arguments as flags
from pronk.cli.arguments import Overrides, What
from pronk.errors import InputError
from pronk.launch.cluster.tools import Cluster
from pronk.launch.output import echo_to_stderr
from pronk.runtime.program import exit_on_first_signal


def submit(
    what: What,
    name: Annotated[
        str,
        Option(
            "--name",
            metavar="NAME",
            show_default=False,
            help="The name of the run and its Helm release. A run of that name is resumed.",
        ),
    ],
    overrides: Overrides = None,
    code: flags.Code = "",
    values_files: flags.ValuesFiles = None,
    chart_settings: flags.ChartSettings = None,
    detach: Annotated[bool, Option("--detach", help="Return without watching the run.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Don't ask before restarting a run, even someone else's.")
    ] = False,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Train on a Kubernetes cluster, through Helm and kubectl."""
    exit_on_first_signal()

    from pronk.config.loading import parse_overrides
    from pronk.launch.cluster import releases
    from pronk.launch.cluster.submission import Shipping

    cluster = Cluster(kubeconfig, context, namespace)
    shipping = Shipping(code, values_files or [], chart_settings or [])

    def may_replace(doubt: str) -> bool:
        return replace or (sys.stdin.isatty() and confirm(f"{doubt}. Replace it?", err=True))

    releases.submit(cluster, name, what, parse_overrides(overrides or []), shipping, may_replace)
    if detach:
        print(f"Submitted {name}. To follow it: {cluster.command('watch', name)}")
    else:
        echo_to_stderr(f"Submitted {name}. Ctrl-C stops watching it, and leaves it running.")
        _watch(cluster, name)


def watch(
    name: flags.Name,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Show the progress of a run on a cluster, until it ends."""
    exit_on_first_signal()
    _watch(Cluster(kubeconfig, context, namespace), name)


def logs(
    name: flags.Name,
    tail: Annotated[
        int, Option(metavar="N", min=0, help="How many of the learner's last lines to show.")
    ] = 100,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Show the learner's log of a run on a cluster, and the last errors of its pods."""
    from pronk.launch.cluster.logs import log_lines

    for line in log_lines(Cluster(kubeconfig, context, namespace), name, tail):
        print(line)


def fetch(
    name: flags.Name,
    run_dir: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            show_default="runs/NAME",
            help="The folder to copy it to. An earlier copy there is brought up to date.",
        ),
    ] = None,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Copy a run's directory from a cluster, whether or not the run has ended."""
    exit_on_first_signal()

    from pronk.launch.cluster import fetching
    from pronk.runs.directory import RunDirectory
    from pronk.runs.ending import ending_of

    folder = run_dir.expanduser() if run_dir else Path("runs", name)
    fetching.fetch(Cluster(kubeconfig, context, namespace), name, folder)
    directory, lines = RunDirectory(folder), ["It has not finished, and has no checkpoint yet."]
    if directory.checkpoints.names():
        lines = [f"It has not finished. To play it: pronk eval {shlex.quote(str(folder))}"]
    if directory.result():
        lines = ["It has finished."]
        with suppress(InputError):  # Its config may name an algorithm that is not installed here.
            lines = ending_of(str(folder), directory, directory.config().stop, None).lines()
    print(f"Copied {name} to {folder}.", *lines, sep="\n")


def list_runs(
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """List the runs on a cluster."""
    from pronk.launch.cluster import listing

    runs = listing.list_runs(Cluster(kubeconfig, context, namespace))
    print(json.dumps(runs) if as_json else listing.format_runs(runs))


def scale(
    name: flags.Name,
    actors: Annotated[
        int, Argument(metavar="ACTORS", min=0, max=2**14, help="The number of actors.")
    ],
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Change the number of actors of a run on a cluster. Its learner keeps running."""
    from pronk.launch.cluster import releases

    releases.scale(Cluster(kubeconfig, context, namespace), name, actors)
    print(f"Scaling {name} to {actors} actor{'s' * (actors != 1)}.")


def delete(
    name: flags.Name,
    purge: Annotated[
        bool, Option("--purge", help="Also delete its volume claim, and so its run directory.")
    ] = False,
    namespace: flags.Namespace = "",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
) -> None:
    """Stop a run on a cluster, after a checkpoint, and remove its pods."""
    from pronk.launch.cluster import releases

    print(releases.delete(Cluster(kubeconfig, context, namespace), name, purge=purge))


def _watch(cluster: Cluster, name: str) -> None:
    from pronk.launch.cluster import watching

    try:
        print(*watching.watch(cluster, name), sep="\n")
    except (KeyboardInterrupt, SystemExit):
        echo_to_stderr(f"{name} goes on. To follow it: {cluster.command('watch', name)}")
        echo_to_stderr(f"To stop it: {cluster.command('delete', name)}")
        raise
