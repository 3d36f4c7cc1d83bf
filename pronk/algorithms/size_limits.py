"""Refuses a run that would not fit in memory, before anything is allocated.

The figures count the large arrays and no temporary ones, so they are on the low side.
"""

from types import SimpleNamespace

from pronk.config.algorithms import BUILT_IN
from pronk.config.run import Config
from pronk.connectors.outputs import spaces_after
from pronk.data.chunk import Shaped, check_chunk_size, chunk_bytes, observation_layout
from pronk.data.spaces import Spaces
from pronk.host.gpus import may_have_gpu
from pronk.host.resources import check_memory
from pronk.models.sizes import NetworkSize, input_layouts, policy_width

_FLOAT_BYTES = 4
_PROCESS_BYTES = 160 * 2**20  # Python and torch themselves.
_BATCHES_IN_FLIGHT = 3  # One being joined, one that is ready, and the one in training.
_WITHOUT_STATE = SimpleNamespace(state_shapes={}, extra_shapes={})


def check_sizes(config: Config, spaces: Spaces) -> None:
    """Checks what can be known from the environment's own `spaces`, without torch.

    Users' connectors and algorithms decide sizes only once they are built. The services check
    those, as they do everything that is checked here.
    """
    envs = config.actors.envs_per_actor
    frame = sum(x.nbytes for x in observation_layout(spaces, 0, 1).values())
    check_memory(envs * frame, f"one step of {envs:,} environments", "lower actors.envs_per_actor")
    if any(":" in connector.name for connector in config.connectors.actions):
        return
    connected = spaces_after(config.connectors.observations, spaces)
    if connected and config.algo.name in BUILT_IN:
        check_training(config, connected, _WITHOUT_STATE)


def check_training(config: Config, spaces: Spaces, network: Shaped) -> None:
    """Checks the chunks and the learner's memory, for the `spaces` that connectors give."""
    algo, ranks = config.algo, config.learner.ranks
    size = NetworkSize(
        config.model, input_layouts(config.model, spaces), policy_width(spaces.actions)
    )
    if algo.name in BUILT_IN:
        size.check()
    check_chunk_size(spaces, network, algo.unroll_steps, config.actors.envs_per_actor)

    # Each entry is (bytes, what they are for, how to lower them).
    batch = chunk_bytes(spaces, network, algo.unroll_steps, algo.batch_envs) // ranks
    queued = config.lag_for(1) + 1
    smaller = ", or add the connector resize" if spaces.has_images else ""
    needs = [
        (
            (queued + _BATCHES_IN_FLIGHT) * batch,
            f"{queued:,} queued batches of {algo.batch_steps:,} steps",
            f"lower algo.batch_steps or algo.max_lag{smaller}",
        )
    ]
    if algo.name in BUILT_IN:
        on_gpu = _may_use_gpu(config)
        # Weights, gradients and two moments, and as much again to publish and to checkpoint.
        copies = 4 if on_gpu else 8
        count = size.parameters.total()
        advice = size.parameters.most_common(1)[0][0]
        needs.append((copies * _FLOAT_BYTES * count, f"a network of {count:,} parameters", advice))
        if not on_gpu:
            needs.append(_update_need(config, size))
            kept = algo.batches_in_use - 1
            needs.append((kept * batch, f"{kept:,} reused batches", "lower algo.epochs"))
    _, what, advice = max(needs)
    total = _PROCESS_BYTES + sum(need[0] for need in needs)
    check_memory(total, f"the learner, mostly for {what},", advice)


def _update_need(config: Config, size: NetworkSize) -> tuple[int, str, str]:
    """Returns the bytes of one update's activations, a description, and how to lower them."""
    algo, model = config.algo, config.model
    steps = algo.minibatch_steps or algo.batch_steps
    floats = size.activations.total()
    key = "algo.minibatch_steps" if algo.minibatch_steps else "algo.batch_steps"
    advice = f"lower {key}, or {size.activations.most_common(1)[0][0]}"
    if model.core.name == "gtrxl":  # Each step attends to the others of its unroll too.
        attention = 2 * model.gtrxl.layers * model.gtrxl.heads * algo.unroll_steps
        advice = "lower algo.unroll_steps" if attention > floats else advice
        floats += attention
    needed = _FLOAT_BYTES * floats * steps // config.learner.ranks
    return needed, f"the activations of an update of {steps:,} steps", advice


def _may_use_gpu(config: Config) -> bool:
    if config.learner.device == "auto":
        return may_have_gpu()
    return config.learner.device == "cuda"
