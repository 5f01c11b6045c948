"""Prints the CPU time in which each kind of telemetry of one long drive is read, and printed by `track`.

python -m benchmarks.telemetry [--hours 1] [--rate 10] [KIND]...
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.scenes import timed_command
from edge.sources.recorded_poses import read_poses
from tests.recorders import WRITERS, write


@click.command()
@click.argument("kinds", nargs=-1, type=click.Choice(list(WRITERS)))
@click.option("--hours", default=1.0)
@click.option("--rate", type=int, help="Positions a second. By default 10, and 30 in subtitles.")
def main(kinds: tuple[str, ...], hours: float, rate: int | None) -> None:
    print("| Format | Positions a second | MB | Read, CPU s | `track`, CPU s |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in kinds or WRITERS:
            hertz = rate or (30 if kind == "srt" else 10)
            seconds = np.arange(round(hours * 3600 * hertz)) / hertz
            rows = np.column_stack(
                [1_780_390_800 + seconds, 49 + np.sin(seconds / 900) / 20, 8 + seconds / 9000]
            )
            path = write(Path(folder, f"drive.{kind}"), WRITERS[kind](rows.tolist()))
            started = time.process_time()
            track = read_poses(path).track
            read_s = time.process_time() - started
            assert np.allclose(track.rows[:, :3], rows, rtol=0, atol=1e-2)
            megabytes, track_s = path.stat().st_size / 1e6, timed_command("track", path).processor_s
            print(f"| {kind} | {hertz} | {megabytes:.0f} | {read_s:.1f} | {track_s:.1f} |", flush=True)
            path.unlink()


if __name__ == "__main__":
    main()
