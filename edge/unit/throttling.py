"""Keeps the status page from taking the survey's processor time."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

WORK_SHARE = 0.05  # of the time that each cached value may take to make
LONGEST_CACHE_S = 15.0  # so that a large log on a small computer still gets a map that moves
MOST_KEPT = 32  # values: two pictures for each camera of the largest rig

T = TypeVar("T")


class Worker:
    """Does jobs one at a time, always in the same thread, and adds up their processor time.

    Each thread keeps the memory that it has used, so large jobs are not done in every request's own.
    """

    def __init__(self) -> None:
        self.used_s = 0.0
        self._thread = ThreadPoolExecutor(1, "page")

    def do(self, job: Callable[[], T]) -> T:
        def timed() -> T:
            started_s = time.thread_time()
            try:
                return job()
            finally:
                self.used_s += time.thread_time() - started_s

        return self._thread.submit(timed).result()


class ThrottledCache(Generic[T]):
    """Keeps costly work to a small share of the time, however many phones ask and however often.

    One thread at a time makes a value. Meanwhile, and for a while afterwards, others get the last one.
    """

    def __init__(self, shortest_s: float) -> None:
        self._shortest_s, self._lock, self._worker = shortest_s, threading.Lock(), Worker()
        self._made: dict[Hashable, tuple[T, float]] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        last = self._made.get(key)
        if not self._lock.acquire(blocking=last is None):
            assert last
            return last[0]
        try:
            if key not in self._made or time.monotonic() >= self._made[key][1]:
                self._worker.used_s = 0.0
                value = self._worker.do(make)
                keep_s = min(self._worker.used_s / WORK_SHARE, LONGEST_CACHE_S)
                self._made[key] = value, time.monotonic() + max(keep_s, self._shortest_s)
                if len(self._made) > MOST_KEPT:
                    del self._made[next(iter(self._made))]
            return self._made[key][0]
        finally:
            self._lock.release()
