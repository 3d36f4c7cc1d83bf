"""Checks the manual's commands and YAML against the real programs, without running them."""

import argparse
import importlib
import importlib.util
import json
import re
import tomllib
from itertools import pairwise
from pathlib import Path
from unittest import mock

import typer

from pronk.cli.app import app
from pronk.config.loading import is_config_source, load_config, parse_config, parse_overrides
from pronk.config.run import Config
from pronk.config.yaml_text import format_yaml, parse_yaml
from tests.support.manual import ROOT

CHART_SCHEMA = json.loads((ROOT / "deploy/helm/pronk/values.schema.json").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

# For these, only the shell's syntax and the repository's paths are checked.
OTHER_PROGRAMS = {
    "cd",
    "deploy/download-run",
    "docker",
    "export",
    "kind",
    "kubectl",
    "openssl",
    "sbatch",
    "source",
}


def check_command(words):
    program, *arguments = words
    for word in words:
        if word.startswith(("deploy/", "docker/", "docs/", "examples/", "scripts/", "tests/")):
            assert (ROOT / word).exists(), f"there is no {word}"
    if program in PROJECT["project"]["scripts"]:
        _check_pronk(program, arguments)
    elif program not in OTHER_PROGRAMS:
        assert program in _CHECKS, f"the test doesn't know how to check {program}"
        _CHECKS[program](arguments)


def check_yaml(text, is_about_kubernetes):
    """Checks a run's config, the chart's values, or a rule for the Prometheus adapter."""
    data = parse_yaml(text, "the block")
    sections = {key.partition(".")[0] for key in data}
    if sections == {"externalRules"}:
        documented = (ROOT / "docs/reference/metrics.md").read_text()
        for rule in data["externalRules"]:
            assert rule["seriesQuery"].removeprefix("pronk_learner_") in documented
    elif is_about_kubernetes or not sections <= {"preset", *Config.model_fields}:
        _check_chart_values(data)
    else:
        _check_config(data)


def parse_flags(program, arguments):
    """Returns the parameters that one of Pronk's programs would get from these arguments."""
    if program == "pronk":
        command = typer.main.get_command(app)
        if not arguments[0].startswith("-"):
            command, arguments = command.commands[arguments[0]], arguments[1:]
    else:
        name = program.removeprefix("pronk-")
        service = typer.Typer(add_completion=False)
        service.command()(getattr(importlib.import_module(f"pronk_{name}.main"), name))
        command = typer.main.get_command(service)
    # Unlike `make_context`, the parser alone runs no callback, such as --install-completion's.
    context = command.context_class(command)
    given, extra, _ = command.make_parser(context).parse_args(list(arguments))
    assert not extra, f"{program} doesn't take {extra}"
    if any(parameter.is_eager and parameter.name in given for parameter in command.params):
        return {}
    return command.make_context(program, list(arguments)).params


def _check_pronk(program, arguments):
    flags = parse_flags(program, arguments)
    if what := flags.get("what") or flags.get("source"):
        _check_overrides(what, flags["overrides"])


def _check_overrides(what, assignments):
    """A preset stands in for a run directory or an environment's id."""
    what = what.removeprefix("preset=")
    if not is_config_source(what):
        assert re.search(r"[/:]|-v\d+$|^remote$", what), f"there is no preset {what}"
        what = "cartpole"
    overrides = parse_overrides(assignments or [])
    if "stop.win_rate" in overrides:  # A game's recipe turns self-play on.
        overrides = {"self_play.enabled": True, "stop.return_mean": None, **overrides}
    if overrides.get("algo.name") == "bc":  # The data set may have been WHAT.
        overrides = {"dataset.path": "logs", **overrides}
    load_config(what, overrides)


def _check_config(data):
    """Most blocks are fragments, so those that name no environment are given one."""
    overrides = {} if "id" in data.get("env", {}) or "preset" in data else {"env.id": "CartPole-v1"}
    parse_config(format_yaml(data), "the block", overrides)


def _check_chart_values(values):
    _check_keys(values, CHART_SCHEMA)
    if "config" in values:
        _check_config(values["config"])


def _check_keys(values, schema):
    if "$ref" in schema:
        schema = CHART_SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]]
    for key, value in values.items():
        known = schema.get("properties", {})
        assert key in known or schema.get("additionalProperties", True), f"the chart has no {key}"
        if key in known and isinstance(value, dict):
            _check_keys(value, known[key])


def _check_helm(arguments):
    for flag, argument in pairwise(arguments):
        if flag in ("--values", "-f"):
            # The file may be the reader's own. A page's own file is checked as a block.
            assert argument.endswith(".yaml")
        elif flag == "--set":
            key, _, text = argument.partition("=")
            value = parse_yaml(text, key)
            for name in reversed(key.split(".")):
                value = {name: value}
            _check_chart_values(value)


def _check_make(arguments):
    makefile = (ROOT / "Makefile").read_text()
    for argument in arguments:
        name, is_variable, _ = argument.partition("=")
        assert (name if is_variable else f"\n{name}:") in makefile, f"the Makefile has no {name}"


def _check_pip(arguments):
    for extras in re.findall(r"\[(.*?)\]", " ".join(arguments)):
        assert set(extras.split(",")) <= set(PROJECT["project"]["optional-dependencies"])


def _check_pytest(arguments):
    markers = [x.partition(":")[0] for x in PROJECT["tool"]["pytest"]["ini_options"]["markers"]]
    for flag, argument in pairwise(arguments):
        assert flag != "-m" or argument.removeprefix("not ") in markers


class _ParsedError(Exception):
    """Stops a script as soon as it has parsed its arguments."""


def _check_script(arguments):
    if arguments[0] != "-m":
        name = Path(arguments[0]).name
        assert any(ROOT.glob(f"tests/**/{name}")), f"there is no script {name}"
        return
    _, module, *arguments = arguments
    spec = importlib.util.find_spec(module)
    assert spec, f"there is no module {module}"
    if spec.submodule_search_locations:
        spec = importlib.util.find_spec(f"{module}.__main__")
    if ".parse_args()" not in Path(spec.origin).read_text():
        assert not arguments, f"{module} takes no arguments"
        return
    parse = argparse.ArgumentParser.parse_args

    def stop(parser):
        raise _ParsedError(vars(parse(parser, arguments)))

    with mock.patch.object(argparse.ArgumentParser, "parse_args", stop):
        try:
            importlib.import_module(spec.name).main()
        except _ParsedError as parsed:
            (flags,) = parsed.args
    _check_overrides(flags.get("what", "cartpole"), flags.get("overrides"))


_CHECKS = {
    "helm": _check_helm,
    "make": _check_make,
    "pip": _check_pip,
    "pytest": _check_pytest,
    "python": _check_script,
}
