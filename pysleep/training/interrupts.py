"""Holding back Ctrl-C and SIGTERM until the step has ended and a checkpoint is written."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pysleep.training import ranks


@contextmanager
def postponed_signals(active: bool) -> Iterator[list[int]]:
    """Yield the list of signals received so far. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received and ranks.count() == 1:  # torchrun repeats the first
            raise KeyboardInterrupt
        received.append(number)

    can_handle = active and threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if can_handle}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_for(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
