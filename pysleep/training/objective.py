"""What the training loop asks of whatever it trains."""

from collections.abc import Hashable

from torch import nn

from pysleep.models.roformer import Layer


class Objective(nn.Module):
    """Anything that the training loop can train: `forward(batch)` gives named scalars, one of them "loss"."""

    @property
    def uses_kernels(self) -> bool:
        return any(isinstance(module, Layer) and module.spec.backend != "torch" for module in self.modules())

    @property
    def recomputes_layers(self) -> bool:
        return any(isinstance(module, Layer) and module.spec.checkpointing for module in self.modules())

    def begin_step(self, step: int) -> None:
        """Called before each optimiser step, for objectives that change as training goes on."""

    def replay_key(self) -> Hashable:
        """Anything but None promises that steps with an equal key launch the same kernels with the same constants,
        and never wait for the device. They are then replayed as a CUDA graph, and `forward` is no longer called."""
        return None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "replay_key" not in vars(cls):  # a parent cannot make that promise for code that it has not seen
            cls.replay_key = Objective.replay_key  # type: ignore[method-assign]
