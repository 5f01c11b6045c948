"""Runs an iterator in a thread of its own, a few items ahead of its reader."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
PULSE_S = 0.1  # how often a waiting reader is woken, to commit


@contextmanager
def ahead(items: Generator[T, None, None], depth: int) -> Iterator[Iterator[T | None]]:
    """Starts at once. Yields None while it waits; the iterator's exception is raised after its last item."""
    ready: queue.Queue[T] = queue.Queue(depth)
    stop, done = threading.Event(), threading.Event()
    failure: list[Exception] = []

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put(item)
                    if stop.is_set():
                        return
        except Exception as error:  # noqa: BLE001 - raised again in the reader's thread
            failure.append(error)
        finally:
            done.set()

    def consume() -> Iterator[T | None]:
        while not (done.is_set() and ready.empty()):
            try:
                yield ready.get(timeout=PULSE_S)
            except queue.Empty:
                yield None
        if failure:
            raise failure[0]

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        stop.set()
        with suppress(queue.Empty):
            ready.get_nowait()  # frees a producer that is waiting for room
        thread.join()
