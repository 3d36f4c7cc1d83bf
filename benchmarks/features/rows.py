"""The features that are timed in training, as arguments of `pronk train`."""

_CHEAP = "benchmarks.features.envs:Cheap"
_SPREAD = "mpe2.simple_spread_v3:parallel_env"
_OWN = "benchmarks.features.own:"
_SIZES = {
    "box": (8, 4000),
    "discrete": (16, 5000),
    "dict": (2, 30),
    "sequence": (4, 60),
    "text": (20, 1000),
    "mask": (8, 2000),
    "box-action": (2, 100),
    "multi-action": (2, 50),
}


def _cheap(kind: str, size: int, *more: str) -> list[str]:
    return [_CHEAP, f"env.kwargs.kind={kind}", f"env.kwargs.size={size}", *more]


def _plain(*settings: str) -> list[str]:
    return _cheap("box", 8, *settings)


TRAINING = {
    **{f"{kind}-{size}": _cheap(kind, size) for kind, sizes in _SIZES.items() for size in sizes},
    **{name: _plain(f"algo.name={name}") for name in ("impala", "appo", "a3c", "dqn", "r2d2")},
    "sac": _cheap("box-action", 2, "algo.name=sac"),
    **{core: _plain(f"model.core={core}") for core in ("lstm", "gru", "gtrxl")},
    "own-encoder": _plain(f"model.encoder={_OWN}Encoder"),
    "own-encoder-traced": _plain(f"model.encoder={_OWN}TracedEncoder"),
    "own-algorithm": _plain(f"algo.name={_OWN}OwnPpo"),
    "own-algorithm-traced": _plain(f"algo.name={_OWN}TracedPpo"),
    "agents-3": [_SPREAD],
    "agents-12": [_SPREAD, "env.kwargs.N=12"],
    "checkpoints": _plain("checkpoint.every_seconds=0.5"),
}
