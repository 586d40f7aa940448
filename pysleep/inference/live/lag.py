"""Telling a channel that is late from one that loses samples, where no time stamps say."""

import math

import numpy as np

_MOST_SECONDS = 3.0  # that a channel may fall behind: a tenth of an epoch
_CHUNKS_TO_JUDGE = 4  # a lag that lasts for fewer may be a backlog on its way
# In multiples of the patience: how long a channel is waited for if it makes up no ground, and at most.
_STEADY_WAIT, _LONGEST_WAIT = 3, 10
_NOTHING = np.empty(0, np.float32)


class Lag:
    """Holds back the samples of a channel that is further behind than it has been, since they may lie anywhere.

    If it catches up, nothing was lost, and they go on as they are. If not, they count as missing, and so do all that
    follow: the channel is adrift until it catches up after all, or is told its place.
    """

    def __init__(self, patience: float) -> None:
        self._patience, self._held = patience, list[np.ndarray]()
        self.usual = math.inf  # the least by which it has been behind, in seconds
        self.adrift = self._is_behind = self._is_late = False
        self._first_at, self._most_ever = math.inf, 0.0
        self._most, self._chunks, self._in_place_at, self._gained_at = 0.0, 0, 0.0, 0.0  # since it was last in place

    def note(self, seconds: float, now: float) -> None:
        """How far behind its latest chunk has left it."""
        self._first_at, self._most_ever = min(self._first_at, now), max(self._most_ever, seconds)
        self.usual, self._chunks = min(self.usual, seconds), self._chunks + 1
        self._is_behind = seconds > self.usual + _MOST_SECONDS and self._patience < math.inf
        if not self._is_behind:
            self.adrift = False
            self._restart(now)
        elif seconds < self._most - _MOST_SECONDS:
            self._most, self._gained_at = seconds, now
        self._most = max(self._most, seconds)
        waited = max((now - self._gained_at) / _STEADY_WAIT, (now - self._in_place_at) / _LONGEST_WAIT)
        self.adrift |= self._chunks >= _CHUNKS_TO_JUDGE and waited > self._patience

    def is_newly_late(self, now: float) -> bool:
        """True once, for a channel that has been behind from its first chunk. It may have begun late."""
        is_steady = self._most_ever <= self.usual + _MOST_SECONDS
        is_late = is_steady and self.usual > _MOST_SECONDS and now - self._first_at > self._patience
        is_new, self._is_late = is_late and not self._is_late, is_late or self._is_late
        return is_new

    def passed(self, samples: np.ndarray) -> np.ndarray:
        """What may go on now."""
        if not (self._is_behind or self._held):
            return samples
        self._held.append(samples)
        return _NOTHING if self._is_behind and not self.adrift else self._released(as_missing=self.adrift)

    def settle(self, now: float) -> np.ndarray:
        """Stop waiting, as the channel's place is now known or the night is over. Gives what was held."""
        samples = self._released(as_missing=self._chunks >= _CHUNKS_TO_JUDGE)
        self.adrift = self._is_behind = False
        self._restart(now)
        return samples

    def _released(self, as_missing: bool) -> np.ndarray:
        samples, self._held = np.concatenate(self._held) if self._held else _NOTHING, []
        return np.full_like(samples, np.nan) if as_missing else samples

    def _restart(self, now: float) -> None:
        self._most, self._chunks, self._in_place_at, self._gained_at = 0.0, 0, now, now
