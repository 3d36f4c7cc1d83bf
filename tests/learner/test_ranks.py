"""Two ranks on gloo, in processes of their own, against one rank on the joined batches."""

import json
import subprocess
import sys

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

from tests.conftest import ROOT
from tests.support.ranks import CASES, started, state_of, train

pytestmark = pytest.mark.timeout(1900)  # Whichever comes first waits for the fixture.


@pytest.fixture(scope="module", params=[40, pytest.param(1000, marks=pytest.mark.long)])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, "-m", "tests.support.ranks", folder]
    ranks = [subprocess.Popen([*command, rank, str(request.param)], cwd=ROOT) for rank in "01"]
    try:
        assert [rank.wait(1800) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return folder


def reports(folder, key):
    return [json.loads((folder / f"{rank}.json").read_text())[key] for rank in (0, 1)]


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_make_the_same_updates_whatever_their_shares_and_stay_identical(folder, case):
    trainer, batches = started(case, None)
    start, updates = trainer.weights(), train(trainer, batches)
    for logged in reports(folder, case):
        for update in (*logged, *updates):  # This one is the mean of each rank's own.
            update.pop("explained_variance", None)
        assert_close(logged, updates, rtol=1e-3, atol=1e-5)
    shared = load_file(folder / f"{case}-0-first")
    assert_close(shared, state_of(trainer), rtol=1e-4, atol=3e-6)
    name = "policy_head.output.weight"
    assert (shared[name] - start[name]).abs().max() > 1e-4

    first, second = (load_file(folder / f"{case}-{rank}-last") for rank in (0, 1))
    assert_close(first, second, rtol=0, atol=0)


def test_a_nan_on_one_rank_skips_the_update_on_both_and_spoils_no_filter(folder):
    for skipped, moved, made_next in reports(folder, "nan"):
        assert (skipped, made_next) == (1, 1)
        assert all(name.startswith(("inputs.", "reward_unit")) for name in moved)


def test_an_update_takes_one_collective_and_one_for_each_normalisation(folder):
    expected = {"plain": 1, "advantages": 2, "advantages and values": 3}
    assert reports(folder, "collectives") == [expected, expected]


def test_both_ranks_cut_a_batch_short_when_one_must(folder):
    assert reports(folder, "stopped") == [16, 16]


def test_a_rank_keeps_its_share_of_the_replay_and_never_draws_what_it_has_forgotten(folder):
    # Of 100 unrolls, each has room for 56 and a blank: nine batches, and a third of one more.
    assert reports(folder, "replay") == [[57, list(range(20, 30))], [57, []]]
