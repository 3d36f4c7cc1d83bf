"""`pronk serve` and `pronk connect`, the two ends of a policy that is used over the network."""

import itertools
import math
import secrets
import time
from contextlib import closing, suppress
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pronk.cli.arguments import Checkpoint, Run
from pronk.errors import InputError, RunFinished
from pronk.host.resources import limit_threads
from pronk.remote import DEFAULT_PORT
from pronk.runtime import flags
from pronk.runtime.address import Address
from pronk.runtime.flags import client_flags, server_flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import exit_for_signal, host_environments, on_stop_signal
from pronk.runtime.security import CLIENT_TOKEN_VARIABLE, Security, for_clients

if TYPE_CHECKING:
    from pronk.remote.connection import Connection

_PATIENCE_SECONDS = 120.0
_SLEEP_SECONDS_AFTER_FINISH = 5.0


@server_flags
def serve(
    security: Security,
    run: Run,
    listen: flags.Listen = DEFAULT_PORT,
    checkpoint: Checkpoint = "newest",
    follow: Annotated[
        bool, Option("--follow", help="As the run goes on, load each new `newest` or `best`.")
    ] = False,
    deterministic: Annotated[
        bool, Option("--deterministic", help="Take the most likely action; don't sample.")
    ] = False,
    probes: flags.Probes = "",
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.INFO,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Answer clients with a run's saved policy, until it is stopped."""
    start_logging("pronk-serve", log_level, log_format)
    on_stop_signal(exit_for_signal)
    limit_threads(1)
    import asyncio

    from pronk.remote import serving
    from pronk.runs.directory import RunDirectory
    from pronk.runtime.metrics import serve_metrics
    from pronk.runtime.rpc import Listener

    listener = Listener.parse(listen, for_clients(security), probes, CLIENT_TOKEN_VARIABLE)
    serve_metrics(metrics)
    checkpoints = RunDirectory(run).checkpoints
    asyncio.run(
        serving.serve(
            checkpoints, checkpoint, listener, follows=follow, deterministic=deterministic
        )
    )


@client_flags
def connect(
    security: Security,
    address: Annotated[
        str, Argument(metavar="[HOST:]PORT", show_default=False, help="Where the policy listens.")
    ],
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[ENV_ID] [KEY=VALUE]...",
            show_default="that of a run with actors.clients",
            help="The environment, and settings of its section, like env.kwargs.level=2.",
        ),
    ] = None,
    envs: Annotated[
        int | None,
        Option(min=1, max=4096, show_default="1, or the run's", help="Copies to step together."),
    ] = None,
    episodes: Annotated[
        int | None, Option(min=1, show_default="until the run finishes", help="Episodes to play.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, show_default="random", help="The environments' seed.")
    ] = None,
    first_env_index: Annotated[
        int, Option(min=0, help="The first `env_index` passed to a factory with that parameter.")
    ] = 0,
    stay: Annotated[
        bool,
        Option("--stay", help="Wait for the server for ever, also after the run has finished."),
    ] = False,
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.WARNING,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Run an environment here, with actions from a run that trains on it or from `pronk serve`."""
    server = Address.parse(address)
    start_logging("pronk-client", log_level, log_format)
    host_environments()
    limit_threads(1)
    from pronk.remote.connection import Connection
    from pronk.runs.summary import format_return
    from pronk.runtime.metrics import serve_metrics

    serve_metrics(metrics)
    patience = math.inf if stay else _PATIENCE_SECONDS
    while True:
        own_seed = secrets.randbits(63) if seed is None else seed
        with closing(Connection(server, for_clients(security), patience)) as connection:
            returns = _play(connection, words or [], envs, episodes, own_seed, first_env_index)
        if episodes or not stay:
            break
        time.sleep(_SLEEP_SECONDS_AFTER_FINISH)
    if returns:
        print(f"Mean return of {len(returns):,} episodes: {format_return(fmean(returns))}")


def _play(
    connection: "Connection",
    words: list[str],
    count: int | None,
    episodes: int | None,
    seed: int,
    first_index: int,
) -> list[float]:
    """Returns the returns, if a number of `episodes` was asked for."""
    from pronk.config.env import EnvConfig
    from pronk.config.loading import parse_overrides
    from pronk.data.seeds import Purpose, derive_seeds, seed_global_generators
    from pronk.envs.checks.watchdog import watching
    from pronk.envs.games.seats import Games
    from pronk.envs.making import make_envs
    from pronk.envs.registration import registration_of
    from pronk.recipes.choosing import check_without_environment
    from pronk.remote.simulating import simulate
    from pronk.v1 import policy_service_pb2 as pb

    if words:
        env_id, *assignments = words
        overrides = parse_overrides(assignments)
        for key in (key for key in overrides if not key.startswith("env.")):
            raise InputError(f"a client takes only settings of `env`, and not {key}")
        config = check_without_environment(env_id.removeprefix("env.id="), overrides).env
    else:
        answer = connection.call(lambda stub: stub.GetEnvironment(pb.GetEnvironmentRequest()))
        config = EnvConfig.model_validate_json(answer.env_json)
        count = count or answer.count
    count = count or 1

    registered = registration_of(config, [])
    hello = pb.Hello(max_episode_steps=registered.time_limit or 0, goal=registered.reward_threshold)
    seed_global_generators(seed, Purpose.ENVIRONMENTS, 0)
    seeds = derive_seeds(seed, Purpose.ENVIRONMENTS, count=count)
    returns: list[float] = []
    with (
        watching("pronk-client", config) as calls,
        closing(make_envs(config, count, 1, first_index, calls)) as made,
        suppress(RunFinished),
    ):
        if isinstance(made, Games) or config.task_names:
            raise InputError("pronk connect runs one task with a single agent")
        played = simulate(connection, config, made, seeds, hello)
        for value in itertools.islice(played, episodes):
            if episodes:
                returns.append(value)
    return returns
