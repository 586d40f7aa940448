"""The QRS complexes of ECG epochs: upright, at a common height, and zero wherever they cannot be read."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LOWEST_ECG_RATE = 64  # the band reaches 30 Hz
CONTEXT_SECONDS = 6  # before each epoch, for its first intervals

_QRS_SECONDS = 0.015  # the width of the wavelet that picks out complexes
_REFRACTORY_SECONDS = 0.2
_EDGE_SECONDS = 0.1  # a complex cut by a window's edge would be mistimed
_TILE = 64  # samples filtered by one row of a matrix product

# A window is judged in blocks long enough to hold a beat. Sizes are relative to the epoch's typical complex.
_BLOCK_SECONDS = 2
_CONTEXT_BLOCKS = CONTEXT_SECONDS // _BLOCK_SECONDS
_SMALLEST_BEAT, _ARTEFACT_HEIGHT = 0.2, 5.0
_NOISY_EPOCH, _NOISY_BLOCK = 0.17, 0.3  # median magnitudes; Gaussian noise alone gives about 0.26


class QrsBand:
    """A row for each epoch, after its context. No row depends on another.

    `heights` holds the rows end to end, with a margin of zeros around each. A place is an index into it.
    """

    def __init__(
        self, contexts: np.ndarray, has_context: np.ndarray, epochs: np.ndarray, valid: np.ndarray, rate: int
    ) -> None:
        self.rate, self._margin = rate, round(_REFRACTORY_SECONDS * rate)
        self._ecg = np.concatenate([np.where(has_context[:, None], contexts, epochs[:, :1]), epochs], axis=1)
        self._ecg[~valid] = 0
        filtered = _ricker_filter(self._ecg, rate)
        self._gains, self._starts = _judge(filtered, has_context, rate)

        rows = np.zeros((len(epochs), filtered.shape[1] + 2 * self._margin), np.float32)
        np.multiply(filtered, self._gains[:, None], out=rows[:, self._margin : -self._margin])
        for row in self._starts.nonzero()[0]:
            rows[row, : self._margin + self._starts[row]] = 0
        self.heights, self._width = rows.ravel(), rows.shape[1]

    def __len__(self) -> int:
        return len(self._ecg)

    def row_of(self, places: np.ndarray) -> np.ndarray:
        return places // self._width

    def readable_ecg(self, row: int) -> tuple[np.ndarray, int]:
        """A row's ECG, upright, and the place of its first sample."""
        start = self._starts[row]
        return self._gains[row] * self._ecg[row, start:], row * self._width + self._margin + start

    def local_maxima(self) -> np.ndarray:
        high = (self.heights > _SMALLEST_BEAT).nonzero()[0]
        heights = self.heights[high]
        return high[(heights > self.heights[high - 1]) & (heights >= self.heights[high + 1])]

    def complexes_near(self, places: np.ndarray) -> np.ndarray:
        """The highest point within a refractory period of each place, once each."""
        firsts = places - self._margin
        peaks = firsts + sliding_window_view(self.heights, 2 * self._margin)[firsts].argmax(axis=1)
        columns, edge = peaks % self._width - self._margin, _EDGE_SECONDS * self.rate
        keep = (columns > self._starts[self.row_of(peaks)] + edge) & (columns < self._ecg.shape[1] - edge)
        keep[1:] &= peaks[1:] > peaks[:-1]
        return peaks[keep & (self.heights[peaks] > _SMALLEST_BEAT)]

    def seconds(self, peaks: np.ndarray) -> np.ndarray:
        """From its epoch's start to the top of the parabola through each peak and its neighbours."""
        before, top, after = self.heights[peaks - 1], self.heights[peaks], self.heights[peaks + 1]
        # The floor keeps the top within half a sample where a peak is flat or lopsided.
        curvature = np.maximum(2 * top - before - after, abs(after - before) + 1e-6)
        columns = peaks % self._width - self._margin + (after - before) / (2 * curvature)
        return columns / self.rate - CONTEXT_SECONDS


def _judge(filtered: np.ndarray, has_context: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Per row: the gain that puts a typical complex at +1 (zero if unreadable), and where its clean context starts."""
    blocks = filtered.reshape(len(filtered), -1, _BLOCK_SECONDS * rate)
    up, down = blocks.max(axis=2), -blocks.min(axis=2)
    background = _middle(np.abs(blocks[..., :: rate // LOWEST_ECG_RATE]))
    typical_up, typical_down, noise = _middle(np.array([up, down, background])[..., _CONTEXT_BLOCKS:])
    height = np.maximum(typical_up, typical_down)

    spoilt = (np.maximum(up, down) > _ARTEFACT_HEIGHT * height[:, None]) | (background > _NOISY_BLOCK * height[:, None])
    spoilt[~has_context, :_CONTEXT_BLOCKS] = True
    first_clean = (spoilt * np.arange(1, spoilt.shape[1] + 1)).max(axis=1)
    readable = (noise < _NOISY_EPOCH * height) & (first_clean <= _CONTEXT_BLOCKS)
    gains = np.divide(1, height, out=np.zeros_like(height), where=readable)
    return np.where(typical_up >= typical_down, gains, -gains), first_clean * blocks.shape[2]


def _ricker_filter(ecg: np.ndarray, rate: int) -> np.ndarray:
    """Each row under a Ricker wavelet, which has no delay. A matrix product is far quicker than np.convolve."""
    matrix = _wavelet_matrix(rate)
    pad, length = (len(matrix) - _TILE) // 2, ecg.shape[1]
    padded = np.zeros((len(ecg), length + len(matrix)), np.float32)
    # Less its last sample, a row runs on into the zeros without a step, and a large offset costs no precision.
    np.subtract(ecg, ecg[:, -1:], out=padded[:, pad : pad + length])
    padded[:, :pad] = padded[:, pad : pad + 1]
    tiles = sliding_window_view(padded, len(matrix), axis=1)[:, :length:_TILE]
    return (tiles.copy() @ matrix).reshape(len(ecg), -1)[:, :length]


@cache
def _wavelet_matrix(rate: int) -> np.ndarray:
    width = _QRS_SECONDS * rate
    squared = (np.arange(-round(4 * width), round(4 * width) + 1) / width) ** 2
    wavelet = (1 - squared) * np.exp(-squared / 2)
    columns = [np.pad(wavelet - wavelet.mean(), (shift, _TILE - 1 - shift)) for shift in range(_TILE)]
    return np.stack(columns, axis=1, dtype=np.float32)


def _middle(values: np.ndarray) -> np.ndarray:
    """The median along the last axis. A vectorised sort is quicker than np.median."""
    return np.sort(values)[..., values.shape[-1] // 2]
