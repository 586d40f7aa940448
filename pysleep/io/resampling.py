"""The resampling and epoching of read_epochs, for arrays and live streams. No result depends on the chunking."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pysleep import _core
from pysleep.errors import InputError
from pysleep.io.exact import Number, parts
from pysleep.io.recordings.edf import Channel, Signal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_NOTHING = np.empty(0, np.float32)


class Resampler:
    """Changes the rate of one signal, with no delay: output j stands at j / rate_out seconds. NaN is a gap."""

    def __init__(self, rate_in: Number, rate_out: Number) -> None:
        self._stream = _core.Resampler(parts(rate_in, "rate_in"), parts(rate_out, "rate_out"))

    @property
    def tail_seconds(self) -> float:
        """How much input after its time an output waits for."""
        return self._stream.tail_seconds

    def push(self, chunk: "ArrayLike") -> np.ndarray:
        """The float32 outputs that `chunk` completes."""
        return self._stream.push(as_samples(chunk))

    def flush(self) -> np.ndarray:
        """The remaining outputs. The next push starts a new signal."""
        return self._stream.flush()


class Epocher:
    """Cuts one signal into epochs exactly as read_epochs does. Samples are in their Channel's unit; NaN is a gap."""

    def __init__(
        self,
        channel: Channel,
        rate: Number | None = None,
        reference: Channel | None = None,
        step: bool = False,
        epoch_seconds: Number = 30,
    ) -> None:
        self._label = channel.label
        self._has_reference = reference is not None
        self._stream = _core.Epocher(
            _fields(channel),
            None if rate is None else parts(rate, f"the rate of {channel.label!r}"),
            None if reference is None else _fields(reference),
            bool(step),
            parts(epoch_seconds, "epoch_seconds"),
        )

    @property
    def tail_seconds(self) -> float:
        """How much input after its end an epoch waits for: none for a step signal or an unchanged rate."""
        return self._stream.tail_seconds

    def push(self, samples: "ArrayLike", reference_samples: "ArrayLike | None" = None) -> tuple[np.ndarray, np.ndarray]:
        """The epochs that these samples finish, float32 (n, samples), and their validity. Either side may run ahead."""
        if reference_samples is None and self._has_reference:
            raise InputError(f"signal {self._label!r} has a reference, but no reference samples were given")
        return self._stream.push(
            as_samples(samples), as_samples(() if reference_samples is None else reference_samples)
        )

    def flush(self) -> tuple[np.ndarray, np.ndarray]:
        """The remaining whole epochs. The next push starts a new signal."""
        return self._stream.flush()


class SignalEpocher(Epocher):
    """An Epocher for one signal of a recording or a stream, whose channels go by position."""

    def __init__(self, signal: Signal, channels: Sequence[Channel], epoch_seconds: Number = 30) -> None:
        self.positions = tuple(int(at) for at in (signal.channel, signal.reference) if at is not None)
        reference = None if signal.reference is None else channels[self.positions[1]]
        super().__init__(channels[self.positions[0]], signal.rate, reference, signal.step, epoch_seconds)

    def take(self, samples: Mapping[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """`push` whichever of these samples are its own."""
        return self.push(*(samples.get(at, _NOTHING) for at in self.positions))


def _fields(channel: Channel) -> "_core._Channel":
    rate = parts(channel.rate, f"the rate of {channel.label!r}")
    return channel.label, rate, channel.unit, float(channel.physical_min), float(channel.physical_max)


def as_samples(chunk: "ArrayLike", channel: str | int | None = None) -> np.ndarray:
    """One row of float32, with NaN where a masked array is masked."""
    if type(chunk) is np.ndarray and chunk.dtype == np.float32 and chunk.ndim == 1 and chunk.flags.carray:
        return chunk  # a ward asks this thousands of times a second
    try:
        samples = np.asanyarray(chunk)
        if samples.dtype.kind in "cSU":
            raise TypeError(f"they are {samples.dtype}")
        samples = np.require(samples, np.float32, ["C", "A"])
    except (TypeError, ValueError) as error:
        problem = f"are not numbers ({error})"
    else:
        if samples.ndim == 1:
            return samples if type(samples) is np.ndarray else np.asarray(np.ma.filled(samples, np.nan))
        problem = f"have shape {samples.shape}"
    whose = "The samples" if channel is None else f"The samples of {channel!r}"
    raise InputError(f"{whose} {problem}; give a one-dimensional array of real numbers.")
