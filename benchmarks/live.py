"""Prints a long live run's memory, lag and accuracy at 1080p30, as Markdown. Needs mediamtx and gpsd.

python benchmarks/live.py SHARED FOLDER [--kind drone|van] [--minutes 30]
"""

import csv
import math
import multiprocessing
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import psutil
from scenes import SHARED, check_target, exit_if_missed, print_header, print_row, score, script

# The unit's process imports this file too, so whatever only the devices need is imported late.

RATE = 30
PARTS = 6


def unit(options, pipe):
    """In a process of its own, as `treescout run` starts it, but reporting each used frame's delay."""
    from edge.pipeline import survey_live
    from edge.unit.config import unit_config
    from edge.unit.monitor import monitoring

    @contextmanager
    def observer(sources):
        def report():
            last = None
            while True:
                if (last_detected := sources.cameras[0].last_detected) is not last:
                    last = last_detected
                    pipe.send((last_detected.moment_s, last_detected.delay_s))
                time.sleep(0.02)

        threading.Thread(target=report, daemon=True).start()
        yield

    config = unit_config(None, **options)
    with monitoring(config) as observers:
        summary = survey_live(config, [*observers, observer])
    click.echo(f"Frames: {summary.frames_used} used; {summary.frames_skipped}", err=True)


def flight_lap(shared, folder):
    """Every lap flies the same wood, since the solver knows its pictures again wherever the GPS puts them."""
    import av

    from edge.sources.recorded_poses import read_poses

    if not (folder / "truth.csv").exists():
        script(shared, "render_flight").main(shared / "data/aerial/larch-casebearer", "B03", folder, 1)
    track = read_poses(folder / "flight.mp4").track
    with av.open(folder / "flight.mp4") as video:
        frames = video.streams.video[0].frames
    track = replace(track, time_s=track.time_s - track.time_s[0])
    return folder / "flight.mp4", folder / "camera.toml", track, frames, folder / "truth.csv", 0


def drive_lap(folder):
    from edge.geometry.geodesy import positions_at
    from tests.live_scenes import filmed
    from treescout.demo.scenes import ORIGIN

    drive = filmed("drive", folder, seed=1, rate=RATE, size=(1920, 1080), bit_rate=8_000_000)
    places = positions_at(ORIGIN, np.array([(tree.east_m, tree.north_m) for tree in drive.scene.trees]))
    lines = [f"{north},{east},8,5,,3\n" for north, east in places]
    (folder / "truth.csv").write_text("latitude,longitude,height,crown,health,views\n" + "".join(lines))
    frames = len(drive.track)
    shift_deg = np.ptp(drive.track.longitude) * frames / (frames - 1)
    return drive.video, drive.camera, drive.track, frames, folder / "truth.csv", shift_deg


def laps_of(track, frames, shift_deg, laps):
    from edge.telemetry.track import poses_at

    lap = poses_at(track, np.arange(0, frames, 3) / RATE, reach_s=1).rows
    step = np.r_[frames / RATE, 0, shift_deg, np.zeros(lap.shape[1] - 3)]
    return track.from_rows(np.concatenate([lap + n * step for n in range(laps)]), True)


def lap_scores(shared, truth, log, shift_deg, laps):
    """Each lap of a drive lies further east. Its trees are moved back onto the first lap's."""
    with truth.open() as file:
        middle = np.mean([float(row["longitude"]) for row in csv.DictReader(file)])
    for lap in range(laps):
        with (
            tempfile.TemporaryDirectory() as name,
            closing(sqlite3.connect(Path(name, "lap.db"))) as database,
        ):
            database.execute("ATTACH ? AS whole", [str(log)])
            database.execute(
                f"CREATE TABLE trees AS SELECT latitude, longitude - {lap * shift_deg} AS longitude,"
                " height_m, crown_m, error_m, health"
                f" FROM whole.trees WHERE round((longitude - {middle}) / {shift_deg}) = {lap}"
            )
            yield score(shared, truth, Path(name, "lap.db"), 3)


def watched(trip, options, ready):
    """Rows of a moment and a value: delays to the boxes, lags to the log, megabytes and processor seconds."""
    from tests.live_devices import wait_until
    from tests.live_scenes import rows

    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=unit, args=(options, theirs))
    process.start()
    delays, lags, memory, used, logged = [], [], [], [], 0
    try:
        wait_until(lambda: ready() and rows(options["log"], "SELECT 1 FROM sqlite_master"))
        time.sleep(2)
        trip.go()
        child = psutil.Process(process.pid)
        while not trip.over:
            time.sleep(0.1)
            now_s = time.monotonic()
            while ours.poll():
                delays.append(ours.recv())
            for frame, time_s in rows(
                options["log"], f"SELECT frame, time_s FROM frames WHERE frame > {logged}"
            ):
                logged = frame
                lags.append((now_s, trip.utc_s(now_s) - (time_s or math.nan)))
            memory.append((now_s, child.memory_info().rss / 1e6))
            used.append((now_s, sum(child.cpu_times()[:2])))
    finally:
        process.terminate()
        process.join()
    return [np.array(each) for each in (delays, lags, memory, used)]


def print_part(name, start_s, end_s, measured):
    delays, lags, memory, used = (
        each[(each[:, 0] >= start_s) & (each[:, 0] < end_s), 1] for each in measured
    )
    print_row(
        name,
        len(delays),
        f"{(delays <= 0.1).mean():.1%}",
        "{:.0f} / {:.0f} ms".format(*1000 * np.percentile(delays, (50, 95))),
        "{:.1f} / {:.1f} s".format(*np.nanpercentile(lags, (50, 100))),
        f"{memory.max():.0f} MB",
        f"{np.ptp(used) / (end_s - start_s):.0%}",
    )
    check_target(f"The share detected within 100 ms, in minutes {name},", (delays <= 0.1).mean(), least=0.95)
    check_target(f"The memory in MB, in minutes {name},", memory.max(), most=500)


@click.command()
@SHARED
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--kind", type=click.Choice(["drone", "van"]), default="drone")
@click.option("--minutes", default=30.0, help="Rounded up to whole laps.")
@click.option("--delay", default=0.0, help="Seconds that the camera is late by, which the unit is not told.")
@click.option("--log", type=click.Path(path_type=Path), help="A new log to keep.")
def main(shared: Path, folder: Path, kind: str, minutes: float, delay: float, log: Path | None) -> None:
    """The drone's flight is filmed into FOLDER, unless it is there already."""
    from tests.live_devices import Autopilot, NmeaReceiver, RtspCamera, RtspServer, Trip

    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        video, camera, track, frames, truth, shift_deg = (
            flight_lap(shared, folder) if kind == "drone" else drive_lap(scratch)
        )
        laps, log = math.ceil(minutes * 60 * RATE / frames), log or scratch / "survey.db"
        trip = Trip(laps_of(track, frames, shift_deg, laps))
        telemetry = (
            Autopilot(trip)
            if kind == "drone"
            else NmeaReceiver(trip, shutil.which("gpsd", path=path), scratch)
        )
        server = RtspServer(shutil.which("mediamtx", path=path), scratch)
        options = {"source": server.url(), "telemetry": telemetry.url, "camera": camera, "log": log}
        with server, telemetry, RtspCamera(trip, server.url(), video, delay):
            measured = watched(trip, options | {"pitch": 6 if kind == "van" else None}, server.readers)
        if kind == "drone":
            found = [score(shared, truth, log, 2)]
        else:
            found = list(lap_scores(shared, truth, log, shift_deg, laps))
    times = "Detected within 100 ms", "Arrival to boxes, median / 95%", "Exposure to log, median / most"
    print_header("Minutes", "Frames used", *times, "Memory", "Of one core")
    edges_s = np.linspace(0, trip.length_s, min(PARTS, laps) + 1)
    for start_s, end_s in [*pairwise(edges_s), (0, trip.length_s)]:
        print_part(
            f"{start_s / 60:.1f} to {end_s / 60:.1f}", trip.start_s + start_s, trip.start_s + end_s, measured
        )
    f1, error_m = np.transpose([(each["f1"], each.get("median_error_m", math.nan)) for each in found])
    click.echo(
        f"\nF1 over {laps} laps: mean {f1.mean():.3f}, worst {f1.min():.3f}. "
        f"Median error {np.median(error_m):.2f} m"
    )
    exit_if_missed()


if __name__ == "__main__":
    main()
