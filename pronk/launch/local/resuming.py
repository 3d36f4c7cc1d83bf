"""What the launcher checks and says before it resumes a run."""

import json
from contextlib import suppress

from pronk.config.checking import settings_by_key
from pronk.config.live import redone
from pronk.config.resuming import check_resumable
from pronk.config.run import Config
from pronk.data.space_differences import spaces_difference
from pronk.errors import InputError
from pronk.launch.local.probe import Probe
from pronk.runs.checkpoint import Checkpoint, DamagedError
from pronk.runs.directory import RunDirectory


def check_resume(directory: RunDirectory, config: Config, probe: Probe) -> Config:
    """Raises if the settings or spaces don't fit the run's checkpoint. A new run passes.

    Returns `config` with the changes that were made during the run.
    """
    if (checkpoint := _newest_whole_checkpoint(directory)) is None:
        return config
    check_resumable(checkpoint.config, config)
    found = probe.spaces_after_reset(config.env)
    if difference := spaces_difference(checkpoint.spaces.env, found):
        raise InputError(
            f"can't resume {directory}, because the spaces of {config.env.id} have changed since "
            f"its checkpoint: {difference}; change them back, or use a new run directory"
        )
    return redone(config, checkpoint.progress.changes)


def changed_settings(directory: RunDirectory, config: Config) -> list[str]:
    """Describes each setting in which `config` differs from the run's own."""
    if not directory.holds_run():
        return []
    try:
        old, new = settings_by_key(directory.config()), settings_by_key(config)
    except InputError:  # The learner will replace a config.yaml that can't be read.
        return []
    return [
        f"{key} from {json.dumps(old[key])} to {json.dumps(value)}"
        for key, value in new.items()
        if old.get(key, value) != value
    ]


def _newest_whole_checkpoint(directory: RunDirectory) -> Checkpoint | None:
    for name in reversed(directory.checkpoints.names()):
        with suppress(DamagedError):  # The learner reports these.
            return directory.checkpoints.load(name)
    return None
