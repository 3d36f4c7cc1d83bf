import math

import pytest
import torch

import pronk


def trajectory(steps, width=3, end_rate=0.2):
    def noise():
        return torch.randn(steps, width, dtype=torch.float64)

    terminated, truncated = torch.rand(2, steps, width) < end_rate / 2
    values, ends = noise(), terminated | truncated
    return {
        "log_rhos": noise(),
        "rewards": noise(),
        "values": values,
        "next_values": torch.where(ends, noise(), torch.cat([values[1:], noise()[:1]])),
        "discounts": 0.9 * (~terminated).double(),
        "episode_ends": ends,
    }


def by_the_paper(x, b, lambda_, clip_rho, clip_pg_rho, clip_c):
    """Equation 1 term by term, for column b, with each sum stopped at the end of its episode."""
    log_rho, r, v, v_next, gamma, end = (column[:, b].tolist() for column in x.values())
    rho, steps = [math.exp(y) for y in log_rho], len(r)
    targets = []
    for s in range(steps):
        total = v[s]
        for t in range(s, steps):
            trace = math.prod(gamma[i] * lambda_ * min(clip_c, rho[i]) for i in range(s, t))
            total += trace * min(clip_rho, rho[t]) * (r[t] + gamma[t] * v_next[t] - v[t])
            if end[t]:
                break
        targets.append(total)
    advantages = []
    for s in range(steps):
        later = v_next[s]
        if s + 1 < steps and not end[s]:
            later = lambda_ * targets[s + 1] + (1 - lambda_) * v[s + 1]
        advantages.append(min(clip_pg_rho, rho[s]) * (r[s] + gamma[s] * later - v[s]))
    return targets, advantages


@pytest.mark.parametrize("steps", [1, 2, 3, 5, 8, 13, 33])
@pytest.mark.parametrize("settings", [(1, 1, 1, 1), (1, 2.0, 0.7, 1.3), (0.8, 0.6, 3.0, 1.5)])
def test_vtrace_equals_the_papers_explicit_sum(steps, settings):
    x = trajectory(steps, end_rate=0.1)
    names = ("lambda_", "clip_rho", "clip_pg_rho", "clip_c")
    targets, advantages = pronk.returns.vtrace(**x, **dict(zip(names, settings, strict=True)))
    for b in range(3):
        expected_targets, expected_advantages = by_the_paper(x, b, *settings)
        assert targets[:, b].tolist() == pytest.approx(expected_targets, abs=1e-10)
        assert advantages[:, b].tolist() == pytest.approx(expected_advantages, abs=1e-10)


def test_on_policy_advantages_are_gae():
    x = trajectory(12) | {"log_rhos": torch.zeros(12, 3)}
    errors = x["rewards"] + x["discounts"] * x["next_values"] - x["values"]
    gae = torch.zeros(13, 3, dtype=torch.float64)
    for t in reversed(range(12)):
        gae[t] = errors[t] + 0.9 * 0.7 * ~x["episode_ends"][t] * gae[t + 1]
    torch.testing.assert_close(pronk.returns.vtrace(**x, lambda_=0.7).advantages, gae[:-1])


def test_results_carry_no_gradient_and_inputs_are_untouched():
    x = trajectory(6)
    before = {name: column.clone() for name, column in x.items()}
    x["values"].requires_grad_()
    assert not any(result.requires_grad for result in pronk.returns.vtrace(**x))
    torch.testing.assert_close(x, before)


def test_a_shape_that_would_broadcast_is_refused_by_name():
    with pytest.raises(ValueError, match=r"rewards \[4, 1\]"):
        pronk.returns.vtrace(**trajectory(4) | {"rewards": torch.zeros(4, 1)})
