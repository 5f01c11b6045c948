"""Work in other threads, a few items ahead of its reader; and signals as requests to stop."""

import os
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")
Result = TypeVar("Result")
WORKERS = min(os.cpu_count() or 1, 4)  # each network call may hold 200 MB, and one thread maps for all
WAKE_S = 0.1  # how often a waiting reader is woken, so that it can commit

STOP = threading.Event()
"""Set by a signal, for the whole process. Poll it: a signal during a `wait` can deadlock on its lock."""


@contextmanager
def read_ahead(items: Generator[T, None, None], depth: int) -> Iterator[Iterator[T | None]]:
    """Runs the generator in a thread, from now on, up to `depth` items ahead.

    The reader gets None whenever it has waited a while, and the generator's exception after its last item.
    """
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
                yield ready.get(timeout=WAKE_S)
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


def map_in_order(
    work: Callable[[T], Result], items: Generator[T, None, None]
) -> Generator[Result, None, None]:
    """`map` on every core. The order is kept, so that the same input always gives the same ids."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(WORKERS, "detect")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) > 2 * WORKERS):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        items.close()


@contextmanager
def stop_requests(*signals: signal.Signals) -> Iterator[threading.Event]:
    """SIGTERM and SIGINT, or those given, set `STOP` and do no more. A second one acts as it would have."""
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
