"""Times `pronk train` from launch to exit, once for each seed, and evaluates what it learned.

python -m benchmarks.solve cartpole --seeds 1 2 3 4 5
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from pronk.runs.summary import summarize_info

PRONK = Path(sys.executable).with_name("pronk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", help="what to train, as for `pronk train`")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    parser.add_argument("--episodes", type=int, default=30, help="episodes to evaluate on")
    parser.add_argument("--deterministic", action="store_true", help="evaluate without sampling")
    parser.add_argument(
        "--out", type=Path, default=Path("runs", time.strftime("solve-%m%d-%H%M%S"))
    )
    args = parser.parse_args()

    print("| seed | wall time | stopped by | steps | return_mean | `pronk eval` |")
    print("|---|---|---|---|---|---|")
    times = []
    for seed in args.seeds:
        run = args.out / f"seed-{seed}"
        run.mkdir(parents=True)  # Fails if it is there: a resumed run would flatter the time.
        start = time.monotonic()
        _pronk("train", args.what, *args.overrides, f"seed={seed}", f"--run-dir={run}")
        times.append(time.monotonic() - start)
        result = json.loads((run / "result.json").read_text())
        flags = [f"--episodes={args.episodes}", "--json", *["--deterministic"] * args.deterministic]
        played = json.loads(_pronk("eval", str(run), *flags))
        logged = "; ".join([f"{result['return_mean']:.2f}", *summarize_info(result)])
        print(
            f"| {seed} | {times[-1]:.1f} s | {result['stopped_by']} | {result['env_steps']:,} "
            f"| {logged} | {played['return_mean']:.2f} |",
            flush=True,
        )
    print(f"\nMedian wall time: {statistics.median(times):.1f} s")


def _pronk(*arguments: str) -> str:
    return subprocess.check_output([PRONK, *arguments], text=True)


if __name__ == "__main__":
    main()
