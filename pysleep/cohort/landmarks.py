"""Short descriptions of a night's course, which a filtered, resampled, inverted or cropped copy has too.

A signal's course is its amplitude over time, or its level where that carries the meaning. A landmark stands where the
course strays furthest from its surroundings, so a copy has it in the same place however it was cut. It says whether the
course rises or falls at each of 128 steps around that place.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pysleep.io.channels.candidates import candidates
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.recordings.edf import Signal
from pysleep.io.recordings.opening import Recording

# Saved models hold landmarks, so a change to anything here keeps them from recognising their nights.
LANDMARK = np.dtype([("second", "<f4"), ("rises", "<u2", 8)])
_STEPS, _STEP_SECONDS = 128, 6
_RATE = 2  # Hz, of a course
_SMOOTHING_SECONDS, _SURROUNDING_SECONDS, _APART_SECONDS = 12, 60, 90
_MEDIAN_SECONDS = 9  # removes a missed beat
_MOST_SIGNALS = 4
# A calibration wave or a run of regular apneas is alike in different people.
_MOST_REPEATED, _LONGEST_REPEAT = 0.8, 32
_LEAST_VALID = 0.9


class _Reading(NamedTuple):
    rate: int
    # The amplitude is taken near rate / (2 * lag) Hz, in a band that the usual filters keep. 0 is for a level.
    lag: int


_FAST, _BREATHING, _LEVEL = _Reading(32, 2), _Reading(_RATE, 4), _Reading(_RATE, 0)
# In the order in which an export with fewer channels is likely to keep them.
_READINGS = {"eeg": _FAST, "ecg": _FAST, "ibi": _LEVEL, "spo2": _LEVEL}
_READINGS |= {"airflow": _BREATHING, "thorax": _BREATHING, "abdomen": _BREATHING, "eog": _FAST, "emg": _FAST}


def find_landmarks(recording: Recording, live: Collection[int]) -> np.ndarray:
    """Those of the best channel of each of a few sources. It reads the whole night."""
    found = [np.empty(0, LANDMARK)]
    if recording.header.duration > _STEPS * _STEP_SECONDS and (chosen := _choose(recording, live)):
        signals = {
            name: Signal(channels[0], next(iter(channels[1:]), None), how.rate, step=name == "spo2")
            for name, (channels, how) in chosen.items()
        }
        epochs = recording.read_epochs(signals, threads=1)
        for name, (_, how) in chosen.items():
            valid = np.repeat(epochs.valid[name], EPOCH_SECONDS * _RATE)
            found.append(_landmarks(_course(epochs.signals[name].ravel(), how), valid))
    return np.concatenate(found)


def _choose(recording: Recording, live: Collection[int]) -> dict[str, tuple[tuple[int, ...], _Reading]]:
    channels = recording.header.channels
    ranked = candidates(channels)
    chosen: dict[str, tuple[tuple[int, ...], _Reading]] = {}
    for name, how in _READINGS.items():
        if ranked[name] and len(chosen) < _MOST_SIGNALS:
            chosen[name] = (min(ranked[name], key=lambda option: option[0] not in live), how)
    if live and not chosen:
        return {"other": ((min(live),), _FAST if channels[min(live)].rate >= _FAST.rate else _BREATHING)}
    return chosen


def _course(samples: np.ndarray, how: _Reading) -> np.ndarray:
    from scipy import ndimage  # slow to import, and most scans do without it

    window = np.hanning(_SMOOTHING_SECONDS * _RATE + 3)
    if not (lag := how.lag):
        return ndimage.convolve1d(ndimage.median_filter(samples, _MEDIAN_SECONDS * _RATE + 1), window)
    power = np.square(np.pad(samples[2 * lag :] - 2 * samples[lag:-lag] + samples[: -2 * lag], lag))
    # Neighbouring blocks share each sample, or it would matter where a copy's blocks happen to start.
    blocks = power.reshape(-1, how.rate // _RATE)
    late = np.linspace(0, 1, blocks.shape[1], endpoint=False, dtype=np.float32)
    return np.sqrt(ndimage.convolve1d(blocks @ (1 - late) + np.roll(blocks @ late, 1), window))


def _landmarks(course: np.ndarray, valid: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    departure = course - ndimage.uniform_filter1d(course, _SURROUNDING_SECONDS * _RATE + 1)
    size = np.abs(departure)
    is_furthest = size == ndimage.maximum_filter1d(size, 2 * _APART_SECONDS * _RATE + 1)
    peaks = np.flatnonzero(is_furthest & (size > 1e-4 * np.abs(course)))
    steps = (np.arange(_STEPS + 1) - _STEPS // 2) * _STEP_SECONDS * _RATE
    peaks = peaks[(peaks + steps[0] >= 0) & (peaks + steps[-1] < len(course))]
    around = peaks[:, None] + steps
    rises = np.diff(course[around] * np.sign(departure[peaks, None])) > 0  # the sign undoes an inversion
    repeated = np.max([(rises[:, lag:] == rises[:, :-lag]).mean(1) for lag in range(1, _LONGEST_REPEAT + 1)], 0)
    telling = (repeated < _MOST_REPEATED) & (valid[around].mean(1) >= _LEAST_VALID)
    found = np.empty(telling.sum(), LANDMARK)
    found["second"], found["rises"] = peaks[telling] / _RATE, np.packbits(rises[telling], 1).view("<u2")
    return found
