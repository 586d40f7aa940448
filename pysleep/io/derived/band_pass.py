"""A modality's filter."""

import numpy as np

from pysleep import _core


class BandPass:
    """A causal Butterworth filter of four poles over consecutive epochs. It starts afresh after an invalid one."""

    def __init__(self, low: float | None, high: float | None, rate: float) -> None:
        from scipy import signal  # slow to import, and most recipes never need it

        edges, kind = ((low, high), "bandpass") if low and high else (low, "highpass") if low else (high, "lowpass")
        self._sections = signal.butter(2 if low and high else 4, edges, kind, fs=float(rate), output="sos")
        self._state_at_rest = signal.sosfilt_zi(self._sections)
        self._state: np.ndarray | None = None

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(valid):  # as after most pushes to a stream
            return epochs, valid
        passed = np.zeros(epochs.shape, np.float32)
        edges = np.flatnonzero(np.diff(valid, prepend=False, append=False))
        for first, last in edges.reshape(-1, 2):
            if first > 0 or self._state is None:
                self._state = self._state_at_rest * epochs[first].mean()
            _core.biquads(self._sections, self._state, epochs[first:last].ravel(), passed[first:last].ravel())
        if not valid[-1]:
            self._state = None
        return passed, valid
