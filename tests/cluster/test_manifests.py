"""The plain manifests."""

import json
import secrets
import shutil

from tests.support.cluster import ROOT, Release, played, run
from tests.support.scores import STEADY_SCHEDULE, TRAINED_ON_CARTPOLE


def test_they_are_what_the_chart_gives():
    assert run(ROOT / "scripts/generate-manifests", "--check") == ""


def test_the_gpu_overlay_is_the_charts_gpu_learner_and_is_accepted(cluster):
    flags = "--dry-run=server", "--warnings-as-errors", "-o=json"
    applied = json.loads(cluster.kubectl("apply", "-k", ROOT / "deploy/k8s/gpu", *flags))
    (job,) = [
        r for r in applied["items"] if r["kind"] == "Job" and "learner" in r["metadata"]["name"]
    ]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert container["image"].endswith("-cuda")


def test_apply_trains_cartpole_and_a_new_config_continues_it(cluster):
    release, folder = Release(cluster, "pronk"), cluster.folder / "overlay"
    shutil.copytree(ROOT / "deploy/k8s/base", folder / "base")
    with (folder / "base/config.yaml").open("a") as config:
        config.write(f"algo.lr: {STEADY_SCHEDULE}\n")
    names = [f"pronk-{service}" for service in ("actor", "learner", "weights")]
    images = [{"name": name, "newName": f"localhost/{name}", "newTag": "dev"} for name in names]
    (folder / "kustomization.yaml").write_text(
        json.dumps({"resources": ["base"], "images": images})
    )
    token = "--from-file=token=/dev/stdin"
    cluster.kubectl("create", "secret", "generic", "pronk-token", token, stdin=secrets.token_hex())
    cluster.kubectl("apply", "-k", folder)

    assert release.wait_for_end() == "Complete"
    result = release.directory.result()
    assert (result["stopped_by"], result["return_mean"] >= 450) == ("return_mean", True)
    assert played(release.download()) > TRAINED_ON_CARTPOLE

    stop = {"return_mean": None, "steps": result["env_steps"] + 20_000}
    (folder / "base/config.yaml").write_text(json.dumps({"preset": "cartpole", "stop": stop}))
    cluster.kubectl("delete", "jobs", "-l", "app.kubernetes.io/instance=pronk")
    cluster.kubectl("apply", "-k", folder)
    assert release.wait_for_end() == "Complete"
    assert release.directory.result()["env_steps"] >= stop["steps"]
