"""The names that users' programs can depend on. As a program, it adds them to the released."""

import inspect
import re
from pathlib import Path

import typer
from ruamel.yaml import YAML

import pronk
from pronk.algorithms.interface import Algorithm
from pronk.cli.app import app
from pronk.config.algorithms import BUILT_IN
from pronk.config.checking import settings_by_key
from pronk.config.loading import parse_config, presets
from pronk.connectors import acting, batches
from pronk.data.batch import Batch
from pronk_actor.main import actor
from pronk_learner.main import learner
from pronk_weights.main import weights

RELEASED = Path(__file__).with_name("names.txt")
ROOT = Path(__file__).parents[2]


def present_names():
    names = {f"preset {name}" for name in presets()}
    for algo in BUILT_IN:
        needed = {"dataset.path": "any"} if algo == "bc" else {}
        config = parse_config("", algo, {"env.id": "any", "algo.name": algo, **needed})
        for key in settings_by_key(config):
            names.add(f"config {algo} {key}" if key.startswith("algo.") else f"config {key}")

    services = typer.Typer()
    for service in (actor, learner, weights):
        services.command()(service)
    for prefix, group in (("pronk ", app), ("pronk-", services)):
        for name, command in typer.main.get_command(group).commands.items():
            for parameter in (x for x in command.params if not x.hidden):
                words = [*parameter.opts, parameter.envvar or ""]
                names |= {f"command {prefix}{name} {x}" for x in words if re.match("--|PRONK", x)}
            names.add(f"command {prefix}{name}")

    names |= {f"python {name}" for name in pronk.__all__}
    functions = [pronk.train, pronk.load_policy, pronk.Security, pronk.returns.vtrace, Batch]
    for owner in (pronk.Policy, Algorithm, Batch):
        functions += [x for n, x in vars(owner).items() if inspect.isfunction(x) and n[0] != "_"]
    for function in functions:
        parameters = inspect.signature(function).parameters
        names |= {f"python {function.__qualname__} {name}" for name in parameters}
    connectors = acting._FOR_OBSERVATIONS | acting._FOR_ACTIONS | batches._BUILT_IN
    for name, connector in connectors.items():
        names |= {f"connector {name} {x}" for x in inspect.signature(connector).parameters}
    values = YAML(typ="safe").load(ROOT / "deploy/helm/pronk/values.yaml")
    return names | {f"chart {key}" for key in _keys(values)}


def _keys(values):
    for key, value in values.items():
        yield key
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _keys(value))


if __name__ == "__main__":
    names = present_names() | set(RELEASED.read_text().splitlines())
    RELEASED.write_text("".join(f"{name}\n" for name in sorted(names)))
