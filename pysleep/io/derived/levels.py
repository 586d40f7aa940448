"""SpO2 and recorded inter-beat intervals: signals whose level matters, and which hold dropouts."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from pysleep.io.recordings.edf import Channel, microvolts_per_unit
from pysleep.io.resampling import Epocher

# An epoch may lose this much to dropouts and stay valid.
_MOST_DROPPED = 0.1


@dataclass(frozen=True)
class Level:
    unit: str
    low: float  # readings outside [low, high] are a device's way of saying "no reading"
    high: float
    other_unit: float  # the size of the other unit in use: a fraction in percent, a second in milliseconds

    def is_reading(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.low) & (values <= self.high)


SPO2 = Level("%", 20, 101, 100)
IBI = Level("ms", 250, 2500, 1000)


class LevelCleaner:
    """Epochs at the native rate to the level's own unit and `rate`, with dropouts removed before any averaging."""

    def __init__(self, level: Level, channel: Channel, native_rate: int, rate: float) -> None:
        self._level, self._native_rate = level, native_rate
        # Exporters label such channels as voltages, which the reader has then converted.
        self._to_stored = np.float32(1 / (microvolts_per_unit(channel.unit) or 1))
        self._unit_is_certain = channel.unit == level.unit and level.low < channel.physical_max < np.inf
        self._averager = Epocher(Channel(channel.label, Fraction(native_rate)), rate, step=True)

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level, values = self._level, epochs * self._to_stored
        if not self._unit_is_certain:
            # After one epoch in percent, an oximeter's error code 1 is no longer taken for a fraction.
            certain = np.logical_or.accumulate(valid & (level.is_reading(values).mean(axis=1) > 0.5))
            values[~certain & (values.max(axis=1) < level.low / 2)] *= level.other_unit
            self._unit_is_certain = bool(certain.any())
        dropped = ~level.is_reading(values)
        valid = valid & (dropped.mean(axis=1) <= _MOST_DROPPED)
        for row in np.flatnonzero(valid & dropped.any(axis=1)):
            values[row] = values[row, self._readings_to_hold(dropped[row])]
        values[~valid] = np.nan
        return self._averager.push(values.ravel())

    def _readings_to_hold(self, dropped: np.ndarray) -> np.ndarray:
        """For each sample, the position of the latest good one, or of the epoch's first."""
        # An export at a high rate ramps into and out of a dropout, so up to a second on each side goes too.
        reach = self._native_rate - 1
        good = np.convolve(dropped, np.ones(2 * reach + 1), "same") == 0
        if not good.any():
            good = ~dropped
        return np.maximum.accumulate(np.where(good, np.arange(len(good)), good.argmax()))
