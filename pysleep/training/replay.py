"""Replaying a step as a CUDA graph. A step is thousands of small kernels, which the host cannot launch fast enough."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from pysleep.data.batch import Batch
from pysleep.devices import own_stream

Step = Callable[[Sequence[Batch]], dict[str, Tensor]]
# A stage's first steps compile, plan and make the optimiser's state, none of which can be recorded.
PLAIN_STEPS = 2


class Replayer:
    """Holds one graph at a time, as each keeps the memory of a whole step."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.forget()

    def forget(self, key: Hashable = None) -> None:
        self._key, self._plain_steps = key, 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: Sequence[Batch] = ()
        self._outputs: dict[str, Tensor] = {}

    def run(self, step: Step, batches: Sequence[Batch], stage: Hashable) -> dict[str, Tensor]:
        """`step(batches)`, which must launch the same kernels whenever the stage and the shapes are the same."""
        key = stage, tuple((name, tensor.shape) for batch in batches for name, tensor in batch.samples.items())
        if key != self._key:
            self.forget(key)
        if self._plain_steps < PLAIN_STEPS:
            self._plain_steps += 1
            return step(batches)
        with torch.cuda.device(self.device):
            self._graph = self._graph or self._record(step, batches)
            torch._foreach_copy_(tree_leaves(self._inputs), tree_leaves(batches))
            self._graph.replay()
        return tree_map(torch.clone, self._outputs)

    def _record(self, step: Step, batches: Sequence[Batch]) -> torch.cuda.CUDAGraph:
        graph, self._inputs = torch.cuda.CUDAGraph(), tree_map(torch.empty_like, batches)
        # The loader's threads go on allocating and copying meanwhile.
        with torch.cuda.graph(graph, stream=own_stream(self.device, "recording"), capture_error_mode="thread_local"):
            self._outputs = step(self._inputs)
        return graph
