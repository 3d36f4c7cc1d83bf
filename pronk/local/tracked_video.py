"""Adds a video of the final policy to a run's trackers. The learner has no simulator to film."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping

_MOST_SECONDS = 300
_VIDEO_SECONDS = 30


def track_video(run_dir: str, variables: Mapping[str, str]) -> str | None:
    """Runs `pronk eval` with these environment variables. Returns why it failed, if it did."""
    with tempfile.TemporaryDirectory(prefix="pronk-") as folder:
        command = [sys.executable, "-P", "-m", "pronk.cli", "eval", run_dir, "--track"]
        command += [f"--video={folder}/episode.mp4", f"--video-seconds={_VIDEO_SECONDS}"]
        command += ["--episodes=1", "--max-episode-steps=1"]
        try:
            ended = subprocess.run(
                command, env=variables, capture_output=True, text=True, errors="replace",
                timeout=_MOST_SECONDS,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return f"it took over {_MOST_SECONDS} seconds"
    last_line = ended.stderr.strip().rpartition("\n")[2]
    return last_line.removeprefix("pronk: error: ") if ended.returncode else None
