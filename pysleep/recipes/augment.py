"""Masks and augmentation, made on the device with no data-dependent shapes."""

import math
from collections.abc import Container

import torch
from torch import Tensor

from pysleep.data.batch import Batch
from pysleep.io.clock import EPOCH_SECONDS
from pysleep.training import ranks


def shift_in_time(windows: Tensor, seconds: float) -> Tensor:
    """Slide each (T, samples) window by up to `seconds` either way.

    Unshifted, the trace of the heartbeat in an EEG is enough to find its ECG epoch with no physiology learned.
    """
    count, epochs, samples = windows.shape
    reach = round(seconds * samples / EPOCH_SECONDS)
    if reach == 0:
        return windows
    flat = windows.flatten(1)
    padded = torch.cat([flat[:, :1].expand(-1, reach), flat, flat[:, -1:].expand(-1, reach)], 1)
    shifts = (ranks.uniform(count, device=windows.device) * (2 * reach + 1)).long()
    rows = torch.arange(count, device=windows.device)
    return padded.unfold(1, epochs * samples, 1)[rows, shifts].view_as(windows)


def span_mask(valid: Tensor, fraction: float, shortest: int, longest: int) -> Tensor:
    """Mask random spans of each (B, T) row until `fraction` of its valid epochs is covered."""
    count, length = valid.shape
    longest = min(longest, max(1, length // 4))
    shortest = min(shortest, longest)
    spans = 8 * length // (shortest + longest)  # covers 98% of a window, on average
    where, size = ranks.uniform(count, spans, 2, 1, device=valid.device).unbind(2)
    size = (shortest + size * (longest - shortest + 1)).floor()
    start = (where * (length - size + 1)).floor()
    place = torch.arange(length, device=valid.device)
    order = torch.arange(spans, device=valid.device)[:, None]
    first_span = torch.where((place >= start) & (place < start + size), order, spans).amin(1)
    turn = torch.where(valid, first_span, spans + 1).argsort(dim=1, stable=True).argsort(dim=1)
    return turn < (valid.sum(1, keepdim=True) * fraction).floor()


def jitter_gain(batch: Batch, spread: float, levels: Container[str]) -> Batch:
    """Scale each window by up to exp(spread) either way, and flip half of them. `levels` keep their scale."""
    affine = dict(batch.affine)
    for name in [name for name in affine if name not in levels]:
        size, sign = 2 * ranks.uniform(len(batch.person), 2, 1, 1, device=batch.person.device).transpose(0, 1) - 1
        affine[name] = affine[name] * (spread * size).exp().copysign(sign)
    return batch._replace(affine=affine)


def regrid(signals: dict[str, Tensor], valid: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Cut each window into epochs from a random second, the same for all signals, so that no epoch is seen twice."""
    first = next(iter(valid.values()))
    count, epochs = first.shape
    if epochs < 2:
        return signals, valid
    rows = torch.arange(count, device=first.device)
    second = (EPOCH_SECONDS * ranks.uniform(count, device=first.device)).long()

    def cut(windows: Tensor) -> Tensor:
        length = windows.shape[2]
        cuts = windows.flatten(1).unfold(1, (epochs - 1) * length, length // EPOCH_SECONDS)
        return cuts[rows, second].unflatten(1, (-1, length))

    both_valid = {name: each[:, 1:] & each[:, :-1] for name, each in valid.items()}
    return {name: cut(windows) for name, windows in signals.items()}, both_valid


def stretch(
    signals: dict[str, Tensor], valid: dict[str, Tensor], spread: float, fast: Container[str]
) -> tuple[dict[str, Tensor], dict[str, Tensor], Tensor]:
    """Cut each window anew from a random moment, at up to exp(spread) times its pace either way.

    Slow signals are stretched. The frequencies of `fast` ones carry their meaning, so only their epochs move. Also
    gives the (B, T) epoch that each new one's middle lies in.
    """
    first = next(iter(valid.values()))
    (count, epochs), device = first.shape, first.device
    kept = int((epochs - 2) / math.exp(spread))
    if spread == 0 or kept < 1:
        return signals, valid, torch.arange(epochs, device=device).expand(count, -1)
    pace, lead = ranks.uniform(count, 2, 1, device=device).unbind(1)
    pace = (spread * (2 * pace - 1)).exp()
    middles = 0.5 + lead * (epochs - 1 - kept * pace) + (torch.arange(kept, device=device) + 0.5) * pace

    def cut(name: str, windows: Tensor) -> Tensor:
        length, flat = windows.shape[2], windows.flatten(1)
        if name in fast:
            starts = ((middles - 0.5) * length).long()
            return flat.unfold(1, length, 1)[torch.arange(count, device=device)[:, None], starts]
        steps = (torch.arange(length, device=device) - length / 2) * pace
        places = ((middles * length).unsqueeze(2) + steps.unsqueeze(1)).flatten(1)
        before = places.long()
        return flat.gather(1, before).lerp(flat.gather(1, before + 1), places.frac()).view(count, kept, length)

    touched = [(middles + side * pace.clamp(min=1) / 2).long() for side in (-1, 0, 1)]
    all_valid = {name: torch.stack([each.gather(1, at) for at in touched]).all(0) for name, each in valid.items()}
    return {name: cut(name, windows) for name, windows in signals.items()}, all_valid, touched[1]
