import logging

import pytest
import torch
from torch.testing import assert_close

from pronk.accel.captured import Captured
from pronk.accel.recording import known_false

CPU = torch.device("cpu")


def on_cpu(function):
    captured = Captured(function)
    captured.enable(CPU)
    return captured


def test_a_graph_sees_later_changes_to_the_tensors_that_it_uses_and_makes_its_own():
    scale, totals, calls = torch.tensor(2.0), torch.zeros(2, 3), []

    def accumulate(given):
        calls.append(None)
        totals[1].add_(given["x"] * scale)
        return totals.sum(), "name"

    captured = on_cpu(accumulate)
    first, name = captured({"x": torch.ones(3)})
    scale.fill_(10)
    second, _ = captured({"x": torch.arange(3.0)})
    assert (first.item(), second.item(), name) == (6, 36, "name")
    assert totals.tolist() == [[0, 0, 0], [2, 12, 22]]
    assert (len(calls), captured.replays) == (1, 2)


def test_a_graph_includes_the_backward_pass():
    weight = torch.tensor([1.0, -2.0], requires_grad=True)
    captured = on_cpu(lambda x: torch.autograd.grad((weight * x).tanh().sum(), weight)[0])
    for x in torch.randn(3, 2):
        assert_close(captured(x), x * (1 - (weight.detach() * x).tanh() ** 2))
    assert captured.replays == 3


def test_a_call_that_breaks_an_assumption_or_has_other_shapes_runs_once_in_torch():
    count = torch.zeros(())

    def capped(x):
        count.add_(1)
        return x + 0 if known_false(x > 5) else x.clamp(max=5)

    captured = on_cpu(capped)
    results = [captured(torch.tensor(x)).tolist() for x in ([1.0], [9.0], [2.0], [3.0, 4.0])]
    assert results == [[1], [5], [2], [3, 4]]
    assert (count.item(), captured.replays) == (4, 2)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (torch.lgamma, "aten.lgamma"),
        (torch.max, "aten.max.default"),
        (lambda x: x * x.sum().item(), "local_scalar"),
    ],
)
def test_what_cannot_be_traced_runs_in_torch(function, cause, caplog):
    captured = on_cpu(function)
    with caplog.at_level(logging.INFO):
        for x in torch.rand(2, 3):
            assert_close(captured(x), function(x))
    assert captured.replays == 0
    assert caplog.text.count(cause) == 1


def test_very_large_arguments_are_left_to_torch():
    captured = on_cpu(torch.sum)
    assert [captured(torch.ones(2**23 + 1)).item() for _ in range(2)] == [2**23 + 1] * 2
    assert captured.replays == 0
