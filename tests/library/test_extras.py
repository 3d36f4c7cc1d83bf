import shlex
import sys

import pytest

from pronk import InputError
from pronk.extras import install_command, needing_extra


def test_a_missing_package_gives_the_command_for_this_python():
    with pytest.raises(InputError) as raised, needing_extra("plot"):
        import absent_package  # noqa: F401
    cause, _, command = str(raised.value).partition(": ")
    assert cause == "this needs absent_package"
    assert shlex.split(command) == [sys.executable, "-m", "pip", "install", "matplotlib>=3.8"]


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
