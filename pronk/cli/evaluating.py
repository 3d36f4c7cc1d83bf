"""`pronk eval`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Option

from pronk.cores import limit_threads


def evaluate(
    run: Annotated[str, Argument(metavar="RUN", show_default=False, help="A run directory.")],
    episodes: Annotated[int, Option(min=1, help="How many to play.")] = 10,
    checkpoint: Annotated[str, Option(help="newest, best, or a checkpoint's name.")] = "newest",
    deterministic: Annotated[
        bool, Option("--deterministic", help="Take the likeliest action, and don't sample.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="For the environments and the actions.")] = 0,
    first_index: Annotated[
        int, Option(min=0, help="The first `env_index`, for a factory that asks for one.")
    ] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Play a run's checkpoint on new episodes."""
    limit_threads(1)  # The batches are small: the cores are better spent on environments.

    from pronk import evaluation
    from pronk.policy import load_policy
    from pronk.runs.summary import summarize_info

    with redirect_stdout(sys.stderr):  # An environment's own prints would spoil the JSON.
        policy = load_policy(run, checkpoint)
        report = evaluation.evaluate(
            policy, episodes, seed=seed, deterministic=deterministic, first_index=first_index
        )
    if as_json:
        print(json.dumps(report))
        return
    env = report["env"]
    settings = ", ".join(f"{key}={x}" for key, x in env.get("atari", env.get("kwargs")).items())
    print(f"{env['id']} ({settings})" if settings else env["id"])
    print(
        f"Checkpoint {report['checkpoint']}, {report['episodes']} episodes: "
        f"return {report['return_mean']:.2f} with deviation {report['return_std']:.2f}, "
        f"from {report['return_min']:g} to {report['return_max']:g}",
        *summarize_info(report),
        sep="; ",
    )
