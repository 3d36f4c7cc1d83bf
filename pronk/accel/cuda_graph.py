"""Records a function of tensors as a CUDA graph, and replays it."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from pronk.accel.nodes import UntraceableError
from pronk.accel.private import stop_allocating_to
from pronk.data.trees import map_leaves

_WARM_UP_CALLS = 3


class CudaGraph:
    """The first few calls run on the graph's stream, so that cuDNN can choose its kernels."""

    def __init__(self, function: Callable[[], Any], buffers: Sequence[Tensor]) -> None:
        self._function = function
        self._buffers = buffers
        self._stream = _recording_stream(torch.cuda.current_device())
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0
        self.is_ready = False

    def run(self, tensors: Sequence[Tensor]) -> tuple[Any]:
        for buffer, tensor in zip(self._buffers, tensors, strict=True):
            buffer.copy_(tensor, non_blocking=True)
        self._calls += 1
        if self._calls <= _WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if not self.is_ready:
                self._record()
            self._graph.replay()
        return (map_leaves(torch.clone, self._result, Tensor),)

    def _record(self) -> None:
        pool = torch.cuda.graph_pool_handle()
        try:
            with self._recording(self._graph, pool):
                self._result = self._function()
        except RuntimeError as error:
            self._recover(pool)
            raise UntraceableError(f"CUDA can't capture it: {error}") from error
        self.is_ready = True

    def _recover(self, pool: Any) -> None:
        """After a failure, torch's allocator and random generator would stay in the recording."""
        stop_allocating_to(pool)
        empty = torch.cuda.CUDAGraph()
        with warnings.catch_warnings(action="ignore"), self._recording(empty, None):
            pass

    @contextmanager
    def _recording(self, graph: torch.cuda.CUDAGraph, pool: Any) -> Iterator[None]:
        # Other threads go on copying batches and weights, which the default mode would forbid.
        recording = torch.cuda.graph(graph, pool, self._stream, "thread_local")
        was_collecting = gc.isenabled()
        gc.disable()  # Destroying an older graph would invalidate the recording.
        try:
            with torch.cuda.stream(torch.cuda.current_stream()), recording:
                yield
        finally:
            if was_collecting:
                gc.enable()


@cache
def _recording_stream(device: int) -> torch.cuda.Stream:
    """All graphs share one, since torch has only 32 and would reuse another thread's."""
    return torch.cuda.Stream(device)
