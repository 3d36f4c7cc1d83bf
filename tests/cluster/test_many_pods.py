"""A run with 64 actor pods. It prints what they cost, which `-rP` shows."""

import json
import time

import pytest

from tests.support.cluster import SMALL, Release

ACTORS = 64
SETTINGS = "env.wrappers=[waiting:Waiting]", "actors.envs_per_actor=1", "stop.return_mean=off"
WRAPPER = """
import time
import gymnasium

class Waiting(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.1)
        return super().step(action)
"""


def mebibytes(cluster, component):
    """The memory that the kubelet counts for each of a component's pods."""
    path = f"/api/v1/nodes/{cluster.node}/proxy/stats/summary"
    pods = json.loads(cluster.kubectl("get", "--raw", path))["pods"]
    own = (x for x in pods if x["podRef"]["name"].startswith(f"many-{component}"))
    return sorted(x["memory"]["workingSetBytes"] >> 20 for x in own if "memory" in x)


@pytest.mark.long
def test_they_all_get_the_requirements_from_one_pod_and_train(cluster):
    release = Release(cluster, "many")
    (code := cluster.folder / "code").mkdir()
    (code / "waiting.py").write_text(WRAPPER)
    (code / "requirements.txt").write_text("numpy\n")
    small = "actors.resources.requests.cpu=10m,actors.resources.requests.memory=128Mi"
    values = *cluster.images, *SMALL, small, "actors.image.repository=pronk-actor-slim"
    start = time.monotonic()
    submitted = cluster.pronk(
        *("submit", "CartPole-v1", *SETTINGS, "algo.name=ppo", f"actors.count={ACTORS}"),
        *("--name=many", f"--code={code}", "--detach", *(f"--set={x}" for x in values)),
    )
    assert submitted.returncode == 0, submitted.stderr

    release.wait_for_status(lambda status: status["actors"] == ACTORS)
    print(f"All the actors had joined after {time.monotonic() - start:.0f} s.")
    last = release.wait_for_status(lambda x: x["metrics"].get("env_steps", 0) > 15_000)["metrics"]
    print(f"{last['working_actors']} of them make {last['steps_per_second']:.0f} steps/s.")
    print({name: mebibytes(cluster, name) for name in ("actors", "learner", "weights", "sweeper")})
    start = time.monotonic()
    assert cluster.listed("many")["problem"] is None
    print(f"Listing the run takes {time.monotonic() - start:.1f} s.")
    pods = release.get("pods", "actors")
    assert [x["status"]["containerStatuses"][0]["restartCount"] for x in pods] == [0] * ACTORS
    cluster.helm("uninstall", release.name)
