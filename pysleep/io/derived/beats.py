"""Inter-beat intervals from the ECG, each epoch's from that epoch and the few seconds before it."""

from itertools import pairwise

import numpy as np

from pysleep.io.derived.qrs import CONTEXT_SECONDS, QrsBand

_PLAIN_BEAT = 0.5  # of the typical height
_T_WAVE_SECONDS = 0.36  # a peak this close to a beat may be its T or P wave
_BATCH = 8  # epochs: enough to share NumPy's overhead, and few enough to stay in the processor's cache


class BeatIntervals:
    """ECG epochs to IBI epochs in milliseconds. Nothing adapts across epochs, so no artefact can spoil later ones."""

    def __init__(self, ecg_rate: int, rate: float, plausible_ms: tuple[float, float]) -> None:
        self._ecg_rate, self._rate = ecg_rate, float(rate)
        self._shortest, self._longest = (milliseconds / 1000 for milliseconds in plausible_ms)
        self._context, self._has_context = np.zeros(CONTEXT_SECONDS * ecg_rate, np.float32), False

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        times = (np.arange(round(epochs.shape[1] / self._ecg_rate * self._rate)) + 0.5) / self._rate
        intervals, readable = np.zeros((len(epochs), len(times)), np.float32), np.zeros_like(valid)
        for first in range(0, len(epochs), _BATCH):
            band = self._band(epochs[first : first + _BATCH], valid[first : first + _BATCH])
            for row, beats in enumerate(_find_beats(band), first):
                if len(run := _unbroken(beats, times[-1], self._shortest, self._longest)):
                    intervals[row], readable[row] = np.interp(times, run[1:], run[1:] - run[:-1]), True
        return 1000 * intervals, readable

    def _band(self, epochs: np.ndarray, valid: np.ndarray) -> QrsBand:
        contexts = np.concatenate([self._context[None], epochs[:, -len(self._context) :]])
        has_context = np.concatenate([[self._has_context], valid])
        self._context, self._has_context = contexts[-1].copy(), has_context[-1]
        return QrsBand(contexts[:-1], has_context[:-1], epochs, valid, self._ecg_rate)


def _find_beats(band: QrsBand) -> list[np.ndarray]:
    """Each epoch's beats, in seconds from its start, so negative in the context."""
    peaks = band.complexes_near(band.local_maxima())
    rows, seconds = band.row_of(peaks), band.seconds(peaks)
    edges = np.searchsorted(rows, np.arange(len(band) + 1)).tolist()
    beats = [seconds[first:last] for first, last in pairwise(edges)]
    # The detector takes several times as long as all the rest, and is needed only where a peak is doubtful.
    for row in set(rows[band.heights[peaks] < _PLAIN_BEAT].tolist()):
        beats[row] = _with_missed(_detect(band, row), beats[row])
    return beats


def _detect(band: QrsBand, row: int) -> np.ndarray:
    from sleepecg import detect_heartbeats  # slow to import, and most recipes never need it

    ecg, start = band.readable_ecg(row)
    # At a slow pulse it may settle for a P wave, and is then blind to the complex that follows.
    return band.seconds(band.complexes_near(start + detect_heartbeats(ecg, band.rate)))


def _with_missed(beats: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The detector passes over many wide ectopic beats, each of which leaves an interval of about twice the usual."""
    if len(beats) < 2:
        return beats
    following = np.searchsorted(beats, peaks).clip(1, len(beats) - 1)
    before, after = peaks - beats[following - 1], beats[following] - peaks
    is_missed = (np.minimum(before, after) > _T_WAVE_SECONDS) & (before + after > 1.5 * np.median(np.diff(beats)))
    return np.union1d(beats, peaks[is_missed])


def _unbroken(beats: np.ndarray, end: float, shortest: float, longest: float) -> np.ndarray:
    """The run of plausible intervals that covers the epoch, or no beats if there is none."""
    lengths = beats[1:] - beats[:-1]
    breaks = ((lengths < shortest) | (lengths > longest)).nonzero()[0]
    run = beats[breaks[-1] + 1 :] if len(breaks) else beats
    return run if len(run) > 1 and run[0] <= longest and end - run[-1] <= longest else run[:0]
