import pytest
import torch
from torch.testing import assert_close

from pronk.algorithms.impala_config import ImpalaConfig
from pronk.algorithms.optimizer import Optimizer, orthogonalize


def changes(settings, make_reference, shape):
    """What five steps on the same gradients do, by our optimizer and by torch's."""
    start = torch.randn(shape)
    ours, theirs = start.clone(), start.flatten(1).clone().requires_grad_()
    if len(shape) == 4:
        ours = ours.contiguous(memory_format=torch.channels_last)
    optimizer = Optimizer(ImpalaConfig(**settings), {"w": ours}, torch.tensor(0.01), hidden=["w"])
    reference = make_reference([theirs])
    for gradient in torch.randn(5, *shape):
        ours.grad, theirs.grad = torch.empty_like(ours).copy_(gradient), gradient.flatten(1)
        optimizer.step()
        reference.step()
    return ours - start, theirs.detach().view(shape) - start


@pytest.mark.parametrize("shape", [(6, 10), (8, 3, 2, 2)])
class TestAgainstTorch:
    def test_adam(self, shape):
        settings = {"adam": {"beta1": 0.8, "beta2": 0.9, "eps": 1e-3}}
        assert_close(
            *changes(settings, lambda p: torch.optim.Adam(p, 0.01, (0.8, 0.9), 1e-3), shape)
        )

    def test_rmsprop(self, shape):
        settings = {"optimizer": "rmsprop", "rmsprop": {"decay": 0.9, "momentum": 0.5, "eps": 0.1}}
        assert_close(
            *changes(
                settings, lambda p: torch.optim.RMSprop(p, 0.01, 0.9, 0.1, momentum=0.5), shape
            )
        )

    def test_muon_to_within_the_rounding_of_bfloat16(self, shape):
        ours, theirs = changes(
            {"optimizer": "muon", "muon": {"lr_scale": 2}},
            lambda p: torch.optim.Muon(p, 0.02, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
            shape,
        )
        assert (ours - theirs).norm() < 0.05 * theirs.norm()


def test_muon_leaves_other_parameters_to_adam():
    parameters = {"hidden": torch.zeros(4, 4), "output": torch.zeros(4, 4)}
    for parameter in parameters.values():
        parameter.grad = torch.randn(4, 4)
    Optimizer(ImpalaConfig(optimizer="muon"), parameters, torch.tensor(0.1), ["hidden"]).step()
    adams_first_step = {name: -0.1 * p.grad.sign() for name, p in parameters.items()}
    assert_close(parameters["output"], adams_first_step["output"], atol=1e-3, rtol=0)
    assert not torch.allclose(parameters["hidden"], adams_first_step["hidden"], atol=1e-2)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_orthogonalizing_brings_singular_values_near_one(shape):
    values = torch.linalg.svdvals(orthogonalize(100 * torch.randn(shape)))
    assert 0.6 < values.min() < values.max() < 1.25


def error_of_orthogonalizing(matrix):
    exact = orthogonalize(matrix.double())
    return (orthogonalize(matrix) - exact).norm() / exact.norm()


@pytest.mark.parametrize("rank", [1, 3, 128])
def test_a_wide_matrix_of_any_rank_is_orthogonalized_as_in_float64(rank):
    assert error_of_orthogonalizing(torch.randn(128, rank) @ torch.randn(rank, 1568)) < 0.01


def test_a_matrix_of_full_rank_is_orthogonalized_nearly_as_well_in_bfloat16():
    assert error_of_orthogonalizing(torch.randn(32, 256).bfloat16()) < 0.1


@pytest.mark.parametrize("name", ["adam", "rmsprop", "muon"])
def test_the_values_own_layers_have_their_own_learning_rate(name):
    parameters, gradient = (
        {"policy": torch.zeros(4, 4), "value": torch.zeros(4, 4)},
        torch.randn(4, 4),
    )
    for parameter in parameters.values():
        parameter.grad = gradient
    config = ImpalaConfig(optimizer=name, value_lr_scale=3)
    Optimizer(config, parameters, torch.tensor(0.1), parameters, ["value"]).step()
    assert parameters["policy"].norm() > 0.1
    assert_close(parameters["value"], 3 * parameters["policy"])
