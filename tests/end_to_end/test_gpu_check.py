"""`make gpu-check`, as far as a CPU can take it."""

import subprocess
import sys

import psutil
import pytest

from benchmarks.gpu_check import __main__ as gpu_check
from benchmarks.gpu_check.steps import Step


def test_a_step_that_fails_or_hangs_does_not_hide_the_next(tmp_path, monkeypatch):
    hang = "import signal; signal.pause()"
    steps = [
        Step("hang", "Hangs", ["-c", hang], 0.2),
        Step("fail", "Fails", ["-c", "print('begun'); raise MemoryError('a | b')"], 60),
        Step("pass", "Passes", ["-c", "import pronk_weights; print('7 steps/s')"], 60, "9"),
    ]
    monkeypatch.setattr(gpu_check, "plan_steps", lambda *_, **__: steps)
    monkeypatch.setattr(gpu_check, "on_stop_signal", lambda _: None)
    monkeypatch.setattr(sys, "argv", ["gpu_check", f"--out={tmp_path}"])
    with pytest.raises(SystemExit) as ending:
        gpu_check.main()
    assert ending.value.code == 1
    hung, failed, passed = (tmp_path / "report.md").read_text().splitlines()[4:7]
    assert "**failed** (out of time)" in hung
    assert "**failed** (exit status 1)" in failed
    assert r"MemoryError: a \| b" in failed
    assert passed.startswith("| Passes | ran |")
    assert passed.endswith("| 7 steps/s | 9 |")
    assert not [x for x in psutil.Process().children() if hang in " ".join(x.cmdline())]


@pytest.mark.long
def test_a_rehearsal_runs_every_step(tmp_path):
    variables = f"GPU_PYTHON={sys.executable}", f"GPU_CHECK_FLAGS=--out={tmp_path}"
    done = subprocess.run(["make", "gpu-rehearsal", *variables], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "report.md").read_text()
    assert report in done.stdout
    assert report.count("| ran |") == 5
    for text in ("rehearsal", "0.00% in float32", "steps/s on cpu", "Did not reach 18"):
        assert text in report
