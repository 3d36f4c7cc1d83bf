"""Tests and measures this machine's GPU, and writes one report to paste into a bug.

python -m benchmarks.gpu_check
python -m benchmarks.gpu_check --rehearse
"""

import argparse
import sys
import time
from pathlib import Path

from benchmarks.gpu_check.report import format_report
from benchmarks.gpu_check.steps import Outcome, plan_steps, run_step
from pronk.runtime.program import exit_for_signal, on_stop_signal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run briefly, on the CPU")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs", time.strftime("gpu-check-%m%d-%H%M%S")),
        help="a new folder for the report, the logs and the Pong run",
    )
    args = parser.parse_args()
    folder = args.out.absolute()
    if (folder / "pong").exists():  # A resumed run would flatter the time.
        parser.error(f"{args.out} holds an earlier check; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    on_stop_signal(exit_for_signal)

    outcomes: list[Outcome] = []
    deadline, report = time.monotonic(), folder / "report.md"
    for step in plan_steps(folder, is_rehearsal=args.rehearse):
        print(f"{step.title} ...", file=sys.stderr, flush=True)
        deadline += step.seconds  # A step may also use the time that earlier ones left.
        outcomes.append(run_step(step, deadline - time.monotonic(), folder))
        report.write_text(format_report(outcomes, is_rehearsal=args.rehearse))
    print(f"\n{report.read_text()}")
    print(f"This report is in {report}, beside the whole logs.", file=sys.stderr)
    sys.exit(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    main()
