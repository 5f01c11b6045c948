"""The threads that run beside a live survey: its status page and systemd's watchdog."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from edge.errors import TreeScoutError
from edge.inference.engines import while_building
from edge.threads import STOP
from edge.unit.config import UnitConfig
from edge.unit.status import Observer, RunningUnit
from edge.unit.status_page import StatusPage
from edge.unit.web import serving

WATCH_S = 0.5  # between looks at whether tethered cameras still deliver
REBIND_S = 5.0  # a hotspot's address appears some time after boot
SHOW_FAULT_S = 4.0  # before systemd restarts a failed survey, the page shows why it stopped
EXTENSION_S = 120  # from the last heartbeat of a long job; the rest of the start or stop must fit in this
BUSY_SHARE = 0.05  # of a core: a thread that only waits uses less
LONGEST_BEAT_S = 2.0  # keeps `systemctl status` fresh
BEATS_A_PERIOD = 4  # so that one late heartbeat does not trip the watchdog


@contextmanager
def monitoring(config: UnitConfig) -> Iterator[list[Observer]]:
    """Wraps a whole live run, from before its models load. Yields the observers to give that run."""
    notifier, page, ready = Notifier(), StatusPage(config), threading.Event()

    @contextmanager
    def observer(unit: RunningUnit) -> Iterator[None]:
        with ExitStack() as stack:
            page.watch(unit)
            if config.status.port:
                stack.enter_context(_every(WATCH_S, page.watch_cameras))
            if notifier.listening:
                stack.enter_context(_every(notifier.beat_s, _Watchdog(unit, notifier)))
            notifier.send(READY=1, STATUS="Surveying")
            ready.set()
            yield

    notifier.send(STATUS="Starting")
    with _serving_page(page, config), while_building(notifier.still_building), _patience(notifier, ready):
        try:
            yield [observer]
        except TreeScoutError as error:
            page.stop(str(error))
            notifier.send(STATUS=f"Stopped: {error}")
            if notifier.listening and config.status.port:
                time.sleep(SHOW_FAULT_S)
            raise
        notifier.send(STOPPING=1, STATUS="Stopped")


class Notifier:
    """Tells systemd how the survey is doing, as sd_notify(3) describes. Without systemd it does nothing."""

    def __init__(self) -> None:
        self._address = os.environ.get("NOTIFY_SOCKET", "")
        self.listening = self._address.startswith(("/", "@"))
        period_us = os.environ.get("WATCHDOG_USEC", "")
        period_s = int(period_us) / 1e6 if period_us.isdecimal() and int(period_us) else float("inf")
        self.beat_s = min(period_s / BEATS_A_PERIOD, LONGEST_BEAT_S)

    def send(self, **fields: object) -> None:
        if not self.listening:
            return
        text = "\n".join(f"{name}={' '.join(str(value).split())}" for name, value in fields.items())
        address = "\0" + self._address[1:] if self._address[0] == "@" else self._address
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(text.encode(errors="replace"), address)

    def still_building(self) -> None:
        self.send(EXTEND_TIMEOUT_USEC=EXTENSION_S * 10**6, STATUS="Building a TensorRT engine")


class _Watchdog:
    """Sends a heartbeat only if every stage of the loop has advanced. A silent camera does not stop them."""

    def __init__(self, unit: RunningUnit, notifier: Notifier) -> None:
        self._unit, self._notifier, self._progress_s = unit, notifier, unit.snapshot().progress_s

    def __call__(self) -> None:
        now = self._unit.snapshot()
        if now.progress_s > self._progress_s:
            self._progress_s = now.progress_s
            used = sum(camera.used for camera in now.cameras)
            self._notifier.send(
                WATCHDOG=1, STATUS="; ".join(now.faults) or f"Surveying. Frames used: {used:,}"
            )


def _patience(notifier: Notifier, ready: threading.Event) -> AbstractContextManager[None]:
    """Asks systemd for more time to start or to stop, for as long as this thread computes.

    Either may finish the map of a long flight. A start that was cut short each time would never get past it.
    """
    if not notifier.listening:
        return nullcontext()
    clock = time.pthread_getcpuclockid(threading.get_ident())
    used_s = time.clock_gettime(clock)

    def extend() -> None:
        nonlocal used_s
        before_s, used_s = used_s, time.clock_gettime(clock)
        if used_s - before_s > BUSY_SHARE * notifier.beat_s and (STOP.is_set() or not ready.is_set()):
            notifier.send(EXTEND_TIMEOUT_USEC=EXTENSION_S * 10**6)

    return _every(notifier.beat_s, extend)


@contextmanager
def _serving_page(page: StatusPage, config: UnitConfig) -> Iterator[None]:
    """Serves the page. If its port cannot be bound, the survey goes on and the port is tried again."""
    where = config.status
    token = where.token.get_secret_value() if where.token else None
    pending = bool(where.port)

    def try_serving(warn: bool = False) -> None:
        nonlocal pending
        if not pending:
            return
        try:
            stack.enter_context(serving(page.routes(), where.host, where.port, token))
            pending = False
        except TreeScoutError as error:
            if warn:
                logging.getLogger(__name__).warning("Warning: %s. The survey goes on.", error)

    with ExitStack() as stack:
        try_serving(warn=True)
        with _every(REBIND_S, try_serving):
            yield


@contextmanager
def _every(period_s: float, act: Callable[[], None]) -> Iterator[None]:
    """Calls `act` periodically in a thread, for as long as the context lasts."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(period_s):
            act()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
