import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, OneOf, Sequence, Space, Text, Tuple

from pronk.data.spaces import EnvSpaces
from pronk.errors import InputError


def test_parts_are_named_by_their_paths_in_sorted_order():
    space = Dict([("z", Discrete(2)), ("arm", Tuple([Box(0, 1), Dict(grip=Discrete(3))]))])
    spaces = EnvSpaces(space, Discrete(2)).parts()
    assert ([*spaces.observations], [*spaces.actions]) == (["arm/0", "arm/1/grip", "z"], ["action"])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((4, 84, 84), "CHW"),
        ((64, 48, 3), "HWC"),
        ((8, 8, 111), "HWC"),
        ((12, 8, 8), "CHW"),
        ((40, 40), "HW"),
        ((30,) * 3, None),
        ((8, 8), None),
    ],
)
def test_an_images_channels_are_its_short_outer_axis(shape, axes):
    spaces = EnvSpaces(Box(0, 255, shape, np.uint8), Discrete(2)).parts()
    assert spaces.image_axes("observation") == axes


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Space(), "the {} space is a Space"),
        (Dict(a=OneOf([Space()])), "part 'a/0' of the {} space is a Space"),
        (Dict(), "the {} space has no parts"),
        (Dict({1: Discrete(2)}), "keys that are not strings"),
        (Dict({"a/b": Discrete(2), "a": Dict(b=Discrete(2))}), "two parts of one name"),
        (Box(0, 1, (0, 3)), "has no elements"),
    ],
)
def test_any_other_space_is_refused_by_name(space, message):
    with pytest.raises(InputError, match=message.format("observation")):
        EnvSpaces(space, Discrete(2))
    with pytest.raises(InputError, match=message.format("action")):
        EnvSpaces(Discrete(2), space)


@pytest.mark.parametrize("space", [Text(5), Sequence(Discrete(2))])
def test_text_and_sequences_are_refused_as_actions(space):
    with pytest.raises(InputError, match=f"the action space is a {type(space).__name__}"):
        EnvSpaces(Discrete(2), space)
