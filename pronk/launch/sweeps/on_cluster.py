"""Trains a sweep's members on a Kubernetes cluster, and keeps their runs in the sweep's folder."""

import json
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from pronk.errors import InputError, PronkError
from pronk.launch.cluster import releases
from pronk.launch.cluster.fetching import fetch
from pronk.launch.cluster.state import all_runs
from pronk.launch.cluster.submission import Shipping
from pronk.launch.cluster.tools import Cluster
from pronk.launch.cluster.watching import watch
from pronk.launch.output import echo_to_stderr
from pronk.launch.sweeps.members import Sweep
from pronk.runs.directory import RunDirectory
from pronk.runs.summary import RATING

_PREFIX_FILE = "cluster-name"


class Remote(NamedTuple):
    """Where the members train."""

    cluster: Cluster
    shipping: Shipping
    resumes_members: bool = False
    """Whether a member that has finished may train again, and so keeps its volume."""

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        return cls(Cluster(*data[0]), Shipping(*data[1]), data[2])

    def begin(self, folder: Path) -> None:
        """Checks the cluster and the chart values, and chooses a prefix for the releases' names."""
        if len({releases.run_dir_for(self.cluster, x, self.shipping) for x in "ab"}) == 1:
            raise InputError("members can't share a storage.url; set storage.baseUrl instead")
        all_runs(self.cluster)
        if not (folder / _PREFIX_FILE).exists():
            (folder / _PREFIX_FILE).write_text(f"sweep-{secrets.token_hex(3)}")

    def train(self, what: str, overrides: Mapping[str, Any], run_dir: str) -> None:
        """Trains one member. However that ends, none of its pods is left."""
        folder = Path(run_dir)
        name, was_fetched = _release_of(folder), RunDirectory(folder).holds_run()
        if not self.resumes_members and was_fetched and RunDirectory(folder).result():
            return
        folder.mkdir(exist_ok=True)

        def keep_line(line: dict[str, Any]) -> None:
            """A search reads these to stop a member early, by its win rate in self-play."""
            (folder / "config.yaml").write_text(json.dumps({"self_play.enabled": RATING in line}))
            with (folder / "metrics.jsonl").open("a") as log:
                print(json.dumps(line), file=log)

        try:
            releases.submit(self.cluster, name, what, overrides, self.shipping)
            watch(self.cluster, name, None if was_fetched else keep_line, quiet=True)
            self._fetch(folder)
        except BaseException:
            with suppress(PronkError):
                releases.delete(self.cluster, name, purge=False)
            raise
        releases.delete(self.cluster, name, purge=not self.resumes_members)

    def end(self, sweep: Sweep, folder: Path) -> None:
        """Fetches the members that were stopped early, and deletes what the members have left."""
        left = {run.name for run in all_runs(self.cluster)}
        for member in sweep.members:
            if (name := _release_of(folder / member.name)) not in left:
                continue
            try:
                if member.state == "pruned":
                    self._fetch(folder / member.name)
                if member.state != "failed":
                    releases.delete(self.cluster, name, purge=True)
                    continue
            except PronkError as error:
                echo_to_stderr(f"{member.name}: {error}")
            echo_to_stderr(f"{member.name} keeps its volume, as {name} on the cluster")

    def _fetch(self, folder: Path) -> None:
        if not RunDirectory(folder).holds_run():
            for name in "config.yaml", "metrics.jsonl":
                (folder / name).unlink(missing_ok=True)
        fetch(self.cluster, _release_of(folder), folder)


def _release_of(member: Path) -> str:
    number = re.split(r"\D", member.name)[0]
    return f"{(member.parent / _PREFIX_FILE).read_text()}-{number}"
