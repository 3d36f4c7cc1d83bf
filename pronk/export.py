"""Exports a policy to ONNX, and checks the result in ONNX Runtime. It needs the `export` extra.

docs/how-to/policies.md lists the model's inputs and outputs.
"""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import onnxscript.ir
import torch
from torch import nn

import pronk
from pronk.acting.evaluation import require_same_spaces
from pronk.acting.step import PolicyStep, State, cleared_state
from pronk.config.run import Config
from pronk.data.spaces import MASK
from pronk.data.tensors import Tensors, torch_dtype
from pronk.envs.checks.calls import Calls
from pronk.envs.making import make_envs
from pronk.errors import InputError, describe
from pronk.host.files import replacing
from pronk.policy import Policy
from pronk.text import one_line

log = logging.getLogger(__name__)

START = "episode_start"
REWARD = "reward"
STATE = "state."
NEXT = "next_"
IS_VALID = "is_valid"
_OPSET = 18


class ExportedStep(nn.Module):
    """A policy's step without noise, from named tensors to named tensors."""

    def __init__(self, step: PolicyStep) -> None:
        super().__init__()
        self.network = step.network
        self._step = step
        self._env = step.spaces.env.parts()
        self._parts = {_named("observation", name): name for name in self._env.observations}
        self._state, self._reads_reward = self._probe()
        self._state_keys = {
            f"{STATE}{owner.split(' (')[0].replace(' ', '_')}.{name}": (owner, name)
            for owner, tensors in self._state.items()
            for name in tensors
        }

    def example(self, count: int, random: np.random.Generator) -> Tensors:
        """Returns `count` random inputs from the observation spaces, with the initial state."""
        inputs = {}
        for key, name in self._parts.items():
            leaf = self._env.observations[name]
            leaf.seed(int(random.integers(2**31)))
            samples = np.array([leaf.sample() for _ in range(count)], leaf.dtype)
            # Some environments spell "unbounded" as the largest float.
            inputs[key] = torch.tensor(
                samples.clip(-255, 255) if samples.dtype.kind == "f" else samples
            )
        if self._step.remembers:
            inputs[START] = torch.tensor(random.random(count) < 0.2)
        if self._reads_reward:
            inputs[REWARD] = torch.tensor(random.normal(size=count), dtype=torch.float32)
        for key, (owner, name) in self._state_keys.items():
            one = self._state[owner][name]
            inputs[key] = torch.zeros(count, *one.shape[1:], dtype=one.dtype)
        return inputs

    def forward(self, given: Tensors) -> Tensors:
        inputs = {name: given[key] for key, name in self._parts.items()}
        state: State = {"core": {}}
        for key, (owner, name) in self._state_keys.items():
            state.setdefault(owner, {})[name] = given[key]
        if self._step.remembers:
            state = cleared_state(state, given[START])
            inputs, state = self._step.see(inputs, given[START], given.get(REWARD), state)
        value = self.network.raw_value(inputs, state["core"])
        choice = self._step.choose(inputs, state, noise=None)

        outputs = {
            _named("action", name): x.to(torch_dtype(self._env.actions[name].dtype))
            for name, x in self._step.to_env.connect(choice.sampled).items()
        }
        outputs["distribution"] = choice.parameters
        if value is not None:
            outputs["value"] = value
        for key, (owner, name) in self._state_keys.items():
            outputs[NEXT + key] = choice.state[owner][name]
        outputs[IS_VALID] = _are_finite([*inputs.values(), *state["core"].values()])
        return outputs

    @torch.no_grad()
    def _probe(self) -> tuple[State, bool]:
        """Returns one environment's initial state, and whether any connector reads the reward."""
        observations = {
            name: np.array([leaf.sample()], leaf.dtype)
            for name, leaf in self._env.observations.items()
        }
        _, state = self._step.see_arrays(observations, np.ones(1, bool), None, {})
        try:
            self._step.see_arrays(observations, np.zeros(1, bool), None, state)
            reads_reward = False
        except InputError:
            reads_reward = True
        if not self._step.to_model:  # Only a connector can read the previous action.
            state.pop("action", None)
        return state, reads_reward


def _are_finite(inputs: list[torch.Tensor]) -> torch.Tensor:
    """Returns whether all the numbers of each row are finite, as a tensor [N]."""
    rows = [x.float().isfinite().unsqueeze(-1).flatten(1).all(dim=1) for x in inputs]
    return torch.stack(rows).all(dim=0)


def _named(side: str, part: str) -> str:
    return part if part in (side, MASK) else f"{side}.{part}"


def export(policy: Policy, path: Path) -> onnxruntime.InferenceSession:
    """Writes the policy to `path` as ONNX, and returns an ONNX Runtime session for it.

    Nothing is written unless the exported model's outputs match the policy's.
    """
    with replacing(path) as draft:
        try:
            with _quietly(), torch.no_grad():
                step = ExportedStep(policy.step).eval()
                model = _traced(step)
                model.producer_name = "pronk"
                model.producer_version = pronk.__version__
                model.metadata_props.update(env=policy.config.env.id, checkpoint=policy.checkpoint)
                blob = onnxscript.ir.to_proto(model).SerializeToString()
                session = onnxruntime.InferenceSession(blob)
                _check(step, session)
        except Exception as error:
            raise InputError(
                f"can't export {_custom_components(policy.config)}: {_cause(error)}"
            ) from None
        draft.write_bytes(blob)
    return session


def _traced(step: ExportedStep) -> onnxscript.ir.Model:
    example, batch = step.example(5, np.random.default_rng(0)), torch.export.Dim("batch")
    shapes = ({name: {0: batch} for name in example},)
    # On its own, the ONNX exporter would settle for a fixed batch size.
    traced = torch.export.export(step, (example,), dynamic_shapes=shapes, strict=False)
    program = torch.onnx.export(
        traced,
        input_names=list(example),
        output_names=list(step(example)),
        opset_version=_OPSET,
        verbose=False,
    )
    assert program
    graph = program.model.graph
    for value in (*graph.inputs, *graph.outputs):
        value.shape = onnxscript.ir.Shape(["batch", *(value.shape or ())[1:]])
    for node in graph.all_nodes():
        node.metadata_props.clear()  # It holds tracebacks with local file paths.
    return program.model


def _check(step: ExportedStep, session: onnxruntime.InferenceSession) -> None:
    """Compares ONNX Runtime with torch, since tracing silently freezes code it can't follow."""
    random = np.random.default_rng(1)
    for count in (1, 3):
        state: Tensors = {}
        for _ in range(6):
            inputs = step.example(count, random) | state
            wanted = step(inputs)
            found = session.run(list(wanted), {name: x.numpy() for name, x in inputs.items()})
            for (name, x), y in zip(wanted.items(), found, strict=True):
                if x.shape != y.shape or not np.allclose(x.numpy(), y, rtol=1e-3, atol=1e-3):
                    raise InputError(f"in ONNX Runtime its {name} is not the policy's")
            state = {name: wanted[NEXT + name] for name in inputs if name.startswith(STATE)}


def _custom_components(config: Config) -> str:
    """Names the user's own classes in the policy, for an error message, or else "this policy"."""
    named = [
        *(("connectors.observations", x.name) for x in config.connectors.observations),
        *(("connectors.actions", x.name) for x in config.connectors.actions),
        *((f"model.parts.{key}.encoder", x.encoder.name) for key, x in config.model.parts.items()),
        ("model.encoder", config.model.encoder.name),
        ("model.core", config.model.core.name),
        ("algo.name", config.algo.name),
    ]
    return " or ".join(f"{name} ({key})" for key, name in named if ":" in name) or "this policy"


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.ERROR)
    onnxruntime.set_default_logger_severity(4)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def compare_with_environment(policy: Policy, calls: Calls) -> None:
    """Raises InputError if the environment's spaces have changed since training.

    If the environment can't be created, this only warns, since exporting doesn't need it.
    """
    trained = policy.spaces
    try:
        envs = make_envs(policy.config.env, 1, calls=calls, is_trained=True)
    except Exception as error:
        _warn("spaces were", error)
        return
    with closing(envs):
        if not trained.policies:
            require_same_spaces(replace(trained, info_mask=0), envs.spaces)
        try:
            envs.reset(np.zeros(len(policy.config.env.each_task()), np.int64))
        except Exception as error:
            _warn("action mask was", error)
            return
        require_same_spaces(trained, envs.spaces)


def _warn(what: str, error: Exception) -> None:
    cause = one_line(describe(error))
    log.warning("the environment's %s not compared with the checkpoint's: %s", what, cause)
