"""Whether an epoch is the signal that it is said to be. No rule depends on the gain, or on any later epoch.

The limits lie in the gaps between real recordings and faults. docs/quality.md gives the figures.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pysleep.io.clock import EPOCH_SECONDS

_AT_ONCE = 64  # epochs, which stay in the processor's cache
_BLOCKS = 15  # of 2 s, which hold a heartbeat


class Texture:
    """Figures for each epoch, from its blocks. Most are medians, so that a movement of a few seconds changes little."""

    def __init__(self, epochs: np.ndarray) -> None:
        self.epochs, self._rate = epochs, epochs.shape[1] / EPOCH_SECONDS
        blocks = epochs[:, : epochs.shape[1] // _BLOCKS * _BLOCKS].reshape(len(epochs), _BLOCKS, -1)
        self._waves = blocks - _means(blocks).mean(1)[:, None, None]
        self._power = _powers(self._waves)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return np.diff(self._waves)

    @cached_property
    def _slope_power(self) -> np.ndarray:
        return _powers(self._slopes)

    @cached_property
    def unrest(self) -> np.ndarray:
        """The standard deviation of log power: 0 for a tone, and about 0.1 for noise at 100 Hz."""
        return np.log(self._power).std(1)

    @cached_property
    def slope_unrest(self) -> np.ndarray:
        return np.log(self._slope_power).std(1)

    @cached_property
    def hertz(self) -> np.ndarray:
        """The frequency of a sine that is as steep for its size."""
        steepness = np.sqrt(_middle(self._slope_power / self._power))
        return self._rate / np.pi * np.arcsin(np.minimum(steepness / 2, 1))

    def fullness(self, rows: np.ndarray) -> np.ndarray:
        """Mean magnitude over RMS: 0.8 for noise, 0.9 for a sine and 1 for a square wave. It is 0 but for `rows`."""
        result = np.zeros(len(rows))
        result[rows] = _middle(_means(abs(self._waves[rows])) / np.sqrt(self._power[rows]))
        return result

    @cached_property
    def slope_fullness(self) -> np.ndarray:
        """The same of the slopes. It is low where a few sharp edges are nearly all that happens."""
        return _middle(_means(abs(self._slopes)) / np.sqrt(self._slope_power))


# Unlike a matrix product, einsum gives each row the same sum however many rows there are.
def _means(blocks: np.ndarray) -> np.ndarray:
    return np.einsum("ebs->eb", blocks) / np.float32(blocks.shape[2])


def _powers(blocks: np.ndarray) -> np.ndarray:
    return np.einsum("ebs,ebs->eb", blocks, blocks).astype(float) / blocks.shape[2] + 1e-60


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=1)[:, _BLOCKS // 2]


def _is_brain(signal: Texture) -> np.ndarray:
    """Muscle makes real EEG as fast as noise, but not as steady."""
    is_noise = (signal.slope_unrest < 0.22) & (signal.unrest < 0.5) & (signal.hertz > 15)
    is_tone = signal.fullness(signal.unrest < 0.22) > 0.87
    return ~is_noise & ~is_tone & (signal.unrest > 0.085) & (signal.hertz > 0.5) & (signal.slope_fullness > 0.52)


def _is_muscle(signal: Texture) -> np.ndarray:
    """A relaxed muscle looks like noise, often with a heartbeat on it, so only a tone is known to be a fault."""
    return signal.unrest > 0.03


def _has_beats(signal: Texture) -> np.ndarray:
    is_sharp = signal.slope_fullness < 0.72
    return is_sharp & (signal.fullness(is_sharp & (signal.unrest < 0.22)) < 0.8)  # which a square wave is not


def _is_smooth(signal: Texture) -> np.ndarray:
    """Whether neighbouring samples are alike, as those of noise are not. A whole epoch counts, for the slow signals."""
    return np.square(np.diff(signal.epochs)).mean(1) < 1.15 * signal.epochs.var(1)


def _changes(signal: Texture) -> np.ndarray:
    return np.ptp(signal.epochs, axis=1) > 1e-5 * abs(signal.epochs).max(1)


def _changes_slowly(signal: Texture) -> np.ndarray:
    """No saturation travels 100 points in an epoch."""
    return abs(np.diff(signal.epochs)).sum(1) < 100


class Rule(NamedTuple):
    lowest_rate: float  # below it, too little of the signal is left to judge
    each: Callable[[Texture], np.ndarray] | None = None
    """What every epoch must show."""
    lately: Callable[[Texture], np.ndarray] | None = None
    """What one of the latest `epochs` must have shown, where a real signal may go without it for a while."""
    epochs: int = 0
    before_filter: bool = False  # the breathing band makes noise look like breathing


RULES = {
    "brain": Rule(50, _is_brain),
    "muscle": Rule(50, _is_muscle),
    "beats": Rule(64, _has_beats),
    "pulse": Rule(20, _is_smooth),
    "breathing": Rule(4, lately=_is_smooth, epochs=6, before_filter=True),  # an apnea is no fault
    "saturation": Rule(0.5, _changes_slowly, _changes, epochs=30),
    "changing": Rule(0.5, lately=_changes, epochs=6),
}


class Judge:
    """The step that marks the epochs which fail a rule as invalid."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self._since_sign = rule, rule.epochs  # nothing counts until the first sign

    def push(self, epochs: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(valid):
            return epochs, valid
        parts = (slice(start, start + _AT_ONCE) for start in range(0, len(valid), _AT_ONCE))
        return epochs, np.concatenate([self._judge(epochs[part], valid[part]) for part in parts])

    def _judge(self, epochs: np.ndarray, valid: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):  # invalid epochs may hold anything
            rule, signal = self._rule, Texture(epochs)
            if rule.each:
                valid = valid & rule.each(signal)
            if rule.lately:
                places = np.arange(len(valid))
                signs = np.where(valid & rule.lately(signal), places, -1 - self._since_sign)
                since_sign = places - np.maximum.accumulate(signs)
                self._since_sign, valid = int(since_sign[-1]), valid & (since_sign < rule.epochs)
        return valid
