"""The environment variables that the launcher gives its child processes."""

import os
import sys
from pathlib import Path

from pronk.config.objects import objects_variables
from pronk.config.trust import PATH_VARIABLE


def child_variables(folder: Path) -> dict[str, str]:
    """Returns a child's variables, which let it import from our `sys.path` and from `folder`."""
    # PRONK_ variables are for services started by hand, and would conflict with the flags.
    own = {name: x for name, x in os.environ.items() if not name.startswith("PRONK_")}
    # The paths are absolute, so that they hold after an environment has changed folder.
    paths = [str(folder / entry) for entry in map(str, [*sys.path, ""])]
    return own | objects_variables() | {PATH_VARIABLE: os.pathsep.join(paths)}
