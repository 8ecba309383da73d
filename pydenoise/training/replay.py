"""A training step as a CUDA graph. Launching its small kernels would take longer than they run."""

from collections.abc import Callable

import torch

from pydenoise.training.data import Batch

_REHEARSALS = 3  # cuDNN and cuBLAS set themselves up in these, which a graph cannot record


class Replayed:
    """Calls `step` on batches of one shape. It must read no value on the host."""

    def __init__(self, step: Callable[[Batch], None], device: str) -> None:
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def __call__(self, batch: Batch) -> None:
        self._calls += 1
        caller = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(caller)
        with torch.cuda.stream(self._stream):
            if self._calls <= _REHEARSALS:
                self._step(batch)
            else:
                self._replay(batch)
        caller.wait_stream(self._stream)

    def _replay(self, batch: Batch) -> None:
        if self._calls == _REHEARSALS + 1:
            self._batch = Batch(*(tensor.clone() for tensor in batch))
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._step(self._batch)
        for recorded, tensor in zip(self._batch, batch, strict=True):
            recorded.copy_(tensor)
        self._graph.replay()
