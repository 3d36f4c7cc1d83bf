"""The program that unpacks the user's code in a pod, and gives it its requirements."""

import io
from pathlib import Path
from zipfile import ZipFile

from pronk.errors import InputError
from pronk.launch.pod import shared_packages
from pronk.launch.pod.requirements import SOURCE, install, make_environment
from pronk.launch.pod.shared_packages import Offer
from pronk.runtime.program import run_service


def unpack(
    parts: Path, folder: Path, offer: bool = False, url: str = "", same_image: bool = False
) -> None:
    """Join the files in PARTS into a zip file, unpack it in FOLDER, and install its requirements.

    --offer puts the result in FOLDER/public, for other pods to get from --url. With --same-image
    they copy the packages, and otherwise they install the same versions.
    """
    code = b"".join(map(Path.read_bytes, sorted(parts.glob("part-*"))))
    _extract(io.BytesIO(code), folder)
    (folder / SOURCE).mkdir(exist_ok=True)
    if offer:
        _offer(folder, code)
    elif url:
        _take_offer(folder, code, url, same_image)
    elif (folder / SOURCE / "requirements.txt").exists():
        install(folder)


def _offer(folder: Path, code: bytes) -> None:
    """A wrong requirement is passed on, so that the learner fails the run with it."""
    (public := folder / "public").mkdir(exist_ok=True)
    try:
        pins = install(folder)
        roots = [(folder / "packages").readlink(), folder / SOURCE]  # pip may build in the source.
        made = Offer(pins, shared_packages.pack(folder, roots, public))
    except InputError as error:
        made = Offer(error=str(error))
    shared_packages.publish(made, public, code)


def _take_offer(folder: Path, code: bytes, url: str, is_same_image: bool) -> None:
    download = folder / "download"
    offer = shared_packages.fetch_offer(url, code, download)
    if offer.error:
        raise InputError(offer.error)
    if is_same_image:
        shared_packages.fetch_archive(url, offer, download)
        make_environment(folder)
        _extract(download, folder)
    else:
        install(folder, offer.pins)
    download.unlink()


def _extract(file: Path | io.BytesIO, folder: Path) -> None:
    with ZipFile(file) as archive:
        for entry in archive.infolist():
            path = Path(archive.extract(entry, folder))
            path.chmod(path.stat().st_mode | entry.external_attr >> 16 & 0o111)


if __name__ == "__main__":
    run_service("pronk-code", unpack)
