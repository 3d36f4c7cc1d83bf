"""What a config may import and call. A callable that did run would only make a marker file."""

import os
import sys

import gymnasium
import pytest

from pronk.config.component import Component
from pronk.config.env import EnvConfig
from pronk.config.importing import build, find
from pronk.config.trust import PATH_VARIABLE, TRUST_VARIABLE
from pronk.envs.lookup import find_env
from pronk.envs.making import make_envs
from pronk.errors import InputError

OWN = """
import functools, logging, pathlib
from os import mkdir
import gymnasium
from gymnasium import make
from numpy import save

bound = pathlib.Path("marker").touch
wrapped = functools.partial(mkdir, "marker")
by_partial = functools.partial(gymnasium.make, "CartPole-v1")

def by_function():
    return gymnasium.make("CartPole-v1")

@functools.cache
def decorated():
    return by_function()

class ByNew:
    def __new__(cls):
        return by_function()

class Maker:
    def __call__(self):
        return by_function()

by_instance = Maker()

class Writer:
    def __init__(self, *given):
        mkdir("marker")

class Old(Writer):
    def step(self, action): ...
"""


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv(PATH_VARIABLE, os.pathsep.join(sys.path))  # As in `pronk train`'s children.
    (tmp_path / "own.py").write_text(OWN)
    yield
    sys.modules.pop("own", None)
    assert not list(tmp_path.glob("marker*"))


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("os:mkdir", {"path": "marker"}, "standard library"),
        ("io:open", {"file": "marker", "mode": "w"}, "standard library"),
        ("logging:FileHandler", {"filename": "marker"}, "standard library"),
        ("own:mkdir", {"path": "marker"}, "standard library"),
        ("own:bound", {}, "standard library"),
        ("own:wrapped", {}, "standard library"),
        ("own:save", {"file": "marker", "arr": [1]}, "package numpy"),
        ("numpy:save", {"file": "marker", "arr": [1]}, "package numpy"),
        ("torch:save", {"obj": 1, "f": "marker"}, "package torch"),
        ("pronk:load_policy", {"run_dir": "marker"}, "Pronk itself"),
        ("own:Writer", {}, "a class of another kind; it should give a gymnasium.Env"),
        ("own:Old", {}, r"gym 0\.21"),
        ("own.__main__:x", {}, "is a program"),
        ("this:CartPole-v1", {}, "standard library"),
        ("gymnasium:make", {"id": "this:CartPole-v1"}, "standard library"),
        ("own:make", {"id": "this:CartPole-v1"}, "standard library"),
    ],
)
def test_an_env_id_cannot_call_anything_else(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        make_envs(EnvConfig(id=name, kwargs=kwargs), 1)
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["own:Writer", "own:wrapped", "torch:save", "os:mkdir"])
@pytest.mark.parametrize(
    "key", ["env.wrappers", "model.encoder", "model.core", "algo.name", "connectors.batch"]
)
def test_no_other_key_can_either(key, name):
    with pytest.raises(InputError, match=f"^{key}: .*(another kind|may not)"):
        build(key, Component(name=name), {})


@pytest.mark.parametrize("name", ["by_function", "by_partial", "by_instance", "decorated", "ByNew"])
def test_a_users_factory_may_take_any_form(name):
    assert isinstance(find_env(f"own:{name}")(), gymnasium.Env)


def test_libraries_classes_of_the_right_kind_and_registered_environments_may_be_named():
    assert find("env.wrappers", "gymnasium.wrappers:TimeLimit") is gymnasium.wrappers.TimeLimit
    assert find("connectors.batch", "torch.nn:Identity").__name__ == "Identity"
    assert find("connectors.observations", "pronk.connectors.observations:Resize")
    assert find("algo.name", "pronk.algorithms.ppo:Ppo").__name__ == "Ppo"
    assert isinstance(find_env("gymnasium:make")(id="CartPole-v1"), gymnasium.Env)
    assert isinstance(find_env("pronk.envs.stateless_cartpole:make")(), gymnasium.Env)


def test_a_module_with_a_librarys_name_is_the_users_only_if_it_is_the_one_imported(
    tmp_path, monkeypatch
):
    (tmp_path / "mailbox.py").write_text(OWN)
    with pytest.raises(InputError, match=r"hides your mailbox\.py"):
        find_env("mailbox:by_function")
    monkeypatch.syspath_prepend(tmp_path)
    assert isinstance(find_env("mailbox:by_function")(), gymnasium.Env)
    del sys.modules["mailbox"]


@pytest.mark.parametrize(
    ("folder", "module"), [("runs/theirs", "brought"), (".", "runs.theirs.brought")]
)
def test_a_file_in_a_run_directory_is_imported_only_if_that_run_is_trusted(
    tmp_path, monkeypatch, folder, module
):
    run = tmp_path / "runs/theirs"
    (run / "incarnations").mkdir(parents=True)
    (run / "brought.py").write_text("open('imported', 'w').close()\ndef make(): ...")
    monkeypatch.chdir(tmp_path / folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(InputError, match=TRUST_VARIABLE):
        find("env.id", f"{module}:make")
    assert not list(tmp_path.rglob("imported"))
    monkeypatch.setenv(TRUST_VARIABLE, str(run))
    assert find("env.id", f"{module}:make")
    for name in "brought", "runs", "runs.theirs", module:
        sys.modules.pop(name, None)
