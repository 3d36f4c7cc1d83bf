"""`pronk submit` and the commands that go with it, as a user types them."""

import getpass
import json
import os
import signal
import subprocess
import zipfile

import pytest

from pronk.config.loading import parse_config
from pronk.runs.directory import RunDirectory
from tests.support.cluster import SMALL, Release, wait_for
from tests.support.processes import BIN, pronk

ENV = """
import pathlib
import gymnasium
from bonus import BONUS

class Lever(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, tag):
        assert tag == [2**60 + 1, None, "é 😀"], tag

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, {reward} * action + BONUS, True, False, {{}}

assert pathlib.Path("data.bin").stat().st_size == 1_500_000
"""
LEVER = "lever:Lever", f"env.kwargs.tag=[{2**60 + 1}, null, é 😀]"


@pytest.fixture(scope="module")
def values(cluster):
    return [f"--set={x}" for x in (*cluster.images, *SMALL, "actors.count=1")]


@pytest.fixture(scope="module")
def code(cluster):
    """An environment with a data file that needs two Secrets, and a requirement."""
    (folder := cluster.folder / "code").mkdir()
    (folder / "data.bin").write_bytes(os.urandom(1_500_000))
    (folder / "requirements.txt").write_text("numpy\n./bonus-1-py3-none-any.whl\n")
    with zipfile.ZipFile(folder / "bonus-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("bonus.py", "BONUS = 10")
        wheel.writestr(
            "bonus-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: bonus\nVersion: 1"
        )
        wheel.writestr("bonus-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("bonus-1.dist-info/RECORD", "")
    return folder


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_users_code_is_mended_edited_scaled_fetched_and_deleted(cluster, values, code):
    release, script = Release(cluster, "lever"), code / "lever.py"
    submit = "submit", *LEVER, "--name=lever", f"--code={code}"
    script.write_text("import absent")
    failed = cluster.pronk(*submit, *values)
    assert (failed.returncode, "No module named 'absent'" in failed.stderr) == (2, True), failed
    assert "No module named 'absent'" in succeeded(cluster.pronk("logs", "lever"))

    script.write_text(ENV.format(reward=1))
    command = [BIN / "pronk", *submit, "stop.return_mean=off", *cluster.flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watching:
        shown = "".join(iter(lambda: (x := watching.stderr.readline()) * (" steps/s" not in x), ""))
        watching.send_signal(signal.SIGINT)
        assert "lever goes on" in watching.stderr.read(), shown
    assert "The recipe is general-ppo" in shown

    learner = release.pods("learner")
    succeeded(cluster.pronk("scale", "lever", 2))
    release.wait_for_status(lambda status: status["actors"] == 2)
    assert release.pods("learner") == learner
    run = cluster.listed("lever")
    assert (run["state"], run["what"], run["wanted_actors"]) == ("running", "lever:Lever", 2)
    assert run["submitter"] == getpass.getuser()
    assert " INFO listening on " in succeeded(cluster.pronk("logs", "lever", "--tail=1000"))
    assert "It has not finished" in succeeded(cluster.pronk("fetch", "lever"))

    refused = cluster.pronk(*submit, "model.layers=[7]")
    assert (refused.returncode, "left running as it was" in refused.stderr) == (2, True), refused
    command = [*submit, "--detach", *cluster.flags]
    refused = pronk(*command, env=os.environ | {"LOGNAME": "other"}, stdin=subprocess.DEVNULL)
    assert (refused.returncode, "--replace" in refused.stderr) == (2, True), refused
    assert release.pods("learner") == learner

    script.write_text(ENV.format(reward=100))
    closing = succeeded(cluster.pronk(*submit, "stop.return_mean=100"))
    assert "Reached stop.return_mean" in closing
    assert "To play it: pronk fetch lever" in closing
    assert len(release.get("secrets", "code")) == 3 * 2  # `helm rollback` needs the earlier ones.

    assert "kept its run directory" in succeeded(cluster.pronk("delete", "lever"))
    assert cluster.listed("lever")["state"] == "stopped"
    assert "Reached stop.return_mean" in succeeded(cluster.pronk("fetch", "lever"))
    directory = RunDirectory(cluster.folder / "runs/lever")
    returns = [
        {x["return"] for x in directory.read_lines("episodes") if x["incarnation"] == n}
        for n in (1, 2)
    ]
    assert returns[0] == {10, 11}
    assert {110} <= returns[1] <= {10, 110}
    here = succeeded(
        pronk(
            "config",
            *LEVER,
            "stop.return_mean=100",
            cwd=code,
            env=os.environ | {"PYTHONPATH": str(code / "bonus-1-py3-none-any.whl")},
        )
    )
    assert directory.config() == parse_config(here, "pronk config")

    moved = cluster.pronk(*submit, "--set=storage.url=s3://elsewhere")
    assert (moved.returncode, "is kept in /runs/lever" in moved.stderr) == (2, True)
    succeeded(cluster.pronk(*submit, "--detach"))
    kept = json.loads(cluster.helm("get", "values", "lever", "--output=json"))
    assert kept["actors"]["count"] == 2
    succeeded(cluster.pronk("delete", "lever", "--purge"))
    assert cluster.listed("lever") is None
    assert not release.get("secrets")


def test_it_says_why_pods_are_pending(cluster, values):
    Release(cluster, "stuck")
    absent = "--set=actors.image.repository=absent,image.pullPolicy=Never"
    failed = cluster.pronk("submit", "cartpole", "--name=stuck", *values, absent)
    assert (failed.returncode, "an actor can't get the image" in failed.stderr) == (2, True)
    too_much = "--set=learner.resources.requests.cpu=9999"
    succeeded(
        cluster.pronk("submit", "cartpole", "--name=stuck", "--detach", too_much, "--replace")
    )
    wait_for(lambda: "Insufficient cpu" in succeeded(cluster.pronk("list")))
    wait_for(lambda: cluster.listed("stuck")["wanted_actors"] == 0)
    assert "did you mean 'stuck'" in cluster.pronk("fetch", "stuk").stderr
    succeeded(cluster.pronk("delete", "stuck", "--purge"))


def test_a_population_trains_on_the_cluster_and_leaves_nothing_there(cluster, values):
    cluster.add_volume("shared")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": claim}
    cluster.kubectl("create", "-f-", stdin=json.dumps({**claim, "metadata": {"name": "shared"}}))
    sweep = "sweep", "cartpole", "stop.steps=8192", "--over=algo.lr=1e-4..1e-2", "--dir=sweep"
    on_cluster = "--cluster", *values, "--set=storage.existingClaim=shared"
    closing = succeeded(cluster.pronk(*sweep, "--population=2", "--rounds=2", *on_cluster))
    assert ("The best member has" in closing, "failed" in closing) == (True, False), closing
    members = json.loads((cluster.folder / "sweep/sweep.json").read_text())["members"]
    (kept,) = (x for x in members[:2] if x["state"] == "done")
    assert RunDirectory(cluster.folder / "sweep" / kept["name"]).result()["incarnation"] == 2
    assert (members[2]["state"], members[2]["parent"]) == ("done", kept["name"])
    assert "sweep-" not in succeeded(cluster.pronk("list"))
