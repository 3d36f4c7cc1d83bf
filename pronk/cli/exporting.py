"""`pronk export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pronk.cli.arguments import Checkpoint, PolicyOverrides, Run
from pronk.host.extras import needing_extra
from pronk.service.program import host_environments, reserve_stdout


def export(
    run: Run,
    overrides: PolicyOverrides = None,
    output: Annotated[Path, Option(metavar="FILE", help="The output file.")] = Path("policy.onnx"),
    checkpoint: Checkpoint = "newest",
) -> None:
    """Export a run's policy to ONNX, including its connectors and recurrent state."""
    host_environments()
    path = output.absolute()  # The user's code may change the working directory.
    with needing_extra("export"):
        from pronk.export import writing
    from pronk.config.loading import parse_overrides
    from pronk.envs.watchdog import watching
    from pronk.export.checking import compare_with_environment
    from pronk.policy import load_policy

    stdout = reserve_stdout()
    policy = load_policy(run, checkpoint, parse_overrides(overrides or []))
    with watching("pronk", policy.config.env) as calls:
        compare_with_environment(policy, calls)
    lines = []
    for file, each in policy.export_files(path).items():
        model = writing.export(each, file)
        lines.append(f"Wrote {output.with_name(file.name)}")
        for side, values in (("in ", model.get_inputs()), ("out", model.get_outputs())):
            for value in values:
                kind = value.type.removeprefix("tensor(").removesuffix(")")
                lines.append(f"  {side} {value.name}: {kind} [{', '.join(map(str, value.shape))}]")
    print(*lines, sep="\n", file=stdout, flush=True)
