"""Says why a run isn't learning, from its logs.

A healthy run can show almost any single symptom: a solved task has a low entropy, and a critic with
nothing left to explain. So most symptoms count only in a run whose return has not risen.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pronk.analysis.history import History
from pronk.errors import PronkError
from pronk.runs.summary import RATING, format_return, summarize

_STEPS_WITHOUT_EPISODE = 2000
_FEW_EPISODES = 10
_LARGE_KL, _LARGE_RATE, _SMALL_RATE = 0.5, 0.01, 2e-5
_FEW_UPDATES = 200
_COLLAPSED_FRACTION = 0.05
_COLLAPSED_BOX = -3.0
"""The entropy of one number with a deviation of about 0.01."""
_LOST_CRITIC = -0.5
_NOTABLE_RATING = 100
_MANY_DROPPED, _HIGH_LAG = 0.2, 30


class Finding(NamedTuple):
    name: str
    problem: str
    advice: str


class Diagnosis(NamedTuple):
    summary: str
    findings: list[Finding]
    notes: list[str]
    """What could not be checked."""

    def as_text(self) -> str:
        lines = [f"{x.problem}\n  {x.advice}" for x in self.findings] or ["Nothing looks wrong."]
        return "\n".join([self.summary, *lines, *self.notes])

    def as_data(self) -> dict[str, Any]:
        return self._asdict() | {"findings": [finding._asdict() for finding in self.findings]}


def diagnose_run(history: History, *, may_play: bool) -> Diagnosis:
    """The likeliest cause comes first. With `may_play`, it may make the run's environment."""
    last = history.last
    summary = summarize({key: history[key].values[-1] for key in last if len(history[key].values)})
    if history.has_reached_goal:
        return Diagnosis(f"{summary}: it reached its goal.", [], [])
    if history.settings.get("self_play.enabled"):
        return Diagnosis(summary, [*_in_self_play(history)], [])
    if findings := [*_without_signal(history)][:1]:
        return Diagnosis(summary, findings, [])
    findings, notes = [*_unstable(history), *_stale(history)], []
    if may_play and not findings and history.settings.get("model.core") in ("none", None):
        try:
            findings += _without_memory(history.run)
        except PronkError as error:
            notes.append(f"Whether the task needs memory was not tested: {error}")
    if not (findings or history.has_improved):
        if history.has_enough_episodes:
            findings.append(_flat(history))
        else:
            notes.append("Too few episodes have ended to say whether the return is rising.")
    return Diagnosis(summary, findings, notes)


def _in_self_play(history: History) -> Iterator[Finding]:
    """The mean return says nothing here, so the rating shows whether the policy has improved."""
    ratings = history[RATING].values
    if not len(ratings) or ratings[-1] > max(_NOTABLE_RATING, ratings.max() / 2):
        return
    yield from (*_unstable(history), *_stale(history))
    if ratings.max() > 2 * _NOTABLE_RATING:
        yield Finding(
            "fallen_rating",
            f"The rating rose to {ratings.max():,.0f}, and has fallen to {ratings[-1]:,.0f}.",
            "Use --checkpoint best, and lower algo.lr or self_play.mirror_share.",
        )
        return
    yield Finding(
        "flat_rating",
        f"The rating has not clearly risen: it is {ratings[-1]:,.0f}.",
        "Train for longer, or check that each agent's observation shows which side it is on.",
    )


def _without_signal(history: History) -> Iterator[Finding]:
    steps, returns = history.last["env_steps"], history.returns
    if history.last.get("episodes") == 0 and steps >= _STEPS_WITHOUT_EPISODE:
        yield Finding(
            "no_episode_ends",
            f"No episode has ended in {steps:,} steps, so there is no return to judge by.",
            "If episodes are just long, train for longer. Otherwise add a time limit: "
            "'env.wrappers=[{name: gymnasium.wrappers:TimeLimit, max_episode_steps: 1000}]'.",
        )
    if history.last.get("updates") == 0:
        yield Finding(
            "no_update",
            f"The run has made no update in {steps:,} steps.",
            "Train for longer, or lower algo.batch_steps or algo.replay_start_steps.",
        )
    lowest, highest = history["return_min"].values, history["return_max"].values
    if len(returns) >= _FEW_EPISODES and len({*returns, *lowest, *highest}) == 1:
        same = "No reward has ever been seen" if not returns[0] else "The reward has never differed"
        yield Finding(
            "no_reward",
            f"{same}: every episode has a return of {returns[0]:g}, so nothing can be learned.",
            "Check that the environment gives its reward. If that is rare, explore more with "
            "algo.name=ppo algo.novelty_weight=0.3, or begin with an easier env.curriculum.",
        )


def _unstable(history: History) -> Iterator[Finding]:
    has_fallen = history.has_fallen
    is_stuck = has_fallen or history.is_far_from_goal or not history.has_improved
    rate, kl, entropy = history["lr"].highest(), history["kl"], history["entropy"]
    # The slightest update changes a policy with hardly any noise by a large KL divergence.
    began_collapsed = _is_collapsed(history, entropy.highest())
    is_kl_large = kl.late() > _LARGE_KL or (is_stuck and kl.highest() > _LARGE_KL)
    if (is_kl_large and not began_collapsed) or (is_stuck and rate > _LARGE_RATE):
        sign = f", and the policy's KL divergence has reached {kl.highest():.2g}" * is_kl_large
        yield Finding(
            "rate_too_high",
            f"The learning rate looks too high: it is {rate:g}{sign}.",
            f"Try algo.lr={min(rate / 5, 1e-3):.1g}.",
        )
    # A solved task may have a low entropy too, but its critic is then no worse than a constant,
    # unless every episode gets the best return and so leaves no variance to explain.
    is_perfect = history["return_mean"].late() >= history["return_max"].highest()
    is_critic_lost = history["explained_variance"].late() < _LOST_CRITIC and not is_perfect
    if (is_stuck or is_critic_lost) and _is_collapsed(history, entropy.late()):
        also = ", or model.initial_log_std" * (entropy.late() < 0)
        yield Finding(
            "collapsed_entropy",
            f"The entropy has collapsed to {entropy.late():.2g}, so the policy has stopped "
            "exploring before it has learned.",
            f"Raise algo.entropy_weight to 0.01 or three times what it is{also}.",
        )
    if has_fallen:
        _, peak, end = (format_return(x.mean()) for x in history.samples())
        yield Finding(
            "return_fell",
            f"The return rose to {peak}, and then fell to {end}.",
            "Go back with --resume-from best, and lower algo.lr to a third.",
        )


def _is_collapsed(history: History, entropy: float) -> bool:
    """A choice's entropy ends near 0. That of Box actions has no floor, and SAC holds its own."""
    if history.settings.get("algo.name") == "sac" or not len(values := history["entropy"].values):
        return False
    if values.min() < 0:
        return entropy < _COLLAPSED_BOX
    return bool(entropy < _COLLAPSED_FRACTION * max(values.max(), 1))


def _stale(history: History) -> Iterator[Finding]:
    dropped = history["dropped_stale_steps"].highest() / max(1, history.last["env_steps"])
    if dropped > _MANY_DROPPED:
        yield Finding(
            "dropped_steps",
            f"{dropped:.0%} of the steps came too late to be trained on.",
            "Raise algo.drop_lag, or remove the slowest actors.",
        )
    lag = history["policy_lag_mean"].late()
    if lag > _HIGH_LAG and len(history["kl"].values) and not history.has_improved:
        yield Finding(
            "high_lag",
            f"The actors' weights are {lag:.0f} batches old, and the return has not risen.",
            "Set a lower algo.max_lag, or raise algo.batch_steps.",
        )


def _without_memory(run: str) -> Iterator[Finding]:
    from pronk.analysis.hidden_state import log_of_play
    from pronk.envs.hidden_state import gain_from_history

    # Advice costs nothing if it is wrong, so it needs less evidence than a recipe does.
    if found := gain_from_history(log_of_play(run), least=0.7):
        yield Finding(
            "needs_memory",
            f"The task seems to need memory: earlier steps explain {found.fraction:.0%} of what "
            f"the present observation doesn't about the next {found.subject}.",
            "Try model.core=lstm, or 'connectors.observations=[frame_stack]'.",
        )


def _flat(history: History) -> Finding:
    first, _, latest = (format_return(x.mean()) for x in history.samples())
    problem = f"The return has not clearly risen: it went from {first} to {latest}."
    rate, updates = history["lr"].highest(), history["updates"].highest()
    if rate < _SMALL_RATE:
        return Finding("rate_too_low", problem, f"A rate of {rate:g} is low; try algo.lr=5e-4.")
    if updates < _FEW_UPDATES:
        return Finding(
            "too_short", problem, f"It has made {updates:.0f} updates; raise stop.steps."
        )
    if history["explained_variance"].late() < 0:
        advice = (
            "The critic explains nothing; try model.normalize_values=true, or lower algo.gamma."
        )
        return Finding("poor_critic", problem, advice)
    return Finding("no_progress", problem, "Train for longer, or sweep algo.lr and algo.gamma.")
