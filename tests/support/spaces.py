"""Generated spaces of every kind."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float16",
    "float32",
    "float64",
]


def random_space(random, images, depth=0):
    shape = tuple(random.integers(1, 4, random.integers(5)).tolist())
    match random.integers(7 if depth < 2 else 5):
        case 0:
            return Discrete(random.integers(1, 6), start=random.integers(-3, 3))
        case 1:
            shape = shape or (2,)
            return MultiDiscrete(random.integers(1, 5, shape), start=random.integers(-3, 3, shape))
        case 2:
            return MultiBinary(shape or 3)
        case 3 if images:
            shapes = [(3, 24, 26), (26, 24, 3), (24, 24), (5, 5, 2)]
            return Box(0, 255, shapes[random.integers(4)], np.uint8)
        case 3 | 4:
            dtype = np.dtype(random.choice(DTYPES))
            bounds = [(-2, 0.5), (-np.inf, np.inf), (0, np.inf), (-np.inf, 3)][random.integers(4)]
            low, high = {"b": (0, 1), "u": (2, 90), "i": (-9, 9), "f": bounds}[dtype.kind]
            return Box(low, high, shape, dtype.type)
        case 5:
            return Tuple(
                random_space(random, images, depth + 1) for _ in range(random.integers(1, 3))
            )
    keys = random.permutation(["z", "a.b", "forward", "é 1"])[: random.integers(1, 4)].tolist()
    return Dict([(key, random_space(random, images, depth + 1)) for key in keys])
