"""`pronk eval` and `pronk export`, which use a saved policy."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pronk.cli.arguments import Checkpoint, PolicyOverrides, Run
from pronk.errors import InputError
from pronk.host.extras import needing_extra
from pronk.host.resources import limit_threads
from pronk.runtime.program import host_environments, reserve_stdout


def evaluate(
    run: Run,
    overrides: PolicyOverrides = None,
    episodes: Annotated[int, Option(min=1, help="The number of episodes to play.")] = 10,
    checkpoint: Checkpoint = "newest",
    deterministic: Annotated[
        bool, Option("--deterministic", help="Take the most likely action; don't sample.")
    ] = False,
    seed: Annotated[
        int, Option(min=0, help="The seed for the environments and for sampling actions.")
    ] = 0,
    first_env_index: Annotated[
        int, Option(min=0, help="The first `env_index` passed to a factory with that parameter.")
    ] = 0,
    max_episode_steps: Annotated[
        int | None,
        Option(
            min=1,
            max=2**62,
            show_default="the run's evaluation.max_episode_steps",
            metavar="STEPS",
            help="Cut off an episode that has not ended after this many steps.",
        ),
    ] = None,
    opponent: Annotated[
        list[str] | None,
        Option(
            metavar="WHO",
            show_default="a self-play run's fixed opponents",
            help="With several agents, who plays the other sides: a run directory, `random`, a "
            "module:function or `self`. It may be repeated.",
        ),
    ] = None,
    video: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            show_default=False,
            help="Record one extra episode as an .mp4 or a .gif.",
        ),
    ] = None,
    video_seconds: Annotated[
        float, Option(min=0, max=1e6, help="The maximum length of the video, in seconds.")
    ] = 120,
    track: Annotated[
        bool, Option("--track", help="Also send the video to the run's metrics.trackers.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Evaluate a run's checkpoint on new episodes."""
    limit_threads(1)  # Inference batches are small, so the CPUs are better spent on environments.
    host_environments()
    video = video and video.absolute()  # The user's code may change the working directory.

    if track and not video:
        raise InputError("--track sends a video, so it needs --video")
    if video:
        with needing_extra("video"):
            from pronk.analysis.video import record, send_to_trackers
    from pronk.acting.evaluation import Rules
    from pronk.analysis.evaluating import evaluating, load_opponents
    from pronk.config.loading import parse_overrides
    from pronk.data.seeds import Purpose, seed_global_generators
    from pronk.envs.checks.calls import refusing_silent_exit
    from pronk.envs.checks.watchdog import watching
    from pronk.policy import load_policy

    output, run_dir = reserve_stdout(), run if "://" in run else str(Path(run).absolute())
    seed_global_generators(seed, Purpose.EVALUATION)
    policy = load_policy(run, checkpoint, parse_overrides(overrides or []))
    opponents = load_opponents(policy, opponent)
    with watching("pronk", policy.config.env) as calls, refusing_silent_exit():
        if video:
            record(
                policy,
                video,
                video_seconds,
                seed=seed,
                deterministic=deterministic,
                index=first_env_index,
                calls=calls,
                opponents=opponents,
            )
            print(f"Wrote {video}", file=sys.stderr)
            if track:
                send_to_trackers(video, policy, run_dir)
        limit = max_episode_steps or policy.config.evaluation.max_episode_steps
        rules = Rules(episodes, seed, deterministic, limit)
        with evaluating(policy, rules, opponents, first_env_index, calls) as report:
            print(
                json.dumps(report) if as_json else _format_report(report), file=output, flush=True
            )
            if as_json and report["cut_episodes"]:
                print(_format_cuts(report), file=sys.stderr)


def _format_cuts(report: dict[str, Any]) -> str:
    from pronk.acting.evaluation import describe_cuts

    return describe_cuts(report["cut_episodes"], report["episodes"], report["max_episode_steps"])


def _format_report(report: dict[str, Any]) -> str:
    from pronk.runs.summary import SUCCESS_RATE, format_return, summarize_info, summarize_tasks

    env, interval = report["env"], report["return_interval"]
    settings = ", ".join(f"{key}={x}" for key, x in env.get("atari", env.get("kwargs")).items())
    heading = f"{env['id']} ({settings})" if settings else env["id"]
    heading = ", ".join(env.get("tasks", [heading]))
    success = [f"success rate {report[SUCCESS_RATE]:.0%}"] if SUCCESS_RATE in report else []
    confidence = (
        " (95% interval {} to {})".format(*map(format_return, interval)) if interval else ""
    )
    returns = (
        f"Checkpoint {report['checkpoint']}, {report['episodes']} episodes: "
        f"return {format_return(report['return_mean'])}{confidence} "
        f"with deviation {format_return(report['return_std'])}, "
        f"from {report['return_min']:g} to {report['return_max']:g}"
    )
    cuts = [_format_cuts(report)] if report["cut_episodes"] else []
    summary = "; ".join([returns, *success, *summarize_info(report)])
    return "\n".join([heading, summary, *(_format_games(report) or summarize_tasks(report)), *cuts])


def _format_games(report: dict[str, Any]) -> list[str]:
    from pronk.data.seats import AGENT_RETURN
    from pronk.runs.summary import WIN_RATE, summarize_group

    if WIN_RATE not in report:
        return summarize_group(report, AGENT_RETURN)
    rates = "Won {win_rate:.1%}, drew {draw_rate:.1%} and lost {loss_rate:.1%}".format_map(report)
    return [rates, *(f"win rate against {x}" for x in summarize_group(report, WIN_RATE))]


def export(
    run: Run,
    overrides: PolicyOverrides = None,
    output: Annotated[Path, Option(metavar="FILE", help="The output file.")] = Path("policy.onnx"),
    checkpoint: Checkpoint = "newest",
) -> None:
    """Export a run's policy to ONNX, including its connectors and recurrent state."""
    host_environments()
    path = output.absolute()  # The user's code may change the working directory.
    from pronk.accel.onnx_messages import onnx
    from pronk.config.loading import parse_overrides
    from pronk.envs.checks.calls import refusing_silent_exit
    from pronk.envs.checks.watchdog import watching
    from pronk.export import writing
    from pronk.policy import load_policy

    stdout = reserve_stdout()
    policy = load_policy(run, checkpoint, parse_overrides(overrides or []))
    with watching("pronk", policy.config.env) as calls, refusing_silent_exit():
        writing.compare_with_environment(policy, calls)
    lines = []
    for file, each in policy.export_files(path).items():
        model = writing.export(each, file)
        lines.append(f"Wrote {output.with_name(file.name)}")
        for side, values in (("in ", model.graph.input), ("out", model.graph.output)):
            for value in values:
                form = value.type.tensor_type
                kind = onnx.TensorProto.DataType.Name(form.elem_type).lower()
                shape = ", ".join(x.dim_param or str(x.dim_value) for x in form.shape.dim)
                lines.append(f"  {side} {value.name}: {kind} [{shape}]")
    print(*lines, sep="\n", file=stdout, flush=True)
