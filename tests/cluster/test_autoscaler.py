"""A run that sizes itself, on a simulator that waits at first and then no longer does."""

import json

from tests.support.cluster import SMALL, Release, dashboard_queries, wait_for

ENV = """
import time
import gymnasium

class Lever(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    wait = 0.02

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if self.wait:
            time.sleep(self.wait)
        return 0, float(action), True, False, {"is_success": bool(action)}
"""
STAGES = [{"steps": 40_000, "attributes": {"wait": 0}}]


def test_it_grows_to_its_maximum_and_shrinks_again(cluster, prometheus):
    release = Release(cluster, "elastic")
    (code := cluster.folder / "code").mkdir()
    (code / "lever.py").write_text(ENV)
    values = *cluster.images, *SMALL, "actors.autoscaler.enabled=true,actors.autoscaler.max=4"
    settings = f"env.curriculum={json.dumps(STAGES)}", "stop.plateau_steps=off", "stop.steps=off"
    settings += ("algo.epochs=40",)  # One actor that doesn't wait can then keep the learner busy.
    submitted = cluster.pronk(
        *("submit", "lever:Lever", *settings, "evaluation.every_seconds=10"),
        *("--name=elastic", f"--code={code}", "--detach", *(f"--set={x}" for x in values)),
    )
    assert submitted.returncode == 0, submitted.stderr

    release.wait_for_status(lambda status: status["actors"] == 4)
    for query in dashboard_queries(cluster.namespace, "elastic"):
        if "eval_return_mean" in query or "success_rate" in query:
            wait_for(lambda query=query: prometheus("query", query=query)["result"])
    wait_for(lambda: cluster.listed("elastic")["wanted_actors"] < 4)
    assert "scaling the actors to 5" not in cluster.kubectl("logs", *release.pods("sweeper"))
    cluster.helm("uninstall", release.name)
