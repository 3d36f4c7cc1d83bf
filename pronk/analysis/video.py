"""Records a policy's episode as an MP4 or a GIF. This module needs the `video` extra."""

import math
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av
from PIL import Image

from pronk.acting.evaluation import Evaluation, Rules
from pronk.analysis.evaluating import Opponents, begin_evaluation
from pronk.data.seeds import GlobalStreams, Purpose, seed_global_generators
from pronk.data.spaces import Array
from pronk.envs.checks.calls import Calls
from pronk.envs.filming import Film
from pronk.errors import InputError, RunError
from pronk.host.files import replacing
from pronk.policy import Policy
from pronk.runs.directory import RunDirectory
from pronk.runs.tracking import Trackers

_FASTEST_GIF = 50  # Browsers slow a faster one down to 10 frames a second.


def record(
    policy: Policy,
    path: Path,
    seconds: float,
    *,
    seed: int,
    deterministic: bool,
    index: int = 0,
    calls: Calls | None = None,
    opponents: Opponents | None = None,
) -> None:
    """Records one episode to `path`, stopping after `seconds` of video."""
    if (write := {".mp4": _write_mp4, ".gif": _write_gif}.get(path.suffix.lower())) is None:
        raise InputError(f"a video should be an .mp4 or a .gif, not {path}")
    path = path.absolute()  # The environment may change the working directory.
    rules = Rules(episodes=1, seed=seed, deterministic=deterministic)
    with GlobalStreams().active():
        seed_global_generators(seed, Purpose.EVALUATION, on_gpus=False)
        film = Film(policy.config.evaluation_env, index, calls)
        with closing(film.envs), replacing(path) as draft:
            evaluation = begin_evaluation(policy, film.envs, 1, rules, opponents or {})
            frames = islice(_frames(evaluation, film), max(1, round(seconds * film.rate)))
            write(frames, film.rate, draft)


def send_to_trackers(path: Path, policy: Policy, run_dir: str) -> None:
    """Adds a video of `policy` to the tracked runs of `run_dir`."""
    directory = RunDirectory(run_dir)
    if not (names := directory.config().metrics.trackers):
        raise InputError(f"{directory} has no metrics.trackers to send the video to")
    trackers = Trackers(names, directory.run_id(), run_dir)
    trackers.log_video(path, policy.env_steps)
    if not trackers.close():
        raise RunError("a tracker could not take the video")


def _frames(evaluation: Evaluation, film: Film) -> Iterator[Array]:
    while not evaluation.is_over:
        evaluation.step()
        yield from film.frames
        film.frames.clear()


def _write_mp4(frames: Iterator[Array], rate: float, path: Path) -> None:
    first = next(frames)
    with av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("h264", rate=Fraction(rate).limit_denominator(1001))
        stream.height, stream.width = (side + side % 2 for side in first.shape[:2])  # For H.264.
        for frame in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def _write_gif(frames: Iterator[Array], rate: float, path: Path) -> None:
    stride = math.ceil(rate / _FASTEST_GIF)
    images = (Image.fromarray(frame) for frame in islice(frames, 0, None, stride))
    milliseconds = 10 * round(100 * stride / rate)
    next(images).save(path, save_all=True, append_images=images, duration=milliseconds, loop=0)
