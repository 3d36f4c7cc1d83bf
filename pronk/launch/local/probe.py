"""Examines an environment in a helper process, so that nothing it does can affect the caller."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from pronk.config.callables import share_named
from pronk.errors import InputError
from pronk.launch.local.helpers import Helper, helping
from pronk.recipes.facts import MOST_TRIAL_SECONDS, Registration, Shared, Trial

if TYPE_CHECKING:
    from pronk.config.env import EnvConfig
    from pronk.data.spaces import EnvSpaces

_MIN_SECONDS_TO_IMPORT = 30.0
_SECONDS_TO_CLOSE = 5.0
_SECONDS_FOR_A_TRIAL = 10.0
_RESETS_IN_A_TRIAL = 3
_SLOW_CALLS_IN_SHARED = 20
"""It makes two copies and resets them six times, and episodes may end."""


class Probe:
    """The client of the program in probe_child.py. The environment is made only once."""

    def __init__(self, helper: Helper) -> None:
        self._helper = helper
        self._made: tuple[EnvConfig, EnvSpaces] | None = None
        self._seconds_to_make = 0.0
        self._is_lost = False

    def exists(self, env_id: str) -> bool:
        return bool(self._ask(f"importing {env_id}", _MIN_SECONDS_TO_IMPORT, "exists", env_id))

    def find(self, config: "EnvConfig", also_suggest: list[str]) -> Registration:
        """Looks up each task's id, importing its module, and describes the first.

        An unknown id raises, with suggestions.
        """
        seconds = max(_limit(config), _MIN_SECONDS_TO_IMPORT)
        found = self._ask(f"importing {config.id}", seconds, "find", _sent(config), also_suggest)
        return Registration(**found)

    def spaces(self, config: "EnvConfig") -> "EnvSpaces":
        """Returns the environment's spaces, without any action mask that comes in `info`."""
        if self._made is None or self._made[0] != config:
            started = time.monotonic()
            answer = self._ask(f"making {config.id}", _limit(config), "make", _sent(config))
            self._seconds_to_make = time.monotonic() - started
            self._made = config, _decode(answer)
        return self._made[1]

    def spaces_after_reset(self, config: "EnvConfig") -> "EnvSpaces":
        """Returns the spaces as an actor sees them, including any action mask in `info`."""
        self.spaces(config)
        return _decode(self._ask(f"resetting {config.id}", _limit(config), "reset"))

    def trial(self, config: "EnvConfig") -> Trial:
        """Plays a few random steps. Only `spaces`, `shared` and `finish` may follow.

        If the environment fails, the trial shows nothing. Actors will meet that failure too, and
        they know whether to start again or to report it.
        """
        started = time.monotonic()
        self.spaces(config)
        self._is_lost = True  # Until it has answered.
        try:
            self._helper.ask("begin_trial", seconds=_limit(config))
        except (EOFError, TimeoutError):
            return Trial()
        for_resets = _RESETS_IN_A_TRIAL * (time.monotonic() - started)
        for_steps = min(_SECONDS_FOR_A_TRIAL, 3 * (config.step_timeout_seconds or math.inf))
        try:
            seconds = for_resets + for_steps + MOST_TRIAL_SECONDS
            trial = Trial(**self._helper.ask("trial", seconds=seconds))
        except TimeoutError:
            return Trial(cpu_seconds=for_steps)
        except EOFError:
            return Trial()
        self._is_lost = False
        return trial

    def shared(self, config: "EnvConfig") -> Shared:
        """Tries two copies side by side. As with `trial`, a failure shows nothing."""
        if self._is_lost:
            return "nothing"
        self.spaces(config)
        for_steps = min(_SECONDS_FOR_A_TRIAL, 3 * (config.step_timeout_seconds or math.inf))
        started = time.monotonic()
        try:
            if not self._helper.ask("begin_shared", seconds=_limit(config)):
                return "nothing"
            slow = max(time.monotonic() - started, self._seconds_to_make)
            seconds = _SLOW_CALLS_IN_SHARED * slow + for_steps
            return cast(Shared, self._helper.ask("shared", seconds=seconds))
        except (EOFError, TimeoutError):
            self._is_lost = True
            return "nothing"

    def finish(self) -> None:
        """Gives the environment a few seconds to close, since it may hold a port or a licence."""
        self._helper.tell("finish")
        if not self._helper.service.wait(_SECONDS_TO_CLOSE):
            self._helper.service.process.kill()

    def _ask(self, doing: str, seconds: float, method: str, *arguments: Any) -> Any:
        try:
            return self._helper.ask(method, *arguments, seconds=seconds)
        except TimeoutError:
            raise InputError(
                f"{doing} took over {seconds:g} seconds; "
                "if it needs longer, raise env.reset_timeout_seconds"
            ) from None
        except EOFError:
            self.finish()
        cause = self._helper.service.cause_of_death()
        is_explained = not cause.startswith(f"the {self._helper.service.name} ")
        raise InputError(cause if is_explained else f"{doing} failed: {cause}")


@contextmanager
def probing() -> Iterator[Probe]:
    """Yields a `Probe`, and afterwards ends every process that the environment has started."""
    with helping("environment", f"{__name__}_child") as helper:
        # The learner's imports take longer, and a launch waits for them.
        helper.service.lower_priority()
        probe = Probe(helper)
        try:
            yield probe
        except (KeyboardInterrupt, SystemExit):
            helper.service.process.terminate()
            raise
        finally:
            probe.finish()


def _sent(config: "EnvConfig") -> dict[str, Any]:
    section = config.model_dump(mode="json")
    share_named(section)
    return section


def _limit(config: "EnvConfig") -> float:
    return config.reset_timeout_seconds or math.inf


def _decode(answer: str) -> "EnvSpaces":
    from pronk.v1 import spaces_pb2
    from pronk.wire.spaces import decode_spaces

    return decode_spaces(spaces_pb2.Spaces.FromString(bytes.fromhex(answer))).env
