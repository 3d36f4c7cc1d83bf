"""`pronk diagnose`, on real runs that are broken on purpose and on healthy ones."""

import json

import pytest

import pronk
from pronk.analysis.diagnosis import diagnose_run
from pronk.analysis.history import History
from tests.support import processes
from tests.support.steered import name_of

MATCH = {"env.id": name_of("Match"), "stop.steps": 10_000}
CARTPOLE = {"env.id": "CartPole-v1", "stop.steps": 40_000}
pytestmark = pytest.mark.slow


def trained(folder, settings):
    pronk.train(
        "discrete", settings | {"reproducible": True, "actors.count": 1}, folder, quiet=True
    )
    return folder


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (CARTPOLE | {"algo.lr": 0.5}, "rate_too_high"),
        (MATCH | {"env.kwargs.prize": 0}, "no_reward"),
        (MATCH | {"env.kwargs.ends": False}, "no_episode_ends"),
        (
            MATCH
            | {
                "stop.steps": 60_000,
                "algo.lr": 5e-3,
                "algo.entropy_weight": 0,
                "connectors.batch": [f"{__name__}:Biased"],
            },
            "collapsed_entropy",
        ),
        (
            {"env.id": "Pendulum-v1", "stop.steps": 20_000, "model.initial_log_std": -7},
            "collapsed_entropy",
        ),
        (MATCH | {"env.kwargs.delay": 8}, "needs_memory"),
        (CARTPOLE | {"env.id": "StatelessCartPole-v0"}, "needs_memory"),
        (CARTPOLE, None),
    ],
)
def test_the_first_finding_names_the_fault(tmp_path, settings, expected):
    diagnosis = diagnose_run(History(str(trained(tmp_path, settings))), may_play=True)
    assert [x.name for x in diagnosis.findings[:1]] == [expected] * bool(expected), diagnosis
    assert not diagnosis.notes


class Biased:
    """Pays for action 0 alone, so the policy stops exploring."""

    def __init__(self, *arguments):
        pass

    def __call__(self, batch):
        return batch._replace(rewards=(batch.actions["action"] == 0).float())


def test_a_solved_task_is_healthy_although_its_entropy_is_gone(tmp_path):
    settings = MATCH | {"algo.entropy_weight": 0, "algo.lr": 5e-3, "stop.steps": 40_000}
    run, figure = trained(tmp_path / "run", settings), tmp_path / "figure.png"
    assert History(str(run)).last["entropy"] < 0.05
    done = processes.pronk("diagnose", run, "--json", "--output", figure)
    assert json.loads(done.stdout)["findings"] == [], done.stderr
    assert figure.read_bytes().startswith(b"\x89PNG")
