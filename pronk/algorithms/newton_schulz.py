"""The orthogonalisation that the Muon optimizer applies to each step."""

from collections.abc import Callable

import torch
from torch import Tensor

_NEWTON_SCHULZ_STEPS = 5


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves a matrix's singular values to near 1, by Newton-Schulz iteration.

    The quintic's coefficients are those published with Muon (Jordan et al. 2024).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if matrix.shape[1] > 2 * len(matrix) and matrix.dtype == torch.float32:
        # Iterating on the small Gram matrix is much cheaper, but bfloat16 is too coarse for it.
        gram, product = matrix @ matrix.T, torch.eye(len(matrix), device=matrix.device)
        for _ in range(_NEWTON_SCHULZ_STEPS):
            apply = _newton_schulz_step(gram)
            gram, product = apply(apply(gram).T), apply(product)
        return product @ matrix
    for _ in range(_NEWTON_SCHULZ_STEPS):
        matrix = _newton_schulz_step(matrix @ matrix.T)(matrix)
    return matrix


def _newton_schulz_step(gram: Tensor) -> Callable[[Tensor], Tensor]:
    """Returns the linear map that one iteration applies to a matrix M, given `gram` = M @ M.T."""
    polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    return lambda x: torch.addmm(x, polynomial, x, beta=3.4445)
