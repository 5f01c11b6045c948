import socket
import sys
import threading
import time
from contextlib import suppress

import pytest

from edge.errors import TreeScoutError
from edge.inference import engines
from edge.unit import monitor as module
from edge.unit.monitor import monitoring
from edge.unit.status import fetch_report, page_address
from edge.unit.status_page import ThrottledCache
from tests.live_devices import wait_until


@pytest.fixture(params=["path", "abstract"])
def systemd(request, tmp_path, monkeypatch):
    """Stands in for its notify socket, and gives the lines heard since it was last called."""
    if sys.platform != "linux":
        pytest.skip("systemd is Linux's")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind(
            "" if request.param == "abstract" else str(tmp_path.with_name(f"n{time.monotonic_ns()}"))
        )
        channel.setblocking(False)
        name = channel.getsockname()
        monkeypatch.setenv("NOTIFY_SOCKET", name if isinstance(name, str) else "@" + name[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "200000")

        def heard():
            lines = []
            with suppress(BlockingIOError):
                while True:
                    lines += channel.recv(4096).decode().splitlines()
            return lines

        yield heard


def test_the_watchdog_is_fed_by_progress_alone(posed, systemd):
    unit = posed()
    with monitoring(unit.config) as (observer,):
        assert systemd()[0] == "STATUS=Starting"
        assert fetch_report(page_address(unit.config.status)).state == "starting"
        with observer(unit):
            assert "READY=1" in systemd()
            unit.set(faults=("no fix\nREADY=0",))
            wait_until(lambda: {"WATCHDOG=1", "STATUS=no fix READY=0"} <= set(systemd()))
            unit.stuck_s = 1.0
            time.sleep(0.2)
            systemd()
            time.sleep(0.3)
            assert systemd() == []
            assert fetch_report(page_address(unit.config.status)).stalled
            unit.stuck_s = None
            wait_until(lambda: "WATCHDOG=1" in systemd())
            systemd()
    assert "STOPPING=1" in systemd()


def test_an_engine_build_extends_the_start(posed, systemd, monkeypatch, tmp_path):
    monkeypatch.setattr(engines, "BUILDER", [sys.executable, "-c", "import time; time.sleep(0.2)"])
    monkeypatch.setattr(engines, "BEAT_S", 0.05)
    with monitoring(posed().config):
        engines._build(tmp_path / "detector.onnx", {})
        assert "EXTEND_TIMEOUT_USEC=120000000" in systemd()


def test_a_start_is_extended_while_it_computes_and_not_while_it_hangs(posed, systemd):
    with monitoring(posed().config):
        deadline_s = time.monotonic() + 60
        while "EXTEND_TIMEOUT_USEC=120000000" not in systemd():
            assert time.monotonic() < deadline_s
        time.sleep(0.2)
        systemd()
        time.sleep(0.3)
        assert systemd() == []


def test_the_page_says_why_a_service_stopped(posed, systemd, monkeypatch):
    config, reports = posed().config, []
    monkeypatch.setattr(
        module.time, "sleep", lambda _: reports.append(fetch_report(page_address(config.status)))
    )
    with pytest.raises(TreeScoutError), monitoring(config):
        raise TreeScoutError("the disk is full")
    assert [(each.state, each.faults) for each in reports] == [("stopped", ("Stopped: the disk is full",))]


def test_a_taken_port_costs_only_the_page_until_it_is_free(posed, attend, monkeypatch, caplog):
    monkeypatch.setattr(module, "REBIND_S", 0.05)
    unit = posed()

    def answered():
        with suppress(TreeScoutError):
            return fetch_report(url)

    with socket.create_server(("127.0.0.1", unit.config.status.port)):
        url = attend(unit)
        assert "The survey goes on" in caplog.text
    assert wait_until(answered).state == "surveying"


def test_a_crowd_of_readers_shares_one_piece_of_work():
    cache, made = ThrottledCache(shortest_s=60), []
    crowd = [threading.Thread(target=cache.get, args=("map", lambda: made.append(1))) for _ in range(20)]
    for reader in crowd:
        reader.start()
    for reader in crowd:
        reader.join()
    assert made == [1]
