"""What a prediction rests on, and telling the user where that is too little."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from pysleep.errors import InputError, LostSignalWarning, UnfamiliarWarning
from pysleep.inference.provenance import UNFAMILIAR, Provenance
from pysleep.io.clock import EPOCH_SECONDS

_LOST_BELOW = 0.8  # of the night
_ENOUGH_FOR_A_NIGHT = 3600 // EPOCH_SECONDS


@dataclass(frozen=True)
class Basis:
    name: str  # of the recording
    usable: dict[str, np.ndarray]  # bool (epochs,) for each modality that was looked for
    distances: Mapping[str, float] = field(default_factory=dict)

    @property
    def shares(self) -> dict[str, float]:
        return {name: float(valid.mean()) for name, valid in self.usable.items()}

    @property
    def unfamiliar(self) -> list[str]:
        return [name for name, distance in self.distances.items() if distance > UNFAMILIAR]

    def by_epoch(self) -> list[str]:
        """Such as "eeg+eog"."""
        return ["+".join(compress(self.usable, row)) for row in np.transpose(list(self.usable.values())).tolist()]

    def attrs(self) -> dict[str, Any]:
        return {"usable": self.shares, "unfamiliar": self.unfamiliar}

    def require_signal(self) -> None:
        if not any(self.shares.values()):
            raise InputError(
                f"{self.name} has no usable epoch of {', '.join(self.usable)}. The channels are flat, at their limits, "
                "or not what their labels say. If other channels are the right ones, name them with channels=."
            )

    def enough_for_a_night(self, provenance: Provenance | None) -> list[str]:
        """The modalities that are usable for an hour, or for half of the usual night if the head knows short ones."""
        usual = provenance.epochs if provenance else len(next(iter(self.usable.values())))
        needed = max(1, min(_ENOUGH_FOR_A_NIGHT, usual // 2))
        if not (enough := [name for name, valid in self.usable.items() if valid.sum() >= needed]):
            most = max(int(valid.sum()) for valid in self.usable.values())
            minutes = [f"{epochs * EPOCH_SECONDS / 60:g} minutes" for epochs in (most, needed)]
            raise InputError(
                f"{self.name} has {minutes[0]} of usable signal, and an answer for a night needs {minutes[1]}."
            )
        return enough

    def tell_of_losses(self, expected: Sequence[str]) -> None:
        shares = self.shares
        if absent := [name for name in expected if not shares[name]]:
            rest = ", ".join(name for name in shares if shares[name])
            message = f"{self.name} has no usable {', '.join(absent)}, so the result is from {rest} alone."
            warnings.warn(message, LostSignalWarning, stacklevel=4)
        if partial := [f"{name} in {shares[name]:.0%}" for name in expected if 0 < shares[name] < _LOST_BELOW]:
            message = f"{self.name} has usable {', '.join(partial)} of its epochs. The other epochs go without."
            warnings.warn(message, LostSignalWarning, stacklevel=4)

    def tell_of_unfamiliar(self, provenance: Provenance) -> None:
        if self.unfamiliar:
            far = ", ".join(f"{name} ({self.distances[name]:.1f} times as far out)" for name in self.unfamiliar)
            known = "; ".join(f"{source}: {', '.join(texts[:3])}" for source, texts in provenance.channels.items())
            message = f"{self.name} is unlike the nights that the head was fitted on ({known}) in {far}."
            warnings.warn(f"{message} Its test score does not hold here.", UnfamiliarWarning, stacklevel=4)
