"""Inter-beat intervals from the ECG, an epoch at a time, from that epoch and the few seconds before it."""

import numpy as np

from pysleep.io.levels import IBI

LOWEST_ECG_RATE = 64  # the detector's band reaches 30 Hz
_DETECTION_RATE = 100  # at least; beats are then timed at the native rate
_QRS_SECONDS = 0.012  # the width of the wavelet that picks out QRS complexes
_EDGE_SECONDS = 0.1  # a complex cut by the window's edge would be mistimed

# The window is judged in blocks long enough to hold a beat. Sizes are relative to the epoch's typical QRS.
_BLOCK_SECONDS = 2
_CONTEXT_BLOCKS = 3
_ARTEFACT_HEIGHT = 5.0
_SMALLEST_BEAT = 0.2
_NOISY_EPOCH, _NOISY_BLOCK = 0.17, 0.3  # median magnitudes; Gaussian noise alone gives about 0.26


class BeatIntervals:
    """ECG epochs to IBI epochs in milliseconds.

    The detector's thresholds adapt, and one large artefact can blind it for good, so it starts afresh for each epoch.
    """

    def __init__(self, ecg_rate: int, rate: float) -> None:
        from sleepecg import detect_heartbeats  # slow to import, and some recipes never need it

        self._detect, self._ecg_rate, self._rate = detect_heartbeats, ecg_rate, float(rate)
        self._stride = max(n for n in range(1, max(ecg_rate // _DETECTION_RATE, 1) + 1) if ecg_rate % n == 0)
        self._wavelet = _ricker(_QRS_SECONDS * ecg_rate)
        self._context = np.empty(0, np.float32)

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times = (np.arange(round(epochs.shape[1] / self._ecg_rate * self._rate)) + 0.5) / self._rate
        intervals, readable = np.zeros((len(epochs), len(times)), np.float32), np.zeros_like(valid)
        for row, epoch in enumerate(epochs):
            if valid[row] and (beats := self._find_beats(epoch)) is not None:
                lengths = 1000 * np.diff(beats)
                # Intervals that ended before this epoch only help to draw its start.
                plausible = (lengths >= IBI.low) & (lengths <= IBI.high)
                covered = max(beats[0], times[-1] - beats[-1]) <= IBI.high / 1000
                if covered and plausible[beats[1:] >= 0].all():
                    intervals[row], readable[row] = np.interp(times, beats[1:][plausible], lengths[plausible]), True
            kept = _CONTEXT_BLOCKS * _BLOCK_SECONDS * self._ecg_rate if valid[row] else 0
            self._context = epoch[len(epoch) - kept :].copy()
        return intervals, readable

    def _find_beats(self, epoch: np.ndarray) -> np.ndarray | None:
        """Seconds from the epoch's start (negative in the context), or None if the epoch is unreadable."""
        qrs = self._upright_qrs(epoch)
        if qrs is None:
            return None
        stride, edge = self._stride, _EDGE_SECONDS * self._ecg_rate
        found = stride * self._detect(qrs[::stride].clip(-1.5, 1.5), self._ecg_rate // stride)
        found = found[(found > edge) & (found < len(qrs) - edge)]
        peaks, heights = _refine(qrs, found, reach=len(self._wavelet) // 4)
        peaks = peaks[heights > _SMALLEST_BEAT]
        return (peaks - (len(qrs) - len(epoch))) / self._ecg_rate if len(peaks) > 1 else None

    def _upright_qrs(self, epoch: np.ndarray) -> np.ndarray | None:
        """The QRS band of the epoch and its clean context, scaled so that a typical complex peaks at +1."""
        pad = len(self._wavelet) // 2
        window = np.concatenate([self._context, epoch])
        padded = np.concatenate([window[pad:0:-1], window, window[-2 : -pad - 2 : -1]])
        blocks = np.correlate(padded - epoch[0], self._wavelet).reshape(-1, _BLOCK_SECONDS * self._ecg_rate)
        own = len(self._context) // blocks.shape[1]

        up, down = blocks.max(axis=1), -blocks.min(axis=1)
        background = _middle(np.abs(blocks[:, :: self._stride]))
        typical_up, typical_down, noise = _middle(np.array([up[own:], down[own:], background[own:]]))
        height = max(typical_up, typical_down)
        spoilt = (np.maximum(up, down) > _ARTEFACT_HEIGHT * height) | (background > _NOISY_BLOCK * height)
        if noise >= _NOISY_EPOCH * height or spoilt[own:].any():
            return None
        first = np.flatnonzero(spoilt)[-1] + 1 if spoilt.any() else 0
        return blocks[first:].ravel() / (height if typical_up >= typical_down else -height)


def _ricker(width: float) -> np.ndarray:
    reach = round(4 * width)
    squared = (np.arange(-reach, reach + 1) / width) ** 2
    wavelet = (1 - squared) * np.exp(-squared / 2)
    return (wavelet - wavelet.mean()).astype(np.float32)


def _middle(rows: np.ndarray) -> np.ndarray:
    """Each row's median, for a fraction of np.median's overhead."""
    return np.sort(rows, axis=1)[:, rows.shape[1] // 2]


def _refine(signal: np.ndarray, near: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The position, to a fraction of a sample, and the height of the highest point within reach of each of `near`."""
    offsets = np.arange(-reach, reach + 1)
    peaks = near + offsets[signal[near[:, None] + offsets].argmax(axis=1)]
    before, height, after = signal[peaks - 1], signal[peaks], signal[peaks + 1]
    curvature = np.maximum(2 * height - before - after, 1e-6)
    return peaks + ((after - before) / (2 * curvature)).clip(-0.5, 0.5), height
