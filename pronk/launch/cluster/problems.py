"""Says why a run's pods are pending or crashing."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pronk.errors import InputError, PronkError, RunError
from pronk.launch.cluster.state import RunState
from pronk.launch.cluster.tools import Resource, label_of
from pronk.runtime.logs import final_error_in
from pronk.text import one_line

_SUBJECTS = {
    "learner": "the learner",
    "followers": "a follower",
    "actors": "an actor",
    "clients": "a client",
    "server": "a server of the policy",
    "weights": "the weight store",
    "packages": "the pod that installs the requirements",
    "sweeper": "the sweeper, which starts and stops the actors",
    "token": "the Job that makes the token",
    "claim": "the Job that makes the volume claim",
    "reader": "the pod that reads the volume",
    "run": "the volume claim",
}
_VALUES = {"followers": "learner", "packages": "actors"}
_VALUES |= dict.fromkeys(("sweeper", "token", "claim", "reader"), "helpers")
"""The chart's value for a component's resources, where that is not the component's name."""
_USUAL_WAITS = "ContainerCreating", "PodInitializing", "CrashLoopBackOff"
_LASTING_IMAGE_ERRORS = "ErrImageNeverPull", "InvalidImageName"
_IMAGE_ERRORS = "ErrImagePull", "ImagePullBackOff", *_LASTING_IMAGE_ERRORS
_EVENTS = "ProvisioningFailed", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"
_CRASHES_TO_GIVE_UP = 3
_SECONDS_OF_A_USUAL_WAIT = 5


class Problem(NamedTuple):
    text: str
    error: type[PronkError] | None = None
    """Set if waiting is unlikely to help."""
    is_wait: bool = False
    """Whether it may be a normal part of starting, and so is worth telling only if it lasts."""


def problems_of(state: RunState, events: Iterable[Resource]) -> Iterator[Problem]:
    """`events` are the namespace's warnings."""
    stuck = [x for x in state.claims if x["status"].get("phase") == "Pending"]
    stuck += state.jobs_without_pods
    if state.job and state.is_suspended:
        queue = state.job["metadata"]["labels"].get("kueue.x-k8s.io/queue-name")
        yield Problem(f"the run waits in the queue {queue}" if queue else "the run is suspended")
    for claim in (x for x in stuck if "accessModes" in x["spec"]):
        if not claim["spec"].get("storageClassName"):
            advice = "the cluster has no default storage class; set storage.storageClass"
            yield Problem(f"{_subject(claim)} is pending: {advice} or storage.url", is_wait=True)
    for deployment in state.of_kind("Deployment"):
        for condition in deployment["status"].get("conditions", []):
            if condition["type"] == "ReplicaFailure":
                yield _refusal(deployment, condition["message"])
    for pod in state.present_pods:
        yield from pod_problems(pod)
        stuck += [pod] * (pod["status"]["phase"] == "Pending")
    yield from event_problems(stuck, events)


def event_problems(stuck: list[Resource], events: Iterable[Resource]) -> Iterator[Problem]:
    by_id = {resource["metadata"]["uid"]: resource for resource in stuck}
    for event in events:
        resource = by_id.get(event["involvedObject"].get("uid"))
        if resource and event["reason"] == "FailedCreate":
            yield _refusal(resource, event["message"])
        elif resource and event["reason"] in _EVENTS:
            yield Problem(f"{_subject(resource)} is pending: {event['message']}", is_wait=True)


def pod_problems(pod: Resource) -> Iterator[Problem]:
    subject, status = _subject(pod), pod["status"]
    for condition in status.get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            why = condition.get("message", "").partition(" preemption: ")[0]
            yield Problem(f"{subject} is pending: {why}", is_wait=True)
    if status["phase"] == "Failed" and status.get("message"):  # The node has evicted it.
        yield Problem(f"{subject} was stopped: {one_line(status['message'])}")
    for container in _containers(pod):
        waiting = container["state"].get("waiting", {})
        if (reason := waiting.get("reason")) in _IMAGE_ERRORS:
            text = (
                f"{subject} can't get the image {container['image']}; push or load Pronk's images, "
                "and name them with --set image.registry=REGISTRY"
            )
            # The back-off's message is the failure's, with a prefix.
            cause = waiting.get("message", reason).rpartition("ErrImagePull: ")[2]
            yield Problem(
                f"{text} ({cause})", InputError if reason in _LASTING_IMAGE_ERRORS else None
            )
        elif reason and reason not in _USUAL_WAITS:
            yield Problem(f"{subject} can't start: {waiting.get('message', reason)}", is_wait=True)
        if ended := _crash_of(container):
            error: type[PronkError] | None = None
            if ended["exitCode"] == InputError.exit_status:
                error = InputError
            elif container["restartCount"] + 1 >= _CRASHES_TO_GIVE_UP:
                error = RunError
            yield Problem(f"{subject} failed: {_cause(ended, label_of(pod, 'component'))}", error)


def last_errors(pod: Resource) -> Iterator[str]:
    """Yields why each of a pod's containers last failed, even if it is running again."""
    for container in _containers(pod):
        ends = (container[key].get("terminated") for key in ("state", "lastState"))
        if ended := next(filter(_is_crash, ends), None):
            yield f"{_subject(pod)} failed: {_cause(ended, label_of(pod, 'component'))}"


def failure_of(state: RunState) -> PronkError:
    """Returns the error with which the learner's Job has failed."""
    for pod in reversed(state.learner_pods):
        for ended in filter(None, map(_crash_of, _containers(pod))):
            kind = InputError if ended["exitCode"] == InputError.exit_status else RunError
            return kind(_cause(ended, "learner"))
    if not state.job:
        return RunError(f"{state.name} has failed, and its pods have expired")
    told = (condition.get("message", "") for condition in state.job["status"]["conditions"])
    return RunError(f"the learner's Job has failed: {max(told, key=len)}")


def _subject(resource: Resource) -> str:
    return _SUBJECTS.get(label_of(resource, "component"), resource["metadata"]["name"])


def _refusal(owner: Resource, message: str) -> Problem:
    """The message begins with a pod's name, which is new at each try."""
    return Problem(f"the cluster refuses {_subject(owner)}: {message.split('forbidden: ', 1)[-1]}")


def _containers(pod: Resource) -> list[Resource]:
    status = pod["status"]
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def _crash_of(container: Resource) -> Resource | None:
    """Returns how a container last ended, if it is down because it failed."""
    state = container["lastState"] if "waiting" in container["state"] else container["state"]
    ended = state.get("terminated")
    return ended if _is_crash(ended) else None


def _is_crash(ended: Resource | None) -> bool:
    return ended is not None and ended["exitCode"] not in (0, 128 + signal.SIGTERM)


def _cause(ended: Resource, component: str) -> str:
    if ended.get("reason") == "OOMKilled":
        key = _VALUES.get(component, component)
        return f"it ran out of memory; raise {key}.resources.limits.memory"
    lines = ended.get("message", "").splitlines()
    if cause := next(filter(None, map(final_error_in, reversed(lines))), None):
        return cause
    how = f"it exited with status {ended['exitCode']}"
    with suppress(ValueError):
        how = f"it was killed by {signal.Signals(ended['exitCode'] - 128).name}"
    return f"{how}; its last line was: {one_line(lines[-1])}" if lines else how


class Teller:
    """Tells each problem once, and a wait only when it has lasted."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._first_seen: dict[str, float] = {}
        self._told: set[str] = set()

    def tell(self, problems: Iterable[Problem]) -> None:
        now = time.monotonic()
        for text, _, is_wait in problems:
            has_lasted = now - self._first_seen.setdefault(text, now) >= _SECONDS_OF_A_USUAL_WAIT
            if text not in self._told and (has_lasted or not is_wait):
                self._told.add(text)
                self._say(text[0].upper() + text[1:])
