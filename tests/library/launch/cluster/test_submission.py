"""What `pronk submit` checks and packs before it touches a cluster."""

import base64
import os

import pytest

from pronk.config.loading import load_config, parse_config
from pronk.config.yaml_text import parse_yaml
from pronk.errors import InputError
from pronk.launch.cluster.bundle import MAX_BYTES, MAX_FILES
from pronk.launch.cluster.submission import prepare, without_planned_memory
from pronk.launch.pod.unpacker import unpack
from pronk.runs.directory import RunDirectory


def unpacked(submission, folder):
    (parts := folder / "parts").mkdir()
    for i, secret in enumerate(submission.secrets):
        (parts / f"part-{i:03}").write_bytes(base64.b64decode(secret["data"]["code"]))
    unpack(parts, folder / "out")
    return folder / "out"


def test_code_arrives_whole_and_without_what_is_ignored(tmp_path):
    wanted = {"é 😀.py": b"\xff", "a/b/big": os.urandom(2_500_000), "run.sh": b"", "keep.log": b""}
    left_out = ".env", ".git/x", "a/__pycache__/x", "x.log", "data/x", "venv/pyvenv.cfg", "venv/x"
    ignore_files = {".gitignore": b"\xef\xbb\xbf*.log\r\n", ".pronkignore": b"/data\n!keep.log"}
    files = wanted | dict.fromkeys([*left_out, "runs/a/incarnations/1"], b"") | ignore_files
    for name, data in files.items():
        (path := tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (tmp_path / "code/run.sh").chmod(0o755)
    (tmp_path / "code/a/loop").symlink_to("..")
    submission = prepare("a", "cartpole", {}, str(tmp_path / "code"))
    assert len(submission.secrets) == 3

    source = unpacked(submission, tmp_path) / "source"
    found = {str(x.relative_to(source)): x.read_bytes() for x in source.rglob("*") if x.is_file()}
    assert found == wanted
    assert [x for x in wanted if (source / x).stat().st_mode & 0o100] == ["run.sh"]
    os.utime(tmp_path / "code/run.sh", (0, 0))
    assert prepare("a", "cartpole", {}, str(tmp_path / "code")) == submission


def test_too_much_code_is_refused_with_its_largest_file(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"limit is 10 MB; the largest are .*weights\.bin"):
        prepare("a", "cartpole", {}, str(tmp_path))
    for i in range(MAX_FILES):
        (tmp_path / str(i)).touch()
    with pytest.raises(InputError, match="10,000 files"):
        prepare("a", "cartpole", {}, str(tmp_path))


def test_a_preset_goes_with_only_its_changes_and_its_actors_become_pods():
    changes = {"stop.return_mean": None, "seed": 2**60 + 1}
    values, defaults, _ = prepare("a", "cartpole", changes, "")
    assert "algo" not in values["configText"]
    sent = parse_config(values["configText"], "sent")
    assert sent == load_config("cartpole", {**changes, "actors.count": None})
    assert (values["what"], defaults["actors"]["count"], "count" in values["actors"]) == (
        "",
        1,
        False,
    )
    assert prepare("a", "Acrobot-v1", {"actors.count": 9}, "").values["actors"]["count"] == 9


@pytest.mark.parametrize(
    ("what", "changes", "memory"),
    [
        ("CartPole-v1", {}, "112Mi"),
        ("ALE/Pong-v5", {"actors.envs_per_actor": 64}, "480Mi"),
        ("CartPole-v1", {"actors.precision": "bfloat16"}, None),
        ("simulators:Warehouse", {}, None),
    ],
)
def test_actors_ask_for_the_memory_that_they_are_known_to_need(what, changes, memory):
    actors = prepare("a", what, changes, "").defaults["actors"]
    assert actors.get("resources") == (memory and {"requests": {"memory": memory}})


@pytest.mark.parametrize(("memory", "kept"), [("112Mi", {}), ("1Gi", {"memory": "1Gi"})])
def test_a_later_submission_keeps_only_a_memory_request_that_the_user_set(memory, kept):
    earlier = prepare("a", "CartPole-v1", {}, "").values
    earlier["actors"]["resources"] = {"requests": {"memory": memory}}
    assert without_planned_memory(earlier)["actors"]["resources"]["requests"] == kept


def test_the_first_weights_go_with_the_run(tmp_path):
    run_dir = "tests/compatibility/runs/format-1/ppo-gtrxl"
    submission = prepare("a", "cartpole", {"init.run_dir": run_dir}, "")
    named = parse_config(submission.values["configText"], "sent").init.run_dir
    sent = RunDirectory(unpacked(submission, tmp_path) / "source" / named)
    assert sent.checkpoints.load().progress == RunDirectory(run_dir).checkpoints.load().progress


def test_an_opponents_run_goes_with_the_run(tmp_path):
    run_dir = "tests/compatibility/runs/format-1/dqn"
    others = ["random", "players:greedy", "s3://bucket/run"]
    submission = prepare("a", "game:env", {"self_play.opponents": [*others, run_dir]}, "")
    *kept, named = parse_yaml(submission.values["configText"], "sent")["self_play"]["opponents"]
    sent = RunDirectory(unpacked(submission, tmp_path) / "source" / named)
    assert kept == others
    assert sent.checkpoints.load().progress == RunDirectory(run_dir).checkpoints.load().progress


@pytest.mark.parametrize(
    ("what", "overrides", "message"),
    [
        ("cartpol", {}, "did you mean 'cartpole'"),
        ("Acrobot-v1", {"algo.lrr": 1}, "did you mean 'algo.lr'"),
        ("Acrobot-v1", {"stop.step": 1}, "stop.steps"),
        ("Acrobot-v1", {"actors.count": "many"}, "actors.count"),
        ("Acrobot-v1", {"init.run_dir": "absent"}, "init.run_dir: there is no checkpoint"),
        ("game:env", {"self_play.opponents": "absent"}, "opponents: there is no checkpoint"),
        ("tests/compatibility/runs/format-1/ppo-gtrxl", {}, "is a run"),
    ],
)
def test_bad_input_is_named(what, overrides, message):
    with pytest.raises(InputError, match=message):
        prepare("a", what, overrides, "")


def test_a_complete_config_leaves_the_number_of_ranks_to_the_chart():
    values = prepare("a", "tests/compatibility/runs/format-2/sac/config.yaml", {}, "").values
    assert "ranks" not in values["configText"]
