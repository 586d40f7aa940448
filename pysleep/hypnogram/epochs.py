"""From the spans of a file's stages to one stage for each 30-s epoch."""

import warnings

import numpy as np

from pysleep.errors import InputWarning
from pysleep.hypnogram.classes import UNSCORED, runs
from pysleep.hypnogram.staging import Spans, on_grid
from pysleep.io.clock import EPOCH_SECONDS


def lay_on_epochs(spans: Spans, shift: float, epochs: int, source: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The stage and probabilities of each epoch, with the spans `shift` seconds into the grid."""
    first, stop = (epochs_before(times + shift).clip(0, epochs) for times in (spans.starts, spans.ends))
    changes = np.zeros((len(spans.classes) + 1, epochs + 1), dtype=np.int32)  # the first row is for unscored
    np.add.at(changes, (spans.stages + 1, first), 1)
    np.add.at(changes, (spans.stages + 1, stop), -1)
    covered = changes.cumsum(axis=1)[:, :-1] > 0
    conflicts = covered[1:].sum(axis=0) > 1
    if conflicts.any():
        warnings.warn(
            f"{source}: {conflicts.sum()} epochs have two different stages, the first at "
            f"{conflicts.argmax() * EPOCH_SECONDS} s; they are left unscored",
            InputWarning,
            stacklevel=3,
        )
    stages = np.where(conflicts, UNSCORED, covered.argmax(axis=0) - 1)
    if not conflicts.any() and _has_short_epochs(spans):
        message = f"{source}: its stages change within 30-s epochs; each epoch takes the stage that fills most of it"
        warnings.warn(message, InputWarning, stacklevel=3)
        stages = _longest_stages(spans, shift, stages)
    if spans.probabilities is None:
        return stages, None
    return stages, spans.probabilities[np.searchsorted(first, np.arange(epochs), side="right") - 1]


def _has_short_epochs(spans: Spans) -> bool:
    """Whether stages come and go off any 30-s grid. A pause in the recording may move the grid now and then."""
    firsts, counts = runs(spans.stages)
    if np.median(spans.ends - spans.starts) < EPOCH_SECONDS - 1 and spans.stages[3:].size:
        return not on_grid(spans.starts[firsts], spans.starts[0]).all()
    lengths = (spans.ends[firsts + counts - 1] - spans.starts[firsts])[1:-1]  # a crop shortens the outer two
    lengths = lengths[spans.stages[firsts][1:-1] != UNSCORED]
    is_off = ~on_grid(lengths, 0)
    return bool(is_off.sum() > len(lengths) / 4 or (lengths < EPOCH_SECONDS - 1).any())


def _longest_stages(spans: Spans, shift: float, at_middle: np.ndarray) -> np.ndarray:
    """The stage that fills most of each epoch. A tie goes to the one at its middle."""
    edges = np.arange(len(at_middle) + 1) * EPOCH_SECONDS - shift
    seconds = np.zeros((len(spans.classes) + 1, len(at_middle)))  # the last row is for unscored
    for stage in range(len(spans.classes)):
        starts, ends = spans.starts[spans.stages == stage], spans.ends[spans.stages == stage]
        seconds[stage] = np.diff(_time_since(starts, edges) - _time_since(np.sort(ends), edges))
    seconds[UNSCORED] = EPOCH_SECONDS - seconds.sum(axis=0)
    seconds[at_middle, np.arange(len(at_middle))] += 0.01
    return np.append(np.arange(len(spans.classes)), UNSCORED)[seconds.argmax(axis=0)]


def _time_since(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """At each edge, the sum of the seconds since each of the sorted times before it."""
    count = times.searchsorted(edges)
    return count * edges - np.append(0, times.cumsum())[count]


def epochs_before(seconds: np.ndarray) -> np.ndarray:
    """How many epochs have their middle before each time. The rounding keeps spans that touch from overlapping."""
    return np.ceil(np.round(seconds, 3) / EPOCH_SECONDS - 0.5).astype(int)
