"""The quick commands, and bad input to all."""

import os
import subprocess
import sys

import pytest

from pronk.config.loading import parse_config
from tests.support.processes import pronk


def test_presets_are_listed_with_what_they_do():
    listed = dict(line.split(maxsplit=1) for line in pronk("presets").stdout.splitlines())
    assert listed.keys() >= {"cartpole", "pong-cpu", "atari"}
    assert listed["pong-cpu"].startswith("Pong from")


def test_an_atari_id_starts_from_an_atari_preset():
    printed = pronk("config", "ALE/Breakout-v5", "algo.lr=1e-5").stdout
    assert "lr: 1.0e-05" in printed
    config = parse_config(printed, "printed")
    assert (config.env.id, config.connectors.batch[0].name) == ("ALE/Breakout-v5", "clip_rewards")


def test_an_environment_in_the_working_directory_is_found(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\nmake = lambda: print('hello') or gymnasium.make('CartPole-v1')"
    )
    trained = pronk("train", "mine:make", "stop.steps=600", "actors.count=1", cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    (run,) = (tmp_path / "runs").iterdir()
    assert pronk("eval", run, "--json", cwd=tmp_path).stdout.startswith('{"episodes": 10,')


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train cartpole algo.gama=1", "did you mean 'algo.gamma'?"),
        ("train cartpole algo.gamma=2", "algo.gamma should be"),
        ("train cartpol", "did you mean 'cartpole'?"),
        ("train CartPole-v11", "did you mean 'CartPole-v1'?"),
        ("train cartpole env.id=Acrobat-v1", "did you mean 'Acrobot-v1'?"),
        ("train cartpole env.kwargs.wings=2", "'wings'"),
        ("train cartpole model.core=lsmt", "did you mean 'lstm'?"),
        ("train cartpole connectors.observations=[resize]", "no part that is one image"),
        ("train cartpole model.encoder=nature", "needs images"),
        ("train absent.yaml", "no preset or file 'absent.yaml'"),
        ("config pong-cpu env.id=ALE/Pnog-v5", "did you mean 'ALE/Pong-v5'?"),
        ("train cartpole --run-dir=s3://me:hunter/2@bucket/run", "can't hold a password"),
        ("train cartpole --run-dir=s4://bucket/run", "Protocol not known: s4"),
        ("status 1 --tls-ca=absent.pem", "can't use --tls-ca absent.pem"),
        ("eval nowhere", "no checkpoint in nowhere"),
        ("export nowhere", "no checkpoint in nowhere"),
        ("train cartpole actors.count=0", "actors.count=0 needs --listen"),
        ("train cartpole --listen=127.0.0.1:65535", "needs a port from 0 to 65534"),
        ("train cartpole --listen=50051", "needs a host too"),
        ("train cartpole --listen=127.0.0.1:9 --advertise=192.0.2.1", "no other machine can reach"),
        ("train preset=cartpol", "unknown preset 'cartpol'; did you mean 'cartpole'?"),
        ("train cartpole actors.count=3 --metrics-port=65532", "from 1 to 65531, not 65532"),
        ("train Mine-v0", "a module registers it, write MODULE:Mine-v0"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, arguments, message):
    failed = pronk(*arguments.split(), cwd=tmp_path)
    assert failed.returncode == 2
    (line,) = failed.stderr.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_neither_the_package_nor_the_launcher_loads_torch():
    code = "import sys, pronk, pronk.cli.app; pronk.train; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_help_has_examples_and_loads_nothing_heavy():
    shown = pronk("train", "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "\n    pronk train pong-cpu --run-dir runs/pong\n" in shown.stdout
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert imported & {"typer", "numpy", "grpc", "torch"} == {"typer"}


def test_the_shell_completes_commands():
    asked = {"_PRONK_COMPLETE": "complete_bash", "COMP_WORDS": "pronk e", "COMP_CWORD": "1"}
    assert pronk(env={**os.environ, **asked}).stdout.split() == ["eval", "export"]
