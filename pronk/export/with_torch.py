"""Exports a policy that has no graph, such as one with the user's modules, with torch's exporter.

It needs the `export` extra.
"""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import numpy as np
import onnxruntime
import onnxscript.ir
import torch

from pronk.accel.any_batch import BATCH, OPERATOR_SET
from pronk.acting.named_step import NamedStep
from pronk.acting.player import users_components
from pronk.acting.step_graph import NEXT, STATE
from pronk.data.tensors import Tensors
from pronk.errors import InputError
from pronk.policy import Policy


def model_from_torch(policy: Policy) -> bytes:
    """Returns the model, or raises InputError unless its outputs match the policy's."""
    try:
        with _quietly(), torch.no_grad():
            step = NamedStep(policy.step).eval()
            model: bytes = onnxscript.ir.to_proto(_traced(step)).SerializeToString()
            _check(step, onnxruntime.InferenceSession(model))
    except Exception as error:
        named = (f"{name} ({key})" for key, name in users_components(policy.config))
        culprits = " or ".join(named) or "this policy"
        raise InputError(f"can't export {culprits}: {_cause(error)}") from None
    return model


def _traced(step: NamedStep) -> onnxscript.ir.Model:
    example, batch = step.example(5, np.random.default_rng(0)), torch.export.Dim(BATCH)
    shapes = ({name: {0: batch} for name in example},)
    # On its own, the ONNX exporter would settle for a fixed batch size.
    traced = torch.export.export(step, (example,), dynamic_shapes=shapes, strict=False)
    program = torch.onnx.export(
        traced,
        input_names=list(example),
        output_names=list(step(example)),
        opset_version=OPERATOR_SET,
        verbose=False,
    )
    assert program
    graph = program.model.graph
    for value in (*graph.inputs, *graph.outputs):
        value.shape = onnxscript.ir.Shape([BATCH, *(value.shape or ())[1:]])
    for node in graph.all_nodes():
        node.metadata_props.clear()  # It holds tracebacks with local file paths.
    return program.model


def _check(step: NamedStep, session: onnxruntime.InferenceSession) -> None:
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
