"""`pronk config` and `pronk presets`."""

from pronk.cli.arguments import Overrides, What


def config(what: What, overrides: Overrides = None) -> None:
    """Validate a config and print it as YAML, with all defaults filled in."""
    from pronk.local.probe import probing

    with probing() as probe:
        from pronk.config.loading import format_config, parse_overrides
        from pronk.runs.resolving import resolve_config

        resolved, _ = resolve_config(what, parse_overrides(overrides or []), probe)
    print(format_config(resolved), end="")


def presets() -> None:
    """List the presets."""
    from pronk.config import loading

    descriptions = loading.presets()
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        print(f"{name:{width}}  {description}")
