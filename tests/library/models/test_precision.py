import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from pronk.config.model import ModelConfig
from pronk.data.spaces import EnvSpaces
from pronk.models.precision import wants_bfloat16

CAMERA = Box(0, 255, (24, 24, 3), np.uint8)


@pytest.mark.parametrize(
    ("seen", "is_rounded"),
    [
        (Dict(camera=CAMERA, mode=Discrete(3)), True),
        (Dict(camera=CAMERA, joints=Box(-1, 1, (2,))), False),
        (Box(0, 10, (24, 24, 1)), False),
        (Box(0, 255, (128,), np.uint8), False),
    ],
)
def test_auto_rounds_only_images_that_have_no_more_bits(monkeypatch, seen, is_rounded):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    spaces, cpu = EnvSpaces(seen, Discrete(2)).parts(), torch.device("cpu")
    found = [
        wants_bfloat16(setting, ModelConfig(), spaces, cpu)
        for setting in ("auto", "bfloat16", "float32")
    ]
    assert found == [is_rounded, True, False]
