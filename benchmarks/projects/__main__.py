"""Measures learning from logged data, with a privileged critic, and under a constraint.

python -m benchmarks.projects --seeds 301 302 303

It records its own data, and needs the `suite` and `data` extras. Name some of its parts to run only
those, and give the same --out again to go on where it stopped.
"""

import argparse
from pathlib import Path

from benchmarks.projects.parts import PARTS, Options


def main() -> None:
    described = "\n".join(f"{name}: {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=described, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--seeds", nargs="+", type=int, required=True)
    parser.add_argument("--home", type=Path, default=Path.home() / ".cache/pronk/peers")
    parser.add_argument("--out", type=Path, default=Path("runs", "projects"))
    args = parser.parse_args()
    options = Options(args.seeds, args.home.absolute(), args.out.absolute())
    for name in args.parts:
        print(f"\n## {name}\n\n{PARTS[name].__doc__}\n")
        for line in PARTS[name](options):
            print(line, flush=True)


if __name__ == "__main__":
    main()
