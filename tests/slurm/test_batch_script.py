"""deploy/slurm/train.sbatch on a real Slurm of one node. `make test-slurm` runs this."""

import os
import re
import secrets
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from pronk.runs.directory import RunDirectory
from tests.support.processes import BIN, wait_for

SCRIPT = Path(__file__).parents[2] / "deploy/slurm/train.sbatch"
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {"PATH": f"{BIN}:/usr/sbin:/usr/bin", "SLURM_CONF": f"{folder}/slurm.conf"}

    def run(self, *command):
        options = {"cwd": self.folder, "env": self.variables, "text": True}
        return subprocess.check_output(command, **options).strip()

    def submit(self, flags, *arguments):
        return self.run("sbatch", "--parsable", *flags.split(), SCRIPT, *arguments)

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", job))[1]

    def wait_for_end(self, job):
        """Returns the job's exit status and its output."""
        ends = "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT"
        wait_for(lambda: self.field(job, "JobState") in ends, seconds=240, pause=0.5)
        output = (self.folder / f"slurm-{job}.out").read_text()
        return int(self.field(job, "ExitCode").split(":")[0]), output


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    assert not any(x.isup for name, x in psutil.net_if_stats().items() if name != "lo"), (
        "run this with `make test-slurm`, which gives it a network of its own"
    )
    slurm = Slurm(folder := tmp_path_factory.mktemp("slurm"))
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=host))
    (folder / "munge.key").write_bytes(secrets.token_bytes(64))
    (folder / "munge.key").chmod(0o600)
    munge = [f"--{x}-file={folder}/munge.{x}" for x in ("key", "pid", "log", "seed")]
    commands = (
        ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munge],
        ["slurmctld", "-D"],
        ["slurmd", "-D"],
    )
    daemons = []
    try:
        for command in commands:
            daemons.append(subprocess.Popen(command, env=slurm.variables))
            wait_for((folder / "munge.socket").exists)
        wait_for(lambda: slurm.run("sinfo", "--noheader", "--format=%T") == "idle")
        yield slurm
        slurm.run("scancel", f"--user={os.getuid()}")
        wait_for(lambda: not slurm.run("squeue", "--noheader"), pause=0.5)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def test_a_job_saves_requeues_and_resumes_while_others_share_its_node(slurm):
    slow = "env.id=tests.support.envs:Slow", "env.kwargs.seconds=0.002", "stop.return_mean=off"
    slurm.variables["PYTHONPATH"] = str(SCRIPT.parents[2])
    job = slurm.submit("--ntasks=4 --time=60", "cartpole", *slow, "checkpoint.every_seconds=3600")
    directory = RunDirectory(slurm.folder / f"runs/slurm-{job}")

    def trained_lines(incarnation):
        lines = directory.read_lines("metrics")
        return [x for x in lines if x["incarnation"] == incarnation and x["actors"] == 2]

    wait_for(lambda: any(x["updates"] for x in trained_lines(1)), seconds=120)
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=3")  # The limit is now near.
    short = slurm.submit("--ntasks=3", "cartpole", "stop.steps=5000")
    wait_for(lambda: slurm.field(job, "Restarts") == "1", seconds=120, pause=0.2)
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    saved = directory.checkpoints.load().progress.env_steps
    assert saved >= trained_lines(1)[-1]["env_steps"] > 0
    assert wait_for(lambda: trained_lines(2), seconds=120)[-1]["env_steps"] >= saved

    status, output = slurm.wait_for_end(short)
    assert (status, "Reached stop.steps" in output) == (0, True), output
    slurm.run("scancel", job)
    assert "goes back into the queue" in slurm.wait_for_end(job)[1]
    assert directory.checkpoints.names()[-1].startswith("000002-")


@pytest.mark.parametrize(
    ("flags", "setting", "message"),
    [("--ntasks=3", "algo.lrr=1", "unknown config key"), ("--ntasks=2", "seed=1", "above 2")],
)
def test_bad_input_fails_the_job_and_is_named(slurm, flags, setting, message):
    status, output = slurm.wait_for_end(slurm.submit(flags, "cartpole", setting))
    assert (status, message in output) == (2, True), output
