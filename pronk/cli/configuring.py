"""`pronk config` and `pronk presets`."""

from typing import Annotated

from typer import Argument

What = Annotated[
    str,
    Argument(
        metavar="WHAT",
        show_default=False,
        help="A preset, a YAML file, an environment id or a run directory.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Argument(metavar="[KEY=VALUE]...", show_default=False, help="Changes, like algo.lr=3e-4."),
]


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
