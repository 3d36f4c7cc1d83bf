"""The README and every page under docs/, as they are printed.

Each fenced block must be `sh`, `python`, `yaml`, or `text` for output and diagrams. A block whose
first line is a comment like `# maze.py` is saved as that file.

The quick tests check every link, config and command without starting Pronk. The slow tests run the
tutorial exactly as printed. They then run each other page in a copy of the tutorial's folder that
also has the examples' modules, with trainings cut short and with PRELUDE before Python blocks.
"""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.manual import PAGES, ROOT, Block, anchors, blocks, commands, links, prose
from tests.support.manual_checks import check_command, check_yaml, parse_flags
from tests.support.processes import pronk

TUTORIAL = ROOT / "docs/tutorial.md"
PRELUDE = "import gymnasium, numpy as np, onnxruntime, pronk\n"
SHORT_STEPS = 2000

# What must be true after the Python block that has this text in it.
AFTERWARDS = {
    "steered = pronk": "assert steered.stopped_by == 'callback'",
    "result = pronk.train(": "assert result['stopped_by'] == 'return_mean'",
    "policy.value(": "assert actions.tolist() == [1, 2] and values.shape == (2,)",
    "next_{x.name}": "assert any(feed[x.name].any() for x in states if 'core' in x.name)",
}


def page_name(page):
    return str(page.relative_to(ROOT))


def can_run_here(words):
    """The rest need a cluster, other machines, cloud keys, fixed ports or the user's shell."""
    if words[1:2] == ["sweep"] and "homing:Homing-v0" not in words:  # Those take minutes.
        return False
    # test_trackers.py runs that one.
    if any(x.startswith("metrics.trackers") for x in words):
        return False
    if words[0] != "pronk" or words[1] in ("status", "submit", "fetch") or words[1].startswith("-"):
        return False
    if words[1] in ("serve", "connect") or "remote" in words:  # test_remote.py runs those.
        return False
    return not any("://" in x or x.startswith(("--listen", "--tls", "--token")) for x in words)


def has_something_to_run(page):
    return any(
        block.language == "python"
        or (block.language == "sh" and any(map(can_run_here, commands(block))))
        for block in blocks(page)
    )


def save_files(page, folder):
    for block in blocks(page):
        if block.file_name:
            (folder / block.file_name).write_text(block.text)


def copy_example_modules(folder):
    for module in ROOT.glob("examples/*/*.py"):
        shutil.copy(module, folder)


def run_python(code, folder):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout


def run_pronk(arguments, folder):
    done = pronk(*arguments, cwd=folder)
    assert done.returncode == 0, f"{arguments}\n{done.stderr}"
    flags = parse_flags("pronk", arguments)
    for name in ("output", "video"):
        if flags.get(name) and not (flags.get("csv") or flags.get("tensorboard")):
            assert (folder / flags[name]).stat().st_size
    if arguments[0] == "train":
        assert "Reached stop." in done.stdout
        assert "no update" not in done.stdout
    return done.stdout


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """A working directory whose modules this process can import, and forgets afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    copy_example_modules(tmp_path)
    save_files(TUTORIAL, tmp_path)
    yield tmp_path
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def check_block(block, page):
    if block.language == "sh":
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
        for words in commands(block):
            check_command(words)
    elif block.language == "yaml":
        check_yaml(block.text, is_about_kubernetes=page.stem == "chart")
    elif block.language == "python":
        compile(block.text, page, "exec")
    else:
        assert block.language == "text", f"mark this as sh, python, yaml or text:\n{block.text}"


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_blocks_have_real_flags_and_settings(page, readers_folder):
    assert "```" not in prose(page), "a block is not closed"
    save_files(page, readers_folder)
    for block in blocks(page):
        check_block(block, page)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("", "pronk train cartpole", "mark this"),
        ("sh", "pronck train cartpole", "how to check"),
        ("sh", "pronk train cartpol", "no preset"),
        ("sh", "pronk train cartpole algo.lrr=1", "lrr"),
        ("sh", "pronk eval runs/a --episode 3", "--episode"),
        ("sh", "pronk-learner --config atari --set learner.rank=2", "rank"),
        ("sh", "helm install a deploy/helm/pronk --set actors.cont=3", "cont"),
        ("sh", "make dem", "no dem"),
        ("sh", "python -m benchmarks.solve cartpole stop.second=1 --seeds 1", "second"),
        ("yaml", "model: {cor: gru}", "cor"),
    ],
)
def test_a_wrong_block_is_caught(language, text, complaint):
    with pytest.raises(Exception, match=complaint):
        check_block(Block(language, text), TUTORIAL)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target} has no #{anchor}"


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links(readme)}


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Follows the tutorial in an empty folder. Returns the folder, and what each step printed."""
    folder, printed = tmp_path_factory.mktemp("tutorial"), {"python": []}
    for block in blocks(TUTORIAL):
        if block.file_name:
            (folder / block.file_name).write_text(block.text)
        elif block.language == "python":
            printed["python"].append(run_python(block.text, folder))
        elif block.language == "sh":
            for program, *arguments in commands(block):
                assert program == "pronk"
                printed[arguments[0]] = run_pronk(arguments, folder)
    return folder, printed


@pytest.mark.slow
def test_the_tutorial_learns_and_ships_its_policy(tutorial):
    folder, printed = tutorial
    assert json.loads((folder / "runs/homing/result.json").read_text())["return_mean"] > 0.7
    assert float(printed["eval"].rpartition("success")[2]) > 0.9
    assert printed["python"] == ["1\n", "1\n"]


@pytest.fixture(scope="module")
def finished_trainings():
    """The folder that each training command has been run in, so that none is run twice."""
    return {}


def train_briefly(arguments, folder, finished_trainings):
    flags = parse_flags("pronk", arguments)
    result = folder / flags["what"] / "result.json"
    if result.exists():
        steps = json.loads(result.read_text())["env_steps"] + SHORT_STEPS
        run_pronk([*arguments, f"stop.steps={steps}"], folder)
    elif earlier := finished_trainings.get(tuple(arguments)):
        if run_dir := flags["run_dir"]:
            shutil.copytree(earlier / run_dir, folder / run_dir)
    else:
        run_pronk([*arguments, f"stop.steps={SHORT_STEPS}"], folder)
        finished_trainings[tuple(arguments)] = folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if x != TUTORIAL and has_something_to_run(x)], ids=page_name
)
def test_commands_and_code_run(page, tutorial, finished_trainings, tmp_path):
    shutil.copytree(tutorial[0], tmp_path, dirs_exist_ok=True)
    copy_example_modules(tmp_path)
    save_files(page, tmp_path)
    has_downloaded = False
    for block in blocks(page):
        if block.language == "python" and not block.file_name:
            checks = [check for text, check in AFTERWARDS.items() if text in block.text]
            run_python(PRELUDE + block.text + "\n".join(checks), tmp_path)
        for words in commands(block) if block.language == "sh" else []:
            has_downloaded |= words[:2] == ["pronk", "fetch"]
            if not can_run_here(words):
                continue
            if words[1] == "train":
                train_briefly(words[1:], tmp_path, finished_trainings)
                continue
            if has_downloaded and words[1] == "eval":
                # The tutorial's run stands in for one that was downloaded from a cluster.
                shutil.copytree(
                    tutorial[0] / "runs/homing", tmp_path / words[2], dirs_exist_ok=True
                )
            run_pronk(words[1:], tmp_path)


def test_each_check_on_a_python_block_still_has_its_block():
    code = [block.text for page in PAGES for block in blocks(page) if block.language == "python"]
    for text in AFTERWARDS:
        assert any(text in block for block in code), text
