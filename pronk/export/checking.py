"""Checks that a policy still fits its environment, where that environment can be made."""

import logging
from contextlib import closing
from dataclasses import replace

import numpy as np

from pronk.acting.evaluation import require_same_spaces
from pronk.envs.calls import Calls
from pronk.envs.making import make_envs
from pronk.errors import describe
from pronk.policy import Policy
from pronk.text import one_line

log = logging.getLogger(__name__)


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
