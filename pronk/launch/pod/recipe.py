"""The program that chooses a learner's recipe, as `pronk train` does, in the actors' image."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pronk.config.trust import extend_import_path
from pronk.errors import InputError
from pronk.launch.local.probe import probing
from pronk.runtime import flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import exit_for_signal, on_stop_signal, run_service

_CHOICES = {"preset", "algo", "model", "connectors"}


def choose_recipe(
    given: Path,
    output: Path,
    run_dir: str = "",
    what: str = "",
    has_gpu: bool = False,
    reason_file: Path | None = None,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Write the learner's config, from the `config.yaml` and the `actors` in the folder GIVEN."""
    start_logging("pronk-recipe", "info", log_format)
    on_stop_signal(exit_for_signal)
    extend_import_path()
    with probing() as probe:
        from pronk.config.loading import format_config, merged, read_document
        from pronk.runs.resolving import resolve_config

        settings = merged({}, read_document(file := given / "config.yaml"))
        if not (what := what or _implied_what(file, settings, run_dir)):
            output.write_bytes(file.read_bytes())
            return
        if "preset" in settings:
            raise InputError("set either `what` or config.preset, not both")
        has_count = (settings.get("actors") or {}).get("count") is not None
        if not has_count and (given / "actors").exists():
            settings = merged(settings, {"actors.count": int((given / "actors").read_text())})
        if has_gpu:  # It belongs to the learner's container, so this one can't see it.
            settings = merged(settings, {"learner.device": "cuda"})
        config, source = resolve_config(what, settings, probe, run_dir)
    if not (has_count or config.reproducible):  # The number of pods may change at any time.
        actors = config.actors.model_copy(update={"count": None})
        config = config.model_copy(update={"actors": actors})
    output.write_text(format_config(config), "utf-8")
    if source.recipe:
        from pronk.runs.ending import describe_recipe

        print(reason := describe_recipe(source.recipe, config.stop))
        if reason_file:
            reason_file.write_text(reason, "utf-8")


def _implied_what(file: Path, settings: Mapping[str, Any], run_dir: str) -> str:
    """Returns the WHAT of a config that names an environment and makes no choice of how to learn.

    It returns "" for any other config, and for a run that was begun with this one as a file.
    """
    from pronk.config.loading import load_config
    from pronk.config.saved import carried_over
    from pronk.runs.resolving import saved_config

    env_id = (settings.get("env") or {}).get("id")
    if not env_id or _CHOICES & {*settings}:
        return ""
    if saved := saved_config(run_dir):
        with suppress(InputError):
            as_file = carried_over(saved, load_config(str(file)))
            if as_file.model_dump(include=_CHOICES) == saved.model_dump(include=_CHOICES):
                return ""
    return f"env.id={env_id}"


if __name__ == "__main__":
    run_service("pronk-recipe", choose_recipe)
