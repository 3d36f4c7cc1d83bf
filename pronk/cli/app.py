"""The `pronk` program."""

from collections.abc import Callable
from typing import Annotated

import typer

import pronk
from pronk.cli import cluster, inspecting, policies, recording, remote, sweeping, training
from pronk.runtime.program import run_program

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _add(name: str, command: Callable[..., None], *examples: str) -> None:
    lines = "".join(f"\n  pronk {name} {example}".rstrip() for example in examples)
    app.command(name, epilog=f"\b\nExamples:{lines}" if examples else None)(command)


_add(
    "train",
    training.train,
    "cartpole",
    "pong-cpu --run-dir runs/pong",
    "Acrobot-v1 algo.lr=3e-4 model.core=gru",
    "atari-ppo --listen 0.0.0.0:50051",
)
_add("eval", policies.evaluate, "runs/pong --episodes 30", "runs/pong --video pong.mp4")
_add(
    "record",
    recording.record,
    "runs/lander --episodes 20 --output expert",
    "shop:Shop --policy shop:reorder --episodes 100 --output logs",
)
_add("plot", inspecting.plot, "runs/pong runs/pong-2", "runs/pong --metric entropy --csv")
_add("diagnose", inspecting.diagnose, "runs/pong")
_add(
    "sweep",
    sweeping.sweep,
    "cartpole --over algo.lr=1e-3,3e-3 --seeds 5 --dir runs/rates",
    "Acrobot-v1 stop.steps=100_000 --over algo.lr=1e-5..1e-2 --trials 20",
    "Acrobot-v1 stop.steps=400_000 --over algo.lr=1e-5..1e-2 --population 8",
)
_add("compare", inspecting.compare, "runs/rates", "runs/a runs/b --metric success_rate --json")
_add("export", policies.export, "runs/pong --checkpoint best --output pong.onnx")
_add(
    "serve",
    remote.serve,
    "runs/pong",
    "runs/pong --listen 0.0.0.0:50060 --checkpoint best --follow",
)
_add("connect", remote.connect, "50060 CartPole-v1", "50060 maze:Maze env.kwargs.size=9 --envs 8")
_add("status", inspecting.status, "50051", "learner.example.com:50051 --json")
_add(
    "submit",
    cluster.submit,
    "Acrobot-v1 --name acrobot --set image.registry=registry.example.com/team",
    "maze:Maze actors.count=16 --name maze --code .",
)
_add("watch", cluster.watch, "maze")
_add("logs", cluster.logs, "maze --tail 20")
_add("fetch", cluster.fetch, "maze")
_add("list", cluster.list_runs)
_add("scale", cluster.scale, "maze 32")
_add("delete", cluster.delete, "maze", "maze --purge")
_add("config", training.config, "pong-cpu algo.lr=3e-4")
_add("presets", training.presets)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pronk {pronk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train reinforcement-learning agents. To start: pronk train cartpole"""


def main() -> None:
    run_program("pronk", app)
