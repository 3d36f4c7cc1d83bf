"""Shows a run's progress in a Jupyter cell, as one output that is updated in place."""

import html
import sys
from typing import Any


def is_in_notebook() -> bool:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


class NotebookBar:
    """A progress bar with a line of text."""

    def __init__(self) -> None:
        self._handle: Any = sys.modules["IPython.display"].DisplayHandle()
        self._handle.display(_bundle("starting", None), raw=True)

    def update(self, text: str, fraction: float | None) -> None:
        self._handle.update(_bundle(text, fraction), raw=True)

    def close(self, text: str) -> None:
        """Leaves only the text, since a bar would suggest that the run is still going."""
        self._handle.update({"text/plain": text}, raw=True)


def _bundle(text: str, fraction: float | None) -> dict[str, str]:
    value = "" if fraction is None else f' value="{fraction:.3f}"'
    label = f'<span style="white-space: pre-wrap">{html.escape(text)}</span>'
    return {"text/plain": text, "text/html": f"<progress{value}></progress> {label}"}
