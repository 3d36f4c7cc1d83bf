"""The manual's own code and commands, as they are printed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import pronk

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def python(code, folder):
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)


@pytest.mark.slow
def test_the_readmes_commands(tmp_path):
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [shlex.split(x, comments=True)[1:] for x in lines if x.startswith("pronk ")]
    assert len(commands) >= 8
    for command in commands:
        is_long = command[0] == "train" and command[1] != "cartpole"
        done = pronk(*command, *["stop.steps=1000"] * is_long, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert {"first.gif", "curves.png", "policy.onnx"} <= {x.name for x in tmp_path.iterdir()}


@pytest.mark.slow
def test_the_readmes_python(tmp_path):
    (code,) = blocks("README.md", "python")
    assert (
        python(f"{code}print(result['stopped_by'], action in (0, 1))", tmp_path)
        == "return_mean True\n"
    )


@pytest.mark.slow
def test_the_example_of_an_onnx_model_with_state(tmp_path):
    assert pronk(
        "train", "stateless-cartpole", "stop.steps=1000", "--run-dir=a", cwd=tmp_path
    ).stdout
    assert "state.core.cell: float [batch," in pronk("export", "a", cwd=tmp_path).stdout
    start = "import onnxruntime, numpy as np; observation = np.ones(2, np.float32)\n"
    code = start + blocks("docs/policies.md", "python")[-1] + "print(feed['state.core.cell'].any())"
    assert python(code, tmp_path) == "True\n"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda x: x.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
