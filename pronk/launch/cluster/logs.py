"""The lines of `pronk logs`."""

from collections import Counter
from collections.abc import Iterator

from pronk.errors import RunError
from pronk.launch.cluster.problems import last_errors
from pronk.launch.cluster.state import find_run
from pronk.launch.cluster.tools import Cluster, selector
from pronk.runtime.logs import entry_in
from pronk.text import escaped


def log_lines(cluster: Cluster, name: str, tail: int) -> Iterator[str]:
    """Yields the newest learner's last lines, and then each error of the run's pods once."""
    state = find_run(cluster, name)
    if not state.learner_pods:
        yield f"{name} has no learner's pod, and its state is: {state.summary}."
    for pod in state.learner_pods[-1:]:
        try:
            log = cluster.kubectl("logs", pod["metadata"]["name"], "-c=learner", f"--tail={tail}")
        except RunError as error:
            yield f"The learner has no log yet: {error}"
        else:
            yield from (escaped(_as_text(line)) for line in log.splitlines())

    pods = cluster.get("pods", selector(name))
    for last, count in Counter(x for pod in pods for x in last_errors(pod)).most_common():
        yield escaped(last[0].upper() + last[1:]) + f" (in {count} pods)" * (count > 1)


def _as_text(line: str) -> str:
    if not (entry := entry_in(line)):
        return line
    text = f"{entry['time']} {entry['level'].upper()} {entry['message']}"
    return "\n".join(filter(None, [entry.get("traceback"), text]))
