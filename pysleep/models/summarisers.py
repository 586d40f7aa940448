"""The two sets of fixed summaries that the hybrid recipe can have."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from pysleep.io.clock import EPOCH_SECONDS
from pysleep.models import summaries
from pysleep.models.summaries import BANDS, COURSE, EPOCH_WIDTH, RHYTHM_WIDTH, TIMING_WIDTH
from pysleep.models.trends import Trends

_TEXTURE = 10
_SHAPES = BANDS + 8 + RHYTHM_WIDTH + _TEXTURE
_LEVELS = BANDS + 1 + _TEXTURE
_SMOOTHING_EPOCHS = 2.0
_TRACE = 2 * EPOCH_SECONDS  # a slow signal's waveform, at 2 Hz
_BREATHING_HZ = (0.15, 0.25, 0.35, 0.5)
_COURSE_AROUND = 20  # steps of 6 s, from the epoch before to the second after: saturation follows breathing late


@dataclass(frozen=True)
class Summariser(ABC):
    fast: bool
    has_level: bool

    taught_width: ClassVar[int]
    feature_width: ClassVar[int]
    is_shown: ClassVar[bool]  # to the layers across epochs, which then lean on them and learn less
    trends: ClassVar[Trends | None] = None

    @property
    @abstractmethod
    def epoch_width(self) -> int: ...

    @abstractmethod
    def of_epochs(self, epochs: Tensor) -> Tensor:
        """(epochs, parts, samples) to (epochs, epoch_width)."""

    @abstractmethod
    def _in_context(self, epochs: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]: ...

    def taught(self, embeddings: Tensor, valid: Tensor) -> Tensor:
        """What pretraining predicts, from (B, T, E) embeddings that end in `of_epochs`."""
        return self._of_embeddings(embeddings, valid)[0]

    def features(self, embeddings: Tensor, valid: Tensor) -> Tensor:
        return self._of_embeddings(embeddings, valid)[1]

    def _of_embeddings(self, embeddings: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(embeddings.device.type, enabled=False):
            return self._in_context(embeddings[..., -self.epoch_width :].detach(), valid)


class Brief(Summariser):
    """What lies within about eight minutes, with levels as they are."""

    taught_width = feature_width = summaries.CONTEXT_WIDTH
    is_shown = True
    epoch_width = EPOCH_WIDTH

    def of_epochs(self, epochs: Tensor) -> Tensor:
        return summaries.summarise_epochs(epochs[:, 0], self.fast, self.has_level)[0]

    def _in_context(self, epochs: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        figures = summaries.summarise_context(epochs, valid)
        return figures, figures


class Full(Summariser):
    """Shapes, which carry over from person to person, and levels, which `Trends` makes relative to the night."""

    taught_width = _COURSE_AROUND + TIMING_WIDTH + _SHAPES
    is_shown = False
    feature_width = TIMING_WIDTH + 2 * (_SHAPES + _LEVELS)
    trends: ClassVar[Trends] = Trends(_SHAPES + _LEVELS, _LEVELS)

    @property
    def epoch_width(self) -> int:
        return EPOCH_WIDTH + (BANDS if self.fast else _TRACE)

    def of_epochs(self, epochs: Tensor) -> Tensor:
        samples = epochs[:, 0]
        for part in epochs.unbind(1)[1:]:  # the first part that is there
            samples = torch.where(samples.abs().amax(-1, keepdim=True) > 0, samples, part)
        summary, segments = summaries.summarise_epochs(samples, self.fast, self.has_level)
        if self.fast:  # how unsteady each band is: spindles, eye movements and arousals come and go
            return torch.cat([summary, (segments - segments.mean(-2, keepdim=True)).square().mean(-2).sqrt()], -1)
        each, half = (torch.arange(count, device=samples.device) for count in (samples.shape[-1], _TRACE))
        overlap = torch.minimum((each[:, None] + 1) * (_TRACE / len(each)), half + 1)
        overlap = overlap - torch.maximum(each[:, None] * (_TRACE / len(each)), half)
        return torch.cat([summary, samples @ overlap.clamp(min=0)], -1)

    def _in_context(self, epochs: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        parts = summaries.describe(epochs[..., :EPOCH_WIDTH], valid)
        detail = epochs[..., EPOCH_WIDTH:]
        texture = detail if self.fast else _texture(detail, valid)
        absolute = parts.level.asinh() * self.has_level
        shapes = torch.cat([parts.shape, absolute, parts.movement, parts.rhythm, texture], -1)
        figures = torch.cat([shapes, parts.spectrum, parts.level, texture], -1)
        course = parts.around[..., COURSE:].unflatten(-1, (_COURSE_AROUND, -1)).mean(-1)
        return (
            torch.cat([(4 * course).asinh(), parts.timing, shapes], -1),
            torch.cat([parts.timing, summaries.smooth(figures, valid, _SMOOTHING_EPOCHS), figures], -1),
        )


def _texture(trace: Tensor, valid: Tensor) -> Tensor:
    """A slow signal's steps and extremes in the epoch, and how strong and regular breathing is in it over 150 s."""
    steps = (trace[..., 2::2] - trace[..., :-2:2]).abs().add(0.01)
    centred = trace - trace.mean(-1, keepdim=True)
    sizes = [steps.mean(-1).log() / 2, steps.sqrt().mean(-1).log(), centred.amin(-1).asinh(), centred.amax(-1).asinh()]
    power = summaries.power_around(*summaries.neighbourhood(trace, valid)) + 2e-8
    edges = [round(hz * summaries.RHYTHM_EPOCHS * EPOCH_SECONDS) for hz in _BREATHING_HZ]
    bands = [power[..., low:high].sum(-1).add(1e-6).log() / 2 + 3 for low, high in pairwise(edges)]
    shares = F.normalize(power[..., edges[0] : edges[-1]], p=1, dim=-1)
    pace = torch.arange(shares.shape[-1], device=trace.device) / 12
    regularity = [(shares * shares.log()).sum(-1) + 3, 5 * shares.amax(-1), (shares * pace).sum(-1)]
    return torch.stack([*sizes, *bands, *regularity], -1)


SUMMARISERS: dict[str, type[Summariser]] = {"full": Full, "brief": Brief}
