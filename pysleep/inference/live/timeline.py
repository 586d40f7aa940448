"""Keeping a stream's channels on one clock, through gaps and through sensors that go quiet."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

# A channel that is behind by fewer seconds than this may only have jitter.
_SHORTEST_DROPOUT = 1.0
# Chunks of uneven length can match by chance, though hardly this often.
_MATCHES_TO_TRUST = 8
# A time stamp that is off by no more than this is jitter. Beyond it a clock is drifting, by at most _MOST_DRIFT.
_JITTER_SECONDS, _MOST_DRIFT = 0.5, 0.02


@dataclass(slots=True)
class _Cursor:
    rate: float
    told: int = 0  # samples that the source has accounted for, by chunks and declared gaps
    filled: int = 0  # samples passed on; more than `told` where we stopped waiting
    heard: float = 0.0  # the stream's time at this channel's latest chunk
    lead: int = 0  # its latest chunk's length, if channels are pushed in turn and this one went first
    lost: bool = False
    in_step: bool = True  # each of its chunks has lasted as long as the others of its push
    matches: int = 0  # pushes in which another channel bore that out
    length: int | None = None  # of every chunk so far; -1 once they have differed
    remainder: float = 0.5  # of a sample, left over from gaps
    slip: float = 0.0  # samples that it may yet repeat or drop to follow its time stamps
    adrift: bool = False  # it has fallen behind, and no epoch waits for it


class Timeline:
    """Decides where each chunk lies. Time is counted in samples, so no result depends on the wall clock.

    A late channel is waited for. One that is left out while the others run on for `patience` seconds is lost: its
    time is marked as missing so that epochs keep coming, and it rejoins at the present. So does one that is left out
    for less, if it has always come in step with the others and returns with no backlog: it will never catch up.
    """

    def __init__(self, rates: Iterable[float], patience: float) -> None:
        self._cursors = [_Cursor(rate) for rate in rates]
        self._patience = patience
        self.now = 0.0  # seconds that the leading channel has reached

    def place(self, chunks: Mapping[int, np.ndarray]) -> tuple[dict[int, int], dict[int, np.ndarray], list[int]]:
        """By channel: the missing samples to pass on first, and the samples to follow. Then the new dropouts."""
        resumed = self._resume(chunks)
        chunks = {at: chunk for at, chunk in chunks.items() if len(chunk)}
        before, cursors = self.now, self._cursors
        steady = [(cursors[at], len(chunk)) for at, chunk in chunks.items() if not cursors[at].lost]
        # Going by where chunks start lets channels take turns with chunks of any length.
        started = max((cursor.told / cursor.rate for cursor, _ in steady), default=before)
        present = max([before, *((cursor.told + count) / cursor.rate for cursor, count in steady)])
        in_turns = any(each.told and not each.lost and at not in chunks for at, each in enumerate(cursors))

        missing, fresh = {}, {}
        for at, chunk in chunks.items():
            cursor = cursors[at]
            if cursor.lost:
                end = present * cursor.rate + (min(cursor.lead, len(chunk)) if present == before else 0)
                cursor.told, cursor.lost = max(cursor.told, round(end) - len(chunk)), False
            missing[at] = max(0, cursor.told - cursor.filled)
            fresh[at] = chunk[max(0, cursor.filled - cursor.told) :]
            went_first = in_turns and (cursor.told + len(chunk) / 2) / cursor.rate > before
            cursor.lead = len(chunk) if went_first else 0
            self._advance(cursor, len(chunk))
        for at in chunks:
            cursors[at].heard = self.now

        lost = [at for at, each in enumerate(cursors) if not each.lost and started - each.heard > self._patience]
        for at in lost:
            cursors[at].lost = True
        return missing | self._fill_lost(), fresh, resumed + lost

    def lags(self, chunks: Mapping[int, np.ndarray]) -> dict[int, float]:
        """The seconds by which each of the chunks that were just placed has left its channel behind."""
        cursors = {at: self._cursors[at] for at, chunk in chunks.items() if len(chunk)}
        has_leader = any(cursor.told / cursor.rate == self.now for cursor in cursors.values())
        # Where channels take turns, a channel's next chunk may be about to come.
        return {
            at: max(0, self.now - (cursor.told + (1 if has_leader else len(chunks[at]))) / cursor.rate)
            for at, cursor in cursors.items()
        }

    def set_adrift(self, at: int, adrift: bool) -> None:
        self._cursors[at].adrift = adrift

    def align(self, at: int, chunk: np.ndarray, time: float) -> tuple[dict[int, int], np.ndarray]:
        """For a chunk that starts at `time`: the missing samples before it, and the chunk as it is to be placed."""
        cursor = self._cursors[at]
        late = round(time * cursor.rate) - cursor.told  # in samples
        if abs(late) > _SHORTEST_DROPOUT * cursor.rate:  # a gap, or samples that were sent before
            return self.skip(max(late, 0) / cursor.rate, [at]), chunk[max(-late, 0) :]
        cursor.slip = cursor.slip % 1 + _MOST_DRIFT * len(chunk)
        if (count := int(min(cursor.slip, abs(late) - _JITTER_SECONDS * cursor.rate))) > 0:
            length = len(chunk) + (count if late > 0 else -count)
            chunk = chunk[(2 * np.arange(length) + 1) * len(chunk) // (2 * max(length, 1))]
        return self.skip(0, [at]), chunk

    def skip(self, seconds: float, channels: Iterable[int] | None) -> dict[int, int]:
        """Declare a gap after the latest samples of these channels, or of all. Gives the missing samples of each."""
        cursors = self._cursors
        named = [at for at, each in enumerate(cursors) if not each.lost] if channels is None else list(channels)
        missing = {}
        for at in named:
            cursor, filled = cursors[at], cursors[at].filled
            # Fractions of a sample are carried, so that many small gaps do not pull channels apart.
            count, cursor.remainder = divmod(seconds * cursor.rate + cursor.remainder, 1)
            self._advance(cursor, int(count))
            missing[at], cursor.lost = cursor.filled - filled, False
        for at in named:
            cursors[at].heard = self.now
        return missing | self._fill_lost()

    def _resume(self, chunks: Mapping[int, np.ndarray]) -> list[int]:
        """Move the channels that return in step past the time for which they were left out. Gives those moved."""
        cursors, resumed = self._cursors, []
        guides = [at for at, chunk in chunks.items() if len(chunk) and cursors[at].in_step and self._is_current(at)]
        for at, chunk in chunks.items():
            cursor = cursors[at]
            cursor.length = len(chunk) if cursor.length in (None, len(chunk)) else -1
            cursor.in_step &= bool(guides)
        if not guides or self._patience == math.inf:
            return []
        fastest = max(guides, key=lambda at: cursors[at].rate)
        guide, others = cursors[fastest], [at for at in chunks if at != fastest]
        for at in others:
            cursor, count = cursors[at], len(chunks[at])
            ratio = cursor.rate / guide.rate
            due = ratio * len(chunks[fastest])
            # Either chunk may be a sample out. An empty one where samples were due says that they are late.
            cursor.in_step &= abs(count - due) < 1 + ratio if count else due < 1
            cursor.matches += 1
            behind = ratio * guide.told + due - cursor.told - count
            is_even = guide.length != -1 and cursor.length == count and math.isclose(count, due)
            is_trusted = cursor.in_step and (is_even or cursor.matches > _MATCHES_TO_TRUST)
            is_back = count and not cursor.lost and not self._is_current(at)
            if is_trusted and is_back and behind > max(1, _SHORTEST_DROPOUT * cursor.rate) - 1e-6:
                cursor.told += round(behind)
                resumed.append(at)
        guide.matches += any(cursors[at].in_step for at in others)
        return resumed

    def _is_current(self, at: int) -> bool:
        return self._cursors[at].heard == self.now and not self._cursors[at].lost

    def _advance(self, cursor: _Cursor, count: int) -> None:
        cursor.told += count
        cursor.filled = max(cursor.filled, cursor.told)
        self.now = max(self.now, cursor.told / cursor.rate)

    def _fill_lost(self) -> dict[int, int]:
        """Bring lost and adrift channels level with the slowest of the rest, so that no epoch waits for them."""
        missing = {}
        if lost := [(at, cursor) for at, cursor in enumerate(self._cursors) if cursor.lost or cursor.adrift]:
            rest = [cursor for cursor in self._cursors if not (cursor.lost or cursor.adrift)]
            level = min((cursor.filled / cursor.rate for cursor in rest), default=self.now)
            for at, cursor in lost:
                missing[at] = max(0, math.floor(level * cursor.rate) - cursor.filled)
                cursor.filled += missing[at]
        return missing
