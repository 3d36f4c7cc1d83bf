"""The check's report, in Markdown that is short enough for a bug tracker."""

from collections.abc import Sequence

from benchmarks.gpu_check.steps import ROOT, Outcome

_MOST_LINES, _MOST_COLUMNS = 50, 240


def format_report(outcomes: Sequence[Outcome], *, is_rehearsal: bool) -> str:
    lines = ["# Pronk's GPU check", ""]
    if is_rehearsal:
        lines += ["This is a short rehearsal on the CPU. It says nothing about a GPU.", ""]
    lines += ["| step | status | time | result | target |", "|---|---|---|---|---|"]
    for step, failure, seconds, output, errors in outcomes:
        status = f"**failed** ({failure})" if failure else "ran"
        # A traceback ends with its cause, and pytest ends with its counts.
        result = _end(errors if failure and step.name != "tests" else "", 1) or _end(output, 1)
        cells = step.title, status, f"{seconds:.0f} s", result.replace("|", r"\|"), step.target
        lines.append(f"| {' | '.join(cells)} |")
    for step, _, _, output, errors in outcomes:
        printed = filter(None, (_end(text, _MOST_LINES) for text in (errors, output)))
        command = " ".join(["$ python", *step.arguments])
        lines += ["", f"## {step.title}", "", "````text", command, *printed, "````"]
    report = "\n".join(lines).replace(f"{ROOT}/", "")
    return f"{report}\n"


def _end(text: str, count: int) -> str:
    return "\n".join(line[:_MOST_COLUMNS] for line in text.splitlines()[-count:])
