import os
import subprocess
import sys

import pytest

from pronk.host import resources
from pronk.host.resources import usable_memory


@pytest.mark.parametrize(
    ("membership", "files", "limits"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, [1]),
        ("0::/pod/box", {"pod/cpu.max": "250000 100000", "pod/box/cpu.max": "max 100000"}, [2.5]),
        (
            "5:memory:/x\n3:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [0.5],
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cpu_limits_are_read_from_both_versions_of_cgroups(tmp_path, membership, files, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert resources.cgroup_limits(tmp_path) == limits


@pytest.mark.parametrize(("limits", "usable"), [([], 64), ([1.0], 1), ([0.2], 1), ([8, 2.5], 2)])
def test_the_tightest_limit_wins_on_a_big_node(monkeypatch, limits, usable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(resources, "cgroup_limits", lambda: limits)
    assert resources.usable_cpus() == usable


def test_torch_follows_the_thread_limit_before_and_after_it_is_loaded():
    show = "print(torch.get_num_threads())"
    code = "from pronk.host.resources import limit_threads as limit; "
    code += f"limit(1); import torch; {show}; limit(2); {show}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n2\n"


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")  # noqa: PTH110
def test_neither_blas_nor_the_emulator_starts_more_threads_than_that():
    code = """
import os, pronk.host.resources as c
c.limit_threads(1)
import numpy as np
np.ones((300, 300)) @ np.ones((300, 300))
print(len(os.listdir("/proc/self/task")))
from pronk.envs.making import EnvConfig, make_envs
games = make_envs(EnvConfig(id="ALE/Pong-v5"), 4, threads=1)
print(len(os.listdir("/proc/self/task")))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "2"]


def test_a_containers_memory_limit_counts(tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/pod/learner\n")
    (tmp_path / "sys/fs/cgroup/pod/learner").mkdir(parents=True)
    (tmp_path / "sys/fs/cgroup/pod/learner/memory.max").write_text("max\n")
    assert usable_memory(tmp_path) > 10**8
    (tmp_path / "sys/fs/cgroup/pod/memory.max").write_text("4096\n")
    assert usable_memory(tmp_path) == 4096
