"""A graph is used only if it repeats what torch computed."""

import numpy as np
import pytest
import torch

from pronk.accel.nodes import UntraceableError
from pronk.accel.onnx_model import checked_session, graph_of
from pronk.accel.tracer import Tracer

ILLEGAL = -1e9


def check(in_graph, in_torch):
    """Checks a graph that gives `in_graph`, against a trace in which torch gave `in_torch`."""
    given = torch.from_numpy(in_graph)
    trace = Tracer({"x": given}, has_state=False)
    trace.run(lambda: {"y": given.clone()})
    trace.examples["y"] = in_torch
    checked_session(graph_of(trace, ()), trace)


def values(first=1.0):
    """10,000 elements, of which some are masked logits."""
    array = np.random.default_rng(0).standard_normal(10_000, np.float32)
    array[1::100] = ILLEGAL
    array[0] = first
    return array


@pytest.mark.parametrize(
    ("in_graph", "in_torch"),
    [
        (-0.5, 0.5),
        (0.0, 1.0),
        (np.nan, 1.0),
        (np.inf, 1.0),
        (1.0, np.nan),
        (1.0, np.inf),
        (-np.inf, np.inf),
        (np.nan, np.inf),
        (0.0, ILLEGAL),
    ],
)
def test_one_wrong_element_is_noticed(in_graph, in_torch):
    with pytest.raises(UntraceableError, match="differ in y"):
        check(values(in_graph), values(in_torch))


def test_a_small_error_in_every_element_is_noticed_beside_masked_logits():
    wrong = np.where(values() == ILLEGAL, values(), 1.05 * values())
    with pytest.raises(UntraceableError, match="differ in y"):
        check(wrong, values())


@pytest.mark.parametrize("first", [1.0, 0.0, np.nan, np.inf, -np.inf])
def test_rounding_and_equal_special_values_pass(first):
    check(values(first) * np.float32(1.0001) + np.float32(1e-6), values(first))


def test_a_sum_that_cancels_and_one_samples_share_of_a_gradient_pass():
    check(np.float32([3e-6]), np.float32([-1e-7]))
    check(values(0.1), values(-0.1))
