"""The run's config as it is now, after the changes that callbacks and the curriculum have made."""

import json
from collections.abc import Mapping
from typing import Any

from pronk.config.env import Stage
from pronk.config.live import ATTRIBUTE, Change, changed_live, value_of
from pronk.config.run import Config
from pronk.runs.progress import Progress


class LiveSettings:
    """Keeps its state in the run's `counts`, so that checkpoints have it."""

    def __init__(self, config: Config, counts: Progress) -> None:
        self.config, self._counts = config, counts
        self.attributes_json = self.schedules_json = ""
        """What the actors and the ranks have to follow. Each is empty until it has changed."""
        self.revision = 0
        """How often the attributes have changed in this incarnation."""

    @property
    def next_stage(self) -> Stage | None:
        """The curriculum's first stage that has not begun, if there is one."""
        return next(iter(self.config.env.curriculum[self._counts.stages :]), None)

    def take_due_stage(self, score: float | None) -> Stage | None:
        """Begins the next stage and returns it, if its condition is met."""
        if (stage := self.next_stage) and stage.is_due(self._counts.env_steps, score):
            self._counts.stages += 1
            return stage
        return None

    def change(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Makes the changes, and returns those of them that make a difference."""
        old, new = self.config, changed_live(self.config, settings)
        changes, made = dict(self._counts.changes), {}
        for key in settings:
            before, after = value_of(old, key), value_of(new, key)
            is_new = (
                key.startswith(ATTRIBUTE) and key.removeprefix(ATTRIBUTE) not in old.env.attributes
            )
            if is_new or before != after:
                first = changes[key].before if key in changes else before
                changes[key], made[key] = Change(before=first, after=after), after
        self.config, self._counts.changes = new, changes
        if new.env.attributes != old.env.attributes:
            self.attributes_json = json.dumps(new.env.attributes)
            self.revision += 1
        if new.algo != old.algo:
            self.schedules_json = new.algo.model_dump_json(include={*new.algo.schedules()})
        return made
