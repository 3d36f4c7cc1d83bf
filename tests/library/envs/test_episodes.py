import numpy as np
import pytest

from pronk.envs.episodes import EpisodeStats


@pytest.mark.parametrize("steps", [1, 7, 60])
def test_it_agrees_with_counting_step_by_step(steps):
    random = np.random.default_rng(0)
    rewards = random.normal(size=(420, 5))
    valid = random.random((420, 5)) < 0.9
    finished = valid & (random.random((420, 5)) < 0.1)
    expected, running = [], np.zeros((5, 2))
    for t, n in np.argwhere(valid):
        running[n] += rewards[t, n], 1
        if finished[t, n]:
            expected.append((n, *running[n], rewards[t, n]))
            running[n] = 0

    episode_stats, found = EpisodeStats(5), []
    assert episode_stats.latest_return_mean is None
    for t in range(0, 420, steps):
        ended = episode_stats.add(
            *(column[t : t + steps] for column in (rewards, valid, finished, rewards))
        )
        found += zip(*ended, strict=True)
    assert np.array(found) == pytest.approx(np.array(expected))
    latest = {n: episode_return for n, episode_return, *_ in expected}
    assert episode_stats.latest_return_mean == pytest.approx(np.mean(list(latest.values())))
