"""A learner of two pods, which run as a user that their image doesn't know, as on OpenShift."""

from pronk.runs.directory import RunDirectory
from tests.support.cluster import Release, played, wait_for
from tests.support.scores import STEADY_LR, TRAINED_ON_CARTPOLE


def test_they_train_cartpole_outlast_either_ones_deletion_and_can_be_rewound(cluster):
    run = Release(cluster, "pair")
    run.install(
        "learner.pods=2,actors.count=2,config.actors.envs_per_actor=16",
        *(f"podSecurityContext.{key}=1000680000" for key in ("runAsUser", "fsGroup")),
        "podSecurityContext.runAsGroup=0",
        "config.stop.return_mean=off,config.stop.steps=off,config.checkpoint.every_seconds=2",
    )
    run.trains_on(ranks=2, actors=2, incarnation=1)
    (follower,) = run.pods("followers")
    assert "training as rank 1 of 2" in cluster.kubectl("logs", follower)

    cluster.kubectl("delete", "pod", follower, "--grace-period=0", "--force")
    status = run.trains_on(ranks=2, actors=2, incarnation=2)
    cluster.kubectl("delete", "pod", *run.pods("learner"))
    assert run.trains_on(ranks=2, actors=2, incarnation=3)["batches"] > status["batches"] + 50

    wait_for(lambda: (RunDirectory(run.fetch()).checkpoints.best()[1] or 0) > 300)
    run.upgrade(f"learner.resumeFrom=best,config.stop.return_mean=450,config.algo.lr={STEADY_LR}")
    assert run.wait_for_end() == "Complete"
    directory = RunDirectory(run.fetch())
    assert directory.checkpoints.load().progress.rewinds == ["best"]
    assert directory.result()["return_mean"] >= 450
    assert played(directory.folder) > TRAINED_ON_CARTPOLE
