"""Traces a policy, checks the result in ONNX Runtime, and writes it."""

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

import pronk
from pronk.acting.evaluation import require_same_spaces
from pronk.config.run import Config
from pronk.data.tensors import Tensors
from pronk.envs.checks.calls import Calls
from pronk.envs.making import make_envs
from pronk.errors import InputError, describe
from pronk.export.signature import NEXT, STATE, ExportedStep
from pronk.host.files import replacing
from pronk.policy import Policy
from pronk.text import one_line

log = logging.getLogger(__name__)

_OPSET = 18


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
