"""The program that creates a run's token, where Helm doesn't."""

import secrets

from pronk.launch.pod.api import CORE, call
from pronk.runtime.program import run_service


def make_token(name: str) -> None:
    """Create a Secret with a random token, unless one of this name exists."""
    secret = {"metadata": {"name": name}, "stringData": {"token": secrets.token_urlsafe(32)}}
    print(f"created {name}" if call("POST", CORE, "secrets", secret) else f"{name} exists already")


if __name__ == "__main__":
    run_service("pronk-token", make_token)
