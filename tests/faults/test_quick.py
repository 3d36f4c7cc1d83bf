"""Short, seeded versions of the commands beside this file. None of them is timed."""

from contextlib import closing

import pytest

from tests.faults.chaos import FAULTS, Chaos, in_groups
from tests.faults.clients import kill_clients_and_actors
from tests.faults.fuzz import fuzz
from tests.faults.saving import kill_while_saving
from tests.faults.soak import soak

FEW = [
    ("half-open at the server", "learner"),
    ("SIGKILL", "learner"),
    ("SIGTERM", "weights"),
    ("SIGSTOP", "actor"),
    ("slow steps", "actor"),
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("faults", [FEW, pytest.param(FAULTS, marks=pytest.mark.long)], ids=len)
def test_a_run_goes_on_through_faults_and_its_books_balance(tmp_path, faults):
    with closing(Chaos(tmp_path, seed=1, lr=1e-2)) as chaos:
        chaos.wait_for_flow()
        for group in in_groups(faults, 4):
            chaos.inflict([(*fault, 0.2) for fault in group])
        assert chaos.finish(goal=100)["stopped_by"] == "return_mean"
        assert chaos.audit() > 20


def test_a_kill_in_the_middle_of_a_save_leaves_a_checkpoint_that_loads(processes):
    assert kill_while_saving(processes, cuts=1, seed=1) >= 1


@pytest.mark.long
def test_actors_that_come_and_go_leave_no_metric_or_descriptor_behind(processes):
    samples = soak(processes, lambda samples: len(samples["actor", "threads"]) == 8, pause=0)
    for service in ("learner", "weights"):
        assert (
            min(samples[service, "file descriptors"][-2:])
            <= max(samples[service, "file descriptors"][:3]) + 1
        )
    assert samples["learner", "metric series"][-1] <= max(samples["learner", "metric series"][:5])


@pytest.mark.slow
def test_killed_clients_and_actors_cause_no_false_end_and_no_unexplained_loss(processes):
    books = kill_clients_and_actors(processes, lambda kills: kills >= 8, seed=1)
    assert books["trained"] > 2000
    assert books["cut short"] > 0


def test_spoiled_input_is_refused_or_harmless():
    ends, findings = fuzz(range(1200))
    assert findings == []
    assert len(ends) == 10  # Each of the five readers has accepted some, and refused some.
