"""The trainers that are compared, each in a virtual environment of its own."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from ale_py import roms

Settings = Mapping[str, Any]

RAY = "ray[rllib]==2.61.0"


class Trainer(NamedTuple):
    name: str
    driver: str
    packages: Sequence[str]
    tunings: Mapping[str, Sequence[Settings]]
    """For each workload, the settings to try. The fastest is the one that is measured."""
    install_more: Callable[[Path], None] | None = None
    """Takes the virtual environment, once it has `packages`."""

    def python(self, home: Path) -> Path:
        """Returns the trainer's interpreter, installing it on first use with Pronk's torch."""
        if not self.packages:
            return Path(sys.executable)
        folder = home / self.driver
        done, wanted = (
            folder / "installed",
            [f"torch=={version('torch').split('+')[0]}", *self.packages],
        )
        if not done.exists() or done.read_text() != repr(wanted):
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", *wanted], check=True)
            if (importer := folder / "bin/ale-import-roms").exists():  # An old ale-py has no games.
                subprocess.run(
                    [importer, Path(roms.__file__).parent], check=True, capture_output=True
                )
            if self.install_more:
                self.install_more(folder)
            done.write_text(repr(wanted))
        return folder / "bin/python"


def _by_work(*each: Sequence[Settings]) -> dict[str, Sequence[Settings]]:
    """Maps settings to workloads. Given only two lists, both CartPoles share the second."""
    return {"pong": each[0], "cartpole": each[1], "cartpole-python": each[-1]}


def _pronk(actors: int, envs: int, lag: int, precision: str = "auto") -> Settings:
    sizes = {"actors.count": actors, "actors.envs_per_actor": envs, "algo.max_lag": lag}
    return sizes | {"actors.precision": precision, "learner.precision": precision}


def _rllib(runners: int, envs: int) -> Settings:
    return {"runners": runners, "envs": envs}


def _factory(workers: int, envs: int) -> Settings:
    return {"num_workers": workers, "num_envs_per_worker": envs}


TRAINERS = (
    Trainer(
        "Pronk",
        "run_pronk",
        (),
        _by_work(
            [_pronk(2, 16, 4), _pronk(1, 16, 3)],
            [_pronk(1, 256, 32), _pronk(1, 256, 32, "bfloat16")],
            [_pronk(1, 256, 32), _pronk(2, 128, 32), _pronk(1, 256, 32, "bfloat16")],
        ),
    ),
    Trainer(
        "RLlib",
        "run_rllib",
        (RAY, "ale-py", "opencv-python-headless", "pillow"),
        _by_work([_rllib(1, 16), _rllib(2, 16)], [_rllib(2, 32), _rllib(1, 128)]),
    ),
    Trainer(
        "Sample Factory",
        "run_sample_factory",
        ("sample-factory==2.1.1", "ale-py==0.8.1", "shimmy==0.2.1", "opencv-python-headless<4.12"),
        _by_work([_factory(2, 16), _factory(1, 32)], [_factory(2, 32), _factory(1, 128)]),
    ),
    Trainer(
        "Stable-Baselines3",
        "run_sb3",
        ("stable-baselines3==2.9.*", "ale-py", "opencv-python-headless"),
        _by_work([{"envs": 16, "threads": 2}], [{"envs": 128, "threads": n} for n in (1, 2)]),
    ),
)

RLLIB_WITH_BOX2D = Trainer("RLlib", "run_rllib_goal", (RAY, "box2d", "pygame-ce"), {})


def _same(*packages: str) -> list[str]:
    """Pins packages to the versions that Pronk runs with, so that the environments are the same."""
    return [f"{name}=={version(name)}" for name in packages]


def _build_pufferlib(folder: Path) -> None:
    """Builds its trainer without its games. Its setup.py then reads a name that it hasn't set."""
    (site,) = folder.glob("lib/*/site-packages")
    patch = site / "pufferlib_setup.pth"
    patch.write_text("import builtins; builtins.c_extension_paths = []\n")
    options = "--quiet", "--no-build-isolation", "--no-deps"
    command = [str(folder / "bin/pip"), "install", *options, "pufferlib==3.0.0"]
    # It builds for CUDA if it finds nvcc on the PATH.
    subprocess.run(command, check=True, env={**os.environ, "NO_OCEAN": "1", "PATH": os.defpath})
    patch.unlink()


def _install_rl_games(folder: Path) -> None:
    """Its own requirements would bring other versions of the environments."""
    command = [str(folder / "bin/pip"), "install", "--quiet", "--no-deps", "rl-games==1.6.5"]
    subprocess.run(command, check=True)


def pufferlib() -> Trainer:
    packages = ["numpy<2", "heavyball<2", "gym", "pettingzoo", "psutil", "pyro-ppl", "wheel"]
    packages += ["rich-argparse", *_same("gymnasium")]
    return Trainer("PufferLib", "run_pufferlib", packages, {}, _build_pufferlib)


def rl_games() -> Trainer:
    packages = ["gym", "psutil", "pyyaml", "setproctitle", "tensorboardX", "watchdog", "imageio"]
    packages += ["opencv-python-headless", "tensorboard"]
    packages += _same("gymnasium", "mujoco", "box2d", "pygame-ce")
    return Trainer("rl_games", "run_rl_games", packages, {}, _install_rl_games)


def sbx() -> Trainer:
    games = _same("gymnasium", "mujoco", "box2d", "pygame-ce", "minigrid", "highway-env")
    return Trainer("SBX", "run_sbx", ["sbx-rl==0.28.*", "imageio", *games], {})


def _install_d3rlpy(folder: Path) -> None:
    """Its own requirements would bring another version of the environments."""
    command = [str(folder / "bin/pip"), "install", "--quiet", "--no-deps", "d3rlpy==2.8.*"]
    subprocess.run(command, check=True)


def d3rlpy() -> Trainer:
    packages = ["click", "colorama", "dataclasses-json", "gym", "scikit-learn", "structlog", "tqdm"]
    packages += ["imageio", *_same("gymnasium", "mujoco", "minari", "h5py")]
    return Trainer("d3rlpy", "run_d3rlpy", packages, {}, _install_d3rlpy)
