"""`pronk status`."""

import json
from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from pronk.local.tokens import recall_token
from pronk.service.address import Address
from pronk.service.security import Security
from pronk.service.security_flags import client_flags


@client_flags
def status(
    security: Security,
    address: Annotated[
        str, Argument(envvar="PRONK_LEARNER", metavar="ADDRESS", help="The learner's [HOST:]PORT.")
    ] = "50051",
    wait_seconds: Annotated[
        float, Option(min=0, help="How many seconds to wait for the learner to answer.")
    ] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the progress of a live run, and what limits its speed."""
    from pronk.analysis.status import fetch_status, format_status

    learner = Address.parse(address)
    security = replace(security, token=security.token or recall_token(learner))
    report = fetch_status(learner, security, wait_seconds)
    print(json.dumps(report) if as_json else format_status(report))
