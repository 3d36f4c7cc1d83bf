"""The files in which one pod offers its installed requirements to a run's other pods, over HTTP.

Their names and their signature are derived from the run's code. So only a pod that has that code
can ask for them, it gets none that were made for other code, and nobody else can forge them.
"""

import hashlib
import hmac
import json
import shutil
import time
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from pronk.errors import RunError

_SECONDS_TO_WAIT = 1800
_RETRY_SECONDS = 1.0


class Offer(NamedTuple):
    pins: str = ""
    """The versions that were installed, as pip's constraints."""
    archive: str = ""
    """The SHA-256 of a zip file of the packages and the source, and also that file's name."""
    error: str = ""
    """Why the requirements can't be installed."""


def pack(folder: Path, roots: list[Path], public: Path) -> str:
    """Zips the `roots`, which are in `folder`, into `public`. Returns `Offer.archive`."""
    with ZipFile(draft := folder / "draft.zip", "w", strict_timestamps=False) as archive:
        for path in (x for root in roots for x in root.rglob("*") if x.is_file()):
            archive.write(path, path.relative_to(folder))
    return draft.rename(public / _digest(draft)).name


def publish(offer: Offer, public: Path, code: bytes) -> None:
    text = json.dumps(offer).encode()
    (public / "index.html").touch()  # Without it, the server would list the names.
    (public / _signed(code, b"name")).write_bytes(_signed(code, text).encode() + b"\n" + text)


def fetch_offer(url: str, code: bytes, scratch: Path) -> Offer:
    _download(f"{url}/{_signed(code, b'name')}", scratch)
    signature, _, text = scratch.read_bytes().partition(b"\n")
    if not hmac.compare_digest(signature, _signed(code, text).encode()):
        raise RunError(f"the packages at {url} were not made for this run")
    return Offer(*json.loads(text))


def fetch_archive(url: str, offer: Offer, file: Path) -> None:
    _download(f"{url}/{offer.archive}", file)
    if _digest(file) != offer.archive:
        raise RunError(f"the packages from {url} have arrived damaged")


def _download(url: str, file: Path) -> None:
    """Waits for the server, which starts only once it has installed the requirements."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while True:
        try:
            with opener.open(url, timeout=30) as response, file.open("wb") as copy:
                return shutil.copyfileobj(response, copy)
        except (OSError, HTTPException) as error:
            if time.monotonic() > deadline:
                raise RunError(f"the pod that installs requirements.txt is down: {error}") from None
        time.sleep(_RETRY_SECONDS)


def _signed(code: bytes, text: bytes) -> str:
    return hmac.new(b"packages:" + code, text, "sha256").hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
