"""Inter-beat intervals from the ECG, an epoch at a time, from that epoch and the few seconds before it."""

from functools import cache

import numpy as np

from pysleep.io.levels import IBI

LOWEST_ECG_RATE = 64  # the detector's band reaches 30 Hz
_QRS_SECONDS = 0.015  # the width of the wavelet that picks out QRS complexes
_REFRACTORY_SECONDS = 0.2
_T_WAVE_SECONDS = 0.36  # a peak this close to a beat may be its T or P wave
_EDGE_SECONDS = 0.1  # a complex cut by the window's edge would be mistimed
_TILE = 64  # samples filtered by one row of a matrix product

# The window is judged in blocks long enough to hold a beat. Sizes are relative to the epoch's typical QRS.
_BLOCK_SECONDS = 2
_CONTEXT_BLOCKS = 3
_SMALLEST_BEAT, _PLAIN_BEAT, _ARTEFACT_HEIGHT = 0.2, 0.5, 5.0
_NOISY_EPOCH, _NOISY_BLOCK = 0.17, 0.3  # median magnitudes; Gaussian noise alone gives about 0.26
_NO_BEATS = np.empty(0)


class BeatIntervals:
    """ECG epochs to IBI epochs in milliseconds. Nothing adapts across epochs, so no artefact can spoil later ones."""

    def __init__(self, ecg_rate: int, rate: float) -> None:
        self._ecg_rate, self._rate = ecg_rate, float(rate)
        self._context = np.empty(0, np.float32)

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times = (np.arange(round(epochs.shape[1] / self._ecg_rate * self._rate)) + 0.5) / self._rate
        intervals, readable = np.zeros((len(epochs), len(times)), np.float32), np.zeros_like(valid)
        for row, epoch in enumerate(epochs):
            beats = _unbroken(self._find_beats(epoch), times[-1]) if valid[row] else _NO_BEATS
            if len(beats):
                intervals[row], readable[row] = np.interp(times, beats[1:], beats[1:] - beats[:-1]), True
            kept = _CONTEXT_BLOCKS * _BLOCK_SECONDS * self._ecg_rate if valid[row] else 0
            self._context = epoch[len(epoch) - kept :].copy()
        return 1000 * intervals, readable

    def _find_beats(self, epoch: np.ndarray) -> np.ndarray:
        """In seconds from the epoch's start, so negative in the context."""
        window = np.concatenate([self._context, epoch])
        qrs, gain = self._upright_qrs(window)
        if not gain:
            return _NO_BEATS
        high = (qrs[1:-1] > _SMALLEST_BEAT).nonzero()[0] + 1
        heights = qrs[high]
        peaks = self._complexes_near(high[(heights > qrs[high - 1]) & (heights >= qrs[high + 1])], qrs)
        # The detector takes several times as long as all the rest, and is needed only where a peak is doubtful.
        if (qrs[peaks] < _PLAIN_BEAT).any():
            peaks = self._detect(gain * window[-len(qrs) :], qrs, peaks)
        return (_between_samples(qrs, peaks) - (len(qrs) - len(epoch))) / self._ecg_rate

    def _detect(self, ecg: np.ndarray, qrs: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """The beats that sleepecg's Pan-Tompkins detector finds, and those of `peaks` that it clearly missed."""
        from sleepecg import detect_heartbeats  # slow to import, and most recipes never need it

        # At a slow pulse it may settle for a P wave, and is then blind to the complex that follows.
        beats = self._complexes_near(detect_heartbeats(ecg, self._ecg_rate), qrs)
        if len(beats) < 2:
            return beats
        # It passes over many wide ectopic beats, each of which leaves an interval of about twice the usual.
        following = np.searchsorted(beats, peaks).clip(1, len(beats) - 1)
        before, after = peaks - beats[following - 1], beats[following] - peaks
        is_clear = np.minimum(before, after) > _T_WAVE_SECONDS * self._ecg_rate
        return np.union1d(beats, peaks[is_clear & (before + after > 1.5 * np.median(np.diff(beats)))])

    def _complexes_near(self, places: np.ndarray, qrs: np.ndarray) -> np.ndarray:
        """The highest point within a refractory period of each place, once each."""
        reach, edge = round(_REFRACTORY_SECONDS * self._ecg_rate), _EDGE_SECONDS * self._ecg_rate
        spans = _sliding(qrs, 2 * reach, 1)
        starts = np.minimum(np.maximum(places - reach, 0), len(spans) - 1)
        peaks = starts + spans[starts].argmax(axis=1)
        keep = (peaks > edge) & (peaks < len(qrs) - edge) & (qrs[peaks] > _SMALLEST_BEAT)
        keep[1:] &= peaks[1:] > peaks[:-1]
        return peaks[keep]

    def _upright_qrs(self, window: np.ndarray) -> tuple[np.ndarray, float]:
        """The QRS band of the epoch and its clean context, times the gain that makes a typical complex peak at +1.

        The gain is zero if the epoch is unreadable.
        """
        blocks = _qrs_band(window, self._ecg_rate).reshape(-1, _BLOCK_SECONDS * self._ecg_rate)
        own = len(self._context) // blocks.shape[1]

        up, down = blocks.max(axis=1), -blocks.min(axis=1)
        background = _middle(np.abs(blocks[:, :: self._ecg_rate // LOWEST_ECG_RATE]))
        typical_up, typical_down, noise = _middle(np.array([up[own:], down[own:], background[own:]])).tolist()
        height = max(typical_up, typical_down)
        spoilt = ((np.maximum(up, down) > _ARTEFACT_HEIGHT * height) | (background > _NOISY_BLOCK * height)).nonzero()[
            0
        ]
        first = spoilt[-1] + 1 if len(spoilt) else 0
        if noise >= _NOISY_EPOCH * height or first > own:
            return _NO_BEATS, 0
        gain = 1 / height if typical_up >= typical_down else -1 / height
        return gain * blocks[first:].ravel(), gain


def _unbroken(beats: np.ndarray, end: float) -> np.ndarray:
    """The run of plausible intervals that covers the epoch, or no beats if there is none."""
    shortest, longest = IBI.low / 1000, IBI.high / 1000
    lengths = beats[1:] - beats[:-1]
    breaks = ((lengths < shortest) | (lengths > longest)).nonzero()[0]
    run = beats[breaks[-1] + 1 :] if len(breaks) else beats
    return run if len(run) > 1 and run[0] <= longest and end - run[-1] <= longest else _NO_BEATS


def _qrs_band(ecg: np.ndarray, rate: int) -> np.ndarray:
    """The ECG under a Ricker wavelet, which has no delay. A matrix product is far quicker than np.convolve."""
    matrix = _wavelet_matrix(rate)
    pad = (len(matrix) - _TILE) // 2
    padded = np.concatenate([ecg[pad:0:-1], ecg, ecg[-2 : -pad - _TILE - 1 : -1]])
    padded -= ecg[-1]  # a large offset would cost precision
    return (_sliding(padded, len(matrix), _TILE).copy() @ matrix).ravel()[: len(ecg)]


@cache
def _wavelet_matrix(rate: int) -> np.ndarray:
    width = _QRS_SECONDS * rate
    squared = (np.arange(-round(4 * width), round(4 * width) + 1) / width) ** 2
    wavelet = (1 - squared) * np.exp(-squared / 2)
    columns = [np.pad(wavelet - wavelet.mean(), (shift, _TILE - 1 - shift)) for shift in range(_TILE)]
    return np.stack(columns, axis=1, dtype=np.float32)


def _sliding(samples: np.ndarray, length: int, hop: int) -> np.ndarray:
    """As sliding_window_view, whose checks take longer than the work that follows."""
    shape, strides = ((len(samples) - length) // hop + 1, length), (hop * samples.itemsize, samples.itemsize)
    return np.ndarray(shape, samples.dtype, samples, strides=strides)


def _middle(rows: np.ndarray) -> np.ndarray:
    """Each row's median, for a fraction of np.median's overhead."""
    return np.sort(rows, axis=1)[:, rows.shape[1] // 2]


def _between_samples(signal: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The top of the parabola through each peak and its neighbours."""
    before, after = signal[peaks - 1], signal[peaks + 1]
    slope = after - before
    # The floor keeps the top within half a sample where the peak is flat or lopsided.
    return peaks + slope / (2 * np.maximum(2 * signal[peaks] - before - after, abs(slope) + 1e-6))
