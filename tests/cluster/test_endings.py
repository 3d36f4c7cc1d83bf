"""Releases that finish or fail, side by side in one namespace."""

import json

import pytest

from tests.support.cluster import Release, played, wait_for
from tests.support.scores import STEADY_LR, TRAINED_ON_CARTPOLE

GPU = "example.com/gpu"


@pytest.fixture(scope="module", autouse=True)
def _one_gpu(cluster):
    """To the scheduler, an extended resource is all that a GPU is."""

    def patch(**operation):
        path = f"/status/capacity/{GPU.replace('/', '~1')}"
        flags = (
            "--subresource=status",
            "--type=json",
            "-p",
            json.dumps([{"path": path, **operation}]),
        )
        cluster.kubectl("patch", "node", cluster.node, *flags)

    patch(op="add", value="1")
    yield
    patch(op="remove")


def test_a_failed_run_and_a_finished_one_each_give_back_the_gpu_and_their_actors(cluster):
    # The image has no CUDA, so this learner fails in a way that trying again can't mend.
    failing, working = Release(cluster, "failing"), Release(cluster, "working")
    failing.install(f"learner.gpus=1,learner.gpuResource={GPU},learner.image.tag=dev")
    wait_for(lambda: any(p["spec"].get("nodeName") for p in failing.get("pods", "learner")))
    working.install(
        "learner.resources.limits.example\\.com/gpu=1,config.stop.return_mean=450",
        f"config.algo.lr={STEADY_LR}",
    )

    assert failing.wait_for_end() == "Failed"
    (pod,) = failing.get("pods", "learner")
    assert "finds no GPU" in pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"]
    assert working.wait_for_end() == "Complete"
    result = working.result()
    assert (result["stopped_by"], result["return_mean"] >= 450) == ("return_mean", True)

    # Neither more actors nor a new learner for the same goal makes it train again.
    working.upgrade("actors.count=1", flags=["--wait", "--timeout=3m"])
    working.wait_for_end()
    assert len(working.get("pods", "learner")) == 1
    working.upgrade("learner.podLabels.team=new")
    assert (working.wait_for_end(), working.result()) == ("Complete", result)

    # The low rate keeps the policy that reached the goal.
    steps = result["env_steps"] + 20_000
    working.upgrade(f"config.stop.return_mean=off,config.stop.steps={steps},config.algo.lr=1e-6")
    assert working.wait_for_end() == "Complete"
    assert steps <= working.result()["env_steps"] < steps + 1024

    cluster.helm("uninstall", working.name)
    assert played(working.download()) > TRAINED_ON_CARTPOLE


def test_a_run_whose_actors_can_never_start_fails_and_says_why(cluster):
    misspelt = Release(cluster, "misspelt")
    misspelt.install(
        "config.preset=discrete,config.env.id=CartPol-v1,config.actors.patience_seconds=1"
    )
    assert misspelt.wait_for_end() == "Failed"
    (pod,) = misspelt.get("pods", "learner")
    assert "did you mean 'CartPole-v1'" in cluster.kubectl("logs", pod["metadata"]["name"])
