"""The program that creates a run's volume claim, which then outlasts the manifests."""

import json

from pronk.launch.pod.api import CORE, call
from pronk.runtime.program import run_service


def make_claim(claim: str) -> None:
    """Create the PersistentVolumeClaim that this JSON describes, unless one of its name exists."""
    is_new = call("POST", CORE, "persistentvolumeclaims", json.loads(claim))
    print("created the claim" if is_new else "the claim exists already")


if __name__ == "__main__":
    run_service("pronk-claim", make_claim)
