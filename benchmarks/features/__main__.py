"""Times each feature through `pronk train`, on small and large inputs, beside its bare cost.

Each row has the recipe that it would get anyway. Its gap is the CPU time that the machine has for a
step, divided by the bare cost, so the largest gaps show where there is most to gain. `reading`
times the commands that read a run.

python -m benchmarks.features
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.features.bare import bare_seconds
from benchmarks.features.reading import time_reading
from benchmarks.features.rows import TRAINING
from benchmarks.peers.report import markdown_row
from benchmarks.release.trees import THIS_TREE
from benchmarks.suite.runs import train
from pronk.host.resources import usable_cpus

_READING = "reading"


def steps_per_second(arguments: list[str], run: Path, seconds: float) -> float:
    """Leaves out the first third of the run, in which graphs are traced and buffers fill."""
    what, *settings = arguments
    settings += [f"stop.seconds={seconds}", "metrics.every_seconds=0.2"]
    train(what, 0, run, *settings, path=str(THIS_TREE))
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    first, *_, last = (line for line in lines if line["seconds"] >= seconds / 3)
    steps = last["trained_steps"] - first["trained_steps"]
    return float(steps / (last["seconds"] - first["seconds"]))


def main() -> None:
    names = [*TRAINING, _READING]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names, metavar="ROW")
    parser.add_argument("--seconds", type=float, default=6, help="how long each row trains")
    args = parser.parse_args()

    print("| feature | steps/s | CPU µs of a step | bare µs | gap |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in args.rows if name != _READING):
            run = Path(folder, name)
            speed = steps_per_second(TRAINING[name], run, args.seconds)
            spent = 1e6 * usable_cpus() / max(speed, 1e-9)
            bare = 1e6 * bare_seconds(run)
            cells = f"{speed:,.0f}", f"{spent:.1f}", f"{bare:.1f}", f"{spent / bare:.1f}"
            print(markdown_row(name, *cells), flush=True)
        if _READING in args.rows:
            print("\n| command | seconds | bare seconds |\n" + "|---" * 3 + "|")
            for name, seconds, bare in time_reading(Path(folder)):
                print(markdown_row(name, f"{seconds:.2f}", f"{bare:.2f}"), flush=True)


if __name__ == "__main__":
    main()
