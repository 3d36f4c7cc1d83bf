"""Source trees of Pronk, which one interpreter can run through PYTHONPATH."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

THIS_TREE = Path(__file__).parents[2]
_ENVS = Path(__file__).with_name("envs")


@contextmanager
def checked_out(ref: str) -> Iterator[Path]:
    """Holds the files of a git ref in a temporary folder during the block."""
    archive = subprocess.run(["git", "archive", ref], cwd=THIS_TREE, capture_output=True)
    if archive.returncode:
        raise SystemExit(f"can't check out {ref}: {archive.stderr.decode().strip()}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        yield Path(folder)


def prepared(tree: Path) -> str:
    """Compiles a tree as an installer would, and returns the PYTHONPATH that selects it."""
    for folder in ("pronk", "services"):
        compileall.compile_dir(tree / folder, quiet=1)
    path = os.pathsep.join(map(str, [tree, *sorted(tree.glob("services/*")), _ENVS]))
    for package in ("pronk", "pronk_actor", "pronk_learner", "pronk_weights"):
        command = [sys.executable, "-P", "-c", f"import {package}; print({package}.__file__)"]
        found = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}, text=True)
        if not Path(found.strip()).is_relative_to(tree):
            raise SystemExit(f"Python takes {package} from {found.strip()}, and not from {tree}")
    return path
