"""Signals that hold dropouts, such as SpO2 and recorded inter-beat intervals."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pysleep.io.recordings.edf import Channel, microvolts_per_unit
from pysleep.io.resampling import Epocher

# An epoch may lose this much to dropouts and stay valid.
_MOST_DROPPED = 0.1


class Unit(NamedTuple):
    name: str
    other: float  # the size of the other unit in use: a fraction in percent, a second in milliseconds


UNITS = {"spo2": Unit("%", 100), "ibi": Unit("ms", 1000)}
"""The kinds of channel whose unit matters."""


class LevelCleaner:
    """Epochs at the native rate to their kind's unit and `rate`, with dropouts removed before any averaging.

    Values outside `readings` are a device's way of saying "no reading".
    """

    def __init__(
        self, kind: str | None, readings: tuple[float, float], channel: Channel, native_rate: int, rate: float
    ) -> None:
        (self._low, self._high), self._native_rate = readings, native_rate
        # Exporters label such channels as voltages, which the reader has then converted.
        self._to_stored = np.float32(1 / (microvolts_per_unit(channel.unit) or 1))
        unit = UNITS.get(kind or "")
        is_certain = not unit or (channel.unit == unit.name and self._low < channel.physical_max < np.inf)
        self._doubtful_unit = None if is_certain else unit
        self._averager = Epocher(Channel(channel.label, Fraction(native_rate)), rate, step=True)

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = epochs * self._to_stored
        if unit := self._doubtful_unit:
            # After one epoch in percent, an oximeter's error code 1 is no longer taken for a fraction.
            certain = np.logical_or.accumulate(valid & (self._is_reading(values).mean(axis=1) > 0.5))
            values[~certain & (values.max(axis=1) < self._low / 2)] *= unit.other
            self._doubtful_unit = None if certain.any() else unit
        dropped = ~self._is_reading(values)
        valid = valid & (dropped.mean(axis=1) <= _MOST_DROPPED)
        for row in np.flatnonzero(valid & dropped.any(axis=1)):
            values[row] = values[row, self._readings_to_hold(dropped[row])]
        values[~valid] = np.nan
        return self._averager.push(values.ravel())

    def _is_reading(self, values: np.ndarray) -> np.ndarray:
        return (values >= self._low) & (values <= self._high)

    def _readings_to_hold(self, dropped: np.ndarray) -> np.ndarray:
        """For each sample, the position of the latest good one, or of the epoch's first."""
        # An export at a high rate ramps into and out of a dropout, so up to a second on each side goes too.
        reach = self._native_rate - 1
        good = np.convolve(dropped, np.ones(2 * reach + 1), "same") == 0
        if not good.any():
            good = ~dropped
        return np.maximum.accumulate(np.where(good, np.arange(len(good)), good.argmax()))
