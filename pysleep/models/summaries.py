"""Fixed spectral and level summaries of an epoch and its surroundings. Nothing here is learned."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from pysleep.io.clock import EPOCH_SECONDS

FAST_BANDS_HZ = (0.4, 1, 2, 4, 8, 10, 12, 15, 20, 30, 45)
SLOW_BANDS_PER_EPOCH = (1, 2, 3, 4, 6, 8, 11, 15, 22, 35, 60)
BANDS = len(FAST_BANDS_HZ) - 1
# The course of an epoch: its level, or for an oscillation its log amplitude, every two seconds.
COURSE = 15
EPOCH_WIDTH = BANDS + COURSE

# Cycles of the course in RHYTHM_EPOCHS: periods from 150 s to 5 s, where apneas and arousals recur.
RHYTHM_EPOCHS = 5
RHYTHM_BANDS = (1, 2, 3, 4, 6, 9, 15, 30)
SWING_STEPS = 10  # of the course: 20 s
SMOOTHING_EPOCHS = (1.5, 8.0)
TIMING_WIDTH = 3 * 6
RHYTHM_WIDTH = 2 * (len(RHYTHM_BANDS) - 1)
CONTEXT_WIDTH = (2 * BANDS + 8) * (1 + len(SMOOTHING_EPOCHS)) + TIMING_WIDTH + RHYTHM_WIDTH


class Parts(NamedTuple):
    """Each is (B, T, figures)."""

    spectrum: Tensor  # log band powers
    shape: Tensor  # the same, as shares of their sum
    level: Tensor
    movement: Tensor  # the spread of the course, and its largest falls and rises
    timing: Tensor  # of those, in this epoch and its two neighbours
    rhythm: Tensor
    around: Tensor  # the course over RHYTHM_EPOCHS, less its mean


def summarise_epochs(samples: Tensor, fast: bool, has_level: bool) -> tuple[Tensor, Tensor]:
    """(..., samples) to (..., EPOCH_WIDTH): log band powers, then the course. And each segment's log band powers."""
    rate = samples.shape[-1] // EPOCH_SECONDS
    if fast:
        segments = samples.unfold(-1, 4 * rate, 2 * rate) * torch.hann_window(4 * rate, device=samples.device)
        spectra = (_band_power(segments, [round(4 * hz) for hz in FAST_BANDS_HZ]) + 1e-6).log()
    else:
        spectra = (_band_power(samples, SLOW_BANDS_PER_EPOCH) + 1e-4).log().unsqueeze(-2)
    steps = samples.unflatten(-1, (COURSE, -1))
    course = steps.mean(-1) if has_level else (steps.square().mean(-1) + 1e-3).log() / 2
    return torch.cat([spectra.mean(-2) / 2 + 3, course], -1), spectra


def describe(epochs: Tensor, valid: Tensor) -> Parts:
    """From (B, T, EPOCH_WIDTH). Invalid epochs are no part of any figure."""
    spectrum, course = epochs.split([BANDS, COURSE], -1)
    level = course.mean(-1, keepdim=True)
    around, known = neighbourhood(course, valid)
    swings = _swings(around, known)
    spread = ((course - level).square().mean(-1, keepdim=True) + 0.01).log() / 2 + 1
    return Parts(
        spectrum=spectrum,
        shape=spectrum - (2 * spectrum).logsumexp(-1, keepdim=True) / 2 + 1,
        level=level,
        movement=torch.cat([spread, (swings[:, :, 1] + 0.2).log()], -1),
        timing=swings.flatten(2) / (swings.flatten(2).mean(-1, keepdim=True) + 0.15) - 1,
        rhythm=_rhythm(around, known),
        around=around,
    )


def summarise_context(epochs: Tensor, valid: Tensor) -> Tensor:
    """(B, T, EPOCH_WIDTH) to (B, T, CONTEXT_WIDTH)."""
    parts = describe(epochs, valid)
    own = torch.cat([parts.spectrum, parts.shape, parts.level.asinh(), parts.movement], -1)
    return torch.cat([own, *(smooth(own, valid, width) for width in SMOOTHING_EPOCHS), parts.timing, parts.rhythm], -1)


def smooth(values: Tensor, valid: Tensor, width: float) -> Tensor:
    """A Gaussian mean over the valid epochs of (B, T, D) windows."""
    place = torch.arange(valid.shape[1], device=valid.device)
    closeness = -((place[:, None] - place) / width).square() / 2
    weights = closeness.clamp(min=-30).exp() * valid[:, None]
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-20) @ torch.where(valid.unsqueeze(-1), values, 0)


def neighbourhood(course: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The course over RHYTHM_EPOCHS about each epoch, less its mean and zero where unknown; and where it is known."""
    reach, steps = RHYTHM_EPOCHS // 2, course.shape[-1]
    known = F.pad(valid, (reach, reach)).unfold(1, RHYTHM_EPOCHS, 1).repeat_interleave(steps, -1)
    around = F.pad(course.flatten(1), (reach * steps,) * 2).unfold(1, RHYTHM_EPOCHS * steps, steps)
    mean = torch.where(known, around, 0).sum(-1, keepdim=True) / known.sum(-1, keepdim=True).clamp(min=1)
    return torch.where(known, around - mean, 0), known


def power_around(around: Tensor, known: Tensor) -> Tensor:
    """The spectrum of a `neighbourhood`, scaled up for what is unknown."""
    window = torch.hann_window(around.shape[-1], device=around.device)
    real, imaginary = torch.view_as_real(torch.fft.rfft(around * window, norm="forward")).square().unbind(-1)
    return (real + imaginary) / ((window.square() * known).mean(-1, keepdim=True) + 1e-6)


def _band_power(segments: Tensor, edges: Sequence[int]) -> Tensor:
    parts = torch.view_as_real(torch.fft.rfft(segments, norm="forward")).flatten(-2).square()
    return torch.stack([parts[..., 2 * low : 2 * high].sum(-1) for low, high in pairwise(edges)], -1)


def _swings(around: Tensor, known: Tensor) -> Tensor:
    """(B, T, 3, 6): the largest fall and rise within 20 s, by third, for the previous, this and the next epoch."""
    around, known = (each[:, :, None, COURSE - SWING_STEPS : 4 * COURSE] for each in (around, known))
    signed = torch.cat([around, -around], 2)
    peaks = signed - 1e4 * ~known
    for reach in (1, 2, 4, SWING_STEPS - 7):  # a running maximum by doubling, many times quicker than one by windows
        peaks = torch.maximum(peaks[..., :-reach], peaks[..., reach:])
    swings = (peaks - signed[..., SWING_STEPS:]) * known[..., SWING_STEPS:]
    return swings.unflatten(-1, (3, 3, -1)).amax(-1).transpose(2, 3).flatten(3)


def _rhythm(around: Tensor, known: Tensor) -> Tensor:
    spectrum = power_around(around, known)
    power = torch.stack([spectrum[..., low:high].sum(-1) for low, high in pairwise(RHYTHM_BANDS)], -1)
    return torch.cat([(power + 3e-5).log() / 2 + 3, 5 * power / (power.sum(-1, keepdim=True) + 3e-4) - 0.7], -1)
