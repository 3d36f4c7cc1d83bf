"""Collects an environment's facts."""

from dataclasses import asdict, replace
from typing import Protocol

from gymnasium.spaces import Box, Discrete

from pronk.config.env import EnvConfig
from pronk.config.run import Config
from pronk.connectors.outputs import spaces_after
from pronk.data.chunk import observation_layout
from pronk.data.layouts import has_pixels, layout_of
from pronk.data.spaces import MASK, EnvSpaces, Spaces, has_bounded_actions
from pronk.models.sizes import critic_parts
from pronk.recipes.facts import Facts, Registration, Shared, Trial

_USUAL_UNROLL_STEPS = 32


class EnvInspector(Protocol):
    """Looks up environments and tries them, on a machine that has the simulator."""

    def exists(self, env_id: str) -> bool: ...

    def find(self, config: EnvConfig, also_suggest: list[str]) -> Registration: ...

    def spaces(self, config: EnvConfig) -> EnvSpaces: ...

    def trial(self, config: EnvConfig) -> Trial: ...

    def shared(self, config: EnvConfig) -> Shared: ...


def observe(given: Config, registration: Registration, inspector: EnvInspector) -> Facts:
    """Makes the environment, and plays a trial unless it is an Atari game."""
    spaces = inspector.spaces(given.env).parts()
    agents = len(spaces.env.agents)
    detect = given.model.detect_layouts
    seen = _seen_by_policy(spaces, given)
    frames = _frames(seen, detect)
    # A game's board is not an image.
    has_images = _has_large_images(seen) if agents else has_pixels(seen, detect)
    trial = Trial() if registration.is_atari else inspector.trial(given.env)
    if given.has_clients:  # An actor can't call their `compute_reward`.
        trial = replace(trial, can_relabel=False)
    may_have_copies = given.actors.envs_per_actor > 1 or given.evaluation.is_on
    actions = list(spaces.actions.values())
    return Facts(
        **asdict(registration),
        **asdict(trial),
        agents=agents,
        shared=inspector.shared(given.env) if may_have_copies else "nothing",
        has_one_discrete_action=len(actions) == 1 and isinstance(actions[0], Discrete),
        has_box_actions=any(isinstance(action, Box) for action in actions),
        box_action_size=sum(action.low.size for action in actions if isinstance(action, Box)),
        has_bounded_actions=has_bounded_actions(spaces),
        has_critic_parts=any(critic_parts(given.model, x) for x in _policies(spaces, given)),
        has_images=has_images,
        image_step_bytes=_image_step_bytes(connected(spaces, given)),
        frame_parts=[*frames],
        frame_sides=next(iter(frames.values()), ()),
        table_shape=_table_shape(spaces),
        grid_sides=() if spaces.policies else _grid_sides(seen, detect),
    )


def has_copies(config: Config, agents: int) -> bool:
    """Whether an actor's process holds more than one copy of the environment."""
    return config.actors.envs_per_actor >= 2 * (agents or 1) or config.evaluation.is_on


def connected(spaces: Spaces, config: Config) -> Spaces:
    """Returns the spaces after the observation connectors, if those are all built in."""
    return spaces_after(config.connectors.observations, spaces) or spaces


def unroll_bytes(spaces: Spaces, steps: int) -> int:
    """The size of the observations in one environment's part of a chunk."""
    return sum(column.nbytes for column in observation_layout(spaces, steps, 1).values())


def _policies(spaces: Spaces, config: Config) -> list[Spaces]:
    """Returns each policy's spaces after the connectors, or none if those are the user's own."""
    each = (spaces_after(config.connectors.observations, x) for x in spaces.each_policy().values())
    return [x for x in each if x]


def _image_step_bytes(spaces: Spaces) -> int | None:
    if not _has_large_images(spaces):
        return None
    return unroll_bytes(spaces, _USUAL_UNROLL_STEPS) // _USUAL_UNROLL_STEPS


def _has_large_images(spaces: Spaces) -> bool:
    layouts = (layout_of(spaces, name, detect=True) for name in spaces.observations)
    return any(x.is_large_image for x in layouts)


def _seen_by_policy(spaces: Spaces, config: Config) -> Spaces:
    """Leaves out the critic's parts, unless a connector may be what makes them."""
    if spaces.policies or config.connectors.observations:
        return spaces
    return spaces.changed("observations", dict.fromkeys(critic_parts(config.model, spaces)))


def _frames(spaces: Spaces, detect: bool) -> dict[str, tuple[int, ...]]:
    """Returns the sides of each large image, or nothing unless all are single frames of one size.

    An image with other channels than those of grey or RGB may be a stack already.
    """
    layouts = {name: layout_of(spaces, name, detect=True) for name in spaces.observations}
    images = {name: x for name, x in layouts.items() if x.is_large_image}
    sides = {name: x.encoder_shape[1:] for name, x in images.items()}
    are_single = all(
        "K" not in x.axes and x.kind == "numbers" and x.encoder_shape[0] in (1, 3)
        for x in images.values()
    )
    return sides if detect and are_single and len({*sides.values()}) == 1 else {}


def _table_shape(spaces: Spaces) -> tuple[int, int] | None:
    match [leaf for name, leaf in spaces.observations.items() if name != MASK]:
        case [Box(shape=(rows, columns)) as box] if box.low.dtype.kind == "f":
            return rows, columns
    return None


def _grid_sides(spaces: Spaces, detect: bool) -> list[int]:
    layouts = (layout_of(spaces, name, detect) for name in spaces.observations)
    return [side for layout in layouts if layout.axes for side in layout.encoder_shape[1:]]
