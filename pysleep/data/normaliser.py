"""One normaliser in two modes, the whole night and the night so far, both from per-epoch statistics."""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from pysleep.io.leads import signal_of
from pysleep.io.modality import Modality, Scale, signals_of
from pysleep.io.recordings.edf import Epochs

# For each scale: which quantile of the epochs' spreads is typical, and of how many of the latest valid epochs.
_QUANTILES = {"quiet": (0.25, 240), "local": (0.5, 240), "spread": (0.5, 960)}
_LARGEST_HALF = 2.0**15


@dataclass(frozen=True)
class Track:
    """One signal of one night, before normalisation: physical = samples * scale + mean."""

    samples: np.ndarray  # (epochs, samples) float32, or float16 from the cache; zeros where invalid
    scale: float
    valid: np.ndarray  # (epochs,) bool
    mean: np.ndarray  # (epochs,)
    spread: np.ndarray  # (epochs,) standard deviation
    typical: np.ndarray  # (2, epochs) the spread to divide by: [0] knowing the whole night, [1] the night so far
    level: tuple[float, float] | None = None  # or the centre and width of a signal that keeps its level

    def __getitem__(self, epochs: slice) -> "Track":
        """A window of the night, as views. It normalises as it does within the whole night."""
        return Track(
            self.samples[epochs],
            self.scale,
            self.valid[epochs],
            self.mean[epochs],
            self.spread[epochs],
            self.typical[:, epochs],
            self.level,
        )


def make_tracks(read: Epochs, modalities: Iterable[Modality]) -> dict[str, Track]:
    """The tracks of what `read_signals` gave, whose memory they take over."""
    signals = signals_of(modalities)
    return {
        lead: make_track(read.signals[lead], read.valid[lead], signals[signal_of(lead)].scale, overwrite=True)
        for lead in sorted(read.signals)
    }


def make_track(epochs: np.ndarray, valid: np.ndarray, scale: Scale | None = "local", overwrite: bool = False) -> Track:
    """Centre physical epochs and measure them. `overwrite` reuses the memory of `epochs`, which is quicker."""
    samples, mean, spread = _centre(epochs, valid, overwrite)
    typical = np.empty((2, len(valid)), np.float32)
    typical[0] = whole_night = float(np.median(spread[valid])) if valid.any() else 0.0
    trailing = _TrailingQuantile(scale)
    typical[1] = trailing.push(spread, valid)
    if (
        scale in ("quiet", "local") and valid.any()
    ):  # the same window, centred on each epoch as far as the night's ends allow
        ends = (np.cumsum(valid) + trailing.epochs // 2).clip(trailing.epochs).clip(max=valid.sum())
        typical[0] = typical[1, valid][ends - 1]

    # No sample exceeds spread * sqrt(n), so half precision cannot overflow. A power of two divides exactly.
    peak = float(spread.max(initial=0)) * math.sqrt(samples.shape[1])
    unit = 2.0 ** math.frexp(max(whole_night, peak / _LARGEST_HALF))[1]
    samples *= np.float32(1 / unit)
    return Track(samples, unit, valid, mean, spread, typical, scale if isinstance(scale, tuple) else None)


def any_valid(leads: Iterable[Track]) -> np.ndarray:
    return reduce(np.logical_or, (track.valid for track in leads))


def affine(track: Track, live: bool) -> tuple[np.ndarray, np.ndarray]:
    """Gain and offset per epoch: normalised = samples * gain + offset. Both are zero where invalid."""
    gain, offset = _physical_affine(track.level, track.valid, track.mean, track.typical[int(live)])
    return gain * np.float32(track.scale), offset


class LiveNormaliser:
    """Normalises epochs as they arrive, exactly as `affine(live=True)` does for a whole track."""

    def __init__(self, scale: Scale | None) -> None:
        self._level = scale if isinstance(scale, tuple) else None
        self._typical = _TrailingQuantile(scale)

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> np.ndarray:
        samples, mean, spread = _centre(epochs, valid, overwrite=False)
        gain, offset = _physical_affine(self._level, valid, mean, self._typical.push(spread, valid))
        samples *= gain[:, None]
        samples += offset[:, None]
        return samples


def _centre(epochs: np.ndarray, valid: np.ndarray, overwrite: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each epoch less its mean, the means and the spreads; all zeros where invalid."""
    epochs = np.ascontiguousarray(epochs, np.float32)
    length = np.float32(epochs.shape[1])
    # einsum is vectorised, and unlike a matrix product gives each row the same sum however many rows there are.
    mean = np.where(valid, np.einsum("es->e", epochs) / length, np.float32(0))
    samples = np.subtract(epochs, mean[:, None], out=epochs if overwrite else None)
    samples[~valid] = 0
    return samples, mean, np.sqrt(np.einsum("es,es->e", samples, samples) / length)


def _physical_affine(
    level: tuple[float, float] | None, valid: np.ndarray, mean: np.ndarray, typical: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gain, offset = np.zeros((2, len(valid)), np.float32)
    if level:
        centre, width = level
        np.copyto(gain, 1 / width, where=valid)
        np.divide(mean - centre, width, out=offset, where=valid)
    else:
        np.divide(1, typical, out=gain, where=valid & (typical > 0))
    return gain, offset


class _TrailingQuantile:
    def __init__(self, scale: Scale | None) -> None:
        self._quantile, self.epochs = _QUANTILES[scale if isinstance(scale, str) else "spread"]
        self._by_age: deque[float] = deque()
        self._by_size: list[float] = []

    def push(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The quantile of the latest valid values after each of `values`; zero before the first."""
        by_age, by_size, quantiles = self._by_age, self._by_size, []
        for value, counts in zip(values.tolist(), valid.tolist(), strict=True):
            if counts:
                by_age.append(value)
                insort(by_size, value)
                if len(by_age) > self.epochs:
                    del by_size[bisect_left(by_size, by_age.popleft())]
            place = self._quantile * (len(by_size) - 1)
            quantiles.append((by_size[int(place)] + by_size[math.ceil(place)]) / 2 if by_size else 0.0)
        return np.array(quantiles, np.float32)
