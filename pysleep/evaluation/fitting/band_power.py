"""The classic spectral features that a learned representation has to beat."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy import fft

from pysleep.data.normaliser import Track, affine
from pysleep.inference.features import Features
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.io.leads import leads_in

_FAST_EDGES = (0.5, 2, 4, 8, 12, 16, 30, 45)  # Hz
_SLOW_EDGES = (0.005, 0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 1)
_FAST_RATE = 50
_CONTEXT = 5  # epochs
_TINY = 1e-6
# Over the epoch and over its context: absolute and relative log band power, the level and the log spread.
# Then how much each band's log power varies, which shows spindles and movement.
WIDTH = 2 * (2 * (len(_FAST_EDGES) - 1) + 2) + len(_FAST_EDGES) - 1


def band_power(
    tracks: Mapping[str, Track], signals: Mapping[str, Sequence[str]], lookahead: int | None, live_gain: bool
) -> Features:
    """Features of each modality in `signals` that the night has, averaged over that modality's signals and leads.

    With a `lookahead` and `live_gain`, they are what a live stream could compute.
    """
    result = Features({}, {})
    for modality, names in signals.items():
        if held := [lead for name in names for lead in leads_in(tracks, name)]:
            valid = np.array([tracks[name].valid for name in held])
            values = np.array([_describe(tracks[name], lookahead, live_gain) for name in held]) * valid[..., None]
            result.epochs[modality] = torch.tensor(values.sum(0) / valid.sum(0).clip(1)[:, None], dtype=torch.float32)
            result.valid[modality] = torch.from_numpy(valid.any(0))
    return result


def _describe(track: Track, lookahead: int | None, live_gain: bool) -> np.ndarray:
    gain, level = affine(track, live_gain)
    samples = torch.tensor(track.samples).float().numpy() * gain[:, None]
    rate = samples.shape[1] / EPOCH_SECONDS
    variance = np.einsum("es,es->e", samples, samples) / samples.shape[1]

    ahead = min(_CONTEXT // 2, _CONTEXT if lookahead is None else lookahead)
    # Slow signals need the whole span. The others keep theirs centred on the epoch.
    behind = ahead if rate >= _FAST_RATE else _CONTEXT - 1 - ahead
    near = np.arange(len(samples))[:, None] + np.arange(-behind, ahead + 1)
    inside = (near >= 0) & (near < len(samples))
    near = near.clip(0, len(samples) - 1)
    # Only usable neighbours count, so that nothing tells how near a gap is.
    usable = inside & track.valid[near]
    shares = (usable / usable.sum(1, keepdims=True).clip(1)).astype(np.float32)
    wide_level = (shares * level[near]).sum(1)
    offsets = level[near] - wide_level[:, None]
    wide_variance = (shares * (variance[near] + offsets**2)).sum(1)

    if rate >= _FAST_RATE:
        frames = np.lib.stride_tricks.sliding_window_view(samples, round(4 * rate), axis=1)[:, :: round(2 * rate)]
        by_frame = _bands(frames, rate, _FAST_EDGES)
        power, variation = by_frame.mean(1), np.log(by_frame + _TINY).std(1)
        wide_power = np.exp(np.einsum("ec,ecb->eb", shares, np.log(power + _TINY)[near]))
    else:
        power = _bands(samples, rate, _SLOW_EDGES)
        around = np.log(power + _TINY)[near] - np.log(power + _TINY)[:, None]
        variation = np.sqrt(np.einsum("ec,ecb->eb", shares, around**2))
        joined = (samples[near] + offsets[..., None]) * np.sqrt(_CONTEXT * shares)[..., None]
        wide_power = _bands(joined.reshape(len(samples), -1), rate, _SLOW_EDGES)

    columns = []
    for bands, mean, square in ((power, level, variance), (wide_power, wide_level, wide_variance)):
        absolute = np.log(bands + _TINY)
        columns += [absolute, absolute - np.log(bands.sum(1, keepdims=True) + _TINY), mean, np.log(square + _TINY)]
    return np.column_stack([*columns, variation])


def _bands(frames: np.ndarray, rate: float, edges: Sequence[float]) -> np.ndarray:
    length = frames.shape[-1]
    spectrum = fft.rfft(frames * np.hanning(length + 1)[:-1].astype(np.float32), norm="forward")
    member = np.digitize(fft.rfftfreq(length, 1 / rate), edges)[:, None] == np.arange(1, len(edges))
    return (spectrum.real**2 + spectrum.imag**2) @ member.astype(np.float32)
