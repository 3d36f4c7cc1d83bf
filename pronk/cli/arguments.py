"""Arguments that several subcommands share."""

from typing import Annotated

from typer import Argument, Option

What = Annotated[
    str,
    Argument(
        metavar="WHAT",
        show_default=False,
        help="A preset, a YAML file, an environment id or a run directory. If a name could mean "
        "two of them, write ./NAME, preset=NAME or env.id=NAME.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Argument(
        metavar="[KEY=VALUE]...", show_default=False, help="Config overrides, like algo.lr=3e-4."
    ),
]
PolicyOverrides = Annotated[
    list[str] | None,
    Argument(
        metavar="[KEY=VALUE]...",
        show_default=False,
        help="Changes to the environment, like env.kwargs.level=2, or new names for your classes.",
    ),
]
Run = Annotated[str, Argument(metavar="RUN", show_default=False, help="A run directory.")]
Checkpoint = Annotated[
    str,
    Option(metavar="NAME", help="The checkpoint to load: newest, best, or a checkpoint's name."),
]
