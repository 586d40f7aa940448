"""Scoring signals that arrive over Lab Streaming Layer."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pysleep.errors import InputError
from pysleep.inference.live.ward import Stream
from pysleep.inference.model import Modalities, Model
from pysleep.inference.results import LiveEpoch
from pysleep.io.channels.montage import Overrides
from pysleep.io.recordings.array_recording import exact_rate
from pysleep.io.recordings.edf import Channel

# Time stamps jitter. A sample that is stamped this much later than the one before it implies follows a gap.
LATE_SECONDS = 1.0
_POLL_SECONDS = 0.05
_MOST_SAMPLES = 16384  # in one pull


def read_lsl(
    model: Model,
    names: str | Sequence[str],
    *,
    lookahead: int = 0,
    modalities: Modalities = None,
    channels: Overrides | None = None,
    wait: float = 10.0,
    idle: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield each epoch of one person as a JSON-ready dict, from the LSL streams with these names.

    wait: the seconds to look for each stream.
    idle: end the night after this many seconds with no sample. Otherwise it ends when every sender has closed for
        good, or on Ctrl-C.
    """
    model.check_prediction(modalities, lookahead)
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if not names:
        raise InputError("Name at least one LSL stream.")
    pylsl = _import_pylsl()
    inlets, senders = [], []
    recorded: list[Channel] = []
    try:
        for name in names:
            inlets.append(_open_inlet(pylsl, name, wait))
            own = describe_channels(inlets[-1].info(wait))
            senders.append(Sender(range(len(recorded), len(recorded) + len(own)), float(own[0].rate)))
            recorded += own
        stream = model.stream(recorded, lookahead, modalities, channels=channels)
        origin = None
        for index, samples, stamps in _arrivals(pylsl, inlets, idle):
            origin = stamps[0] if origin is None else origin
            yield from (epoch.to_dict() for epoch in senders[index].pass_on(stream, samples, stamps - origin))
        yield from (epoch.to_dict() for epoch in stream.flush())
    except (pylsl.util.LostError, pylsl.util.TimeoutError) as error:
        raise InputError(f"The LSL stream {name!r} was found, and then did not answer.") from error
    finally:
        for inlet in inlets:
            inlet.close_stream()


class Sender:
    """Passes on one LSL stream's samples with their time stamps, so that it keeps to the night's clock."""

    def __init__(self, positions: Sequence[int], rate: float) -> None:
        self._positions, self._rate = positions, rate

    def pass_on(self, stream: Stream, samples: np.ndarray, times: np.ndarray) -> list[LiveEpoch]:
        """`samples` is (samples, channels)."""
        jumps = np.flatnonzero(np.diff(times) > LATE_SECONDS + 1 / self._rate) + 1
        return [
            epoch
            for part, stamps in zip(np.split(samples, jumps), np.split(times, jumps), strict=True)
            if len(part)
            for epoch in stream.push(dict(zip(self._positions, part.T, strict=True)), float(stamps[0]))
        ]


def describe_channels(info: Any) -> list[Channel]:
    """A stream's channels. One with no label takes the stream's name and its own number: "Amp 2"."""
    name, count, rate = info.name(), info.channel_count(), info.nominal_srate()
    if not rate > 0:
        raise InputError(f"The LSL stream {name!r} has no regular rate, so it is not a signal.")
    channels, element = [], info.desc().child("channels").child("channel")
    for number in range(1, count + 1):
        label = element.child_value("label").strip() or (name if count == 1 else f"{name} {number}")
        channels.append(Channel(label, exact_rate(rate), element.child_value("unit").strip()))
        element = element.next_sibling("channel")
    return channels


def _import_pylsl() -> Any:
    try:
        import pylsl
    except (ImportError, RuntimeError) as error:  # the second, where its library is missing
        raise InputError(f'Lab Streaming Layer needs pylsl ({error}). In the checkout: pip install ".[lsl]"') from error
    return pylsl


def _open_inlet(pylsl: Any, name: str, wait: float) -> Any:
    # Names are compared here, because a query would read a quote in one as syntax.
    deadline = time.monotonic() + wait
    while True:
        visible = pylsl.resolve_streams(min(1.0, max(wait, 0.1)))
        if (found := [info for info in visible if info.name() == name]) or time.monotonic() >= deadline:
            break
    if not found:
        seen = ", ".join(sorted(repr(info.name()) for info in visible)) or "none"
        raise InputError(f"No LSL stream is called {name!r}. The streams found in {wait:g} s: {seen}.")
    if len(found) > 1:
        raise InputError(f"{len(found)} LSL streams are called {name!r}, and may be of different people. Rename one.")
    if found[0].channel_format() == pylsl.cf_string:
        raise InputError(f"The LSL stream {name!r} carries text, so it is not a signal.")
    return pylsl.StreamInlet(found[0], processing_flags=pylsl.proc_clocksync)


def _arrivals(pylsl: Any, inlets: list[Any], idle: float | None) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Which inlet, its (samples, channels) and their time stamps, until the night ends."""
    open_inlets, heard = dict(enumerate(inlets)), time.monotonic()
    with suppress(KeyboardInterrupt):
        while open_inlets and (idle is None or time.monotonic() - heard < idle):
            time.sleep(_POLL_SECONDS)
            for index, inlet in list(open_inlets.items()):
                try:
                    samples, stamps = inlet.pull_chunk(max_samples=_MOST_SAMPLES)
                except pylsl.util.LostError:
                    del open_inlets[index]
                    continue
                if len(stamps):
                    yield index, np.array(samples, np.float32), np.array(stamps)
                    heard = time.monotonic()
