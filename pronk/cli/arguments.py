"""Arguments that several subcommands share."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

What = Annotated[
    str,
    Argument(
        metavar="WHAT",
        show_default=False,
        help="A preset, a YAML file, an environment id, a data set or a run directory. If a name "
        "could mean two of them, write ./NAME, preset=NAME or env.id=NAME.",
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

_flag = partial(Option, show_default=False)

Name = Annotated[str, Argument(metavar="NAME", show_default=False, help="The run's name.")]
Kubeconfig = Annotated[str, _flag(metavar="FILE", help="The kubeconfig, if not kubectl's own.")]
Context = Annotated[str, _flag(metavar="NAME", help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str, _flag("--namespace", "-n", metavar="NAME", help="The namespace, if not the context's.")
]
Code = Annotated[
    str,
    _flag(
        metavar="DIR",
        help="A folder of up to 10 MB to send. The learner and the actors work in it, import from "
        "it and install its requirements.txt.",
    ),
]
ValuesFiles = Annotated[
    list[str] | None,
    _flag("--values", "-f", envvar="PRONK_VALUES", metavar="FILE", help="A file of chart values."),
]
ChartSettings = Annotated[
    list[str] | None,
    _flag("--set", metavar="KEY=VALUE", help="A chart value, like learner.gpus=1."),
]
