"""A release with its user's own image, certificates and object storage."""

from dataclasses import replace

import pytest

from pronk.runs.directory import RunDirectory
from tests.support.calls import refusals
from tests.support.certificates import Authority
from tests.support.cluster import ROOT, Release, played


@pytest.fixture(scope="module")
def release(cluster, minio):
    release = Release(cluster, "own", volume=False)
    ours = Authority(cluster.folder / "ours", "own-learner", "own-weights")
    release.tls = {"certificate": ours.certificate, "key": ours.key, "authority": ours.ca}
    release.tls["server_name"] = "own-learner"
    cluster.kubectl("create", "secret", "generic", "certs", f"--from-file={ours.folder}")
    keys = "".join(f"{name}={value}\n" for name, value in minio.items())
    cluster.kubectl("create", "secret", "generic", "s3", "--from-env-file=/dev/stdin", stdin=keys)
    release.install(
        "actors.image.tag=dev,actors.count=1,config.stop.return_mean=2,config.stop.steps=1e12",
        "tls.existingSecret=certs,tls.mutual=true",
        "storage.url=s3://runs/own,learner.envFrom[0].secretRef.name=s3",
        flags=["--values", ROOT / "examples/own-image/values.yaml"],
    )
    release.trains_on(actors=1)
    return release


def test_its_actor_trains_with_no_torch_in_its_image(cluster, release):
    (pod,) = release.pods("actors")
    code = "import importlib.util; print(importlib.util.find_spec('torch'))"
    assert cluster.kubectl("exec", pod, "--", "python", "-c", code) == "None\n"


@pytest.mark.parametrize("service", ["learner", "weights"])
def test_probes_pass_and_every_call_refuses_an_untrusted_certificate(cluster, release, service):
    (pod,) = release.get("pods", service)
    assert pod["status"]["containerStatuses"][0]["ready"]
    theirs = Authority(cluster.folder / f"not-{service}", "own-learner", "own-weights")
    address, ours = release.address(service), release.security()
    assert not any(refusals(service, address, ours))
    for changes, message in (
        ({"certificate": theirs.certificate, "key": theirs.key}, "trust this client's certificate"),
        ({"authority": theirs.ca}, "its certificate is not trusted"),
    ):
        for said in refusals(service, address, replace(ours, **changes)):
            assert message in said


def test_it_resumes_and_finishes_on_object_storage(cluster, release, s3, monkeypatch):
    assert "Succeeded" in cluster.helm("test", release.name)
    release.upgrade("config.stop.return_mean=0.85")
    assert release.wait_for_end() == "Complete"
    assert not release.get("pvc")
    assert RunDirectory("s3://runs/own").result()["incarnation"] == 2
    fetched = RunDirectory(release.fetch())
    assert fetched.read_lines("metrics") == RunDirectory("s3://runs/own").read_lines("metrics")
    assert fetched.config().algo.name == "ppo"  # The values have only an id, and so get a recipe.
    monkeypatch.chdir(ROOT / "examples/own-image")
    assert played(fetched.folder) > 0.8
