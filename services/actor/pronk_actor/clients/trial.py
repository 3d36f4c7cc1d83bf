"""Answers clients at random for a moment, to see what a recipe needs to know about them."""

import copy
import math
import time
from collections.abc import Iterable, Sequence

import numpy as np

from pronk.data.nesting import Parts
from pronk.data.spaces import MASK, EnvSpaces, is_choice, shape_of, value_range
from pronk.envs.trial import STEPS_PER_ACTION, steps_for_trial, summarize_trial
from pronk.recipes.facts import Trial
from pronk.remote.moves import Move, RemoteEpisode
from pronk.v1 import policy_service_pb2 as pb


class ClientTrial:
    """A `Responder` that watches one environment. The client's own time counts as a wait."""

    def __init__(self, spaces: EnvSpaces) -> None:
        self._leaves = copy.deepcopy(dict(spaces.parts().actions))
        for leaf in self._leaves.values():
            leaf.seed(0)
        self._random = np.random.default_rng(0)
        self._watched: RemoteEpisode | None = None
        self._action: Parts = {}
        self._answered_at = 0.0
        self._waits: list[float] = []
        self._rewards: list[float] = []
        self._terminates = False
        self._first_length = math.inf

    def is_over(self) -> bool:
        return bool(self._waits) and len(self._waits) >= steps_for_trial(np.median(self._waits))

    def facts(self) -> Trial:
        if not self._waits:
            return Trial()
        rewards = np.array(self._rewards)[:, None]
        wait = float(np.median(self._waits))
        return summarize_trial(0.0, wait, rewards, self._terminates, self._first_length)

    def respond(self, moves: Sequence[Move]) -> None:
        for move in moves:
            if move.episode is self._watched:
                self._note(move)
            if not move.asks:
                continue
            self._watched = self._watched or move.episode
            if move.episode is not self._watched:
                move.action = self._sample(move), 0
                continue
            is_due = len(self._waits) % STEPS_PER_ACTION == 0
            if is_due or MASK in move.observation:
                self._action = self._sample(move)
            move.action = self._action, 0
            self._answered_at = time.perf_counter()

    def abandon(self, episodes: Iterable[RemoteEpisode]) -> None:
        if any(episode is self._watched for episode in episodes):
            self._watched = None

    def _note(self, move: Move) -> None:
        self._waits.append(time.perf_counter() - self._answered_at)
        self._rewards.append(move.reward if move.asks else math.nan)
        self._terminates |= move.kind == pb.STEP_KIND_TERMINATED
        if not move.asks:
            self._first_length = min(self._first_length, len(self._waits))
            self._watched = None

    def _sample(self, move: Move) -> Parts:
        """Returns a batch of one action, which obeys any mask."""
        action = {name: np.array([leaf.sample()]) for name, leaf in self._leaves.items()}
        mask = move.observation.get(MASK)
        for name, leaf in self._leaves.items():
            if mask is None or not is_choice(leaf):
                continue
            starts, counts = value_range(leaf)
            *masks, mask = np.split(mask, counts.cumsum())
            choices = [self._random.choice(np.flatnonzero(legal)) for legal in masks]
            action[name] = (starts + np.reshape(choices, shape_of(leaf)))[None]
        return action
