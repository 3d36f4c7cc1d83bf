"""`pronk export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pronk.cli.arguments import Checkpoint, Run
from pronk.extras import needing_extra


def export(
    run: Run,
    output: Annotated[Path, Option(metavar="FILE", help="Where to write.")] = Path("policy.onnx"),
    checkpoint: Checkpoint = "newest",
) -> None:
    """Write a run's policy as ONNX, with its connectors and its memory."""
    with needing_extra("export"):
        from pronk.export import writing
    from pronk.policy import load_policy

    model = writing.export(load_policy(run, checkpoint), output)
    print(f"Wrote {output}")
    for side, values in (("in ", model.get_inputs()), ("out", model.get_outputs())):
        for value in values:
            kind = value.type.removeprefix("tensor(").removesuffix(")")
            print(f"  {side} {value.name}: {kind} [{', '.join(map(str, value.shape))}]")
