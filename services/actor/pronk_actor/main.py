"""The `pronk-actor` program."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from pronk.host.allocator import lasting_objects, reuse_freed_memory
from pronk.host.resources import limit_threads, usable_cpus
from pronk.remote import DEFAULT_PORT
from pronk.runtime import flags
from pronk.runtime.address import Address
from pronk.runtime.flags import server_flags
from pronk.runtime.logs import start_logging
from pronk.runtime.program import host_environments, run_service
from pronk.runtime.security import Security


@server_flags
def actor(
    security: Security,
    learner: Annotated[
        str, Option(envvar="PRONK_LEARNER", metavar="[HOST:]PORT", help="The learner's address.")
    ] = "50051",
    stay: Annotated[
        bool,
        Option(
            "--stay",
            envvar="PRONK_STAY",
            help="When the run finishes, wait for it to be resumed instead of exiting.",
        ),
    ] = False,
    serve: Annotated[
        str,
        Option(
            envvar="PRONK_SERVE",
            metavar="[HOST:]PORT",
            show_default=f"{DEFAULT_PORT}, if the run has clients",
            help="Where to listen for clients, whose token is in PRONK_CLIENT_TOKEN.",
        ),
    ] = "",
    share_port: Annotated[
        bool, Option("--share-port", help="Let other actors here listen on the same port.")
    ] = False,
    threads: flags.Threads = None,
    metrics: flags.Metrics = "",
    log_level: flags.Verbosity = flags.LogLevel.INFO,
    log_format: flags.Form = flags.LogFormat.TEXT,
) -> None:
    """Steps environments for a learner until the run ends. All settings come from the learner."""
    address, threads = Address.parse(learner), threads or usable_cpus()
    start_logging("pronk-actor", log_level, log_format)
    host_environments()
    limit_threads(threads)
    reuse_freed_memory()

    with lasting_objects():
        from pronk.runtime.metrics import serve_metrics
        from pronk_actor.loop import act

    serve_metrics(metrics)
    act(address, _with_absolute_paths(security), threads, serve, shares_port=share_port, stay=stay)


def _with_absolute_paths(security: Security) -> Security:
    """Makes the TLS paths absolute, since an environment may change the working directory.

    The files are read again for each new connection.
    """
    return replace(
        security,
        certificate=security.certificate and security.certificate.absolute(),
        key=security.key and security.key.absolute(),
        authority=security.authority and security.authority.absolute(),
    )


def main() -> None:
    run_service("pronk-actor", actor)
