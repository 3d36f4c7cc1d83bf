"""Resolves WHAT as `pronk train` does, on a machine of the test's choosing."""

import shutil
from pathlib import Path

from pronk.config.loading import format_config
from pronk.launch.local.probe import probing
from pronk.recipes.plan import Resources
from pronk.runs.resolving import resolve_config


def resolved(what, overrides=None, run_dir=None, *, gpu=False, **resources):
    machine = Resources(has_gpu=lambda: gpu, **resources)
    with probing() as probe:
        return resolve_config(what, overrides or {}, probe, machine, run_dir and str(run_dir))


def saved_run(folder, config):
    """Makes a run directory that looks as if it had trained with `config`."""
    shutil.copytree(Path(__file__).parents[1] / "compatibility/runs/format-2/sac", folder)
    (folder / "config.yaml").write_text(format_config(config))
    return folder
