"""The program that unpacks the user's code in a pod, and installs its requirements."""

import io
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

from pronk.errors import InputError, RunError
from pronk.runtime.program import run_service

SOURCE, PACKAGES = "source", "packages"


def unpack(parts: Path, folder: Path) -> None:
    """Join the files in PARTS into a zip file, and unpack it in FOLDER."""
    data = b"".join(map(Path.read_bytes, sorted(parts.glob("part-*"))))
    with ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            path = Path(archive.extract(entry, folder))
            path.chmod(path.stat().st_mode | entry.external_attr >> 16 & 0o111)
    (folder / SOURCE).mkdir(exist_ok=True)
    if (folder / SOURCE / "requirements.txt").exists():
        _install_requirements(folder)


def _install_requirements(folder: Path) -> None:
    """Installs into an environment that sees the image's packages, so that pip skips those."""
    venv.create(place := folder / "venv", clear=True, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(place)}))
    (packages / "image.pth").write_text(sysconfig.get_path("purelib"))
    # The services get the folder through PYTHONPATH, which would leave its .pth files unread.
    (packages / "sitecustomize.py").write_text(f"import site\nsite.addsitedir({str(packages)!r})\n")
    (folder / PACKAGES).unlink(missing_ok=True)
    (folder / PACKAGES).symlink_to(packages)
    command = [str(place / "bin/python"), "-P", "-m", "pip", "install", "--quiet"]
    command += ["--no-cache-dir", "--disable-pip-version-check", "--requirement=requirements.txt"]
    done = subprocess.run(
        command, cwd=folder / SOURCE, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    print(done.stderr, end="", file=sys.stderr)
    if done.returncode:
        errors = [x for x in done.stderr.splitlines() if x.lower().startswith("error: ")]
        cause = errors[-1][len("error: ") :] if errors else done.stderr[-500:]
        # Exit status 2 would fail the run for good, which an index that is down must not do.
        is_outage = "connection broken" in done.stderr
        error = RunError if is_outage else InputError
        where = ", and a package index did not answer" * is_outage
        raise error(f"pip can't install requirements.txt{where}: {cause}")


if __name__ == "__main__":
    run_service("pronk-code", unpack)
