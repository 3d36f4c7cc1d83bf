import pytest

from pronk.algorithms.a3c_config import A3CConfig
from pronk.config.loading import format_config, load_config, parse_config, parse_overrides, presets
from pronk.config.resuming import check_resumable
from pronk.config.schedule import value_at
from pronk.errors import InputError


def changed(*assignments):
    return load_config("cartpole", parse_overrides(assignments))


@pytest.mark.parametrize("name", presets())
def test_a_printed_preset_reads_back_the_same(name):
    is_offline = name.startswith("offline") or name.endswith("-bc")
    config = load_config(name, {"env.id": "Any-v0", "dataset.path": "logs" if is_offline else ""})
    assert parse_config(format_config(config), "printed") == config


def test_overrides_may_be_dotted_or_nested_and_keep_their_neighbours():
    dotted = changed("algo.lr=3e-4", "stop.steps=1e6", "stop.return_mean=null", "algo.name=IMPALA")
    nested = {"algo": {"lr": 0.0003}, "stop": {"steps": 1_000_000, "return_mean": None}}
    assert dotted == load_config("cartpole", nested)
    assert (dotted.algo.lr, dotted.stop.steps, dotted.stop.return_mean) == (3e-4, 10**6, None)
    assert dotted.algo.max_lag == load_config("cartpole").algo.max_lag


def test_a_file_can_start_from_a_preset():
    text = "preset: cartpole\nalgo: {lr: 1e-3}\nstop: {steps: '1e6', return_mean: off}"
    expected = changed("algo.lr=1e-3", "stop.steps=1_000_000", "stop.return_mean=null")
    assert parse_config(text, "f.yaml") == expected


def test_another_algorithm_brings_its_tuned_preset_or_else_its_own_defaults():
    assert changed("algo.name=PPO") == load_config("cartpole-ppo") != changed()
    assert changed("algo.name=ppo", "algo.epochs=3").algo.epochs == 3
    plain = load_config("pendulum", {"algo.name": "a3c"})
    assert (plain.algo, plain.model) == (A3CConfig(gamma=0.95), load_config("pendulum").model)
    with pytest.raises(InputError, match=r"did you mean 'algo\.ratio_clip'"):
        changed("algo.name=ppo", "algo.ratio_clipp=1")
    assert changed("algo.name=ppo").algo.is_synchronous
    assert not changed("algo.name=ppo", "algo.max_lag=1").algo.is_synchronous


def test_users_text_stays_text():
    config = changed("env.id=a: [b]", "env.kwargs={a.b: no, size: 3}", "env.kwargs.name='007'")
    assert config.env.id == "a: [b]"
    assert config.env.kwargs == {"a.b": "no", "size": 3, "name": "007"}
    assert parse_config(format_config(config), "printed") == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "my café.yaml"
    text = "env:\r\n  id: X\r\nmodel:\r\nalgo:\r\n  lr: '3e-4'\r\nstop:\r\n  steps: 1_000\r\n"
    path.write_bytes(text.encode(encoding))
    config = load_config(str(path))
    assert (config.env.id, config.algo.lr, config.stop.steps) == ("X", 3e-4, 1000)


@pytest.mark.parametrize(
    "text",
    [
        "preset: CARTPOLE\nalgo:\nenv:\n  kwargs:\n  wrappers:\nstop:\n  steps: 1e+06",
        "preset: cartpole\nalgo: {name: IMPALA, batch_steps: '1024'}\nstop: {steps: '1_000_000'}",
        '{\n\t"preset": "cartpole",\n\t"stop": {"steps": 1.0E6}\n}',
    ],
)
def test_other_spellings_and_empty_sections_give_the_same_run(text):
    assert parse_config(text.encode("utf-16"), "f") == changed("stop.steps=1000000")


def test_quoted_numbers_and_jsons_escapes_are_read():
    assert changed("algo.name=ppo", "algo.max_lag='0'") == changed("algo.name=ppo")
    assert parse_config('{"env": {"id": "\\ud83d\\udcbb"}}', "f").env.id == "💻"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("algo.gama=0.9", "unknown config key 'algo.gama'; did you mean 'algo.gamma'?"),
        ("lr=0.1", "unknown config key 'lr'; did you mean 'algo.lr'?"),
        ("actor.count=2", "unknown config key 'actor.count'; did you mean 'actors.count'?"),
        ("model.gamma=1", "did you mean 'algo.gamma'?"),
        ("sed=1", "did you mean 'seed'?"),
        ("env.atari.framesize=42", "did you mean 'env.atari.frame_size'?"),
        ("algo.name=dqm", "not 'dqm'; did you mean 'dqn'?"),
        ("algo.name=builtins:int", "should have a `Config`"),
        ("algo.optimizer=adamm", "not 'adamm'; did you mean 'adam'?"),
        ("model.activation=rleu", "did you mean 'relu'?"),
        ("algo.gamma=1.5", "algo.gamma should be less than or equal to 1, not 1.5"),
        ("algo.gamma=.nan", "algo.gamma should be"),
        (
            "actors.envs_per_actor=0",
            "actors.envs_per_actor should be greater than or equal to 1, not 0",
        ),
        ("actors.count=true", "actors.count should be a number, not True"),
        ("stop.steps=many", "stop.steps should be a valid integer"),
        ("algo.lr=fast", "algo.lr should be a number from 0, or a list of [steps, number]"),
        ("algo.lr=[[5, 1], [5, 0]]", "algo.lr should have steps that rise"),
        ("model.layers=64", "model.layers should be a list in square brackets, not 64"),
        ("model.layers=[64, 0]", "model.layers[1] should be greater"),
        ("algo=ppo", "algo is a section, so it can't be 'ppo'; set a key in it, like algo.name"),
        ("algo.batch_steps=1001", "algo.batch_steps (1001) should be a multiple of algo.unroll"),
        ("actors.envs_per_actor=5000", "can't fill batches"),
        ("seed", "'seed' should be KEY=VALUE"),
        ("model.layers=[1", "the value of model.layers, line 1"),
    ],
)
def test_a_bad_override_gets_one_line_that_names_it(assignment, message):
    with pytest.raises(InputError) as raised:
        changed(assignment)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "f.yaml, line 2: found duplicate key"),
        ('{"seed": 1,\n"seed": 2}', "f.yaml, line 2: found duplicate key"),
        ("env:\n\tid: X", "f.yaml, line 2: found a tab"),
        (f"{{env: {{id: X}}, actors: {{envs_per_actor: {10**400}}}}}", "should be less than"),
        ("preset: pong", "unknown preset 'pong'; did you mean 'pong-cpu'"),
        ("algo.lr: 1\nalgo: {lr: 2}", "duplicate key 'algo.lr'"),
        ("env: &x {id: a, kwargs: *x}", "f.yaml: Circular"),
        ("seed: !!bool x", "f.yaml: "),
        ("%YAML 1.3\n---\nseed: 1", "f.yaml"),
        ("- 1", "should hold keys and values"),
        ("seed: 1", "env.id is required"),
        ("seed: !!python/object/apply:os.getpid []", "f.yaml, line 1"),
    ],
)
def test_a_bad_file_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_config(text, "f.yaml")


def test_a_schedule_is_linear_between_its_points_and_level_beyond():
    schedule = changed("algo.lr=[[100, 1], [200, 3], [1e3, 0]]").algo.lr
    assert [value_at(schedule, s) for s in (0, 100, 150, 200, 600, 5000)] == [1, 1, 2, 3, 1.5, 0]
    assert value_at(0.5, 10**9) == 0.5


@pytest.mark.parametrize(
    "change", ["seed=9", "env.id=Other-v0", "model.layers=[7]", "algo.name=dqn"]
)
def test_a_resume_refuses_by_name_what_the_weights_cannot_follow(change):
    check_resumable(changed(), changed("algo.lr=1", "learner.device=cpu", "stop.steps=5"))
    with pytest.raises(InputError, match=change.partition("=")[0] + " is"):
        check_resumable(changed(), changed(change))
