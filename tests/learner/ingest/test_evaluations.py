import pytest

from pronk.config.run import EvaluationConfig
from pronk.wire.tensors import MalformedError
from pronk_learner.ingest.evaluations import Evaluations
from pronk_learner.ingest.registry import RegisteredActor


@pytest.fixture
def evaluations():
    made = Evaluations(EvaluationConfig(every_seconds=1e-9, episodes=2))
    assert made.begin(0)
    made.offer("a", 100, b"weights")
    return made


def test_one_actor_has_the_candidate_until_it_goes(evaluations):
    first, second = RegisteredActor(1, 1, streams=1), RegisteredActor(2, 2, streams=1)
    assert [evaluations.task_for(x) for x in (first, second, first)] == ["a", "", "a"]
    assert not evaluations.job.is_for(second, "a")
    first.streams = 0  # As when it moves to another rank.
    assert evaluations.task_for(second) == ""
    first.is_registering = False
    assert evaluations.task_for(second) == "a"
    assert evaluations.job.is_for(second, "a")
    assert evaluations.job.weights == b"weights"
    assert not evaluations.job.is_for(first, "a")
    assert not evaluations.job.is_for(second, "b")
    assert (evaluations.collect(), evaluations.is_due(0)) == (None, False)

    evaluations.job.report([1, 2])
    assert (evaluations.task_for(second), evaluations.candidate) == ("", "a")
    done = evaluations.collect()
    assert (done.env_steps, done.result.return_mean, done.result.returns) == (100, 1.5, [1, 2])
    assert (evaluations.collect(), evaluations.is_due(0)) == (None, True)


@pytest.mark.parametrize("returns", [[], [1, 2, 3], [1, float("nan")]])
def test_bad_returns_are_refused(evaluations, returns):
    evaluations.task_for(actor := RegisteredActor(1, 1, streams=1))
    with pytest.raises(MalformedError, match="returns: should be 2 finite"):
        evaluations.job.report(returns)
    assert evaluations.task_for(actor) == "a"


def test_an_evaluation_that_keeps_losing_actors_is_dropped(evaluations, caplog):
    tasks = [evaluations.task_for(RegisteredActor(n, n, is_registering=False)) for n in range(4)]
    assert (tasks, evaluations.is_due(0)) == (["a", "a", "a", ""], True)
    assert "3 actors have gone" in caplog.text


def test_an_evaluation_that_never_ends_is_dropped(caplog):
    evaluations = Evaluations(EvaluationConfig(every_seconds=1e-9, timeout_seconds=1e-9))
    evaluations.offer("a", 100, b"weights")
    assert (evaluations.task_for(RegisteredActor(1, 1)), evaluations.is_due(0)) == ("", True)
    assert "evaluation.timeout_seconds" in caplog.text
