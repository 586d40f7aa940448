"""Live scoring: many beds that share a model and advance together, and a stream, which is a ward of one."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import torch

from pysleep.devices import computing_in
from pysleep.errors import InputError, LostSignalWarning
from pysleep.inference.features import encoded_at_once
from pysleep.inference.live.bed import PATIENCE, Bed, Chunks, Epoch, Inputs
from pysleep.inference.live.context import Context
from pysleep.inference.results import LiveEpoch, likeliest
from pysleep.io.channels.montage import Overrides, expected_of, overrides_for
from pysleep.models.heads import Head
from pysleep.recipes.recipe import Recipe

Scored = dict[Hashable, list[LiveEpoch]]
Times = float | Mapping[Hashable, float] | None
_LOST_EPOCHS = 10


@dataclass(slots=True)
class _Patient:
    bed: Bed
    slot: int
    next_index: int  # negative until `lookahead` epochs have arrived
    last_usable: dict[str, int]  # the epoch, for each modality that it has


class Ward:
    """Beds by name. `feed` and `gap` only queue epochs; `step` scores all that are queued, in one batch.

    Not thread-safe: call it from one thread.
    """

    def __init__(self, network: Recipe, head: Head, modalities: Sequence[str], lookahead: int, precision: str) -> None:
        self._network, self._modalities, self._lookahead = network, modalities, lookahead
        self._device = next(network.parameters()).device
        self._precision = precision
        self._head = copy.deepcopy(head).to(self._device)
        self._context = Context(network, lookahead)
        self._patients: dict[Hashable, _Patient] = {}
        self._in_use: list[str] = []  # the modalities that any bed has had

    @property
    def beds(self) -> list[Hashable]:
        return list(self._patients)

    def admit(
        self, name: Hashable, inputs: Inputs, *, channels: Overrides | None = None, patience: float = PATIENCE
    ) -> set[int]:
        """Start a bed's night, with the arguments of `Model.stream`. Gives the positions of the channels it reads."""
        if name in self._patients:
            raise InputError(f"The bed {name!r} is in use. Flush it first, or choose another name.")
        read = self._network.inputs_of(self._modalities)
        overrides = overrides_for(read, channels, self._network.inputs_of())
        bed = Bed(inputs, read, overrides, patience)
        held = self._network.held_by(bed.signals)
        self._patients[name] = _Patient(bed, self._context.claim(), -self._lookahead, dict.fromkeys(held, -1))
        if absent := [each for each in expected_of(read, overrides) if each not in held]:
            _tell_of_loss(name, f"has no {', '.join(absent)}, so the result is from {', '.join(held)} alone")
        self._in_use = [each for each in self._modalities if each in held or each in self._in_use]
        return set(bed.positions)

    def feed(self, chunks: Mapping[Hashable, Chunks], time: Times = None) -> None:
        """Take the next samples of any beds, as {bed: {label: samples}}. If any are refused, none are taken.

        time: as for `Stream.push`; one for all these beds, or {bed: seconds}.
        """
        beds = {name: self._patient(name).bed for name in chunks}
        times = time if isinstance(time, Mapping) else dict.fromkeys(chunks, time)
        checked = {name: bed.check(chunks[name], times.get(name)) for name, bed in beds.items()}
        for name, bed in beds.items():
            bed.feed(checked[name], times.get(name))

    def gap(self, name: Hashable, seconds: float, channels: str | Iterable[str | int] | None = None) -> None:
        """Declare that `seconds` are missing after the latest samples of a bed's `channels`, or of them all."""
        self._patient(name).bed.gap(seconds, channels)

    def step(self) -> Scored:
        """Score every queued epoch. Gives each bed's new epochs, which may be none."""
        return self._score(self._patients)

    def push(self, chunks: Mapping[Hashable, Chunks], time: Times = None) -> Scored:
        """`feed`, then `step`."""
        self.feed(chunks, time)
        return self.step()

    def flush(self, name: Hashable) -> list[LiveEpoch]:
        """End a bed's night and free the bed. Gives the epochs that were still waiting."""
        patient = self._patient(name)
        patient.bed.end()
        patient.bed.ready.extend({} for _ in range(self._lookahead))
        epochs = self._score({name: patient})[name]
        self._context.release(self._patients.pop(name).slot)
        return epochs

    def _patient(self, name: Hashable) -> _Patient:
        if name not in self._patients:
            raise InputError(f"There is no bed {name!r}. Admit it first; a flushed bed is admitted anew.")
        return self._patients[name]

    def _score(self, patients: Mapping[Hashable, _Patient]) -> Scored:
        scored: Scored = {name: [] for name in patients}
        while batch := _take_batch(patients, encoded_at_once(self._device)):
            results = zip(*self._predict([patients[name].slot for name in batch], list(batch.values())), strict=True)
            classes = self._head.task.outputs[0].classes
            for name, epochs in batch.items():
                patient = patients[name]
                for _, (stage, probabilities, present) in zip(epochs, results, strict=False):
                    if patient.next_index >= 0:
                        used = tuple(compress(self._head.modalities, present))
                        scored[name].append(LiveEpoch(patient.next_index, stage, probabilities, classes, used))
                        _watch(name, patient, used)
                    patient.next_index += 1
        return scored

    @torch.inference_mode()
    def _predict(self, slots: list[int], queues: list[list[Epoch]]) -> tuple[Iterable, Iterable, Iterable]:
        """Each epoch's stage, its probabilities, and which of the head's modalities it had."""
        epochs = [epoch for queue in queues for epoch in queue]
        with computing_in(self._precision, self._device):
            features = self._context.advance(self._in_use, slots, [len(queue) for queue in queues], epochs)
        stacked, present = features.stacked(self._head.modalities)
        (values,) = self._head.predict(stacked, present).values()
        probabilities = values.cpu().numpy()
        return likeliest(probabilities).tolist(), probabilities, present.tolist()


def _watch(name: Hashable, patient: _Patient, used: tuple[str, ...]) -> None:
    for modality, last in patient.last_usable.items():
        if modality in used:
            patient.last_usable[modality] = patient.next_index
        elif patient.next_index - last == _LOST_EPOCHS:
            _tell_of_loss(name, f"has had no usable {modality} since epoch {last + 1}")


def _tell_of_loss(name: Hashable, text: str) -> None:
    warnings.warn(f"{'The stream' if name == 0 else f'The bed {name!r}'} {text}.", LostSignalWarning, stacklevel=4)


def _take_batch(patients: Mapping[Hashable, _Patient], room: int) -> dict[Hashable, list[Epoch]]:
    batch = {}
    for name, patient in patients.items():
        if count := min(len(patient.bed.ready), room):
            batch[name] = [patient.bed.ready.popleft() for _ in range(count)]
            room -= count
    return batch


class Stream:
    """One night, scored as it arrives. Each method gives the epochs that it completed, in order."""

    def __init__(self, ward: Ward, inputs: Inputs, channels: Overrides | None, patience: float) -> None:
        self._ward = ward
        self.positions = ward.admit(0, inputs, channels=channels, patience=patience)  # of the channels that it reads

    def push(self, chunks: Chunks, time: float | None = None) -> list[LiveEpoch]:
        """Take the next samples of any of the channels, as {label: samples}. NaN is a missing sample.

        time: the seconds from the night's start to the first of these samples, if that is known.
        """
        return self._open().push({0: chunks}, time)[0]

    def gap(self, seconds: float, channels: str | Iterable[str | int] | None = None) -> list[LiveEpoch]:
        """Declare that `seconds` are missing after the latest samples of `channels`, or of them all."""
        self._open().gap(0, seconds, channels)
        return self._ward.step()[0]

    def flush(self) -> list[LiveEpoch]:
        """End the night. A last part of an epoch is dropped, as it is from a file."""
        return self._ward.flush(0) if self._ward.beds else []

    def _open(self) -> Ward:
        if not self._ward.beds:
            raise InputError("This stream has been flushed. Start another for the next night.")
        return self._ward
