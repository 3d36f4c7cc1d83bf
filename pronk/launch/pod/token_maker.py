"""The program that creates a run's tokens, where Helm doesn't."""

import secrets

from pronk.launch.pod.api import CORE, call
from pronk.runtime.program import run_service


def make_token(name: str) -> None:
    """Create a Secret with random tokens for a run and its clients, unless the name is taken."""
    tokens = {key: secrets.token_urlsafe(32) for key in ("token", "client-token")}
    secret = {"metadata": {"name": name}, "stringData": tokens}
    print(f"created {name}" if call("POST", CORE, "secrets", secret) else f"{name} exists already")


if __name__ == "__main__":
    run_service("pronk-token", make_token)
