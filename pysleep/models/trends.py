"""Fixed summaries over minutes and hours, and levels relative to the night's own.

They are sums with weights that fall off exponentially. A file has both sides of each epoch. A stream has the past,
which it carries along in a few numbers.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

# In epochs. The last is "the night": eight hours, so that a recording of a week is not held to one level.
REACHES = (8.0, 32.0, 960.0)
SINCE_START = (30.0, 240.0)
_BLOCK = 32
_LEAST_VARIANCE = 0.02
_MOST_SPREADS = 4


@dataclass(frozen=True)
class Trends:
    """For features that end in a smoothed copy of some figures and then the figures, whose last ones are levels."""

    figures: int
    levels: int

    @property
    def added(self) -> int:
        return (len(REACHES) - 1) * self.figures + len(SINCE_START)

    @property
    def far_reaching(self) -> int:
        """How many features, at the end, depend on more of the night than the minutes about their epoch."""
        return self.added + 2 * self.levels

    def of_nights(self, features: Tensor, valid: Tensor, live: bool = False) -> Tensor:
        """(B, T, width) features from each night's first epoch on, to (B, T, width + added)."""
        terms = self._terms(features, valid)
        sums = _running_sums(terms)
        if not live:
            sums = sums + _running_sums(terms.flip(1)).flip(1) - terms.unsqueeze(2)
        return self._joined(features, sums, torch.arange(valid.shape[1], device=valid.device).expand_as(valid))

    def no_past(self, beds: int, device: torch.device) -> Tensor:
        return torch.zeros(beds, len(REACHES), self.figures + self.levels + 1, dtype=torch.float64, device=device)

    def of_beds(
        self, features: Tensor, valid: Tensor, past: Tensor, bed: Tensor, turn: Tensor, epoch: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`of_nights(live=True)` for rows that go on from their bed's `past` sums, and each row's own sums.

        `turn` counts a bed's rows from 0, and `epoch` is each row's place in its night.
        """
        weights = _decay(turn[:, None] - turn) * (bed[:, None] == bed)
        sums = (weights @ self._terms(features, valid)).transpose(0, 1) + _decay(turn + 1).T[..., None] * past[bed]
        return self._joined(features, sums, epoch), sums

    def _terms(self, features: Tensor, valid: Tensor) -> Tensor:
        figures = features[..., -self.figures :].double()  # a variance is a small difference of two such sums
        terms = torch.cat([figures, figures[..., -self.levels :].square(), torch.ones_like(figures[..., :1])], -1)
        return torch.where(valid.unsqueeze(-1), terms, 0)

    def _joined(self, features: Tensor, sums: Tensor, epoch: Tensor) -> Tensor:
        shapes = self.figures - self.levels
        means = sums[..., :-1] / sums[..., -1:].clamp(min=1e-9)
        usual, square = means[..., -1:, shapes:].chunk(2, -1)
        scale = (square - usual.square() + _LEAST_VARIANCE).rsqrt().float()
        near = features[..., -2 * self.figures :].unflatten(-1, (2, -1))
        every = torch.cat([near, means[..., :-1, : self.figures].float()], -2)
        levels = ((every[..., shapes:] - usual.float()) * scale).clamp(-_MOST_SPREADS, _MOST_SPREADS)
        since = torch.stack([(-epoch.clamp(min=0) / reach).exp() for reach in SINCE_START], -1)
        parts = features[..., : -2 * self.figures], every[..., :shapes].flatten(-2), levels.flatten(-2), since
        return torch.cat(parts, -1)


def _decay(age: Tensor) -> Tensor:
    """(reaches, ...): the weight of something this many epochs old, which is nothing if it is still to come."""
    return torch.stack([(-age.abs().double() / reach).clamp(min=-60).exp() * (age >= 0) for reach in REACHES])


def _running_sums(terms: Tensor) -> Tensor:
    """(B, T, K) to (B, T, reaches, K): within blocks of epochs, and then from block to block."""
    length = terms.shape[1]
    count = (length + _BLOCK - 1) // _BLOCK + 1  # never one, which an exported graph would take for a rule
    blocks = F.pad(terms, (0, 0, 0, count * _BLOCK - length)).unflatten(1, (count, _BLOCK))
    place, block = torch.arange(_BLOCK, device=terms.device), torch.arange(count, device=terms.device)
    within = _decay(place[:, None] - place)[:, None] @ blocks[:, None]  # (B, reaches, blocks, block, K)
    before = _decay(_BLOCK * (block[:, None] - block - 1)) @ within[..., -1, :]
    sums = within + _decay(place + 1)[:, None, :, None] * before.unsqueeze(-2)
    return sums.flatten(2, 3)[:, :, torch.arange(length, device=terms.device)].transpose(1, 2)
