"""Reads this process's Linux control groups (cgroups)."""

from collections.abc import Iterator
from pathlib import Path


def cgroup_settings(
    controller: str, v1_files: list[str], v2_files: list[str], root: Path
) -> Iterator[list[str]]:
    """Yields the words in the given files, for each of this process's cgroups and its ancestors."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # A container may see its own group at the mount's top, under the host's name for it.
        leaf = Path(group.lstrip("/"))
        for ancestor in (leaf, *leaf.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            files = v1_files if controllers else v2_files
            yield " ".join(_text(folder / file) for file in files).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
