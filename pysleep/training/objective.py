"""What the training loop asks of whatever it trains."""

from torch import nn

from pysleep.models.roformer import Layer


class Objective(nn.Module):
    """Anything that the training loop can train: `forward(batch)` gives named scalars, one of them "loss"."""

    @property
    def uses_kernels(self) -> bool:
        return any(isinstance(module, Layer) and module.spec.backend != "torch" for module in self.modules())

    def begin_step(self, step: int) -> None:
        """Called before each optimiser step, for objectives that change as training goes on."""
