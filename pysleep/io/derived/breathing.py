"""RESP: the breathing waveform that is common to belts and airflow sensors."""

import numpy as np

# Three to 48 breaths a minute: drift lies below, and snoring and the heartbeat above.
BAND_HZ = (0.05, 0.8)


class BreathingFilter:
    """A causal band-pass over consecutive epochs. It starts afresh after an invalid one."""

    def __init__(self, rate: float) -> None:
        from scipy import signal  # slow to import, and most recipes never need it

        self._filter = signal.sosfilt
        self._sections = signal.butter(2, BAND_HZ, "bandpass", fs=float(rate), output="sos")
        self._state_at_rest = signal.sosfilt_zi(self._sections)
        self._state: np.ndarray | None = None

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        breathing = np.zeros_like(epochs)
        edges = np.flatnonzero(np.diff(valid, prepend=False, append=False))
        for first, last in edges.reshape(-1, 2):
            if first > 0 or self._state is None:
                self._state = self._state_at_rest * epochs[first].mean()
            filtered, self._state = self._filter(self._sections, epochs[first:last].ravel(), zi=self._state)
            breathing[first:last] = filtered.reshape(last - first, -1)
        if len(valid) and not valid[-1]:
            self._state = None
        return breathing, valid
