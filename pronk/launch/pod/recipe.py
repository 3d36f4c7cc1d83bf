"""The program that chooses and sizes a config as `pronk train` does, in the actors' image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pronk.config.dataset import NO_ENV
from pronk.config.trust import extend_import_path
from pronk.errors import InputError
from pronk.launch.local.probe import probing
from pronk.runtime import flags
from pronk.runtime.address import Address
from pronk.runtime.flags import client_flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import exit_for_signal, on_stop_signal, run_service
from pronk.runtime.security import Security, for_clients

_CHOICES = {"preset", "algo", "model", "connectors"}


@client_flags
def choose_recipe(
    security: Security,
    given: Path,
    output: Path,
    run_dir: str = "",
    what: str = "",
    actors: str = "",
    has_gpu: bool = False,
    ranks: int = 1,
    reason_file: Path | None = None,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Write the learner's config, from the `config.yaml` and the `actors` in the folder GIVEN.

    With env.id=remote, it asks the actors at the address --actors what their clients are like.
    """
    start_logging("pronk-recipe", "info", log_format)
    on_stop_signal(exit_for_signal)
    extend_import_path()
    with probing() as probe:
        from pronk.config.layers import nested
        from pronk.config.loading import read_document
        from pronk.launch.local.remote import Entrance, Inspector
        from pronk.recipes.plan import Resources
        from pronk.runs.ending import describe_recipe
        from pronk.runs.resolving import resolve_config

        file = str(given / "config.yaml")
        settings = nested(read_document(file))
        if what and "preset" in settings:
            raise InputError("set either `what` or config.preset, not both")
        what = what or _implied_what(settings)
        overrides = settings if what else {}
        if ranks > 1:
            overrides["learner.ranks"] = ranks
        count = given / "actors"  # Only the chart has it. The plain manifests are scaled by hand.
        expected = int(count.read_text()) if count.exists() else 0
        # The GPU belongs to the learner's container, so this one can't see it.
        resources = Resources(has_gpu=lambda: has_gpu, actors=expected)

        def entrance() -> Entrance:
            if not actors:
                raise InputError("env.id=remote needs the Helm chart, which lets clients in")
            return Entrance(Address.parse(actors), for_clients(security))

        inspector = Inspector(probe, entrance)
        resolved = resolve_config(what or file, overrides, inspector, resources, run_dir)
    output.write_text(resolved.for_learner(), "utf-8")
    if resolved.recipe.reason:
        reason = describe_recipe(resolved.recipe.reason, resolved.config.stop)
        print(reason)
        if reason_file:
            reason_file.write_text(reason, "utf-8")


def _implied_what(settings: Mapping[str, Any]) -> str:
    """Returns the WHAT of a config that names an environment, but not how to learn it."""
    env_id = (settings.get("env") or {}).get("id")
    if not env_id and (settings.get("dataset") or {}).get("path"):
        env_id = NO_ENV
    return f"env.id={env_id}" if env_id and _CHOICES.isdisjoint(settings) else ""


if __name__ == "__main__":
    run_service("pronk-recipe", choose_recipe)
