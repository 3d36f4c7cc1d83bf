import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch.testing import assert_close

from pronk.algorithms.dqn_config import DqnConfig
from pronk.algorithms.replay import buffer as replay
from pronk.algorithms.replay.buffer import Replay
from pronk.data.spaces import EnvSpaces
from pronk.returns import n_step
from tests.support.pipeline import CPU, pipeline_on


def filled(batches, errors=None, device=CPU, **algo):
    """A replay with room for two batches of stacks, and the batches that it was given."""
    algo = {"name": "dqn", "replay_steps": 36, **algo}
    connectors = {"observations": [{"name": "frame_stack", "frames": 3}]}
    pipeline, _ = pipeline_on(Box(1, 2, (2,)), Discrete(5), algo=algo, connectors=connectors)
    kept, given = pipeline.algorithm.replay, [pipeline.next_batch() for _ in range(batches)]
    kept.keep_on(device)
    for batch in given:
        kept.add(batch, look_ahead(batch), errors)
    return kept, given


def look_ahead(batch):
    return n_step(batch.rewards, 0.9 * ~batch.terminated, batch.terminated | batch.truncated, 3)


def draw(kept, count, importance=1.0):
    return kept.draw(count, importance, np.random.default_rng(0), CPU)


def test_it_gives_back_every_real_step_of_the_newest_batches_with_its_exact_stacks():
    kept, (*_, older, newer) = filled(6)
    drawn, seen = draw(kept, 2000), set()
    for i, place in enumerate(drawn.extras["places"][0].tolist()):
        unroll, t = divmod(place, 6)
        batch, n = (older, newer)[unroll // 3], unroll % 3
        rows = [t, look_ahead(batch).rows[t, n]]
        expected = batch.observations["observation"][rows, n]
        assert torch.equal(drawn.observations["observation"][:, i], expected)
        assert drawn.actions["action"][0, i] == batch.actions["action"][t, n]
        assert batch.valid[t, n]
        seen.add(place)
    assert len(seen) == older.valid.sum() + newer.valid.sum() < 36


@pytest.mark.gpu
@pytest.mark.parametrize(("free_bytes", "kept_on"), [(10**9, "cuda"), (100, "cpu")])
def test_a_gpu_keeps_the_observations_that_fit_and_draws_the_same(monkeypatch, free_bytes, kept_on):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_bytes, 10**10))
    gpu = torch.device("cuda", 0)
    kept, _ = filled(6, device=gpu)
    assert kept.device.type == kept_on
    on_cpu, on_gpu = filled(0)[0], filled(0, device=gpu)[0]
    for other in on_cpu, on_gpu:
        other.restore(next(kept.pieces(2**30)))
    expected = draw(on_cpu, 200).observations["observation"]
    for each in kept, on_gpu:
        drawn = each.draw(200, 1.0, np.random.default_rng(0), gpu).observations["observation"]
        assert drawn.is_cuda
        assert torch.equal(drawn.cpu(), expected)


def test_steps_are_drawn_by_priority_and_the_weights_undo_that():
    errors = torch.rand(6, 3) + 0.1
    kept, (batch,) = filled(1, errors, priority_exponent=0.5)
    place = batch.valid.T.flatten().nonzero()[0]
    kept.set_errors(place, torch.tensor([-9.0]))
    priorities = (
        errors.T.flatten().index_fill(0, place, 9) + 1e-4
    ).sqrt() * batch.valid.T.flatten()
    drawn = draw(kept, 100_000)
    places = drawn.extras["places"][0]
    assert_close(
        places.bincount(minlength=18) / 1e5, priorities / priorities.sum(), atol=0.004, rtol=0
    )
    assert_close(drawn.extras["weights"][0], priorities[places].min() / priorities[places])

    kept.add(batch, look_ahead(batch), None)  # As high as the highest so far.
    counts = draw(kept, 100_000).extras["places"][0].bincount()
    assert counts[18:].max() == pytest.approx(counts[place].item(), rel=0.1)


def test_a_million_atari_steps_take_under_8_gb(monkeypatch):
    monkeypatch.setattr(replay, "usable_memory", lambda: 16e9)
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda size, **x: empty(size, **x | {"device": "meta"}))
    spaces = EnvSpaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(6), stacked=True).parts()
    kept = Replay(DqnConfig(replay_steps=10**6), spaces)
    stored = kept._observations
    held = [*vars(kept).values(), *vars(kept._priorities).values(), *vars(stored).values()]
    held += [*kept._actions.values(), *stored._tables.values()]
    arrays = [x for x in held if isinstance(x, np.ndarray | torch.Tensor)]
    assert 7.056e9 < sum(x.nbytes for x in arrays) <= kept.nbytes + 84 * 84 < 8e9


def test_errors_that_arrive_late_leave_the_priorities_of_newer_unrolls_alone():
    kept, (*_, batch) = filled(2, torch.ones(6, 3))
    added = kept.added
    kept.add(batch, look_ahead(batch), torch.ones(6, 3))  # It replaces the first three unrolls.
    kept.set_errors(torch.arange(36), torch.full((36,), 1e6), added)
    places = draw(kept, 500).extras["places"]
    assert (places >= 18).float().mean() > 0.99


@pytest.mark.parametrize("replay_steps", [18, 36, 90])
def test_restored_contents_are_the_newest_steps_that_fit(replay_steps):
    kept, _ = filled(5, torch.rand(6, 3))
    restored, _ = filled(0, replay_steps=replay_steps)
    restored.restore(saved := next(kept.pieces(2**30)))

    def transitions(replay):
        drawn = draw(replay, 5000)
        columns = drawn.observations["observation"].transpose(0, 1).flatten(1), drawn.rewards.T
        return {tuple(row) for row in torch.cat(columns, dim=1).tolist()}

    assert len(transitions(restored)) == (saved["priorities"][-replay_steps // 6 :] > 0).sum()
    assert transitions(restored) <= transitions(kept)
