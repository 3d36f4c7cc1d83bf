"""`pronk config` and `pronk presets`."""

from pronk.cli.arguments import Overrides, What


def config(what: What, overrides: Overrides = None) -> None:
    """Print the checked, complete config as YAML."""
    from pronk.config.loading import format_config, parse_overrides
    from pronk.local.resolving import resolve_config

    print(format_config(resolve_config(what, parse_overrides(overrides or []))), end="")


def presets() -> None:
    """List the presets."""
    from pronk.config import loading

    descriptions = loading.presets()
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        print(f"{name:{width}}  {description}")
