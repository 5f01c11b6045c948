"""A signal as a request to stop at the next frame, with the log committed and closed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP = threading.Event()
"""The whole process's, as signals are. Poll it: a signal during a `wait` can deadlock on its lock."""


@contextmanager
def stop_requests(*signals: signal.Signals) -> Iterator[threading.Event]:
    """SIGTERM and SIGINT, or those given, set the event. A second one acts as it would have."""
    if threading.current_thread() is not threading.main_thread():
        yield STOP
        return

    def request(number: int, _: object) -> None:
        STOP.set()
        signal.signal(number, before[signal.Signals(number)])

    before = {each: signal.getsignal(each) for each in signals or (signal.SIGTERM, signal.SIGINT)}
    try:
        for each in before:
            signal.signal(each, request)
        yield STOP
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        STOP.clear()
