"""Times `pronk submit` from an edit of the user's code until the run trains again.

python -m benchmarks.resubmit --kubeconfig FILE --set image.registry=REGISTRY

It makes a run named `resubmit`, and purges it afterwards.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.solve import PRONK

_EXAMPLE = Path(__file__).parents[1] / "examples/own-environment"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", required=True)
    parser.add_argument("--set", action="append", default=[], help="a chart value")
    parser.add_argument("--edits", type=int, default=5)
    args = parser.parse_args()
    place = f"--kubeconfig={args.kubeconfig}"
    with tempfile.TemporaryDirectory() as folder:
        code = shutil.copytree(_EXAMPLE, Path(folder, "code"))
        command = [str(PRONK), "submit", "maze:Maze-v0"]
        command += ["stop.return_mean=off", "stop.seconds=3600"]
        command += ["--name=resubmit", f"--code={code}", place, *(f"--set={x}" for x in args.set)]
        try:
            print(f"The first submit trained after {_seconds_to_train(command):.1f} s.")
            for edit in range(1, args.edits + 1):
                with (code / "maze.py").open("a") as file:
                    file.write(f"# Edit {edit}\n")
                print(f"Edit {edit} trained after {_seconds_to_train(command):.1f} s.", flush=True)
        finally:
            subprocess.run([PRONK, "delete", "resubmit", "--purge", place], check=True)


def _seconds_to_train(command: list[str]) -> float:
    """Returns the time until the new learner shows its entropy, which it has after an update."""
    start, shown = time.monotonic(), ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as submit:
        for line in submit.stderr or ():
            if " entropy " in line:
                submit.terminate()
                return time.monotonic() - start
            shown += line
    sys.exit(shown)


if __name__ == "__main__":
    main()
