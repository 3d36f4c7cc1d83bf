"""How much memory this process may use."""

import os
from pathlib import Path

from pronk.cgroups import cgroup_settings


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or its container's limit if that is lower."""
    settings = cgroup_settings("memory", ["memory.limit_in_bytes"], ["memory.max"], root)
    limits = [int(words[0]) for words in settings if words and words[0].isdigit()]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])
