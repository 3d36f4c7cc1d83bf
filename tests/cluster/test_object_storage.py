"""Run directories on MinIO."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import fsspec
import pytest

from pronk.runs.directory import RunDirectory
from pronk.runs.incarnations import claim_incarnation
from pronk.runs.storage import open_storage
from tests.library.runs.test_storage import TestAnyStorage  # noqa: F401
from tests.support.pipeline import make_config
from tests.support.processes import Processes, pronk, wait_for


@pytest.fixture
def location(s3):
    return f"s3://runs/{secrets.token_hex(4)}/my [run] é"


def test_learners_that_start_together_get_different_incarnations_of_one_run(location):
    with ThreadPoolExecutor(6) as pool:
        storages = [open_storage(location) for _ in range(6)]
        runs, numbers = zip(*pool.map(claim_incarnation, storages, [0] * 6, [{}] * 6), strict=True)
    assert (len(set(runs)), sorted(numbers)) == (1, [1, 2, 3, 4, 5, 6])


def test_train_resumes_from_a_url(location):
    assert pronk("train", "cartpole", "stop.steps=5000", "--run-dir", location).returncode == 0
    assert pronk("train", location, "stop.steps=10000").returncode == 0
    lines = RunDirectory(location).read_lines("metrics")
    assert (lines[0]["incarnation"], lines[-1]["incarnation"]) == (1, 2)
    assert RunDirectory(location).result()["env_steps"] == lines[-1]["env_steps"] >= 10_000


def test_an_older_learner_gives_way_to_a_newer(location, processes, tmp_path_factory):
    config = make_config(checkpoint={"every_seconds": 0.2})
    others = Processes(tmp_path_factory.mktemp("others"))
    processes.run_dir = others.run_dir = location
    processes.weights(), processes.actor()
    older = processes.learner(config)
    wait_for(RunDirectory(location).checkpoints.names)
    try:
        others.learner(config)
        assert older.wait(90) == 1
        assert "incarnation 2, has taken over" in older.output()
        assert others.status().version.batches > 0
    finally:
        others.close()


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        ("s3://absent/run", None, "bucket does not exist"),
        ("s3://runs/run", "wrong", "signature we calculated does not match"),
    ],
)
def test_a_missing_bucket_or_a_wrong_key_is_named_once(s3, monkeypatch, url, key, message):
    """On a busy machine, an actor may first warn that it is still waiting for the learner."""
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key or s3["AWS_SECRET_ACCESS_KEY"])
    failed = pronk("train", "cartpole", "--run-dir", url)
    assert (failed.returncode, failed.stderr.count(message)) == (2, 1), failed.stderr
    assert message in failed.stderr.splitlines()[-1], failed.stderr
    assert "Traceback" not in failed.stderr


def test_a_learner_trains_on_through_an_outage_of_its_bucket(s3, processes):
    files = fsspec.filesystem("s3", skip_instance_cache=True)
    files.mkdir("flaky")
    processes.run_dir = "s3://flaky/run"
    processes.weights(), processes.actor()
    quick = {"every_seconds": 0.5}
    learner = processes.learner(make_config(checkpoint=quick, metrics=quick))
    wait_for(RunDirectory(processes.run_dir).checkpoints.names)

    def force(request, **_):
        request.headers["x-minio-force-delete"] = "true"

    files.s3.meta.events.register("before-sign.s3.DeleteBucket", force)

    def has_failed_twice():
        with suppress(OSError):  # In MinIO, a write under way can bring the bucket back.
            files.call_s3("delete_bucket", Bucket="flaky")
        return learner.scrape()["pronk_learner_checkpoint_failures_total"] >= 2

    wait_for(has_failed_twice)
    files.call_s3("create_bucket", Bucket="flaky")
    wait_for(RunDirectory(processes.run_dir).checkpoints.names)
    assert learner.poll() is None
