"""What multi-agent games put in a chunk, in exact values."""

from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch

from pronk.acting.match import scripted_opponent
from pronk.acting.torch_player import actors_player
from pronk.connectors.outputs import model_spaces
from pronk.data.batch import Batch
from pronk.data.chunk import Shapes
from pronk.data.spaces import STATE
from pronk.envs.making import make_envs
from pronk.envs.trial import play_games
from pronk.errors import InputError
from pronk.models.weights import to_arrays
from pronk.recipes.facts import Registration, Trial
from pronk.recipes.plan import Resources
from pronk.runs.resolving import resolve_config
from pronk.wire.chunks import ChunkDecoder, encode_chunk
from pronk.wire.spaces import decode_spaces, encode_spaces
from pronk_actor.rollout import Seeds
from pronk_actor.seat_rollout import SeatRollout
from pronk_actor.team import ActorTeam
from pronk_learner.training.policies import make_trainer
from tests.support.pipeline import CPU, checkpoint_of, graph_player, make_config


def game(name):
    return name if ":" in name else f"tests.support.games:{name}"


class Table:
    """An actor's rollout of games and a learner's trainer, joined by the codec."""

    def __init__(self, name, steps, seats, in_torch=False, opponent=None, **sections):
        self.config = config = make_config(game(name), steps, seats, **sections)
        is_replay = config.algo.name in ("dqn", "sac", "r2d2")
        self.games = games = make_envs(config.env, seats, reads_state=not is_replay)
        games.reset(np.arange(seats))
        self.spaces = decode_spaces(encode_spaces(model_spaces(config.connectors, games.spaces)))
        self.trainer = make_trainer(config, self.spaces, CPU, None)
        players = [
            actors_player(config, own, evaluates=True)
            if in_torch
            else graph_player(config, own, network, seats, steps=1)
            for own, network in zip(games.spaces.each_policy(), self.trainer.networks, strict=True)
        ]
        self.team = ActorTeam(players, games.spaces, seats)
        present = opponent and (opponent, scripted_opponent(opponent, games, 0))
        opponents = SimpleNamespace(present=present, keep_only=lambda _: None)
        seeds = Seeds(np.arange(seats), 0, 1)
        self.rollout = SeatRollout(config, games, self.team, opponents, seeds)
        self.decode = ChunkDecoder(config, self.spaces, Shapes.of_all(self.trainer.networks))

    def next_chunk(self):
        self.team.load(safetensors.numpy.save(to_arrays(self.trainer.weights())))
        chunk, self.episodes = self.decode(encode_chunk(*self.rollout.next_chunk()))
        return chunk.joined([chunk])

    def next_batch(self):
        return Batch.from_chunk(self.next_chunk(), self.spaces, CPU)


def steps_of(chunk, column, part="observation"):
    """Each valid step's first number, reward and ending, with what it bootstraps from."""
    seen = chunk.observations[part][:, column].reshape(len(chunk.valid) + 1, -1)[:, 0].tolist()
    return [
        (seen[t], chunk.rewards[t, column], "end")
        if chunk.terminated[t, column]
        else (
            seen[t],
            chunk.rewards[t, column],
            "cut" * int(chunk.truncated[t, column]),
            seen[t + 1],
        )
        for t in np.flatnonzero(chunk.valid[:, column])
    ]


@pytest.mark.parametrize("flags_deaths", [True, False])
def test_agents_die_join_and_are_truncated_in_one_game(flags_deaths):
    table = Table("Comings", 8, 3, env={"kwargs": {"flags_deaths": flags_deaths}})
    chunk = table.next_chunk()
    whole = [(0, 1, "", 1), (1, 1, "", 2), (2, 1, "", 3), (3, 1, "", 4), (4, 1, "cut", 5)]
    assert steps_of(chunk, 0) == [*whole, *whole[:2]]  # The death at step 2 resets nothing.
    assert steps_of(chunk, 1) == [(0, 1, "", 1), (1, 10, "end")] * 2
    assert steps_of(chunk, 2) == whole[3:]
    assert chunk.reset[:, 0].tolist() == [t == 5 for t in range(8)]
    assert steps_of(chunk, 0, STATE)[4] == (104, 1, "cut", 105)
    assert chunk.observations[STATE][0, 2].tolist() == [103, 0, 0, 1]
    assert (table.episodes.returns, table.episodes.lengths) == ([(5 + 11 + 2) / 3], [5])
    assert table.episodes.group_returns == {
        "agent_return_mean/a_0": [5],
        "agent_return_mean/a_1": [11],
        "agent_return_mean/a_2": [2],
        "policy_return_mean/a": [6],
    }


def test_a_column_that_ends_with_a_truncation_keeps_the_final_observation():
    table = Table("Comings", 5, 3)
    assert steps_of(table.next_chunk(), 0)[-1] == (4, 1, "cut", 5)
    assert steps_of(table.next_chunk(), 0)[0] == (0, 1, "", 1)


def test_a_step_earns_the_rewards_of_the_other_players_turn():
    table = Table("Turns", 6, 2)
    chunk = table.next_chunk()
    assert steps_of(chunk, 0) == [(0, 11, "", 2), (2, 11, "", 4), (4, 1, "end")] * 2
    assert steps_of(chunk, 1) == [(1, 11, "", 3), (3, 11, "end")] * 2
    assert chunk.valid[:4].all()
    # The second player's return includes the 10 that it got before its first move.
    assert table.episodes.group_returns["agent_return_mean/player_1"] == [32, 32]
    assert table.episodes.returns == [(23 + 32) / 2] * 2


def test_a_truncated_turn_bootstraps_from_the_final_observation():
    chunk = Table("Turns", 4, 2, env={"kwargs": {"ending": "truncations"}}).next_chunk()
    assert steps_of(chunk, 0) == [(0, 11, "", 2), (2, 11, "", 4), (4, 1, "cut", 5)]
    assert steps_of(chunk, 1) == [(1, 11, "", 3), (3, 11, "cut", 5)]
    assert not chunk.terminated.any()


def test_a_step_that_is_open_at_the_end_of_a_chunk_begins_the_next():
    table = Table("Turns", 2, 2, algo={"gamma": 0.5})
    first, second = table.next_chunk(), table.next_chunk()
    assert steps_of(first, 1) == [(1, 11, "cut", 3)]  # Its column ends early.
    assert steps_of(second, 1)[0] == (3, 11, "end")
    assert second.return_so_far.tolist() == [[0.5 * 11 + 11, 11]]


@pytest.mark.parametrize("in_torch", [False, True])
@pytest.mark.parametrize(
    ("name", "seats", "core"), [("Turns", 5, "lstm"), ("Comings", 6, "gru"), ("Nim", 4, "gtrxl")]
)
def test_the_learner_finds_the_actors_probabilities_with_memory(name, seats, core, in_torch):
    connectors = {"observations": ["frame_stack", "previous_action", "previous_reward"]}
    model = {"core": core, "core_size": 8, "shared": False}
    table = Table(name, 7, seats, in_torch, model=model, connectors=connectors)
    (network,) = table.trainer.networks
    with torch.no_grad():
        network.policy_head.output.weight.mul_(300)
        for _ in range(4):
            batch = table.next_batch()
            errors = network.unroll(batch).policy.log_prob(batch.actions) - batch.log_probs
            assert errors[batch.valid].abs().max() < 1e-3
    assert batch.log_probs[batch.valid].std() > 0.1


def test_an_opponents_seats_are_not_trained_on():
    self_play = {"mirror_share": 0}
    table = Table("Nim", 32, 4, opponent=game("perfect_nim"), self_play=self_play)
    chunk = table.next_chunk()
    # The perfect player always leaves a multiple of 4 when it starts, and the policy gets the rest.
    assert {x[0] for column in (1, 3) for x in steps_of(chunk, column)} == {8, 4}
    lost = [x for column in range(4) for x in steps_of(chunk, column) if x[1] == -1]
    assert len(lost) == [x.outcome for x in table.episodes.results].count(-1) > 10
    outcomes = [x.outcome for x in table.episodes.results]
    assert table.episodes.group_returns["policy_return_mean/player"] == outcomes


def test_only_the_critic_reads_the_state():
    table = Table("Comings", 4, 3)
    (network,), batch = table.trainer.networks, table.next_batch()
    before = network.unroll(batch)
    batch.observations[STATE] = batch.observations[STATE] * -0.01
    after = network.unroll(batch)
    assert torch.equal(before.parameters, after.parameters)
    assert (before.values != after.values)[batch.valid].all()


@pytest.mark.parametrize("algorithm", ["impala", "dqn"])
def test_a_frozen_policy_plays_and_stays_as_it_was(algorithm):
    algo = {"name": algorithm} | ({"replay_start_steps": 8} if algorithm == "dqn" else {})
    table = Table("Signal", 8, 4, env={"frozen_policies": "speaker"}, algo=algo)
    before = table.trainer.weights()
    for number in range(8):
        table.trainer.train(batch := table.next_batch(), number, 32 * number)
    assert batch.valid.any(0).tolist() == [False, True, False, True]
    after = table.trainer.weights()
    changed = {name.split(".")[1] for name, x in before.items() if not torch.equal(x, after[name])}
    assert changed == {"1"}


def test_a_policy_learns_nothing_from_another_policys_steps():
    weights = []
    for others_reward in (0.0, 5.0):
        table = Table("Signal", 8, 4)
        batch = table.next_batch()
        batch.rewards[:, 1::2] = others_reward
        table.trainer.train(batch, 0, 0)
        weights.append(table.trainer.weights())
    differ = {k.split(".")[1] for k, x in weights[0].items() if not torch.equal(x, weights[1][k])}
    assert differ == {"1"}


@pytest.mark.parametrize(
    ("name", "policies", "expected"),
    [
        ("Comings", {}, ["a", "a", "a"]),
        ("Signal", {}, ["speaker", "listener"]),
        ("Comings", {"late": "a_[2]"}, ["a", "a", "late"]),
        ("Comings", {"a": "a_1"}, ["a_0", "a", "a_0"]),
    ],
)
def test_agents_share_a_policy_if_they_have_the_same_spaces(name, policies, expected):
    config = make_config(game(name), env={"policies": policies})
    assert [*make_envs(config.env, 1).spaces.agents.values()] == expected


@pytest.mark.parametrize(
    ("name", "env", "words"),
    [
        ("Comings", {"policies": {"x": "b_0"}}, "there is no agent 'b_0'"),
        ("Comings", {"policies": {"x": "a_0", "y": "a_*"}}, "gives a_0 to x and to y"),
        ("Signal", {"policies": {"x": "*"}}, "must have the same spaces"),
        ("Signal", {"frozen_policies": "speakr"}, "did you mean 'speaker'"),
        ("Comings", {"frozen_policies": "a"}, "no policy to train"),
        ("Comings", {"tasks": {"x": {}, "y": {}}}, "env.tasks are for single agents"),
        ("gymnasium.envs:CartPole-v1", {"policies": {"x": "y"}}, "are for several agents"),
    ],
)
def test_bad_settings_are_refused_by_name(name, env, words):
    with pytest.raises(InputError, match=words):
        make_envs(make_config(game(name), env=env).env, 4)


def test_a_dead_agent_that_is_never_removed_is_an_error_and_not_a_hang():
    with pytest.raises(InputError, match="_was_dead_step"):
        Table("Lingering", 8, 2).next_chunk()


def test_attributes_and_info_metrics_reach_games():
    table = Table("Comings", 6, 3, env={"attributes": {"pay": 2}, "metrics": {"t": "sum"}})
    table.next_chunk()
    assert table.episodes.group_returns["agent_return_mean/a_0"] == [10]
    assert table.episodes.info == [15]


@pytest.mark.parametrize(
    ("name", "competes"), [("Nim", True), ("Signal", False), ("Turns", False), ("Comings", False)]
)
def test_a_trial_sees_whether_agents_compete(name, competes):
    games = make_envs(make_config(game(name)).env, 1)
    games.reset(np.arange(1))
    assert play_games(games).is_zero_sum == competes


def test_a_state_that_fails_once_all_agents_have_left_gives_way_to_the_last_one():
    assert steps_of(Table("StateOfTheLiving", 6, 3).next_chunk(), 0, STATE)[4] == (
        104,
        1,
        "cut",
        104,
    )


def recipe_of(name, **overrides):
    def reset(config):
        (games := make_envs(config, 1)).reset(np.arange(1))
        return games

    inspector = SimpleNamespace(
        find=lambda *_: Registration(),
        spaces=lambda config: make_envs(config, 1).spaces,
        trial=lambda config: play_games(reset(config)) if ":" not in name else Trial(),
        shared=lambda _: "nothing",
    )
    return resolve_config(game(name), overrides, inspector, Resources()).config


def test_partners_are_found_by_their_returns_and_win_together():
    rules = recipe_of("Pairs").self_play
    assert (rules.enabled, rules.sides) == (True, (("north", "south"), ("east", "west")))
    table = Table("Pairs", 32, 4, opponent="random", self_play={"sides": rules.sides})
    table.next_chunk()
    assert {x.outcome for x in table.episodes.results} == {1, -1}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ("ppo", 48, 3072)),
        ({"algo.batch_steps": 2048}, ("ppo", 64, 2048)),
        ({"actors.envs_per_actor": 4}, ("ppo", 6, 3072)),
        ({"stop.win_rate": "off", "algo.unroll_steps": 20}, ("ppo", 48, 1920)),
    ],
)
def test_a_recipe_fits_its_sizes_to_three_agents(overrides, expected):
    config = recipe_of("Comings", **overrides)
    assert (config.algo.name, config.actors.envs_per_actor, config.algo.batch_steps) == expected
    assert not config.self_play.enabled


@pytest.mark.parametrize("algorithm", ["ppo", "impala", "appo", "a3c", "dqn", "r2d2"])
def test_every_algorithm_gets_room_for_many_agents(algorithm):
    overrides = {"env.kwargs.N": 35, "algo.name": algorithm, "self_play.enabled": False}
    config = recipe_of("mpe2.simple_spread_v3:parallel_env", **overrides, **{"actors.count": 4})
    assert (config.algo.name, config.actors.envs_per_actor) == (algorithm, 35)


def test_initial_weights_go_to_the_policy_of_the_same_name():
    first, second = (
        Table("Comings", 4, 3, env={"policies": {"scout": agent, "rest": others}})
        for agent, others in (("a_0", "a_[12]"), ("a_2", "a_[01]"))
    )
    second.trainer.start_from(checkpoint_of(first.trainer, first.config))
    scouts = first.trainer.networks[0], second.trainer.networks[1]
    assert torch.equal(*(x.policy_head.output.weight for x in scouts))
