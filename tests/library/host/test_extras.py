import shlex
import sys

import fsspec
import pytest

from pronk import InputError
from pronk.host.extras import install_command, needing_extra
from pronk.runs.storage import open_storage


def test_a_missing_package_gives_the_command_for_this_python():
    with pytest.raises(InputError) as raised, needing_extra("plot"):
        import absent_package  # noqa: F401
    cause, _, command = str(raised.value).partition(": ")
    assert cause == "this needs absent_package"
    assert shlex.split(command) == [sys.executable, "-m", "pip", "install", "matplotlib>=3.8.4"]


@pytest.mark.parametrize(
    ("extra", "package"),
    [
        ("export", "onnxscript"),
        ("mujoco", "[mujoco]"),
        ("s3", "s3fs"),
        ("tensorboard", "tensorboard>"),
        ("video", "av>"),
    ],
)
def test_each_extra_has_its_packages(extra, package):
    assert package in install_command(extra).partition(" install ")[2]


@pytest.mark.parametrize(
    ("protocol", "package"),
    [
        *((protocol, "s3fs") for protocol in ("s3", "simplecache::s3")),
        *((protocol, "gcsfs") for protocol in ("gs", "gcs")),
        *((protocol, "adlfs") for protocol in ("az", "abfs", "abfss")),
    ],
)
def test_a_url_without_its_driver_gives_the_command(monkeypatch, protocol, package):
    monkeypatch.setitem(sys.modules, package, None)
    if protocol.rpartition(":")[2] in fsspec.registry:
        pytest.skip("an earlier test has loaded this driver")
    with pytest.raises(InputError, match=f"it needs {package}: .* install '{package}>="):
        open_storage(f"{protocol}://bucket/run")
