"""The environment variables that the launcher gives its child processes."""

import os
import sys
from pathlib import Path

from pronk.config.trust import PATH_VARIABLE


def child_variables(folder: Path) -> dict[str, str]:
    """A child can import what this process can, such as a module beside a script or in `folder`."""
    # Variables that are meant for a service started by hand would undo the flags.
    own = {name: x for name, x in os.environ.items() if not name.startswith("PRONK_")}
    # The paths are absolute, so that they hold after an environment has changed folder.
    paths = [str(folder / entry) for entry in map(str, [*sys.path, ""])]
    return own | {PATH_VARIABLE: os.pathsep.join(paths)}
