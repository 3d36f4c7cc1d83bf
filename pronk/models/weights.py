"""A network's tensors, as they are copied, published, saved and loaded."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pronk.data.spaces import Array
from pronk.errors import InputError, RunError


def state_reader(module: nn.Module) -> Callable[[], dict[str, Tensor]]:
    """Returns a function that gives the module's current `state_dict`.

    A user's module may replace a buffer with a new tensor, so its state must be collected afresh
    each time. Pronk's own modules never do, which saves that work on every batch.
    """
    if any(map(_is_custom, module.modules())):
        return module.state_dict
    tensors = module.state_dict()
    return lambda: tensors


def users_buffers(module: nn.Module, prefix: str = "") -> set[str]:
    """Returns the names of the buffers in users' modules. These may hold infinities."""
    return {
        f"{prefix}{path}.{name}" if path else prefix + name
        for path, inner in module.named_modules(remove_duplicate=False)
        if not type(inner).__module__.startswith("pronk.")
        for name, _ in inner.named_buffers(recurse=False)
    }


def _is_custom(module: nn.Module) -> bool:
    return not type(module).__module__.startswith(("pronk.", "torch.nn."))


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns copies of `tensors`, on the same device, that further training won't change."""
    layout = torch.contiguous_format
    return {name: t.detach().clone(memory_format=layout) for name, t in tensors.items()}


def to_arrays(
    tensors: Mapping[str, Tensor], may_be_infinite: Collection[str] = ()
) -> dict[str, Array]:
    """Converts tensors to NumPy arrays, and raises RunError if one is not finite.

    Everything that is published or saved goes through here, so no NaN can leave the learner.
    """
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    for name, array in arrays.items():
        if np.isnan(array).any() if name in may_be_infinite else not np.isfinite(array).all():
            raise RunError(f"{name} is no longer finite; lower algo.lr, or scale the observations")
    return arrays


def halved(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Converts weight matrices and kernels to float16 where they fit. Statistics stay exact."""
    return {
        name: torch.from_numpy(x).half().numpy() if _can_halve(name, x) else x
        for name, x in arrays.items()
    }


def is_matrix(name: str, array: Array) -> bool:
    """Whether a tensor is a weight matrix or kernel in float32, and so may be rounded."""
    is_weight = name.rpartition(".")[2].startswith("weight")
    return is_weight and array.ndim > 1 and array.dtype == np.float32


def _can_halve(name: str, array: Array) -> bool:
    return is_matrix(name, array) and max(-array.min(), array.max()) < 2**15


@torch.no_grad()
def assign(tensors: Mapping[str, Tensor], arrays: Mapping[str, Array]) -> None:
    """Overwrites `tensors` in place, whatever their device and memory format."""
    if tensors.keys() != arrays.keys():
        raise ValueError(f"the names differ in {sorted(tensors.keys() ^ arrays.keys())}")
    for name, tensor in tensors.items():
        if tensor.shape != arrays[name].shape:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, not {arrays[name].shape}")
        tensor.copy_(torch.from_numpy(arrays[name]))


def assign_saved(tensors: Mapping[str, Tensor], arrays: Mapping[str, Array], name: str) -> None:
    """Like `assign`, but raises InputError if the checkpoint `name` doesn't fit the model."""
    try:
        assign(tensors, arrays)
    except ValueError as error:
        raise InputError(f"checkpoint {name} doesn't fit the model: {error}") from None
