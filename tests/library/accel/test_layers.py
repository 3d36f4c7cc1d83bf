import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pronk.accel.layers import Convolution, StepwiseLinear, WideLinear


def results(forward, layer, given):
    """The output, and the gradients of a loss that includes a gradient penalty."""
    output = forward(layer, given)
    (slope,) = torch.autograd.grad(output.tanh().mean(), given, create_graph=True)
    loss = output.square().mean() + slope.square().sum()
    return output, *torch.autograd.grad(loss, [given, *layer.parameters()])


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    ("kernel", "stride", "height", "width"),
    [(8, 4, 84, 84), (4, 2, 21, 20), (4, 2, 20, 21), (3, 2, 10, 10), (4, 4, 8, 4)],
)
def test_space_to_depth_changes_no_feature_or_gradient(kernel, stride, height, width, layout):
    layer = Convolution(3, 8, kernel, stride).to(memory_format=layout)
    images = torch.rand(2, 3, height, width).contiguous(memory_format=layout).requires_grad_()
    assert_close(*(results(kind.forward, layer, images) for kind in (Convolution, nn.Conv2d)))


@pytest.mark.parametrize("step", [1, 2])
def test_a_wide_layer_has_the_plain_ones_values_and_gradients(step):
    layer, given = WideLinear(600, 200), torch.randn(150, 600 * step)[:, ::step].requires_grad_()
    assert_close(*(results(kind.forward, layer, given) for kind in (WideLinear, nn.Linear)))
    totals = (kind.forward(layer, given).sum() for kind in (WideLinear, nn.Linear))
    assert_close(
        *(torch.autograd.grad(x, [given, layer.weight]) for x in totals), atol=1e-4, rtol=0
    )


def test_a_stepwise_layer_has_the_gradients_of_a_plain_one():
    torch.manual_seed(0)
    plain = nn.Linear(5, 5)
    first = torch.randn(3, 5, requires_grad=True)
    found = []
    for layer in plain, StepwiseLinear(plain.weight, plain.bias, steps=4, columns=3):
        states = [first]
        for _ in range(4):
            states.append(layer(states[-1]).tanh())
        loss = torch.stack(states).square().sum()
        found.append(torch.autograd.grad(loss, [first, plain.weight, plain.bias]))
    assert_close(*found)
