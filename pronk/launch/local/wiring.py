"""A local run's addresses and credentials, which an actor may need before the run is planned."""

import socket
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pronk.config.trust import TRUST_VARIABLE, untrusted_run
from pronk.errors import InputError
from pronk.launch.local.network import Network, Ports, new_token
from pronk.launch.local.remote import Entrance
from pronk.launch.processes import ProcessGroup, Service, child_variables
from pronk.remote import DEFAULT_PORT
from pronk.runs.directory import RunDirectory
from pronk.runtime.address import LOOPBACK, Address
from pronk.runtime.flags import as_variables
from pronk.runtime.security import CLIENT_TOKEN_VARIABLE, Security, read_client_token, read_token

if TYPE_CHECKING:
    from pronk.launch.local.planning import Request

_SERVICES_BEFORE_ACTORS = 2


class Wiring:
    """Each part is settled when it is first used. `close` frees the ports."""

    def __init__(self, request: "Request", group: ProcessGroup) -> None:
        self.ports = Ports()
        self.first_actor: Service | None = None
        """The actor that was started to show what the clients are like, if there is one."""
        self.client_flags: list[str] = []
        """The flags with which an actor serves clients, once `open_to_clients` has been called."""
        self._request = request
        self._group = group
        self._folder = Path.cwd()
        self._security = request.security or Security(read_token())

    @cached_property
    def network(self) -> Network:
        request = self._request
        if request.listen:
            return Network.open(request.listen, request.advertise, self._security, self.ports)
        return Network.private(self.ports, self._security.token)

    def share_credentials(self, directory: RunDirectory) -> None:
        """Sets the variables of the services that start from now on."""
        variables = self._group.variables
        variables |= child_variables(self._folder) | as_variables(self.network.security)
        if directory.folder and not untrusted_run(own := self._folder / directory.folder):
            variables[TRUST_VARIABLE] = str(own)  # What is in it so far is the caller's own.

    def open_to_clients(self, *, are_own: bool) -> Entrance:
        """Chooses the address and the token for clients. Pronk's own need no fixed port."""
        serve = self._request.serve or ("0" if are_own else DEFAULT_PORT)
        address = Address.parse(serve)
        if self._security.uses_tls and not self._request.listen:
            raise InputError("TLS for clients needs --listen too, since it covers the whole run")
        if address.port:
            _check_free(address)
        else:
            address = self.ports.take(address.host)

        given = read_client_token()
        security = self.network.security
        is_exposed = not (address.is_loopback() or self._security.insecure or security.mutual)
        token = given
        if not given and (are_own or is_exposed or self._security.token):
            token = new_token()
        if token:
            self._group.variables[CLIENT_TOKEN_VARIABLE] = token
        self.client_flags = [f"--serve={address}", "--share-port"]
        self.client_flags += ["--insecure"] * self._security.insecure
        if not are_own:
            with_token = f", with {CLIENT_TOKEN_VARIABLE}={token}" if token != given else ""
            self._group.echo(f"Waiting for clients at {address}{with_token}")
        name = security.server_name or self.network.learner.host
        reached = address._replace(host=LOOPBACK) if address.is_wildcard else address
        return Entrance(reached, replace(security, token=token, server_name=name))

    def start_first_actor(self) -> Entrance:
        """It keeps its clients, so none has to connect twice."""
        request = self._request
        entrance = self.open_to_clients(are_own=False)
        self.share_credentials(RunDirectory(request.run_dir or request.what))
        metrics = self.ports.take()
        if request.metrics_port:
            metrics = Address(LOOPBACK, request.metrics_port + _SERVICES_BEFORE_ACTORS)
        flags = [f"--learner={self.network.learner}", "--threads=1", *self.client_flags]
        flags += [f"--metrics={metrics}", "--log-level=warning"]
        actor = self.first_actor = self._group.start("actor 1", "pronk_actor", flags)

        def check() -> None:
            if actor.process.poll() is not None:
                raise actor.error()

        return entrance._replace(check=check)

    def close(self) -> None:
        self.ports.close()


def _check_free(address: Address) -> None:
    """The actors share their port, and so would share it with another run's, too."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise InputError(
            f"can't listen for clients on {address}: {error.strerror}; choose another with --serve"
        ) from None
