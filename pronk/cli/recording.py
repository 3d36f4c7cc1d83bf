"""`pronk record`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from pronk.cli.arguments import Checkpoint, Overrides, What
from pronk.errors import InputError
from pronk.host.extras import needing_extra
from pronk.host.resources import limit_threads
from pronk.runtime.program import host_environments, reserve_stdout

_USUAL_EPISODES = 10


def record(
    what: What,
    output: Annotated[Path, Option(metavar="DIR", help="A new folder for the data set.")],
    overrides: Overrides = None,
    policy: Annotated[
        str,
        Option(
            metavar="RUN_OR_FUNCTION",
            show_default="WHAT, if that is a run",
            help="Who acts: a run directory, or a module:function that is called as "
            "function(observation, info).",
        ),
    ] = "",
    episodes: Annotated[
        int | None, Option(min=1, show_default=str(_USUAL_EPISODES), help="Episodes to record.")
    ] = None,
    steps: Annotated[
        int | None,
        Option(min=1, show_default=False, help="Stop after the episode that reaches this total."),
    ] = None,
    checkpoint: Checkpoint = "newest",
    deterministic: Annotated[
        bool, Option("--deterministic", help="Take a run's most likely action; don't sample.")
    ] = False,
    seed: Annotated[
        int, Option(min=0, help="The seed for the environment and for sampling actions.")
    ] = 0,
) -> None:
    """Record episodes of a run's policy, or of your own function, as a Minari data set."""
    limit_threads(1)
    host_environments()
    folder = output.absolute()  # The user's code may change the working directory.
    from pronk.acting.evaluation import Rules
    from pronk.config.loading import parse_overrides
    from pronk.envs.checks.calls import refusing_silent_exit
    from pronk.envs.checks.watchdog import watching
    from pronk.runs.resolving import identify
    from pronk.runs.summary import format_return

    if not (policy or identify(what).kind == "run"):
        raise InputError(f"{what} is not a run, so say who acts, with --policy")
    stdout = reserve_stdout()
    with needing_extra("data"):
        from pronk.analysis import recording

    config = recording.config_to_record(what, parse_overrides(overrides or []))
    player = recording.load_player(policy or what, checkpoint)
    most_episodes = episodes or steps or _USUAL_EPISODES
    rules = Rules(most_episodes, seed, deterministic, config.evaluation.max_episode_steps)
    with watching("pronk", config.env) as calls, refusing_silent_exit():
        made = recording.record(config.env, player, folder, rules, steps or math.inf, calls)
    print(
        f"Wrote {output}: {made.episodes:,} episodes and {made.steps:,} steps, with a mean return "
        f"of {format_return(made.return_mean)}",
        file=stdout,
        flush=True,
    )
