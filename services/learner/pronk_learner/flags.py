"""The flags that only the learner has."""

from functools import partial
from typing import Annotated

from typer import Option

_flag = partial(Option, show_default=False)
_rank_flag = partial(_flag, rich_help_panel="Several ranks")

Source = Annotated[
    str,
    _flag(
        "--config",
        envvar="PRONK_CONFIG",
        metavar="WHAT",
        help="A preset, a YAML file, a run directory, or - for standard input.",
    ),
]
RunDir = Annotated[
    str,
    _flag(
        envvar="PRONK_RUN_DIR",
        metavar="DIR",
        help="Where the run is kept and resumed: a folder, or a URL like s3://bucket/run.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    _flag("--set", envvar="PRONK_SET", metavar="KEY=VALUE", help="Changes one setting."),
]
ResumeFrom = Annotated[
    str,
    _flag(
        envvar="PRONK_RESUME_FROM",
        metavar="CHECKPOINT",
        help="Rewinds the run to its best checkpoint (best) or to a named one. Each value rewinds "
        "only once; to rewind again, append #2 or any other tag.",
    ),
]
Weights = Annotated[
    str,
    Option(
        envvar="PRONK_WEIGHTS",
        metavar="[HOST:]PORT,...",
        help="The weight store's address, which actors use too. Each IP address is a replica.",
    ),
]
LockWaitSeconds = Annotated[
    float,
    Option(
        envvar="PRONK_LOCK_WAIT_SECONDS",
        min=0,
        help="How long to wait for another learner to leave the run directory.",
    ),
]
Join = Annotated[
    str,
    _rank_flag(
        envvar="PRONK_JOIN",
        metavar="[HOST:]PORT",
        help="Add ranks to the learner at this address, which sends the config and weights.",
    ),
]
LocalRanks = Annotated[
    int | None,
    _rank_flag(
        envvar="PRONK_LOCAL_RANKS",
        min=1,
        show_default="all of them, or 1 with --join",
        help="How many of learner.ranks to run on this machine.",
    ),
]
Advertise = Annotated[
    str,
    _rank_flag(
        envvar="PRONK_ADVERTISE",
        metavar="HOST",
        show_default="the host of --listen, or else this host's address",
        help="This machine's address, as actors and the other ranks reach it.",
    ),
]
