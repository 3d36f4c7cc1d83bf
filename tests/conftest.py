from pathlib import Path

import pytest
import torch

from tests.support.processes import Processes

ROOT = Path(__file__).parent.parent
OFFLINE_TRACKERS = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}

torch.set_num_threads(1)
# Meta tensors stand in for a GPU's in some tests, and torch lacks this one operation for them.
torch.library.register_fake("aten::_fused_adam_.tensor_lr")(lambda *_, **__: None)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="Fail GPU tests that can't run.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        if item.config.getoption("require_gpu"):
            pytest.fail("torch finds no GPU", pytrace=False)
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch, tmp_path_factory):
    monkeypatch.chdir(ROOT)  # So that actors can import tests.support.envs.
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.getbasetemp()))
    for name, value in OFFLINE_TRACKERS.items():
        monkeypatch.setenv(name, value)
    torch.manual_seed(0)


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.close()
