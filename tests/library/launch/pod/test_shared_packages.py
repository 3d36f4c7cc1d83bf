"""One pod's installed requirements reach the others through a real HTTP server."""

import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pronk.errors import InputError, RunError
from pronk.launch.pod import unpacker
from pronk.launch.pod.unpacker import unpack


@pytest.fixture
def offered(tmp_path, monkeypatch):
    """Makes an offer with a stand-in for pip, and returns how to take it."""

    def install(folder, pins=""):
        if "absent" in (folder / "source/requirements.txt").read_text():
            raise InputError("no such package")
        (unpacker.make_environment(folder) / "bonus.py").write_text(f"installed with [{pins}]")
        return "bonus==1"

    def offer(requirements):
        (parts := tmp_path / "parts").mkdir()
        with zipfile.ZipFile(parts / "part-000", "w") as archive:
            archive.writestr("source/requirements.txt", requirements)
        unpack(parts, tmp_path / "first", offer=True)
        return partial(unpack, parts, tmp_path / "other", url=url)

    monkeypatch.setattr(unpacker, "install", install)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "first/public")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield offer
        server.shutdown()


@pytest.mark.parametrize(("same_image", "pins"), [(True, ""), (False, "bonus==1")])
def test_the_same_image_copies_and_another_keeps_to_the_versions(
    offered, tmp_path, same_image, pins
):
    offered("bonus")(same_image=same_image)
    assert (tmp_path / "other/packages/bonus.py").read_text() == f"installed with [{pins}]"


def test_a_wrong_requirement_fails_the_other_pods_with_its_cause(offered):
    with pytest.raises(InputError, match="no such package"):
        offered("absent")()


@pytest.mark.parametrize(("start", "message"), [(b"PK", "damaged"), (b"", "not made for this run")])
def test_a_file_that_was_changed_is_refused(offered, tmp_path, start, message):
    take = offered("bonus")
    for path in (tmp_path / "first/public").iterdir():
        if (data := path.read_bytes()).startswith(start):
            path.write_bytes(data + b" ")
    with pytest.raises(RunError, match=message):
        take(same_image=True)
