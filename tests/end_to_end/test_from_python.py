"""Classes and functions from a script with no `__main__` guard, and from a real Jupyter kernel."""

import functools
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import nbformat
import psutil
import pytest
import torch
from nbclient import NotebookClient

import pronk
from pronk.runs.directory import RunDirectory
from tests.support import processes
from tests.support.brought import Cue
from tests.support.processes import read_lines, wait_for

EXAMPLE = Path(__file__).parents[2] / "examples/notebook/corridor.ipynb"

DEFINITIONS = """
import gymnasium, numpy as np, pronk, torch
from gymnasium.spaces import Box, Discrete

class Pays(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)
    def __init__(self, amount=1.0):
        self.amount = amount
    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}
    def step(self, action):
        return np.zeros(2, np.float32), self.amount, True, False, {}

class Encoder(torch.nn.Module):
    def __init__(self, shapes, width):
        super().__init__()
        self.layer = torch.nn.Linear(2, width)
    def forward(self, inputs):
        return self.layer(inputs["observation"])

class Shifted:
    def __init__(self, spaces):
        self.outputs = {"observation": Box(1, 2, (2,))}
    def __call__(self, observations, context):
        return {"observation": observations["observation"] + 1}
"""

SCRIPT = """
print("the script ran")
gymnasium.register("Pays-v0", "__main__:Pays")
def paying(amount):
    return lambda: gymnasium.make("Pays-v0", amount=amount)

own = {"model.encoder": {"name": Encoder, "width": 3}, "connectors.observations": [Shifted]}
first = pronk.train(paying(7), {"stop.steps": 1000, "actors.count": 1, **own}, "run", quiet=True)
assert first.return_mean == first["return_mean"] == 7
assert pronk.evaluate("run", env=paying(2), episodes=3).returns == [2, 2, 2]
assert pronk.evaluate("run", env="Pays-v0").return_mean == 1

second = pronk.train("run", {"env.id": Pays, "stop.steps": 3000}, quiet=True)
assert second.return_mean == 1 and second.updates > first.updates
assert pronk.evaluate("run", overrides={"env.kwargs.amount": 3}).return_mean == 3
"""


@pytest.mark.slow
def test_a_script_trains_evaluates_and_resumes_with_its_own_objects(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(DEFINITIONS + SCRIPT)
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "the script ran\n"), done.stderr
    assert not list(temporary.glob("pronk*"))
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(b"cloudpickle" in path.read_bytes() for path in files)

    refused = processes.pronk("eval", "run", cwd=tmp_path)
    assert refused.returncode == 2
    assert "__main__:Shifted is defined in a script or a notebook" in refused.stderr
    (tmp_path / "moved.py").write_text(DEFINITIONS)
    moved = "env.id=moved:Pays", "model.encoder.name=moved:Encoder"
    moved += "connectors.observations=[moved:Shifted]", "env.kwargs.amount=5"
    done = processes.pronk("eval", "run", *moved, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["return_mean"] == 5


@pytest.mark.parametrize(
    ("what", "arguments", "message"),
    [
        (Cue(), {}, "not an instance: Cue without parentheses, or `lambda"),
        (gymnasium.make_vec("CartPole-v1", 2), {}, "not an instance"),
        (7, {}, "should be an environment's id, class or function"),
        (Cue, {"overrides": {"model.encoder": torch.nn.Tanh()}}, "pass the class Tanh"),
        (Cue, {"overrides": {"env.kwargs.scale": len}}, "pass a function that makes"),
        (functools.partial(Cue, threading.Lock()), {}, "can't send .*partial Cue.*thread.lock"),
        (lambda: Cue(), {"listen": "127.0.0.1:1"}, "never sent over the network"),
        (lambda: None, {}, "gave a NoneType"),
    ],
)
def test_what_cannot_be_trained_is_named(what, arguments, message, tmp_path):
    with pytest.raises(pronk.InputError, match=message):
        pronk.train(what, run_dir=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"algo.lr": 0.5}, "algo.lr is .* can't be changed"),
        ({"seed": 5}, "use the option `seed`"),
        ({"env.id": "CartPole-v1"}, "spaces are not those"),
        ({"env.kwarg.a": 1}, "unknown config key"),
    ],
)
def test_evaluation_refuses_overrides_that_it_could_not_honour(overrides, message):
    with pytest.raises(pronk.InputError, match=message):
        pronk.evaluate("tests/compatibility/format-1", overrides=overrides)


def client_for(notebook, folder):
    return NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(folder)}})


def shown(cell, kind):
    return [output["data"] for output in cell.outputs if output.output_type == kind]


@pytest.mark.slow
def test_the_example_notebook_runs_and_learns(tmp_path):
    notebook = client_for(nbformat.read(EXAMPLE, 4), tmp_path).execute()
    _, trained, table, evaluated, own = (x for x in notebook.cells if x.cell_type == "code")
    (progress,), (result,) = shown(trained, "display_data"), shown(trained, "execute_result")
    assert "success rate" in progress["text/plain"]
    assert "<th>stopped_by</th><td>return_mean</td>" in result["text/html"]
    assert "entropy" in shown(table, "execute_result")[0]["text/html"]
    assert "success_rate</th><td>1.00" in shown(evaluated, "execute_result")[0]["text/html"]
    assert shown(own, "execute_result")[0]["text/plain"] == "0"


@pytest.mark.slow
def test_a_kernel_shows_live_progress_and_an_interrupt_saves_a_checkpoint(tmp_path):
    train = 'pronk.train(Pays, {"metrics.every_seconds": 0.2, "actors.count": 1}, "run")'
    cells = [DEFINITIONS, train, 'pronk.evaluate("run").return_mean']
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(x) for x in cells])
    client = client_for(notebook, tmp_path)
    client.allow_errors, live = True, set()

    def interrupt():
        def has_moved():
            live.update(x["text/html"] for x in shown(notebook.cells[1], "display_data"))
            # A line with no new steps has no estimate of the time left, and so no value.
            return sum("<progress value" in x and "lag" in x for x in live) >= 2

        try:
            wait_for(has_moved)
        finally:
            psutil.Process(client.km.provisioner.pid).send_signal(signal.SIGINT)

    (thread := threading.Thread(target=interrupt)).start()
    client.execute()
    thread.join()
    assert sum("<progress value" in x for x in live) >= 2
    assert "KeyboardInterrupt" in [output.get("ename") for output in notebook.cells[1].outputs]
    saved = RunDirectory(tmp_path / "run").checkpoints.load().progress
    assert saved.updates == read_lines(tmp_path / "run/metrics.jsonl")[-1]["updates"] > 0
    assert shown(notebook.cells[2], "execute_result")[0]["text/plain"] == "1.0"


@pytest.mark.long
def test_tasks_cross_the_services_and_two_ranks_and_resume(tmp_path):
    tasks = {"large": lambda: Cue(0, 1000), "small": lambda: Cue(1, 1)}
    settings = {"env.tasks": tasks, "learner.ranks": 2, "stop.steps": 60_000}
    settings |= {"evaluation": {"every_seconds": 0.5, "episodes": 5}, "metrics.every_seconds": 0.2}
    result = pronk.train("discrete", settings, tmp_path / "a", quiet=True)
    assert result["return_mean/large"] > 900
    assert result["return_mean/small"] > 0.9
    assert result.eval_return_mean > 0
    episodes = read_lines(tmp_path / "a/episodes.jsonl")
    found = {(x["task"], x["return"], x["is_success"]) for x in episodes}
    assert found == {("large", 1000, True), ("small", 1, True), *((x, 0, False) for x in tasks)}

    more = settings | {"learner.ranks": 1, "stop.steps": 62_000}
    assert pronk.train(tmp_path / "a", more, quiet=True).success_rate > 0.9


@pytest.mark.slow
def test_a_run_that_met_too_many_entities_resumes_with_more_room(tmp_path):
    what, settings = "tests.support.brought:Largest", {"actors.count": 1, "env.max_entities": 6}
    pronk.train(what, settings | {"stop.steps": 2000}, tmp_path, quiet=True)
    more = {"env.kwargs.most": 9, "stop.steps": 5000}
    with pytest.raises(pronk.InputError, match=r"env\.max_entities is 6"):
        pronk.train(tmp_path, more, quiet=True)
    result = pronk.train(tmp_path, more | {"env.max_entities": 9}, quiet=True)
    assert result.env_steps >= 5000
