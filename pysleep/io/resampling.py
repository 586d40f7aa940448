"""The resampling and epoching of read_epochs, for arrays and live streams. No result depends on the chunking."""

from typing import TYPE_CHECKING

import numpy as np

from pysleep import _core
from pysleep.errors import InputError
from pysleep.io.exact import Number, parts
from pysleep.io.recordings.edf import Channel

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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
        return self._stream.push(_as_samples(chunk))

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
            _as_samples(samples), _as_samples(() if reference_samples is None else reference_samples)
        )

    def flush(self) -> tuple[np.ndarray, np.ndarray]:
        """The remaining whole epochs. The next push starts a new signal."""
        return self._stream.flush()


def _fields(channel: Channel) -> "_core._Channel":
    rate = parts(channel.rate, f"the rate of {channel.label!r}")
    return channel.label, rate, channel.unit, float(channel.physical_min), float(channel.physical_max)


def _as_samples(chunk: "ArrayLike") -> np.ndarray:
    array = np.asarray(chunk)
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise InputError(f"samples must be a one-dimensional array of real numbers, not {array.dtype} {array.shape}")
    return np.require(array, np.float32, ["C", "A"])
