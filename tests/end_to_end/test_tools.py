"""What a user does with a run, from a script, and with other machines."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pronk as library
from pronk.runs.directory import RunDirectory
from tests.support.certificates import Authority
from tests.support.pipeline import CPU, Pipeline, Trainer, checkpoint_of, make_config
from tests.support.processes import pronk, read_lines, wait_for

SCRIPT = """
import sys, pathlib, pronk
changes = {"stop.steps": 3000, "seed": 7, "actors.count": 1, "metrics.tensorboard": True}
print(pronk.train("beside:make", changes, pathlib.Path(sys.argv[1]))["stopped_by"])
"""


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """The run of a script that has no guard, and what that printed."""
    folder = tmp_path_factory.mktemp("tools")
    (code := folder / "code").mkdir()
    (code / "script.py").write_text(SCRIPT)
    (code / "beside.py").write_text(
        "import gymnasium\nmake = lambda: gymnasium.make('CartPole-v1')"
    )
    command = [sys.executable, code / "script.py", folder / "run"]
    return folder / "run", subprocess.check_output(command, cwd=folder, text=True).splitlines()


def test_a_script_trains_on_a_module_beside_it(scripted):
    assert scripted[1] == ["steps"]


def test_a_run_records_its_versions_seed_and_hardware(scripted):
    record = json.loads((scripted[0] / "incarnations/000001.json").read_text())
    assert record["seed"] == 7
    assert (
        record["versions"].items() >= {"torch": torch.__version__, "numpy": np.__version__}.items()
    )
    assert record["hardware"]["host"] == socket.gethostname()
    assert record["hardware"]["cores"] >= 1


def test_tensorboard_reads_the_live_events_and_the_converted(scripted, tmp_path):
    run = scripted[0]
    for _ in range(2):  # The second takes the place of the first.
        assert pronk("plot", run, "--tensorboard", tmp_path).returncode == 0
    lines = [x for x in read_lines(run / "metrics.jsonl") if x["return_mean"] is not None]
    for folder in (run / "tensorboard", *tmp_path.iterdir()):
        found = EventAccumulator(str(folder)).Reload().Scalars("return_mean")
        assert [x.step for x in found] == [x["env_steps"] for x in lines]
        assert [x.value for x in found] == pytest.approx([x["return_mean"] for x in lines])


@pytest.mark.slow
def test_a_new_run_starts_from_anothers_weights_and_resumes_without_it(tmp_path):
    initial_checkpoint = Pipeline(make_config()).train(3)
    before = initial_checkpoint.saved_policy(tmp_path / "donor").step.network.state_dict()
    changes = {
        "init.run_dir": str(tmp_path / "donor"),
        "seed": 5,
        "algo": {"name": "appo", "lr": 1e-9},
    }
    (file := tmp_path / "run.yaml").write_text("env: {id: CartPole-v1}\nactors: {count: 1}")
    library.train(file, {**changes, "stop.steps": 2000}, tmp_path / "new", quiet=True)
    (tmp_path / "donor").rename(tmp_path / "moved")
    assert library.train(tmp_path / "new", {"stop.steps": 4000}, quiet=True)["env_steps"] >= 4000
    saved = RunDirectory(tmp_path / "new").checkpoints.load()
    for name, tensor in before.items():
        assert saved.network[name] == pytest.approx(tensor.numpy(), abs=1e-5)
    with pytest.raises(library.InputError, match=r"init\.run_dir: there is no checkpoint in"):
        library.train(file, changes, tmp_path / "third", quiet=True)


def test_target_networks_and_the_scale_of_rewards_start_from_the_donor_too():
    sections = {"algo": {"name": "appo"}, "connectors": {"batch": ["scale_rewards"]}}
    initial_checkpoint = Pipeline(make_config(**sections)).train(3)
    saved = checkpoint_of(initial_checkpoint.trainer, initial_checkpoint.config)
    trainer = Trainer(make_config(seed=1, **sections), initial_checkpoint.spaces, CPU, None)
    trainer.start_from(saved)
    state = {name: x.numpy() for name, x in trainer.training_state().items()}
    wanted = {f"algorithm.target.network.{name}": x for name, x in saved.network.items()}
    wanted |= {name: x for name, x in saved.training.items() if name.startswith("connectors.")}
    assert len(wanted) > len(saved.network)
    np.testing.assert_equal({name: state[name] for name in wanted}, wanted)

    wider = Trainer(make_config(model={"layers": [7]}), initial_checkpoint.spaces, CPU, None)
    with pytest.raises(library.InputError, match=r"of init\.run_dir doesn't fit the model"):
        wider.start_from(saved)


@pytest.fixture
def first_of_two_ports(processes):
    with socket.socket() as following:
        following.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        while not following.getsockname()[1]:
            with suppress(OSError):
                following.bind(("127.0.0.1", (port := processes.ports.take().port) + 1))
        yield port


@pytest.mark.parametrize("own", [False, True], ids=["a new token", "the user's token and TLS"])
@pytest.mark.slow
def test_an_actor_joins_by_the_line_that_is_printed(processes, tmp_path, first_of_two_ports, own):
    flags = [f"--listen=127.0.0.1:{first_of_two_ports}", "--run-dir", processes.run_dir]
    authority = Authority(tmp_path / "tls", "localhost")
    flags += [*authority.flags, "--advertise=localhost"] if own else []
    variables = {**os.environ, **({"PRONK_TOKEN": "hunter2"} if own else {})}
    arguments = "train", "cartpole", "actors.count=0", "stop.steps=5000", *flags
    run = processes.start("pronk", *arguments, env=variables)
    line = wait_for(lambda: re.search(r"run: (.*)\n", run.output()))[1]
    assert "hunter2" not in line
    line = line.replace("YOUR_TOKEN", "hunter2").replace("FILE", str(authority.ca))
    token, *command = shlex.split(line)
    assert processes.start(*command).wait(100) == 2
    actor = processes.start(*command, env={**os.environ, "PRONK_TOKEN": token.partition("=")[2]})
    assert (run.wait(100), actor.wait(100)) == (0, 0)
    assert RunDirectory(processes.run_dir).result()["env_steps"] >= 5000


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_json_logs_have_nothing_else_in_them(processes, ranks):
    config = make_config(stop={"steps": 300}, learner={"ranks": ranks})
    store, actor = processes.weights("--log-format=json"), processes.actor("--log-format=json")
    learner = processes.learner(config, "--log-format=json")
    assert (learner.wait(200), actor.wait(100)) == (0, 0)
    for process, program in ((store, "weights"), (actor, "actor"), (learner, "learner")):
        entries = [json.loads(line) for line in process.output().splitlines()]
        assert {entry["program"] for entry in entries} == {f"pronk-{program}"}
    assert [x["metrics"] for x in entries if "metrics" in x][-1]["env_steps"] >= 300

    refused = processes.learner(config, "--log-format=json", "--set=seed=1")
    assert refused.wait(200) == 2
    last = json.loads(refused.output().splitlines()[-1])
    assert (last["level"], last["message"][:9]) == ("critical", "seed is 0")
