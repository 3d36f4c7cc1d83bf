"""Real services, in a Python whose torch has lost its private names before Pronk is imported."""

import os

from tests.support.pipeline import make_config

SITE_CUSTOMIZE = """
import sys

if "weights" not in " ".join(sys.orig_argv[:3]):
    import torch
    from torch.utils import _python_dispatch

    for name in dir(torch):
        if name.startswith(("_foreach_", "_fused_")):
            delattr(torch, name)
    del _python_dispatch.TorchDispatchMode
    del torch._C._dispatch_has_kernel_for_dispatch_key
    del torch.cpu._is_avx512_bf16_supported
"""


def test_the_learner_trains_and_actors_use_torch(processes, monkeypatch):
    (processes.folder / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    monkeypatch.setenv("PYTHONPATH", str(processes.folder), prepend=os.pathsep)
    processes.weights()
    learner = processes.learner(make_config(algo={"optimizer": "adam"}))
    actor = processes.actor()
    processes.wait_for_batches()
    for name in ("TorchDispatchMode", "_fused_adam_"):
        assert learner.output().count(f"{name} doesn't work") == 1
    assert "tracer doesn't work with torch" in actor.output()
