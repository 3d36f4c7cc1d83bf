"""The plain manifests."""

import json
import shutil

from pronk.runs.directory import RunDirectory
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
    shutil.copytree(ROOT / "deploy/k8s", folder / "k8s")
    config = folder / "k8s/base/config.yaml"
    config.write_text(f"{config.read_text()}algo.lr: {STEADY_SCHEDULE}\n")
    names = [f"pronk-{service}" for service in ("actor", "learner", "weights")]
    images = [{"name": x, "newName": f"{cluster.registry}/{x}", "newTag": "dev"} for x in names]
    (folder / "kustomization.yaml").write_text(json.dumps({"resources": ["k8s"], "images": images}))
    cluster.kubectl("apply", "-k", folder)

    assert release.wait_for_end() == "Complete"
    result, token = RunDirectory(run_dir := release.download()).result(), release.token()
    assert (result["stopped_by"], result["return_mean"] >= 450) == ("return_mean", True)
    assert played(run_dir) > TRAINED_ON_CARTPOLE

    cluster.kubectl("apply", "-k", folder)  # As Argo CD and Flux do, again and again.
    assert not any(x["spec"]["replicas"] for x in release.get("deployments"))
    assert (cluster.listed("pronk")["state"], release.result()) == ("finished", result)
    assert "listening on" in cluster.pronk("logs", "pronk", "--tail=1000").stdout

    stop = {"return_mean": None, "steps": result["env_steps"] + 20_000}
    config.write_text(json.dumps({"preset": "cartpole", "stop": stop}))
    cluster.kubectl("delete", "jobs", "-l", "app.kubernetes.io/instance=pronk")
    cluster.kubectl("apply", "-k", folder)
    assert release.wait_for_end() == "Complete"
    shutil.rmtree(run_dir)
    assert RunDirectory(release.download()).result()["env_steps"] >= stop["steps"]
    assert release.token() == token
    cluster.kubectl("delete", "-k", folder, "--ignore-not-found")
    (claim,) = release.get("pvc")
    assert "deletionTimestamp" not in claim["metadata"]
