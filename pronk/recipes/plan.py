"""The plan: the sizes of a run, and its numbers of processes and threads.

It is the same for `pronk train`, `pronk config`, Slurm and the chart, which differ only in their
`Resources`. The learner's ingest/pacing.py does the rest while actors come and go. The plan
changes no size that the user, a saved run or a preset for one task has set.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from pronk.config.algo import AlgoConfig, ReplayConfig
from pronk.config.env import EnvConfig
from pronk.config.layers import Layer, nested
from pronk.config.loading import build_config, named_algorithm, preset_layers
from pronk.config.run import Config
from pronk.data.layouts import has_pixels
from pronk.data.spaces import EnvSpaces, Spaces
from pronk.recipes.facts import Facts
from pronk.recipes.observing import connected, unroll_bytes
from pronk.recipes.rules import RECIPES, REPLAY_BYTES

_ENVS = "actors.envs_per_actor"
_BATCH = "algo.batch_steps"
_MINIBATCH = "algo.minibatch_steps"
_LAG = "algo.max_lag"

_LARGEST_GPU_BATCH_STEPS = 4096
_MOST_CHUNK_BYTES = 2**24
_PREFERRED_LAG = 8
"""Learning per step falls as lag grows, so beyond this the batch grows instead."""
_LEARNER_STEP_SECONDS = 1e-5
"""About the least that a recipe takes to train on a step. It bounds the actors that can help."""

Sizes = dict[str, int]


class Resources(NamedTuple):
    """What a run has to work with."""

    cpus: int = 1
    has_gpu: Callable[[], bool] = bool
    """It may have to wait for torch to load, so it is called only when the answer matters."""
    most_processes: int = 2**14
    actors: int | None = None
    """How many actors there will be in all, if others start some of them. 0 is unknown."""

    def learns_on_gpu(self, config: Config) -> bool:
        device = config.learner.device
        return self.has_gpu() if device == "auto" else device == "cuda"

    def expected_actors(self, config: Config) -> int | None:
        """None leaves the number to the plan, and 0 means that an unknown number will join."""
        return config.actors.count if self.actors is None else self.actors


class Processes(NamedTuple):
    """What `pronk train` starts on its own machine."""

    actors: int
    actor_threads: int
    learner_threads: int


class Planner:
    """Adds the plan's layers to those that the rules and the user have given."""

    def __init__(
        self, layers: Sequence[Layer], source: str, spaces_of: Callable[[EnvConfig], EnvSpaces]
    ) -> None:
        self.layers = list(layers)
        self._source = source
        self._spaces_of = spaces_of
        self.draft = build_config(layers, source, is_draft=True)

    def fit_recipe(self, usual: Config, preset: str) -> None:
        """Fits a recipe's sizes to the task and to each other. `usual` is its unchanged preset."""
        spaces = self._spaces()
        agents = len(spaces.env.agents)
        replays = isinstance(usual.algo, ReplayConfig)
        # A preset that names no algorithm stands in for any, and has sizes that suit them all.
        has_own_preset = named_algorithm(preset_layers(preset)) is not None
        if agents and not (replays and has_own_preset):
            self._set("a chunk holds whole games", self._for_games(usual, agents))
        elif has_own_preset:
            self._set("an actor keeps several copies of a chunk", self._for_small_chunks(spaces))
            self._set("a batch holds whole chunks", self._for_whole_chunks(usual.algo))
        if replays and has_own_preset:
            for why, sizes in self._for_replay(spaces):
                self._set(why, sizes)

    def round_to_whole_games(self) -> None:
        """Rounds up the user's own `actors.envs_per_actor`, since each agent counts as one."""
        agents = len(self._spaces().env.agents)
        if agents and self._is_given(_ENVS):
            seats = agents * math.ceil(self.draft.actors.envs_per_actor / agents)
            self._add(f"it is rounded up to whole games of {agents} agents", {_ENVS: seats})

    def keep_sizes(self, saved: Config) -> None:
        """Gives a resumed run what `fit_resources` may have chosen when it began."""
        kept: dict[str, int | None] = {}
        if saved.algo.name == self.draft.algo.name and not self._is_tuned():
            kept = {
                key: attrgetter(key)(saved) for key in (_BATCH, _LAG) if not self._is_given(key)
            }
        if self.draft.reproducible and self.draft.actors.count is None:
            kept["actors.count"] = saved.actors.count
        self.layers.append(Layer("run", "", nested(kept)))
        self.draft = build_config(self.layers, self._source, is_draft=True)

    def fit_resources(self, resources: Resources) -> None:
        """Sizes the run for a GPU, and fixes the actors of a reproducible run."""
        may_grow = not self._is_tuned() and resources.learns_on_gpu(self.draft)
        if may_grow and _has_images(self.draft, self._spaces()):
            self._set("every actor can then work for the GPU", self._for_gpu(resources))
        if self.draft.reproducible and self.draft.actors.count is None:
            actors = resources.actors or self._reproducible_actors(resources)
            self._add("a reproducible run depends on its actors", {"actors.count": actors})

    def _reproducible_actors(self, resources: Resources) -> int:
        """None of them can rest, so a CPU's learner gets few. More would only add to the lag."""
        actors = plan_processes(self.draft, self._spaces(), resources).actors
        is_bounded = self.draft.algo.max_lag is not None or resources.learns_on_gpu(self.draft)
        return actors if is_bounded else min(actors, 2)

    def _for_small_chunks(self, spaces: Spaces) -> Sizes:
        """Images are left alone, since their copies are compressed."""
        config = self.draft
        if _has_images(config, spaces):
            return {}
        each = unroll_bytes(connected(spaces, config), config.algo.unroll_steps)
        envs = config.actors.envs_per_actor
        while envs % 2 == 0 and envs * each > _MOST_CHUNK_BYTES:
            envs //= 2
        return {_ENVS: envs}

    def _for_whole_chunks(self, usual: AlgoConfig) -> Sizes:
        algo = self.draft.algo
        envs = max(self.draft.actors.envs_per_actor, len(self.draft.env.tasks))
        batch = usual.batch_envs
        minibatch = usual.minibatch_envs
        is_split = not isinstance(usual, ReplayConfig)
        if is_split and self._is_given(_BATCH):
            envs = math.gcd(envs, algo.batch_envs)
            minibatch = math.gcd(minibatch, algo.batch_envs)
        unit = envs
        if is_split:
            given = algo.minibatch_envs if self._is_given(_MINIBATCH) else 1
            unit = math.lcm(envs, minibatch, max(given, 1))
        sizes = {_ENVS: envs, _BATCH: unit * math.ceil(batch / unit) * algo.unroll_steps}
        if is_split or usual.name == "r2d2":  # Their minibatches are whole unrolls.
            sizes[_MINIBATCH] = minibatch * algo.unroll_steps
        return sizes

    def _for_games(self, usual: Config, agents: int) -> Sizes:
        algo = self.draft.algo
        is_split = usual.algo.minibatch_steps and not isinstance(usual.algo, ReplayConfig)
        pieces = usual.algo.batch_envs // usual.algo.minibatch_envs if is_split else 1
        seats = agents * max(1, round(usual.actors.envs_per_actor / agents))
        is_one_game = self.draft.actors.envs_per_actor == agents  # A rule may keep copies apart.
        if self._is_given(_ENVS) or is_one_game:
            seats = self.draft.actors.envs_per_actor
        elif self._is_given(_BATCH):
            seats = _dividing_seats(agents, algo.batch_envs, near=seats)

        if self._is_given(_BATCH):
            columns = max(algo.batch_envs, 1)
        else:
            minibatch = algo.minibatch_envs if is_split and self._is_given(_MINIBATCH) else 0
            fewest_chunks = 2 if is_split and usual.algo.name == "ppo" else 1
            unit = math.lcm(seats * fewest_chunks, minibatch or pieces)
            columns = unit * max(1, round(usual.algo.batch_envs / unit))
        sizes = {_ENVS: seats, _BATCH: columns * algo.unroll_steps}
        if is_split:
            sizes[_MINIBATCH] = sizes[_BATCH] // math.gcd(columns, pieces)
        return sizes

    def _for_replay(self, spaces: Spaces) -> Iterator[tuple[str, Sizes]]:
        config = self.draft
        algo = config.algo
        assert isinstance(algo, ReplayConfig)
        if config.stop.steps:
            start = min(algo.replay_start_steps, config.stop.steps // 4 + 1)
            yield "updates begin within a quarter of stop.steps", {"algo.replay_start_steps": start}
        if _has_images(config, spaces):
            unrolls = REPLAY_BYTES // unroll_bytes(connected(spaces, config), algo.unroll_steps)
            steps = min(algo.replay_steps, unrolls * algo.unroll_steps)
            yield "the images must fit in 2 GiB", {"algo.replay_steps": steps}

    def _for_gpu(self, resources: Resources) -> Sizes:
        """Doubles the batch until the lag that the actors bring is small, or within its bound."""
        config = self.draft
        algo = config.algo
        actors = resources.expected_actors(config)
        if actors is None:
            actors = _actors_beside_gpu(config, resources)
        steps_in_flight = actors * config.actors.envs_per_actor * algo.unroll_steps

        most_lag = _PREFERRED_LAG if algo.max_lag is None else max(algo.max_lag, 1)
        largest = 0 if self._is_given(_BATCH) else _LARGEST_GPU_BATCH_STEPS * config.learner.ranks
        batch = algo.batch_steps
        while steps_in_flight > most_lag * batch and 2 * batch <= largest:
            batch *= 2
        return {_BATCH: batch}

    def _spaces(self) -> Spaces:
        return self._spaces_of(self.draft.env).parts()

    def _is_tuned(self) -> bool:
        return any(x.kind == "preset" and x.note not in RECIPES for x in self.layers)

    def _is_given(self, key: str) -> bool:
        return any(x.sets(key) for x in self.layers if x.kind in ("run", "file", "override"))

    def _set(self, why: str, sizes: Sizes) -> None:
        self._add(why, {key: size for key, size in sizes.items() if not self._is_given(key)})

    def _add(self, why: str, sizes: Sizes) -> None:
        changes = {key: size for key, size in sizes.items() if size != attrgetter(key)(self.draft)}
        if changes:
            self.layers.append(Layer("plan", why, nested(changes)))
            self.draft = build_config(self.layers, self._source, is_draft=True)


def plan_processes(
    config: Config, spaces: Spaces, resources: Resources, facts: Facts | None = None
) -> Processes:
    """Divides the machine's CPUs. `actors.count` and `learner.threads` are kept if they are set."""
    cpus = resources.cpus
    has_images = _has_images(config, spaces)
    if has_images and resources.learns_on_gpu(config):
        learner_threads, spare = _cpus_beside_gpu(config, cpus)
        wanted = _actors_beside_gpu(config, resources)
    else:
        has_all_cpus = config.algo.is_synchronous or config.actors.count == 0
        # Training convolutions costs about as much as acting. A small MLP needs no threads.
        share = cpus if has_all_cpus else max(1, cpus // 2)
        learner_threads = config.learner.threads or (share if has_images else 1)
        spare = cpus if has_all_cpus else max(1, cpus - max(learner_threads, config.learner.ranks))
        # One extra actor uses the CPU time in which the learner is idle.
        wanted = max(min(spare + 1, cpus), config.learner.ranks)

    actors = config.actors.count
    if config.is_offline:  # The learner has the CPUs to itself, and an actor may evaluate.
        return Processes(int(config.has_env) if actors is None else actors, 1, learner_threads)
    if actors is None and config.has_clients:  # The fewer actors, the larger their batches.
        actors = config.learner.ranks
    if actors is None:
        room = resources.most_processes - config.learner.ranks
        if facts and facts.cpu_seconds and not has_images:
            step_seconds = facts.cpu_seconds + facts.wait_seconds
            usable = 1 + math.ceil(step_seconds / _LEARNER_STEP_SECONDS)
            wanted = min(wanted, max(usable, config.learner.ranks))
        actors = max(1, min(wanted, config.most_busy_actors, room))
    actor_threads = max(1, spare // actors) if has_images and actors else 1
    return Processes(actors, actor_threads, learner_threads)


def _cpus_beside_gpu(config: Config, cpus: int) -> tuple[int, int]:
    """Returns the learner's threads, and the CPUs that are left to actors."""
    ranks = config.learner.ranks
    # Each rank launches updates on one CPU and receives chunks on another.
    reserved = max(2 * ranks, cpus // 8)
    threads = config.learner.threads or max(ranks, reserved // 2)
    if config.algo.is_synchronous:  # Actors and the learner take turns.
        return threads, cpus
    return threads, max(1, cpus - max(reserved, threads))


def _actors_beside_gpu(config: Config, resources: Resources) -> int:
    ranks = config.learner.ranks
    _, spare = _cpus_beside_gpu(config, resources.cpus)
    return min(max(spare, ranks), max(1, resources.most_processes - ranks))


def _has_images(config: Config, spaces: Spaces) -> bool:
    return has_pixels(spaces, config.model.detect_layouts)


def _dividing_seats(agents: int, columns: int, near: int) -> int:
    """Returns a divisor of a batch's `columns` that is close to `near` and has few idle seats."""
    fitting = [x for x in range(agents, min(columns, 4 * near) + 1) if columns % x == 0]
    return min(fitting, key=lambda x: x % agents / x + abs(math.log2(x / near)) / 10, default=near)
