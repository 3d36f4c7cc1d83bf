"""Writes a policy's ONNX model, after comparing the policy with its environment."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

import pronk
from pronk.accel.onnx_messages import onnx
from pronk.acting.evaluation import require_same_spaces
from pronk.acting.step_graph import SAMPLED, start
from pronk.config.remote import REMOTE
from pronk.envs.checks.calls import Calls
from pronk.envs.making import make_envs
from pronk.errors import describe
from pronk.host.extras import needing_extra
from pronk.host.files import replacing
from pronk.policy import Policy
from pronk.text import one_line

log = logging.getLogger(__name__)


def export(policy: Policy, path: Path) -> onnx.ModelProto:
    """Writes the policy's model to `path`, and returns it. After an error nothing is written."""
    with replacing(path) as draft:
        model = _model_of(policy)
        model.producer_name = "pronk"
        model.producer_version = pronk.__version__
        model.metadata_props.add(key="env", value=policy.config.env.id)
        model.metadata_props.add(key="checkpoint", value=policy.checkpoint)
        draft.write_bytes(model.SerializeToString())
    return model


def _model_of(policy: Policy) -> onnx.ModelProto:
    if graph := policy.graph:
        model = graph.model_of([name for name in graph.outputs if not name.startswith(SAMPLED)])
        start(model)  # A stranger's graph might make the model's user read a file.
        return model
    with needing_extra("export"):
        from pronk.export.with_torch import model_from_torch
    return onnx.ModelProto.FromString(model_from_torch(policy))


def compare_with_environment(policy: Policy, calls: Calls) -> None:
    """Raises InputError if the environment's spaces have changed since training.

    If the environment can't be created, this only warns, since exporting doesn't need it.
    """
    if not policy.config.has_env or policy.config.env.id == REMOTE:
        return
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
