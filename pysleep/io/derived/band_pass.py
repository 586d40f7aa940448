"""A modality's filter."""

import numpy as np


class BandPass:
    """A causal Butterworth filter of four poles over consecutive epochs. It starts afresh after an invalid one."""

    def __init__(self, low: float | None, high: float | None, rate: float) -> None:
        from scipy import signal  # slow to import, and most recipes never need it

        edges, kind = ((low, high), "bandpass") if low and high else (low, "highpass") if low else (high, "lowpass")
        self._filter = signal.sosfilt
        self._sections = signal.butter(2 if low and high else 4, edges, kind, fs=float(rate), output="sos")
        self._state_at_rest = signal.sosfilt_zi(self._sections)
        self._state: np.ndarray | None = None

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(valid):  # as after most pushes to a stream
            return epochs, valid
        passed = np.zeros_like(epochs)
        edges = np.flatnonzero(np.diff(valid, prepend=False, append=False))
        for first, last in edges.reshape(-1, 2):
            if first > 0 or self._state is None:
                self._state = self._state_at_rest * epochs[first].mean()
            filtered, self._state = self._filter(self._sections, epochs[first:last].ravel(), zi=self._state)
            passed[first:last] = filtered.reshape(last - first, -1)
        if not valid[-1]:
            self._state = None
        return passed, valid
