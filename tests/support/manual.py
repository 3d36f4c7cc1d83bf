"""Reads the manual's pages: their fenced blocks, shell commands, links and headings."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file_name(self):
        """A block that starts with a comment like `# maze.py` is a file for the reader to save."""
        found = re.match(r"# ([\w-]+\.(?:py|yaml))\b", self.text)
        return found and found[1]


def blocks(page):
    return [
        Block(language, re.sub(rf"(?m)^{indent}", "", text))
        for indent, language, text in _FENCE.findall(page.read_text())
    ]


def prose(page):
    """Returns the page without its fenced blocks."""
    return _FENCE.sub("", page.read_text())


def commands(block):
    """Returns the words of each command in a shell block, without variables or a final `&`."""
    found = []
    for line in block.text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        if words:
            program, *arguments = words[:-1] if words[-1] == "&" else words
            found.append([program.removeprefix(".venv/bin/"), *arguments])
    return found


def links(page):
    """Returns the file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
