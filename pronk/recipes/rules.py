"""The rules that choose the settings for `pronk train ENV_ID`.

The first of `PRESET_RULES` that holds names a preset in pronk/config/presets. Then each of
`SETTING_RULES` that holds changes that preset, in order. The user's settings replace the result.

To add a rule, add a row to one of the tables, and a case to tests/library/recipes/test_rules.py. A
rule that sets a key of `algo` must check `case.preset`, since each algorithm has its own keys. If
it needs something new about the environment, add that to `Facts` first. No rule may look at an
environment's name, or at the number of actors.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pronk.data.spaces import MIN_IMAGE_SIDE
from pronk.recipes.facts import CONCURRENT_ENVS, SHORT_EPISODE_STEPS, Facts

REPLAY_BYTES = 2**31
"""The most memory that a recipe gives to a replay buffer of images."""

_FEWEST_REPLAY_STEPS = 5000
_MANY_ACTIONS = 8
_FRAME_SIDE = 44
"""`pixels-sac` divides an image's sides by the whole number that comes nearest to this."""
_SLOW_STEP_SECONDS = 0.005
_SAC_STEP_SECONDS = 0.002
"""From this cost of a step, the steps that SAC saves outweigh its extra updates."""
_SAC_UPDATE_SECONDS = 0.0025
"""About what an update of `general-sac` takes on one CPU."""
_VECTOR_STEP_SECONDS = 0.004
"""A step of all an actor's environments needn't take longer to outweigh the policy's cost."""
_DEAR_STEP_SECONDS = _VECTOR_STEP_SECONDS / CONCURRENT_ENVS


class Case(NamedTuple):
    """All that a rule may look at: the facts, and what the user's settings allow."""

    facts: Facts
    algorithm: str | None = None
    """The algorithm that the user or the first weights ask for. None leaves it to the rules."""
    preset: str = ""
    """In `SETTING_RULES`, the preset that was chosen."""
    allows_replay: bool = True
    """Replay takes no recurrent core, several tasks or action connector of the user's."""
    may_replay_images: bool = True
    """Whether the learner is on a CPU, with the compact encoder and replay allowed."""
    may_choose_encoder: bool = True
    """Whether the settings leave the encoder, and what it sees, to the recipe."""
    may_add_memory: bool = True
    """Whether the settings leave the core and the observation connectors to the recipe."""
    has_expensive_steps: bool = False
    """Whether the user says that steps are worth more than their time."""
    allows_threads: bool = True
    """Whether the settings let an actor step several environments at once."""
    has_policies: bool = False
    may_choose_policies: bool = True
    """Whether the settings and the first weights leave it to the recipe who shares a policy."""
    wants_self_play: bool | None = None
    """None if the settings leave that open."""
    has_tasks: bool = False
    has_dataset: bool = False
    is_offline: bool = False
    """Whether it learns from that data set alone."""
    has_replay_ratio: bool = False
    """Whether the user has set `algo.replay_ratio`."""
    has_stop: bool = False
    """Whether the user has set any key of `stop`."""


class Rule(NamedTuple):
    why: str
    """A clause that follows "because". `pronk config --explain` shows it."""
    when: Callable[[Case], object]
    set: Mapping[str, Any]
    """Values by dotted key. A value may be a function of the case."""

    def settings(self, case: Case) -> dict[str, Any]:
        return {key: value(case) if callable(value) else value for key, value in self.set.items()}


def _steps_at_once(case: Case) -> bool:
    return case.allows_threads and case.facts.shared == "nothing"


def _cost(case: Case) -> float:
    """The seconds that a step costs an actor, which steps waiting environments together."""
    facts = case.facts
    at_once = CONCURRENT_ENVS if _steps_at_once(case) else 1
    return max(facts.cpu_seconds, (facts.cpu_seconds + facts.wait_seconds) / at_once)


def _is_slow(case: Case) -> bool:
    return case.has_expensive_steps or _cost(case) >= _SLOW_STEP_SECONDS


def _is_self_play(case: Case) -> bool:
    if case.wants_self_play is None:
        return case.facts.is_zero_sum
    return case.wants_self_play and case.facts.agents > 0


def _may_act_by_values(facts: Facts) -> bool:
    return facts.has_one_discrete_action and not (facts.agents or facts.has_critic_parts)


def _images_fit_replay(facts: Facts) -> bool:
    return 0 < (facts.image_step_bytes or 0) * _FEWEST_REPLAY_STEPS <= REPLAY_BYTES


def _replays_images(case: Case) -> bool:
    is_possible = _images_fit_replay(case.facts) and _may_act_by_values(case.facts)
    return is_possible and case.may_replay_images and case.algorithm in (None, "dqn")


def _suits_ppo(case: Case) -> bool:
    return case.algorithm in (None, "ppo")


def _wants_single_impala(case: Case) -> bool:
    return case.algorithm == "impala" and not case.facts.agents


def _allows_sac(case: Case) -> bool:
    is_possible = case.allows_replay and case.facts.has_bounded_actions and not case.facts.agents
    return case.algorithm == "sac" if case.algorithm else is_possible


def _suits_dqn(case: Case) -> bool:
    if case.algorithm:
        return case.algorithm == "dqn"
    return case.allows_replay and _may_act_by_values(case.facts)


def _may_shape_frames(case: Case) -> bool:
    return case.may_add_memory and bool(case.facts.frame_parts)


def _suits_pixels_sac(case: Case) -> bool:
    fits = _may_shape_frames(case) or _images_fit_replay(case.facts)
    return case.facts.has_images and _allows_sac(case) and (fits or case.algorithm == "sac")


def _suits_grid_ppo(case: Case) -> bool:
    """A grid of codes in which random play finds no reward needs the bonuses of `general-ppo`."""
    facts = case.facts
    is_small = facts.grid_sides and all(9 <= side < MIN_IMAGE_SIDE for side in facts.grid_sides)
    is_cheap = not (facts.agents or _is_slow(case))
    has_rewards = is_cheap and facts.rewards_vary
    is_allowed = case.may_choose_encoder and _suits_ppo(case)
    return bool(is_small) and is_allowed and (facts.has_images or has_rewards)


PRESET_RULES = (
    Rule(
        why="it learns from logged steps alone, and has bounded Box actions",
        when=lambda case: case.is_offline and _allows_sac(case),
        set={"preset": "offline-sac"},
    ),
    Rule(
        why="it learns from logged steps alone, and has a Discrete action",
        when=lambda case: case.is_offline and _suits_dqn(case),
        set={"preset": "offline-dqn"},
    ),
    Rule(
        why="imitation was asked for, or is all that its actions allow offline",
        when=lambda case: case.is_offline,
        set={"preset": "general-bc"},
    ),
    Rule(
        why="a CPU makes few steps of an Atari game, and so replays them",
        when=lambda case: case.facts.is_atari and _replays_images(case),
        set={"preset": "atari-cpu"},
    ),
    Rule(
        why="it is an Atari game, and a GPU or the settings rule out replay on a CPU",
        when=lambda case: case.facts.is_atari and _suits_ppo(case),
        set={"preset": "atari-ppo"},
    ),
    Rule(
        why="it is an Atari game, and the algorithm that was asked for has no recipe for it",
        when=lambda case: case.facts.is_atari,
        set={"preset": "atari"},
    ),
    Rule(
        why="a CPU makes few steps with images, and so replays them",
        when=lambda case: case.facts.has_images and _replays_images(case),
        set={"preset": "pixels-cpu"},
    ),
    Rule(
        why="it has images and bounded Box actions, which take too many steps without replay",
        when=_suits_pixels_sac,
        set={"preset": "pixels-sac"},
    ),
    Rule(
        why="what matters on a small grid is mostly which cells are near each other",
        when=_suits_grid_ppo,
        set={"preset": "grid-ppo"},
    ),
    Rule(
        why="it has images, and a GPU, the spaces or the settings rule out replay on a CPU",
        when=lambda case: case.facts.has_images and _suits_ppo(case),
        set={"preset": "pixels-ppo"},
    ),
    Rule(
        why="it has images, and the algorithm that was asked for has no recipe for it",
        when=lambda case: case.facts.has_images,
        set={"preset": "pixels"},
    ),
    Rule(
        why="its agents play against each other",
        when=lambda case: _is_self_play(case) and _suits_ppo(case),
        set={"preset": "selfplay-ppo"},
    ),
    Rule(
        why="it has several agents, without self-play",
        when=lambda case: case.facts.agents and _suits_ppo(case),
        set={"preset": "agents-ppo"},
    ),
    Rule(
        why="IMPALA was asked for, and it has Box actions",
        when=lambda case: _wants_single_impala(case) and case.facts.has_box_actions,
        set={"preset": "box-impala"},
    ),
    Rule(
        why="IMPALA was asked for, and its actions are discrete",
        when=_wants_single_impala,
        set={"preset": "general-impala"},
    ),
    Rule(
        why="R2D2 was asked for",
        when=lambda case: case.algorithm == "r2d2",
        set={"preset": "general-r2d2"},
    ),
    Rule(
        why="its steps are slow enough to be worth replaying many times",
        when=lambda case: _is_slow(case) and _allows_sac(case),
        set={"preset": "slow-sac"},
    ),
    Rule(
        why="SAC was asked for",
        when=lambda case: case.algorithm == "sac",
        set={"preset": "general-sac"},
    ),
    Rule(
        why="its rewards are sparse, and SAC explores bounded Box actions well",
        when=lambda case: case.facts.is_sparse and _allows_sac(case),
        set={"preset": "general-sac"},
    ),
    Rule(
        why="its episodes are long and have no negative rewards, which SAC learns sooner",
        when=lambda case: case.facts.has_no_setbacks and _allows_sac(case),
        set={"preset": "general-sac"},
    ),
    Rule(
        why="its steps cost enough to be worth replaying, and it has bounded Box actions",
        when=lambda case: _cost(case) >= _SAC_STEP_SECONDS and _allows_sac(case),
        set={"preset": "general-sac"},
    ),
    Rule(
        why="its steps are slow enough to be worth replaying many times",
        when=lambda case: _is_slow(case) and _suits_dqn(case),
        set={"preset": "slow-dqn"},
    ),
    Rule(
        why="its steps are slow, and its spaces or settings rule out replay",
        when=lambda case: _is_slow(case) and _suits_ppo(case),
        set={"preset": "slow-ppo"},
    ),
    Rule(
        why="its steps are cheap, and its Box actions have many numbers",
        when=lambda case: case.facts.box_action_size >= _MANY_ACTIONS and _suits_ppo(case),
        set={"preset": "large-ppo"},
    ),
    Rule(
        why="its steps are cheap, and it has Box actions",
        when=lambda case: case.facts.has_box_actions and _suits_ppo(case),
        set={"preset": "box-ppo"},
    ),
    Rule(
        why="its steps are cheap, and its actions are discrete",
        when=_suits_ppo,
        set={"preset": "general-ppo"},
    ),
    Rule(
        why="it has Box actions, and the algorithm that was asked for has no recipe for it",
        when=lambda case: case.facts.has_box_actions,
        set={"preset": "continuous"},
    ),
    Rule(
        why="the algorithm that was asked for has no recipe for it",
        when=lambda case: True,
        set={"preset": "discrete"},
    ),
)
RECIPES = tuple(dict.fromkeys(rule.set["preset"] for rule in PRESET_RULES))
"""The presets that suit a kind of task. Any other is tuned for one task."""


def _is_single_ppo(case: Case) -> bool:
    return case.preset in ("general-ppo", "box-ppo", "large-ppo", "slow-ppo")


def _is_replay(case: Case) -> bool:
    """Whether the preset replays steps that have no images."""
    return case.preset in ("general-sac", "slow-sac", "slow-dqn", "general-r2d2")


def _discount(horizon: float, shortest: int, longest: int) -> float:
    return round(1 - 1 / min(max(horizon, shortest), longest), 4)


def _ppo_discount(case: Case) -> float:
    return _discount(case.facts.time_limit or math.inf, shortest=100, longest=1000)


def _impala_discount(case: Case) -> float:
    return _discount((case.facts.time_limit or math.inf) / 10, shortest=20, longest=100)


def _replay_discount(case: Case) -> float:
    return _discount((case.facts.time_limit or math.inf) / 4, shortest=20, longest=100)


def _has_short_episodes(facts: Facts) -> bool:
    return facts.time_limit <= SHORT_EPISODE_STEPS if facts.time_limit else facts.is_short


def _must_find_rewards(case: Case) -> bool:
    """Logged episodes are taken to show the way to a sparse reward."""
    return case.facts.is_sparse and not case.has_dataset


def _relabels(case: Case) -> bool:
    replays_steps = _is_replay(case) and case.algorithm != "r2d2"
    return replays_steps and case.facts.is_sparse and case.facts.can_relabel


def _sac_replay_ratio(case: Case) -> float:
    fewest = 1 / 8 if _relabels(case) else 1 / 16
    updates_per_step = min(max(_cost(case) / _SAC_UPDATE_SECONDS, fewest), 1)
    return 128 * 2.0 ** round(math.log2(updates_per_step))


def _computes_for_long(case: Case) -> bool:
    """The presets for slow steps, and those for several agents or tasks, have their own sizes."""
    is_exempt = case.preset.startswith("slow") or case.facts.agents or case.has_tasks
    return case.facts.cpu_seconds > _DEAR_STEP_SECONDS and not is_exempt and not _waits(case.facts)


def _waits(facts: Facts) -> bool:
    return facts.wait_seconds > facts.cpu_seconds


def _few_envs(case: Case) -> int:
    fitting = max(_VECTOR_STEP_SECONDS / case.facts.cpu_seconds, 1)
    return int(2 ** math.floor(math.log2(fitting)))


def needs_memory(case: Case) -> bool:
    has_memory_rule = _is_single_ppo(case) or (_is_replay(case) and case.algorithm != "r2d2")
    return bool(case.facts.steps_to_remember) and case.may_add_memory and has_memory_rule


def stacks_frames(case: Case) -> bool:
    return case.preset == "pixels-sac" and _may_shape_frames(case)


def _unroll_for_memory(case: Case) -> int:
    """Gradients stop at an unroll's start, so it should be twice as long as the gap to bridge."""
    return min(max(2 ** math.ceil(math.log2(2 * case.facts.steps_to_remember)), 16), 64)


def _history_for_replay(case: Case) -> list[Any]:
    frames = min(max(case.facts.steps_to_remember + 1, 4), 16)
    return ["previous_action", {"name": "frame_stack", "frames": frames}]


def _frames_for_sac(case: Case) -> list[Any]:
    facts = case.facts
    parts = [*facts.frame_parts]
    every = 4 if facts.has_fine_steps else 1
    stack = {"name": "frame_stack", "frames": 3, "every": every, "parts": parts}
    factor = round(min(facts.frame_sides) / _FRAME_SIDE)
    if factor <= 1:
        return [stack]
    size = [side // factor for side in facts.frame_sides]
    return [{"name": "resize", "size": size, "parts": parts}, stack]


def _is_small_table(facts: Facts) -> bool:
    rows, columns = facts.table_shape or (0, 0)
    return 3 <= rows <= 32 and 2 <= columns <= 16


def _is_board(facts: Facts) -> bool:
    return bool(facts.grid_sides) and all(5 <= side <= 10 for side in facts.grid_sides)


STOP_RULES = (
    Rule(
        why="the environment is registered with this goal",
        when=lambda case: (
            case.facts.reward_threshold is not None
            and not (case.facts.is_atari or case.has_tasks or case.is_offline)
        ),
        set={"stop.return_mean": lambda case: case.facts.reward_threshold},
    ),
    Rule(
        why="no stop condition was given",
        when=lambda case: not (case.facts.is_atari or case.has_stop or case.is_offline),
        set={"stop.plateau_steps": 1_000_000},
    ),
    Rule(
        why="no stop condition was given, and steps are slow",
        when=lambda case: case.preset.startswith("slow") and not case.has_stop,
        set={"stop.plateau_steps": 50_000},
    ),
)

SETTING_RULES = (
    *STOP_RULES,
    Rule(
        why="one side's gain is another's loss, or self-play was asked for",
        when=_is_self_play,
        set={"self_play.enabled": True, "self_play.sides": lambda case: case.facts.sides},
    ),
    Rule(
        why="a pattern is the same anywhere on a board, which dense layers are slow to learn",
        when=lambda case: (
            case.preset == "selfplay-ppo" and case.may_choose_encoder and _is_board(case.facts)
        ),
        set={"model.convolutions": [[128, 4, 1]], "model.layers": [128]},
    ),
    Rule(
        why="one frame shows no speeds, and a smaller one is faster to learn from",
        when=stacks_frames,
        set={"connectors.observations": _frames_for_sac},
    ),
    Rule(
        why="one step changes little, so noise and targets must span several to show an effect",
        when=lambda case: case.preset == "pixels-sac" and case.facts.has_fine_steps,
        set={"algo.gamma": 0.995, "algo.n_step": 8, "algo.noise_hold_steps": 16},
    ),
    Rule(
        why="an episode can terminate long after the action that caused it",
        when=lambda case: (
            _is_single_ppo(case) and case.preset != "large-ppo" and case.facts.terminates
        ),
        set={"algo.gamma": 0.995},
    ),
    Rule(
        why="episodes that keep in step would give each batch only one of their phases",
        when=lambda case: _is_single_ppo(case) and not case.facts.is_sparse,
        set={"actors.stagger_episodes": True},
    ),
    Rule(
        why="a horizon much shorter than the time limit would hide the cost of wasting time",
        when=lambda case: (
            _is_single_ppo(case)
            and case.facts.time_limit
            and (case.facts.is_sparse or not case.facts.has_box_actions)
        ),
        set={"algo.gamma": _ppo_discount},
    ),
    Rule(
        why="sparse rewards are found sooner with a bonus for new observations",
        when=lambda case: _is_single_ppo(case) and _must_find_rewards(case),
        set={"algo.novelty_weight": [[0, 0.3], [100_000, 0.2], [500_000, 0.01]]},
    ),
    Rule(
        why="a sparse reward comes long after its causes, and the first route is seldom the best",
        when=lambda case: case.preset == "general-ppo" and case.facts.is_sparse,
        set={
            "algo.trace_lambda": 0.98,
            "algo.entropy_weight": lambda case: 0.02 if _must_find_rewards(case) else 0.002,
        },
    ),
    Rule(
        why="an entropy bonus would keep Box actions noisy",
        when=lambda case: _is_single_ppo(case) and case.facts.has_box_actions,
        set={"algo.entropy_weight": 0},
    ),
    Rule(
        why="a policy that is punished for falling may otherwise learn to stand still",
        when=lambda case: (
            case.preset == "box-ppo" and case.facts.terminates and not case.facts.is_sparse
        ),
        set={"algo.entropy_weight": [[0, 0.01], [400_000, 0]]},
    ),
    Rule(
        why="with one pass, values keep up over a tenth of an episode, from 20 to 100 steps",
        when=lambda case: case.preset == "box-impala" and not case.facts.is_sparse,
        set={"algo.gamma": _impala_discount},
    ),
    Rule(
        why="action values learn stably over a quarter of an episode, from 20 to 100 steps",
        when=lambda case: _is_replay(case) and case.facts.time_limit,
        set={"algo.gamma": _replay_discount},
    ),
    Rule(
        why="values needn't travel far in short episodes, so targets can be slower and less noisy",
        when=lambda case: (
            case.preset == "slow-dqn"
            and _has_short_episodes(case.facts)
            and not case.facts.is_sparse
        ),
        set={
            "algo.gamma": 0.91,
            "algo.n_step": 1,
            "algo.gap_weight": 0.7,
            "algo.target_every_updates": 100,
        },
    ),
    Rule(
        why="the observation looks like a few entities, each with a row of numbers",
        when=lambda case: (
            case.preset == "slow-dqn" and case.may_choose_encoder and _is_small_table(case.facts)
        ),
        set={"model.encoder": "rows"},
    ),
    Rule(
        why="rewards are sparse, and compute_reward can score the goals that were reached",
        when=_relabels,
        set={"algo.hindsight": True, "algo.unroll_steps": 64, "connectors.batch": []},
    ),
    Rule(
        why="noise that is held for several steps travels far enough to find a sparse reward",
        when=lambda case: (
            _is_replay(case)
            and case.preset.endswith("-sac")
            and _must_find_rewards(case)
            and not _relabels(case)
        ),
        set={"algo.noise_hold_steps": 32},
    ),
    Rule(
        why="each step is replayed in proportion to its cost, from 8 to 128 times",
        when=lambda case: case.preset == "general-sac",
        set={"algo.replay_ratio": _sac_replay_ratio},
    ),
    Rule(
        why="steps are worth more than the time that it takes to replay them",
        when=lambda case: (
            case.preset in ("pixels-sac", "pixels-cpu", "atari-cpu") and case.has_expensive_steps
        ),
        set={"algo.replay_ratio": 32},
    ),
    Rule(
        why="earlier steps predict what the observation hides, so the policy needs memory",
        when=lambda case: needs_memory(case) and _is_single_ppo(case),
        set={
            "model.core": "gru",
            "connectors.observations": ["previous_action"],
            "algo.unroll_steps": _unroll_for_memory,
        },
    ),
    Rule(
        why="earlier steps predict what the observation hides, so each step has those before it",
        when=lambda case: needs_memory(case) and _is_replay(case),
        set={"connectors.observations": _history_for_replay},
    ),
    Rule(
        why="large steps would undo an imitation before its values fit the real episodes",
        when=lambda case: case.has_dataset and _is_single_ppo(case),
        set={"algo.lr": [[0, 2e-5], [20_000, 5e-4], [1_500_000, 1.5e-4]]},
    ),
    Rule(
        why="real steps soon tell more than logged actions do",
        when=lambda case: case.has_dataset and _is_replay(case),
        set={"algo.imitation_weight": [[0, 0.1], [50_000, 0]], "algo.replay_start_steps": 256},
    ),
    Rule(
        why="a large entropy bonus would outweigh the logged actions",
        when=lambda case: case.has_dataset and case.preset in ("general-sac", "slow-sac"),
        set={"algo.initial_temperature": 0.003},
    ),
    Rule(
        why="a policy that has learned from logged steps needs few random actions",
        when=lambda case: (
            case.has_dataset and case.preset in ("slow-dqn", "pixels-cpu", "atari-cpu")
        ),
        set={"algo.epsilon": 0.05},
    ),
    Rule(
        why="with fewer environments, episodes end sooner and more actors can share a batch",
        when=_computes_for_long,
        set={"actors.envs_per_actor": _few_envs},
    ),
    Rule(
        why="when many actors outrun the learner, new steps teach it more than old ones again",
        when=lambda case: (
            (_is_replay(case) or case.preset == "pixels-sac") and not case.has_replay_ratio
        ),
        set={"algo.min_replay_ratio": 4},
    ),
    Rule(
        why="its steps mostly wait, so an actor can make several at once",
        when=lambda case: (
            _is_replay(case)
            and case.preset != "general-sac"
            and _steps_at_once(case)
            and case.facts.cpu_seconds < _cost(case)
        ),
        set={"actors.envs_per_actor": CONCURRENT_ENVS},
    ),
    Rule(
        why="each agent of a game takes a column of a chunk",
        when=lambda case: _is_replay(case) and case.facts.agents,
        set={
            "actors.envs_per_actor": lambda case: (
                case.facts.agents * math.ceil(CONCURRENT_ENVS / case.facts.agents)
            )
        },
    ),
    Rule(
        why="agents that see the same can act differently only with policies of their own",
        when=lambda case: case.facts.lookalikes and case.may_choose_policies,
        set={"env.policies": lambda case: {agent: [agent] for agent in case.facts.lookalikes}},
    ),
    Rule(
        why="copies of the environment in one process share state, and would interfere",
        when=lambda case: case.facts.shared == "state" and not case.has_tasks,
        set={"actors.envs_per_actor": lambda case: case.facts.agents or 1},
    ),
)
