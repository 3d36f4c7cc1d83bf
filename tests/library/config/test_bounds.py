"""Configs that are too large, and values that are out of range."""

import json

import pytest

from pronk.config.checking import validate_config
from pronk.config.loading import load_config, parse_config, parse_overrides
from pronk.config.migrations import migrate
from pronk.errors import InputError


def multiplied(form):
    rows = (f"a{i}: &a{i} " + form.format(", ".join([f"*a{i - 1}"] * 9)) for i in range(1, 12))
    return "{a0: &a0 {x: 1}, " + ", ".join(rows) + "}"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (multiplied("[{}]"), "more than 100,000 keys and values"),
        (multiplied("{{<<: [{}]}}"), "more than 100,000 keys and values"),
        (f"[&a {'x' * 10_000}{', *a' * 1000}]", "more than 4 MiB"),
        ("[" * 150 + "]" * 150, "the limit is 100 levels"),
        ("[" * 100_000 + "]" * 100_000, "the limit is 100 levels"),
        ("&a {<<: *a}", "contains itself"),
        ("0x" + "f" * 5000, "more than 1,000 digits"),
        ("9" * 5000, "digits"),
    ],
    ids=lambda text: text[:20],
)
def test_a_huge_value_is_refused_in_a_file_and_in_an_override(value, message):
    with pytest.raises(InputError, match=message):
        parse_config(f'{{"env": {{"id": "X", "kwargs": {{"a": {value}}}}}}}', "f")
    with pytest.raises(InputError, match=message):
        parse_overrides([f"env.kwargs.a={value}"])


def test_huge_data_from_python_or_a_checkpoint_is_refused():
    cycle, shared = {}, [0]
    cycle["a"] = cycle
    for _ in range(40):
        shared = [shared, shared]
    for value, message in [(cycle, "itself"), (shared, "100,000"), (10**5000, "digits")]:
        with pytest.raises(InputError, match=message):
            load_config("cartpole", {"env.kwargs.a": value})
        with pytest.raises(InputError, match=message):
            migrate({"env": {"id": "X", "kwargs": {"a": value}}})
    with pytest.raises(InputError, match="100 levels"):
        load_config("cartpole", {"env.kwargs" + ".a" * 900: 1})
    with pytest.raises(InputError, match="more than 4 MiB"):
        load_config("/dev/zero")


def test_ordinary_anchors_and_merge_keys_work():
    text = "env: {id: X, kwargs: {a: &a {x: 1, y: &y [8]}, b: {<<: *a, x: 2}}}\nmodel: {layers: *y}"
    config = parse_config(text, "f")
    assert (config.env.kwargs["b"], config.model.layers) == ({"x": 2, "y": [8]}, (8,))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("algo.replay_ratio=1e12", "1000000"),
        ("algo.epsilon=2", "from 0 to 1, not 2"),
        ("algo.importance_exponent=[[0, 0.4], [9, 1.5]]", "from 0 to 1"),
        ("algo.lr=1e39", r"3.4e\+38"),
        ("algo.adam.eps=1e-60", "float32"),
        ("env.step_timeout_seconds=1e10", "`off` for never"),
        ("evaluation.timeout_seconds=1e10", "`off` for never"),
        ("metrics.every_seconds=1e10", "1000000000"),
        ("metrics.every_seconds=1e-9", "0.001"),
        ("metrics.return_window=1e18", "10000000"),
        ("actors.count=1e6", "16384"),
        ("learner.threads=1e6", "1024"),
        ("env.atari.frame_stack=1e6", "256"),
        ("model.initial_log_std=100", "40"),
        (f"model.layers={[8] * 1001}", "at most 1,000 items"),
    ],
    ids=lambda text: text[:30],
)
def test_a_value_out_of_range_is_refused_with_its_limit(assignment, message):
    with pytest.raises(InputError, match=f"^{assignment.partition('=')[0]} .*{message}"):
        load_config("cartpole-dqn", parse_overrides([assignment]))


def test_a_saved_run_opens_with_values_that_did_it_no_harm():
    saved = {
        "env": {"id": "X", "step_timeout_seconds": 1e10},
        "algo": {"name": "dqn", "epsilon": [[0, 2], [9, 0.1]]},
        "checkpoint": {"every_seconds": 1e10},
        "stop": {"seconds": 1e12},
    }
    config = validate_config(migrate(saved, 1))
    assert config == validate_config(migrate(migrate(saved)))
    assert (config.env.step_timeout_seconds, config.algo.epsilon) == (1e9, ((0, 1), (9, 0.1)))
    assert (config.checkpoint.every_seconds, config.stop.seconds) == (1e10, 1e12)
    with pytest.raises(InputError, match="epsilon"):
        parse_config(json.dumps(migrate(saved)), "config.yaml", {"algo.epsilon": 2})
    with pytest.raises(InputError, match=r"algo\.epochs should be less than or equal to 10000000"):
        validate_config(migrate({"env": {"id": "X"}, "algo": {"epochs": 1e12}}))
