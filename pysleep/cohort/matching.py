"""Finding the recordings that share landmarks, in a time that grows with their number and not with its square."""

from collections.abc import Iterator, Sequence

import numpy as np

from pysleep.cohort.landmarks import LANDMARK

_ONES = np.unpackbits(np.arange(2**16, dtype=np.uint16).view(np.uint8)).reshape(-1, 16).sum(1, dtype=np.uint8)
# Of their 128 steps, unrelated landmarks differ in about 64, and a copy's in about 5.
_MOST_DIFFERENT = 20
# A pair of landmarks gives this much evidence, less one for each step that differs. One pair is never enough.
_FULL_EVIDENCE, _ENOUGH_EVIDENCE = 24, 32
_TOLERANCE_SECONDS = 3
_NEIGHBOURS = 4


def same_nights(landmarks: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Pairs of recordings, the earlier first, with several like landmarks that are all the same time apart."""
    every = np.concatenate([np.empty(0, LANDMARK), *landmarks])
    owner = np.repeat(np.arange(len(landmarks), dtype=np.int32), [len(each) for each in landmarks])
    pairs, tried = set(), set()
    for one, other in _alike(np.ascontiguousarray(every["rises"]), owner):
        pair, delay = (int(owner[one]), int(owner[other])), every["second"][other] - every["second"][one]
        if pair not in pairs and (*pair, round(delay)) not in tried:
            tried.add((*pair, round(delay)))
            if evidence(landmarks[pair[0]], landmarks[pair[1]], delay) >= _ENOUGH_EVIDENCE:
                pairs.add(pair)
    return sorted(pairs)


def evidence(first: np.ndarray, second: np.ndarray, delay: float) -> int:
    """That `second` is the same night as `first`, this many seconds later."""
    one, other = np.nonzero(np.abs(second["second"] - first["second"][:, None] - delay) <= _TOLERANCE_SECONDS)
    different = _different(first["rises"][one], second["rises"][other])
    return int((_FULL_EVIDENCE - different[different <= _MOST_DIFFERENT]).sum())


def _alike(rises: np.ndarray, owner: np.ndarray) -> Iterator[tuple[int, int]]:
    """Landmarks that agree wholly in some stretch of steps, which sorting finds, and nearly in the rest."""
    # A short stretch finds more distorted copies. It is just long enough for few landmarks to share it by chance.
    length = min(32, len(rises).bit_length() + 4)
    for start in range(rises.shape[1]):
        stretch = (rises[:, start - 1].astype(np.uint64) << 16 | rises[:, start]) >> (32 - length)
        keys = np.sort(stretch << 32 | np.arange(len(rises), dtype=np.uint64))
        stretch, order = (keys >> 32).astype(np.uint32), keys.astype(np.uint32)
        for gap in range(1, _NEIGHBOURS + 1):
            shared = np.flatnonzero(stretch[gap:] == stretch[:-gap])
            one, other = order[shared], order[shared + gap]
            kept = (_different(rises[one], rises[other]) <= _MOST_DIFFERENT) & (owner[one] != owner[other])
            yield from zip(one[kept].tolist(), other[kept].tolist(), strict=True)


def _different(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _ONES[first ^ second].sum(-1, dtype=np.uint8)
