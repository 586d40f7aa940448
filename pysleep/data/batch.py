"""A batch of windows, as it travels from the cache to the loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """B windows of T epochs. Samples stay in half precision until they reach the device."""

    samples: dict[str, Tensor]  # (B, T, samples per epoch)
    affine: dict[str, Tensor]  # (B, T, 2): the normaliser's gain and offset
    valid: dict[str, Tensor]  # (B, T)
    person: Tensor  # (B,) codes
    site: Tensor  # (B,) codes, -1 where unknown
    sex: Tensor  # (B,) codes, -1 where unknown
    age: Tensor  # (B,) years, NaN where unknown
    night: Tensor  # (B,) rows of the prepared cohort
    start: Tensor  # (B,) each window's first epoch in its night

    def normalised(self) -> dict[str, Tensor]:
        """Zeros where invalid, so that no shift in time can carry those samples into a valid epoch."""
        scaling = {name: affine * self.valid[name].unsqueeze(-1) for name, affine in self.affine.items()}
        return {name: apply_affine(samples, scaling[name]) for name, samples in self.samples.items()}

    def map(self, function: Callable[[Tensor], Any]) -> "Batch":
        fields: list[Any] = [
            {name: function(tensor) for name, tensor in field.items()} if isinstance(field, dict) else function(field)
            for field in self
        ]
        return Batch(*fields)


def apply_affine(samples: Tensor, affine: Tensor) -> Tensor:
    return affine[..., 1:].addcmul(samples, affine[..., :1])
