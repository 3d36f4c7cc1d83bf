"""Weights & Biases and MLflow, with their real clients and no network."""

import json
from contextlib import closing

import pytest

from pronk.launch.local.network import Ports
from tests.support.processes import pronk, read_lines

pytestmark = pytest.mark.slow
SETTINGS = "metrics.every_steps=1000", "algo.lr=0.002", "actors.count=1", "--run-dir=run"


def wandb_records(file):
    from wandb.proto.wandb_internal_pb2 import Record

    data, whole = file.read_bytes(), b""
    for start in range(0, len(data), 2**15):  # LevelDB's log format, after a header of 7 bytes.
        block = data[start + 7 * (start == 0) : start + 2**15]
        while len(block) > 7:
            size, kind = int.from_bytes(block[4:6], "little"), block[6]
            whole, block = whole + block[7 : 7 + size], block[7 + size :]
            if kind in (1, 4):
                yield Record.FromString(whole)
                whole = b""


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_both_get_the_config_the_metrics_and_a_video_in_one_run_across_a_resume(tmp_path):
    import mlflow

    for steps in (3000, 6000):
        arguments = "cartpole", "metrics.trackers=[wandb,mlflow]", f"stop.steps={steps}", *SETTINGS
        done = pronk("train", *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    lines = read_lines(tmp_path / "run/metrics.jsonl")
    # Before the first update, the log keeps one line for each step count, and a tracker gets all.
    logged = {(x["env_steps"], x["return_mean"]) for x in lines if x["return_mean"]}

    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("pronk").experiment_id])
    history = client.get_metric_history(run.info.run_id, "return_mean")
    assert {(x.step, x.value) for x in history} == logged
    assert (run.data.params["algo.lr"], run.data.tags["stop.steps"]) == ("0.002", "6000")
    assert run.info.status == "FINISHED"
    assert len(client.list_artifacts(run.info.run_id, "videos")) == 2

    files = [*tmp_path.glob("wandb/offline-run-*/run-*.wandb")]
    assert len({file.name for file in files}) == 1
    records = [record for file in files for record in wandb_records(file)]
    rows = [values(record.history.item) for record in records]
    assert {(x["env_steps"], x["return_mean"]) for x in rows if "return_mean" in x} == logged
    assert any(values(record.config.update).get("algo.lr") == 0.002 for record in records)
    assert any(record.metric.step_metric == "env_steps" for record in records)
    assert len([*tmp_path.glob("wandb/offline-run-*/files/media/videos/*.mp4")]) == 2


def test_a_tracker_that_is_down_only_causes_a_warning(tmp_path, monkeypatch):
    with closing(Ports()) as ports:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{ports.take()}")
        arguments = "cartpole", "metrics.trackers=[mlflow]", "stop.steps=3000", *SETTINGS
        done = pronk("train", *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Reached stop.steps" in done.stdout
    assert "can't log to mlflow" in done.stderr
