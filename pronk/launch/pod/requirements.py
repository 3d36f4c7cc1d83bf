"""Installs the requirements.txt of the user's code, in a pod whose image can't be changed."""

import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions
from pathlib import Path
from typing import NoReturn

from pronk.errors import InputError, RunError

SOURCE = "source"


def make_environment(folder: Path) -> Path:
    """Returns the packages' folder of an empty environment, which sees those of the image."""
    venv.create(place := folder / "venv", clear=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(place)}))
    (packages / "image.pth").write_text(sysconfig.get_path("purelib"))
    # The services get the folder through PYTHONPATH, which would leave its .pth files unread.
    (packages / "sitecustomize.py").write_text(f"import site\nsite.addsitedir({str(packages)!r})\n")
    (folder / "packages").unlink(missing_ok=True)
    (folder / "packages").symlink_to(packages)
    return packages


def install(folder: Path, pins: str = "") -> str:
    """Installs what the image lacks, at the versions in `pins`. Returns those of what it added."""
    packages = make_environment(folder)
    (constraints := folder / "pins.txt").write_text(pins)
    command = [str(folder / "venv/bin/python"), "-P", "-m", "pip", "install", "--quiet"]
    command += ["--no-cache-dir", "--disable-pip-version-check", "--requirement=requirements.txt"]
    command += [f"--constraint={constraints}"]
    done = subprocess.run(
        command, cwd=folder / SOURCE, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode:
        _raise_for(done.stderr)
    return "".join(f"{x.name}=={x.version}\n" for x in distributions(path=[str(packages)]))


def _raise_for(output: str) -> NoReturn:
    errors = [x for x in output.splitlines() if x.lower().startswith("error: ")]
    cause = errors[-1][len("error: ") :] if errors else output[-500:]
    # Exit status 2 would fail the run for good, which an index that is down must not do.
    is_outage = "connection broken" in output
    error = RunError if is_outage else InputError
    where = ", and a package index did not answer" * is_outage
    raise error(f"pip can't install requirements.txt{where}: {cause}")
