"""The ways in which trainers go wrong where one episode meets the next."""

import numpy as np
import pytest
import torch
from ale_py.vector_env import AtariVectorEnv
from torch.testing import assert_close

import pronk
from pronk.runs.directory import RunDirectory
from tests.support.pipeline import Pipeline, make_config, toy
from tests.support.processes import read_lines, wait_for

COUNTERS = [toy("Counter"), toy("NextStep-v0"), toy("SameStep-v0")]


def train(tmp_path, env, **sections):
    (path := tmp_path / "given.yaml").write_text(f"env: {{id: {toy(env)}}}")
    return pronk.train(path, {"actors.count": 1, **sections}, tmp_path, quiet=True)


def test_a_time_limit_is_bootstrapped_through(tmp_path):
    algo = {"gamma": 0.9, "lr": 1e-2, "unroll_steps": 8, "batch_steps": 128}
    result = train(tmp_path, "Constant", algo=algo, stop={"steps": 25_000})
    assert pronk.load_policy(tmp_path).value([1.0]) == pytest.approx(10, abs=0.3)
    assert result["return_min"] == result["return_max"] == result["episode_length_mean"] == 5
    # Dummy steps, one in six here, are in no count. Up to 16 episodes are unfinished.
    assert 0 <= result["env_steps"] - 5 * result["episodes"] < 5 * 16
    assert result["trained_steps"] == result["env_steps"]


@pytest.mark.parametrize("env_id", COUNTERS)
@pytest.mark.parametrize("ending", ["truncated", "terminated", "both"])
def test_only_a_truncation_bootstraps_and_from_the_true_final_observation(env_id, ending):
    algo = {"gamma": 0.9, "trace_lambda": 0}
    pipeline = Pipeline(make_config(env_id, env={"kwargs": {"ending": ending}}, algo=algo))
    final_value = pipeline.network.value({"observation": torch.tensor([[5.0]])}, {}).item()
    assert abs(final_value) > 0.01  # The first observation's value is 0.
    expected = 1 + 0.9 * final_value if ending == "truncated" else 1
    targets = []
    for _ in range(6):
        batch = pipeline.next_batch()
        last = batch.valid & (batch.observations["observation"][:-1, :, 0] == 4)
        targets += pipeline.algorithm.loss(batch, 0).value_targets[last].tolist()
    assert len(targets) >= 32
    assert targets == pytest.approx([expected] * len(targets))


@pytest.mark.parametrize("discount_at_end", [0.0, 0.9], ids=["terminated", "truncated"])
def test_two_episodes_in_a_chunk_get_what_each_would_alone(discount_at_end):
    def episode(steps, scale):
        values = scale * torch.randn(steps + 1, 1)
        last = torch.arange(steps)[:, None] == steps - 1
        return {
            "log_rhos": torch.randn(steps, 1),
            "rewards": scale * torch.randn(steps, 1),
            "values": values[:-1],
            "next_values": values[1:],
            "discounts": torch.where(last, discount_at_end, 0.9),
            "episode_ends": last,
        }

    small, large = episode(5, 1), episode(4, 1e4)
    both = {name: torch.cat([small[name], large[name]]) for name in small}
    alone = [pronk.returns.vtrace(**x, lambda_=0.9) for x in (small, large)]
    together = pronk.returns.vtrace(**both, lambda_=0.9)
    assert_close(together.targets, torch.cat([x.targets for x in alone]))
    assert_close(together.advantages, torch.cat([x.advantages for x in alone]))


@pytest.mark.parametrize("env_id", COUNTERS)
@pytest.mark.parametrize("ending", ["truncated", "terminated", "both"])
@pytest.mark.parametrize("steps", [1, 5, 7])
def test_no_last_to_first_transition_is_trained_on_or_counted(env_id, ending, steps):
    pipeline = Pipeline(make_config(env_id, steps, 1, env={"kwargs": {"ending": ending}}))
    counts = []
    for _ in range(30):
        batch = pipeline.next_batch()
        shown = batch.observations["observation"][..., 0]
        now, following = shown[:-1], shown[1:]
        bootstrapped = batch.valid & ~batch.terminated
        assert torch.equal(following[bootstrapped], now[bootstrapped] + 1)
        assert torch.equal(batch.reset, following == 0)
        counts += now[batch.valid].tolist()
    assert counts == [t % 5 for t in range(len(counts))]
    assert pipeline.returns == pipeline.lengths == [5] * (len(counts) // 5)


def test_a_reward_on_a_chunks_last_step_is_learned():
    config = make_config(toy("PaysLast"), 4, 16, env={"kwargs": {"length": 4}}, algo={"lr": 3e-3})
    pipeline = Pipeline(config).train(150)
    assert not pipeline.next_batch().rewards[:-1].any()
    assert np.mean(pipeline.returns[-200:]) > 0.95
    assert pipeline.network.value({"observation": torch.zeros(1, 1)}, {}).item() == pytest.approx(
        0.97, abs=0.1
    )


@pytest.mark.parametrize("max_frames", [108_000, 1200])
def test_an_atari_return_is_the_whole_games_raw_score(max_frames):
    atari = {"frame_size": 42, "max_frames": max_frames, "sticky_actions": 0}
    config = make_config(
        "ALE/SpaceInvaders-v5", 50, 1, env={"atari": atari}, connectors={"batch": ["clip_rewards"]}
    )
    pipeline, batches = Pipeline(config), []
    while not pipeline.returns:
        batches.append(pipeline.next_batch())
    columns = [(b.actions["action"], b.terminated, b.reset) for b in batches]
    actions, terminated, reset = map(torch.cat, zip(*columns, strict=True))

    game = AtariVectorEnv(
        "space_invaders", 1, num_threads=1, reward_clipping=False,
        max_num_frames_per_episode=max_frames,
    )  # fmt: skip
    lives, score, losses = game.reset(seed=0)[1]["lives"][0], 0, []
    for action in actions.numpy():
        _, reward, over, capped, info = game.step(action)
        score += reward[0]
        losses.append(bool(info["lives"][0] < lives or over[0]))
        lives = info["lives"][0]
        if over[0] or capped[0]:
            break
    assert (pipeline.returns, pipeline.lengths) == ([score], [len(losses)])
    assert max(b.rewards.max() for b in batches) > 1
    assert capped[0] == (max_frames == 1200)
    assert any(losses[:-1])
    assert terminated[: len(losses), 0].tolist() == losses
    assert not reset[: len(losses)].any()


def test_an_actor_that_dies_in_mid_episode_reports_no_part_of_it(processes):
    env, stop = {"kwargs": {"length": 101}}, {"return_mean": 1000}
    processes.weights()
    config = make_config(toy("Counter"), env=env, stop=stop, metrics={"every_seconds": 0.1})
    learner = processes.learner(config)
    for _ in range(2):
        actor = processes.actor()
        processes.wait_for_batches(40)
        actor.kill()
        wait_for(lambda: processes.status().actors == 0)
    learner.terminate()
    learner.wait(60)
    episodes = read_lines(processes.run_dir / "episodes.jsonl")
    assert len(episodes) >= 16
    assert {(episode["return"], episode["length"]) for episode in episodes} == {(101, 101)}


@pytest.mark.slow
def test_a_burst_of_short_episodes_neither_stops_the_run_nor_picks_the_best(tmp_path):
    result = train(
        tmp_path,
        "ShortIsSweet",
        actors={"envs_per_actor": 2000},
        algo={"unroll_steps": 2, "batch_steps": 4000},
        stop={"return_mean": 9, "steps": 2000 * 100},  # The true mean is 5.
        metrics={"every_seconds": 0.01},
        checkpoint={"every_seconds": 0.01},
    )
    assert any(line["return_mean"] == 10 for line in read_lines(tmp_path / "metrics.jsonl"))
    assert result["stopped_by"] == "steps"
    best = RunDirectory(tmp_path).checkpoints.load("best").progress
    assert best.env_steps > 2000 * 39
    assert best.score < 6


@pytest.mark.parametrize(
    ("env_id", "env"),
    [
        (toy("Counter"), {"kwargs": {"length": 7}}),  # Ends in mid-chunk, and on the edge.
        (toy("NextStep-v0"), {"kwargs": {"length": 4, "ending": "terminated"}}),
        (toy("Aim"), {}),
        ("ALE/Breakout-v5", {"atari": {"frame_size": 42, "max_frames": 28}}),
    ],
)
@pytest.mark.parametrize("core", ["none", "lstm", "gru", "gtrxl"])
def test_with_frozen_weights_the_learners_log_probabilities_are_the_actors(env_id, env, core):
    model = {
        "normalize_observations": True,
        "core": core,
        "gtrxl": {"layers": 2, "memory_steps": 3},
    }
    pipeline = Pipeline(make_config(env_id, 7, env=env, model=model, algo={"lr": 3e-3})).train(5)
    batches = [pipeline.next_batch() for _ in range(8)]
    assert (
        core == "none"
        or env_id == toy("Aim")
        or any(x.any() for b in batches for x in b.state.values())
    )
    ends = torch.stack([batch.terminated | batch.truncated for batch in batches])
    assert ends[:, -1].any()
    assert ends[:, :-1].any()
    for batch in batches:
        log_probs = pipeline.network.unroll(batch).policy.log_prob(batch.actions)
        assert_close(log_probs, batch.log_probs, atol=1e-5, rtol=0)
    assert batches[0].log_probs.std() > 1e-3
