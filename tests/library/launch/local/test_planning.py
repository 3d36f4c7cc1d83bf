"""Plans for a machine of 16 CPUs, on which the waiting learner says that it has a GPU."""

import subprocess
import sys

import torch

from pronk.host import gpus as host_gpus
from pronk.launch.local import planning
from pronk.launch.local.probe import probing
from pronk.launch.local.standby import standing_by


def test_only_a_run_that_will_use_a_gpu_is_sized_for_it(monkeypatch, tmp_path):
    monkeypatch.setattr(planning, "usable_cpus", lambda: 16)
    monkeypatch.setattr(planning, "most_processes", lambda: 100)

    def sizes(gpus, **overrides):
        request = planning.Request("atari", overrides, str(tmp_path), *[None] * 5)
        plan = planning.prepare_launch(request, probe, lambda: gpus)
        return plan.gpus, plan.processes.actors, plan.resolved.config.algo.batch_steps

    with probing() as probe:
        assert sizes(["A", "B"]) == (["A"], 14, 1024)
        assert sizes(["A"], algo={"batch_steps": 512}) == (["A"], 14, 512)
        assert sizes([]) == sizes(["A"], learner={"device": "cpu"}) == ([], 9, 512)


def test_the_waiting_learner_reports_the_gpus(monkeypatch):
    monkeypatch.setattr(host_gpus, "may_have_gpu", lambda: True)
    with standing_by() as standby:
        assert len(standby.gpus) == torch.cuda.device_count()


def test_the_launcher_imports_no_torch():
    code = "import sys, pronk.cli.app, pronk.launch.local.running; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
