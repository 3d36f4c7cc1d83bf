"""Which layers a `model` section asks for, and how large they are. It needs no torch."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from gymnasium.spaces import MultiBinary

from pronk.config.model import EncoderConfig, ModelConfig
from pronk.data.layouts import Layout, layout_of
from pronk.data.padded import EDGES_PER_NODE
from pronk.data.spaces import (
    MASK,
    MAX_ELEMENTS,
    MIN_IMAGE_SIDE,
    Leaf,
    Spaces,
    is_choice,
    value_range,
    width_of,
)
from pronk.errors import InputError, suggest_or_list
from pronk.host.resources import check_memory

Shapes = Mapping[str, tuple[int, ...]]
Layouts = Mapping[str, Layout]

MAX_PARAMETERS = 2**29
CONVOLUTIONS = {
    "small": ((16, 4, 2), (32, 4, 2), (32, 3, 2)),
    "compact": ((16, 4, 2), (32, 4, 2), (32, 3, 1)),
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
}
IMAGE_ENCODERS = {*CONVOLUTIONS, "resnet", "grid"}
ENTITY_LAYERS = 64, 64
MARKED_PLACES = 8
"""How many places at each end of a `Sequence` have a feature of their own."""
PLACE_FEATURES = 2 * MARKED_PLACES + 3
ROW_WIDTH = 32
PATTERNS = 32
PATTERN_SIDE = 5
NODE_WIDTH = 32
GRAPH_ROUNDS = 3
GATES = {"lstm": 4, "gru": 3}

_LAYERS = {
    "nature": (512,),
    "small": (256,),
    "compact": (128,),
    "resnet": (256,),
    "grid": (128,),
    "mlp": (64, 64),
    "rows": (64, 64),
    "set": (64, 64),
    "graph": (64, 64),
}
_COMPACT_SIDE = 21
"""The first convolution of `compact` reduces an image's shorter side to about this."""
_SMALLER_IMAGES = "use smaller images, as with connectors.observations=[resize]"


def encoder_kinds(model: ModelConfig, layouts: Layouts) -> dict[str, str]:
    """Returns the encoder name for each part. A convolutional one applies only to images."""
    return {name: _kind(model, name, layouts) for name in layouts}


def convolutions_of(
    config: EncoderConfig, kind: str, shape: tuple[int, ...]
) -> tuple[tuple[int, int, int], ...]:
    """Returns (channels, kernel, stride) of each layer, for images of `shape` (C, H, W)."""
    if config.convolutions or kind != "compact":
        return config.convolutions or CONVOLUTIONS[kind]
    (channels, _, _), *rest = CONVOLUTIONS[kind]
    stride = round(min(shape[1:]) / _COMPACT_SIDE)
    return (channels, 2 * stride, stride), *rest


def shared_layers(model: ModelConfig, kinds: Collection[str]) -> tuple[int, ...]:
    """The widths of the dense layers that follow all the parts' encoders."""
    usual = next((layers for kind, layers in _LAYERS.items() if kind in kinds), ())
    return usual if model.layers is None else model.layers


def critic_parts(model: ModelConfig, spaces: Spaces) -> list[str]:
    """Returns the parts that only the critic sees. A Dict or a Tuple stands for all within it."""
    names = [name for name in spaces.observations if name != MASK]

    def within(outer: str) -> list[str]:
        return [name for name in names if f"{name}/".startswith(f"{outer}/")]

    if model.critic_parts is None:
        return [] if within("critic") == names else within("critic")
    for name in model.critic_parts:
        if not within(name):
            hint = suggest_or_list(name, names)
            raise InputError(f"model.critic_parts: the observations have no part {name!r}{hint}")
    hidden = {name for outer in model.critic_parts for name in within(outer)}
    if hidden and len(hidden) == len(names):
        raise InputError("model.critic_parts leaves no part of the observation for the policy")
    return [name for name in names if name in hidden]


def input_layouts(model: ModelConfig, spaces: Spaces) -> Layouts:
    """Returns the layout of each of the policy's parts. A user's encoder gets Boxes as they are."""
    left_out = {MASK, *critic_parts(model, spaces)}
    names = [name for name in spaces.observations if name not in left_out] or [MASK]
    is_own = {name: ":" in model.parts.get(name, model).encoder.name for name in names}
    return {n: layout_of(spaces, n, model.detect_layouts and not is_own[n]) for n in names}


class NetworkSize:
    """Counts a network's weights before any is allocated. Biases and users' modules are left out.

    Both counters are keyed by what the user could do to lower them.

    Building the network on torch's meta device would give the same count. But arithmetic there
    imports torch's compiler, which adds a second to a launch, and the launcher has no torch.
    """

    def __init__(self, model: ModelConfig, layouts: Layouts, outputs: int = 0) -> None:
        """`outputs` is the width of the policy head, or 0 to leave its last layer out."""
        self.parameters: Counter[str] = Counter()
        self.activations: Counter[str] = Counter()
        """The floats that the learner holds for each step of an update."""
        self._marks_places = model.ordered_sequences
        has_images = any(layout.axes for layout in layouts.values())
        self._inputs_advice = (
            _SMALLER_IMAGES
            if has_images
            else "use a smaller observation space, or stack fewer frames"
        )
        for layout in layouts.values():
            # The running statistics of all but images are taken from a float64 copy.
            copies = 3 if model.normalize_observations and not layout.axes else 1
            self.activations[self._inputs_advice] += copies * math.prod(layout.shape)
        for _ in range(1 if model.shared else 2):
            encoded, advice = self._encoder(model, layouts)
            features = self._core(model, encoded, advice)
        advice = advice if model.core.name == "none" else "lower model.core_size"
        self._dense("model.value_layers", features, model.value_layers, advice)
        width = self._dense("model.policy_layers", features, model.policy_layers, advice)
        # The loss keeps the logits, their log-probabilities and probabilities, and a gradient.
        self._add("use a smaller action space, or a narrower layer", width * outputs, 4 * outputs)

    def check(self) -> None:
        """Raises InputError if the network is too large for this process to load."""
        advice = max(self.parameters, key=self.parameters.__getitem__)
        check_parameters(self.parameters.total(), advice)

    def _encoder(self, model: ModelConfig, layouts: Layouts) -> tuple[int, str]:
        """Counts the encoder, and returns its output width and advice on how to lower that."""
        kinds = encoder_kinds(model, layouts)
        joined = Counter[str]()
        for name, kind in kinds.items():
            own = model.parts.get(name)
            section = f"model.parts.{name}" if own else "model"
            width = self._branch(own or model, section, kind, layouts[name].encoder_shape)
            if own and own.layers:
                width = self._dense(f"{section}.layers", width, own.layers, self._inputs_advice)
                joined[f"lower {section}.layers"] += width
            else:
                joined[self._inputs_advice] += width
        layers = shared_layers(model, kinds.values())
        advice = joined.most_common(1)[0][0]
        width = self._dense("model.layers", joined.total(), layers, advice)
        return width, "lower model.layers" if layers else advice

    def _branch(
        self, config: EncoderConfig, section: str, kind: str, shape: tuple[int, ...]
    ) -> int:
        if kind == "graph":
            rows, columns = shape
            weights = 3 * (columns - 3) * NODE_WIDTH + GRAPH_ROUNDS * 5 * NODE_WIDTH**2
            self._add("lower env.max_entities", weights, GRAPH_ROUNDS * 6 * rows * NODE_WIDTH)
            nodes = rows // (1 + EDGES_PER_NODE)
            return self._branch(config, section, "set", (nodes, 1 + NODE_WIDTH))
        if kind == "set":
            entities, columns = shape
            inputs = columns - 1  # The first column only marks which rows are present.
            inputs += PLACE_FEATURES if self._marks_places else 0
            for width in ENTITY_LAYERS:
                self._add("lower env.max_entities", inputs * width, entities * width)
                inputs = width
            return 2 * inputs + 1
        if kind == "rows":
            rows, columns = shape
            weights = (columns + rows + ROW_WIDTH) * ROW_WIDTH
            self._add(self._inputs_advice, weights, 2 * rows * ROW_WIDTH)
            return 2 * ROW_WIDTH
        if kind == "grid":
            weights = shape[0] * PATTERN_SIDE**2 * PATTERNS
            self._add(_SMALLER_IMAGES, weights, math.prod(shape[1:]) * PATTERNS)
            return PATTERNS + math.prod(shape)
        if kind not in IMAGE_ENCODERS:
            return 0 if ":" in kind else math.prod(shape)
        inputs, height, width = shape
        if kind == "resnet":
            advice = f"lower {section}.resnet_channels, or {_SMALLER_IMAGES}"
            for channels in config.resnet_channels:
                self._add(advice, 9 * inputs * channels, channels * height * width)
                inputs = channels
                height = (height + 1) // 2
                width = (width + 1) // 2
                self._add(advice, 4 * 9 * channels**2, 5 * channels * height * width)
        else:
            advice = f"lower {section}.convolutions, or {_SMALLER_IMAGES}"
            for channels, kernel, stride in convolutions_of(config, kind, shape):
                if kernel > min(height, width):
                    raise InputError(
                        f"images of {shape[1]}x{shape[2]} are too small for the encoder: a kernel "
                        f"of {kernel} meets {height}x{width}; change model.encoder or "
                        "model.convolutions"
                    )
                height, width = ((side - kernel) // stride + 1 for side in (height, width))
                self._add(advice, inputs * channels * kernel**2, channels * height * width)
                inputs = channels
        return inputs * height * width

    def _core(self, model: ModelConfig, inputs: int, inputs_advice: str) -> int:
        width = model.core_size
        if model.core.name in GATES:
            gates = GATES[model.core.name]
            self._add(inputs_advice, gates * width * inputs, 0)
            self._add("lower model.core_size", gates * width**2, gates * width)
        elif model.core.name == "gtrxl":
            layers = model.gtrxl.layers
            ages = model.gtrxl.memory_steps + 1
            if inputs != width:
                self._add(inputs_advice, inputs * width, 0)
            weights = layers * 18 * width**2
            self._add("lower model.core_size or model.gtrxl.layers", weights, layers * 18 * width)
            heads = model.gtrxl.heads
            advice = "lower model.gtrxl.memory_steps"
            self._add(advice, layers * (width + heads) * ages, layers * 4 * heads * ages)
        else:
            return inputs if model.core.name == "none" else 0
        return width

    def _dense(self, key: str, inputs: int, widths: Sequence[int], inputs_advice: str = "") -> int:
        for width in widths:
            advice = f"lower {key}"
            if inputs_advice and inputs > width:
                advice = f"{inputs_advice}, or {advice} (its first layer has {inputs:,} inputs)"
            self._add(advice, inputs * width, width)
            inputs = width
            inputs_advice = ""
        return inputs

    def _add(self, advice: str, parameters: int, activations: int) -> None:
        self.parameters[advice] += parameters
        self.activations[advice] += activations


def check_parameters(count: int, advice: str) -> None:
    """Raises InputError if `count` parameters are over the limit or would not fit in memory."""
    if count > MAX_PARAMETERS:
        raise InputError(
            f"the network would have {count:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}; {advice}"
        )
    check_memory(2 * 4 * count, f"loading a network of {count:,} parameters", advice)


def policy_width(actions: Mapping[str, Leaf]) -> int:
    """The number of logits and means that a policy head gives. It refuses too many choices."""
    for name, leaf in actions.items():
        if is_choice(leaf):
            counts = value_range(leaf)[1]
            padded = counts.size * int(counts.max())
            if padded > MAX_ELEMENTS:
                raise InputError(
                    f"{name} is a MultiDiscrete of {counts.size:,} elements with up to "
                    f"{counts.max():,} choices, which makes {padded:,}, and the limit is "
                    f"{MAX_ELEMENTS:,}; make its largest elements separate parts of a Dict"
                )
    return sum(width_of(x) * (2 if isinstance(x, MultiBinary) else 1) for x in actions.values())


def _kind(model: ModelConfig, name: str, layouts: Layouts) -> str:
    config = model.parts.get(name, model)
    shape = layouts[name].encoder_shape
    kind = config.encoder.name
    is_image = bool(layouts[name].axes)
    if layouts[name].kind in ("set", "graph") and ":" not in kind:
        return layouts[name].kind
    has_images = any(layout.axes for layout in layouts.values())
    if not is_image and config is model and has_images and ":" not in kind:
        return "mlp"
    side = min(shape[1:]) if is_image else 0
    if kind == "auto" or (kind == "compact" and 0 < side < MIN_IMAGE_SIDE):
        convolves = side >= MIN_IMAGE_SIDE or config.convolutions
        kind = "nature" if side >= 64 else "small" if convolves else "mlp"
    if kind in IMAGE_ENCODERS and not is_image:
        raise InputError(
            f"the {kind} encoder needs images, and {name} has shape {shape}; set model.encoder=mlp"
        )
    if kind == "rows" and len(shape) != 2:
        raise InputError(
            f"the rows encoder needs a 2-D table, and {name} has shape {shape}; set "
            "model.encoder=mlp, and choose rows for single parts under model.parts"
        )
    if config.convolutions and kind not in CONVOLUTIONS:
        raise InputError(
            f"model.convolutions is for the small, compact and nature encoders, not {kind}"
        )
    return kind
