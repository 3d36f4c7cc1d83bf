"""Measures what more actors give, with no settings but the goal and the number of actors.

python -m benchmarks.actors --seeds 201 202 203 204 205 --figure actors.png

The whole of it takes hours. Name some of its parts to run only those, and give the same --out again
to go on where it stopped. It needs the `suite` extra, Linux, `unshare` and `ip`.
"""

import argparse
from pathlib import Path

from benchmarks.actors.parts import PARTS, Options
from benchmarks.suite.tasks import ALL


def main() -> None:
    described = "\n".join(f"{name}: {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=described, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    parser.add_argument(
        "--tasks", nargs="+", choices=ALL, metavar="TASK", help="not the usual ones"
    )
    parser.add_argument("--actors", nargs="+", type=int, help="not the usual counts")
    parser.add_argument("--release", default="3c72a18", help="the git ref to compare with")
    parser.add_argument("--kubeconfig", help="of a cluster for `live`, which is otherwise left out")
    parser.add_argument("--set", dest="values", action="append", default=[], help="a chart value")
    parser.add_argument("--figure", type=Path, help="where `rllib` draws the time to the goal")
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    parser.add_argument("--out", type=Path, default=Path("runs", "actors"))
    given = vars(parser.parse_args())
    names = given.pop("parts")
    options = Options(**given)
    for name in names:
        print(f"\n## {name}\n\n{PARTS[name].__doc__}\n")
        for line in PARTS[name](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()
