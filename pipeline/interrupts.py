"""Holding back Ctrl-C and SIGTERM until the work is in a state that can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def held_back() -> Iterator[list[int]]:
    """Yields the signals that have come. The first takes effect on leaving, a second at once."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    former = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main and (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN)
    }

    def restore() -> None:
        for number, handler in former.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        received.append(number)
        restore()

    for number in former:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
        # The program's own handler let it live, but the work is not complete.
        raise KeyboardInterrupt
