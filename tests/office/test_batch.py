import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest

import treescout
from edge.errors import TreeScoutError
from edge.log.lost_frames import Losses
from edge.log.summary import Summary
from office import batch as module
from office.batch import batch
from tests.forests import command, forest, logged
from tests.mosaics import write_mosaic
from treescout.demo.scenes import flight_scene, record

ROOT = Path(__file__).resolve().parents[2]


def until(condition):
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """One flight's halves, as two recordings."""
    folder, rng = tmp_path_factory.mktemp("season"), np.random.default_rng(0)
    (folder / "one").mkdir()
    record(flight_scene(rng), rng, folder / "one")
    shutil.copytree(folder / "one", folder / "two")
    names = sorted(path.name for path in (folder / "one/photos").iterdir())
    for half, dropped in (("one", names[len(names) // 2 :]), ("two", names[: len(names) // 2])):
        for name in dropped:
            (folder / half / "photos" / name).unlink()
    return folder


def scheduler():
    from distributed import LocalCluster

    on_loopback = {"dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=on_loopback)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler on loopback, and two workers in processes of their own."""
    with scheduler() as local:
        words = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            local.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        words += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
        processes = [
            subprocess.Popen(words, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)
            for _ in range(2)
        ]
        try:
            until(lambda: len(local.scheduler.workers) == 2)
            yield local, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def killed_while_surveying(worker):
    """It is looked at while it is suspended, so that it cannot finish meanwhile."""
    process = psutil.Process(worker.pid)
    process.suspend()
    busy = any(file.path.endswith("survey.db-wal") for file in process.open_files())
    (process.kill if busy else process.resume)()
    return busy


def test_a_cluster_that_loses_a_worker_gives_what_local_cores_give(season, cluster, tmp_path):
    local, processes = cluster
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    words = [sys.executable, "-m", "treescout", "batch", season, "--log", tmp_path / "dask.db"]
    with ThreadPoolExecutor() as thread:
        run = thread.submit(
            subprocess.run, [*words, "--scheduler", local.scheduler_address], capture_output=True, text=True
        )
        until(lambda: run.done() or any(map(killed_while_surveying, processes)))
        assert run.result(180).returncode == 0, run.result().stderr
    assert len(list(tmp_path.glob("*/survey.db"))) == 1  # what the lost worker had begun

    result = command(
        "batch", season, tmp_path / "broken.mp4", "--log", tmp_path / "local.db", "--workers", 2, fails=True
    )
    assert f"Failed: {tmp_path / 'broken.mp4'}" in result.stderr
    assert "1 of 3 could not be surveyed" in result.stderr
    trees = treescout.read_trees(tmp_path / "local.db")
    assert len(trees) > 30
    assert trees == treescout.read_trees(tmp_path / "dask.db")
    assert len(list((tmp_path / "local-logs").iterdir())) == 2

    again = command("batch", season, "--log", tmp_path / "dask.db", "--scheduler", local.scheduler_address)
    assert again.stderr.count(" 0 frames used") == 2
    assert trees == treescout.read_trees(tmp_path / "dask.db")


def test_orthomosaics_are_found_in_a_folder_and_take_no_camera_options(tmp_path):
    (season := tmp_path / "season").mkdir()
    rng = np.random.default_rng(0)  # mostly light and shade, as a photo is, and not a colour ramp
    picture = rng.normal(rng.uniform(40, 160, (200, 200, 1)) * (0.7, 1, 0.85), 6).astype(np.uint8)
    write_mosaic(season / "north.tif", picture)
    write_mosaic(season / "dsm.tif", picture[..., :1], photometric="minisblack")
    (tmp_path / "cut.tif").write_bytes(b"II*")
    said = command("batch", season, tmp_path / "cut.tif", "--log", tmp_path / "m.db", "--fov", 70, fails=True)
    assert f"Done:   {season / 'north.tif'}" in said.stderr
    assert f"Failed: {tmp_path / 'cut.tif'}" in said.stderr
    assert "1 of 2 could not" in said.stderr


def test_a_folder_of_height_models_alone_fails(tmp_path):
    write_mosaic(tmp_path / "dsm.tif", np.ones((64, 64, 1), np.uint8), photometric="minisblack")
    assert "holds no recording" in command("batch", tmp_path, "--log", tmp_path / "m.db", fails=True).stderr


def dying_once(marker, log):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGTERM)
    return Summary(logged(log, forest()), {}, 0, 0, {}, Losses(), [], 0.0)


def process_id(log):
    return os.getpid()


def test_a_local_process_is_kept_until_it_dies(tmp_path):
    jobs = {tmp_path / "a.mp4": partial(dying_once, tmp_path / "died")}
    with module.local_workers(1) as workers:
        done = batch(jobs, tmp_path / "m.db", tmp_path / "logs", workers, lambda *told: None)
        assert workers.survey(process_id, tmp_path) == workers.survey(process_id, tmp_path) != os.getpid()
    assert (tmp_path / "died").exists()
    assert (done.failed, done.merged.trees["healthy"]) == ({}, len(forest()))


def test_a_scheduler_that_is_not_there_or_has_no_workers(monkeypatch):
    monkeypatch.setattr(module, "CONNECT_S", 2.0)
    with scheduler() as local:
        address = local.scheduler_address
        with pytest.raises(TreeScoutError, match="has no workers"), module.cluster_workers(address, None):
            pass
    with pytest.raises(TreeScoutError, match="no Dask scheduler"), module.cluster_workers(address, None):
        pass
