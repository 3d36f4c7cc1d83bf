"""Asks a live learner how its run is going."""

import time
from typing import Any

import grpc

from pronk.errors import InputError, RunError
from pronk.runs.summary import summarize
from pronk.runtime.address import Address
from pronk.runtime.retrying import explain_refusal
from pronk.runtime.rpc import open_channel, with_token
from pronk.runtime.security import Security
from pronk.v1.learner_service_pb2 import GetStatusRequest, GetStatusResponse
from pronk.v1.learner_service_pb2_grpc import LearnerServiceStub

_CALL_SECONDS = 10.0


def fetch_status(address: Address, security: Security, wait_seconds: float) -> dict[str, Any]:
    """Returns what `pronk status --json` prints."""
    deadline = time.monotonic() + wait_seconds
    with open_channel(address, security) as channel:
        learner = with_token(LearnerServiceStub(channel), security.token)
        while True:
            try:
                return _report(learner.GetStatus(GetStatusRequest(), timeout=_CALL_SECONDS))
            except grpc.RpcError as error:
                if refusal := explain_refusal(error, address, security):
                    raise InputError(f"can't use the learner at {address}: {refusal}") from None
                if time.monotonic() >= deadline:
                    raise RunError(f"no learner answers at {address}: {error.details()}") from None
            time.sleep(0.25)


def format_status(report: dict[str, Any]) -> str:
    lines = [
        f"Run {report['run']}, incarnation {report['incarnation']}; "
        f"ranks: {report['ranks']}; "
        f"actors: {report['actors']}; weight-store replicas: {report['replicas']}",
        summarize(report["metrics"]),
        _ranks(report) or report["advice"] or "It is too soon to say what limits the run.",
    ]
    if failure := report["actor_failure"]:
        lines += [f"The last actor to fail, on {failure['host']}: {failure['cause']}"]
        lines += [f"    {line}" for line in failure["traceback"].splitlines()]
    return "\n".join(lines)


def _ranks(report: dict[str, Any]) -> str | None:
    here, wanted = report["ranks"], report["required_ranks"]
    return f"The learner has {here} of its {wanted} ranks, and waits." if here < wanted else None


def _report(response: GetStatusResponse) -> dict[str, Any]:
    failure = {key: getattr(response.actor_failure, key) for key in ("host", "cause", "traceback")}
    return {
        "run": response.version.run,
        "incarnation": response.version.incarnation,
        "batches": response.version.batches,
        "actors": response.actors,
        "replicas": response.replicas,
        "ranks": response.ranks,
        "required_ranks": response.required_ranks,
        "limited_by": response.advice.limited_by or None,
        "wanted_actors": response.advice.wanted_actors or None,
        "advice": response.advice.text or None,
        "actor_failure": failure if response.HasField("actor_failure") else None,
        "metrics": dict(sorted(response.metrics.items())),
    }
