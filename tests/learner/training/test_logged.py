"""Learning from logged steps."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from pronk.acting.step import PolicyStep
from pronk.algorithms.replay.algorithm import LOGGED
from pronk.config.loading import load_config
from pronk.data.batch import Batch
from pronk.data.spaces import EnvSpaces
from pronk.datasets.episodes import LoggedEpisode
from pronk.errors import InputError
from pronk_learner.training.from_logs import LoggedTraining
from pronk_learner.training.logged import LoggedSteps
from pronk_learner.training.offline import agreement
from pronk_learner.training.trainer import Trainer
from tests.support.pipeline import CPU, make_config

CUE = Box(-1, 1, (1,))
DATA = {"dataset.path": "given"}


def episode(observations, actions, rewards, is_terminated=True):
    seen = {"observation": np.float32(observations).reshape(-1, 1)}
    return LoggedEpisode(seen, {"action": np.array(actions)}, np.float32(rewards), is_terminated)


def one_step_episodes(act, reward, count=2000):
    random = np.random.default_rng(0)
    pairs = [(cue, act(cue, random)) for cue in random.choice([-1, 1], count)]
    return [episode([cue, cue], [action], [reward(cue, action)]) for cue, action in pairs]


def training(config, action_space, episodes):
    spaces = PolicyStep(config, EnvSpaces(CUE, action_space)).spaces
    return LoggedTraining(config, Trainer(config, spaces, CPU, None), episodes)


def likeliest(logged):
    network = logged.trainer.algorithm.network
    parameters, _ = network.policy({"observation": torch.tensor([[-1.0], [1.0]])}, {})
    return network.distribution(parameters).mode()["action"].flatten().tolist()


def test_a_pass_has_each_step_once_as_an_actor_would_have_sent_it():
    connectors = {"observations": [{"name": "frame_stack", "frames": 2}, "previous_action"]}
    step = PolicyStep(make_config(connectors=connectors), EnvSpaces(CUE, Box(0, 4, (1,))))
    episodes = [
        episode([1, 2, 3, 4], [[0], [4], [3]], [1, 2, 3], False),
        episode([5, 6], [[1]], [4]),
    ]
    found = []
    for chunk in LoggedSteps(episodes, step, 0.5).one_pass(4, 3, np.random.default_rng(0)):
        batch = Batch.from_chunk(chunk, step.spaces, CPU)
        stacks, previous = batch.observations.values()
        columns = stacks[:-1], stacks[1:], previous[:-1], batch.actions["action"], batch.rewards
        columns += batch.terminated, batch.truncated
        found += torch.cat([x[batch.valid].view(-1, x[0, 0].numel()) for x in columns], 1).tolist()
    assert sorted(found) == [
        [0, 1, 1, 2, 0, -1, 1, 0, 0],
        [0, 5, 5, 6, 0, -0.5, 4, 1, 0],
        [1, 2, 2, 3, -1, 1, 2, 0, 0],
        [2, 3, 3, 4, 1, 0.5, 3, 0, 1],
    ]


def test_without_an_environment_imitation_is_measured_on_episodes_that_it_has_not_seen():
    random = np.random.default_rng(0)
    cues = random.uniform(-1, 1, 40)
    episodes = [episode([x] * 9, [5 + (x > 0)] * 8, [0] * 8) for x in cues]
    logged = training(load_config("general-bc", DATA), Discrete(2, start=5), episodes)
    seen = set()
    for number in range(20):
        batch, _ = logged.batch(number)
        seen |= {*batch.observations["observation"].flatten().tolist()}
        logged.trainer.train(batch, number, 0)
    held_out = {*logged.held_out.observations["observation"].flatten().tolist()}
    assert (len(seen), len(held_out), len(seen & held_out)) == (36, 4, 0)
    assert agreement(logged.trainer.algorithm.network, logged.held_out) == {"held_out_accuracy": 1}


def train_offline(preset, space, episodes):
    logged = training(load_config(preset, DATA), space, episodes)
    for number in range(12):
        logged.trainer.train(logged.batch(number)[0], number, 0)
    return likeliest(logged)


def test_offline_dqn_takes_the_best_logged_action_and_not_one_that_was_never_tried():
    # Every logged reward is negative, so an action whose value stayed near zero would look best.
    episodes = one_step_episodes(
        lambda cue, random: random.integers(2), lambda cue, action: -1 - (action != (cue > 0))
    )
    assert train_offline("offline-dqn", Discrete(3), episodes) == [0, 1]


def test_offline_sac_improves_on_the_logged_actions():
    episodes = one_step_episodes(
        lambda cue, random: random.uniform(-0.8, 0.8, 1),
        lambda cue, action: -((action[0] - cue / 2) ** 2),
    )
    assert train_offline("offline-sac", Box(-1, 1, (1,)), episodes) == pytest.approx(
        [-0.5, 0.5], abs=0.1
    )


@pytest.mark.parametrize("name", ["impala", "sac"])
def test_a_head_start_takes_the_logged_actions_and_still_explores(name):
    settings = {"algo.name": name, "dataset.warmup_updates": 600, **DATA}
    if name == "sac":
        settings |= {"algo.initial_temperature": 0.003, "algo.imitation_weight": 0.1}
    episodes = one_step_episodes(lambda cue, random: [1 + cue / 2], lambda cue, action: 1, 200)
    logged = training(make_config(**settings), Box(0, 2, (1,)), episodes)
    logged.give_head_start(bool)
    assert likeliest(logged) == pytest.approx([-0.5, 0.5], abs=0.15)
    assert all(x.exp() > 0.1 for x in logged.trainer.algorithm.network.distribution.parameters())


def test_beside_real_steps_half_of_each_minibatch_is_logged():
    settings = {"algo.name": "dqn", "algo.replay_start_steps": 1, "algo.replay_ratio": 16, **DATA}
    logged = training(make_config(**settings), Discrete(2), [episode([1, 1], [0], [1])])
    real, _ = logged.batch(0)
    real.observations["observation"].fill_(-1)
    logged.trainer.train(real, 0, 0)
    minibatches = [*logged.trainer.algorithm.minibatches(real, 0, np.random.default_rng(0))]
    assert len(minibatches) >= 2
    for minibatch in minibatches:
        is_logged = minibatch.observations["observation"][:1, :, 0] > 0
        assert is_logged.sum() == 64
        assert torch.equal(minibatch.extras[LOGGED], is_logged.float())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo.name": "bc"}, "algo.name=bc needs dataset.path"),
        ({"dataset.offline": True}, "dataset.offline needs dataset.path"),
        ({**DATA, "dataset.offline": True}, "impala needs new steps"),
        ({**DATA, "model.core": "gru"}, "recurrent model.core"),
        ({**DATA, "learner.ranks": 2}, "learner.ranks"),
        ({**DATA, "algo.name": "sac", "constraints.cost": 1}, "constraints"),
        (
            {**DATA, "env.id": "none", "algo.name": "bc", "stop.return_mean": 1},
            "need an environment",
        ),
    ],
)
def test_settings_that_can_not_apply_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_config(envs=32, **settings)
