"""Times the commands, API calls and pages that benchmarks/peers.py does not, as Markdown. Not for Windows.

python benchmarks/commands.py SHARED [PART...] [--times 10]

Each runs once on a small input, and once on a larger one. All but the pages include starting Python.
"""

import compileall
import math
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from command_inputs import Inputs
from orthomosaic import TILE_PX
from playwright.sync_api import sync_playwright
from scenes import SHARED, Took, print_header, print_row, timed_command, timed_python

from edge.log.database import reading
from office.review import reviewing

Rows = Iterator[tuple[str, str, Took]]
"""The job, its input and what it took."""

SETTLED = "() => document.body.ariaBusy === 'false'"
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
LARCH = ("--gsd", 0.06)


def called(call: str, *paths: Path) -> Took:
    return timed_python("-c", f"import treescout; treescout.{call.format(*(repr(str(p)) for p in paths))}")


def start(inputs: Inputs) -> Rows:
    if inputs.times == 1:
        yield "`--help`", "", timed_command("--help")
        yield "`demo`", "", timed_command("demo", "--log", inputs.work / "demo.db")
        boards = inputs.shared / "data/devices/calibration/pinhole"
        took = timed_command("calibrate", "lens", boards, "--out", inputs.work / "lens.toml")
        yield "`calibrate lens`", "13 photos", took


def surveys(inputs: Inputs) -> Rows:
    yield "`track`", f"{inputs.times} h of NMEA", timed_command("track", inputs.track(inputs.times))
    drive, size = inputs.drive(180 * inputs.times), f"{180 * inputs.times:,} frames"
    table, camera, log = drive / "sightings.csv", drive / "camera.toml", drive / "log.db"
    yield "`locate`", size, timed_command("locate", table, "--camera", camera, "--log", log)
    yield "`treescout.locate`, solving again", size, called("locate({})", log)
    across = math.ceil(3 * inputs.times**0.5)
    mosaic, size = inputs.mosaic("forest.tif", across), f"{(across * TILE_PX) ** 2 / 1e6:.0f} MP mosaic"
    yield "`treescout.run`", size, called("run({}, {})", mosaic, log := inputs.work / "forest.db")
    yield "`mosaic`", size, timed_command("mosaic", log, "--out", inputs.work / "from-log.tif")
    yield "`draw`", size, timed_command("draw", log, "--out", inputs.work / "drawn")
    for n in range(inputs.times):
        season = inputs.mosaic(f"season/{n}.tif", 3).parent
    yield (
        "`batch`",
        f"{inputs.times} × 2 MP",
        timed_command("batch", season, "--log", inputs.work / "season.db"),
    )


def merge(inputs: Inputs) -> Rows:
    took = timed_command("merge", inputs.logs, "--log", inputs.work / "merged.db")
    with reading(inputs.merged) as database:
        (found,) = database.execute("SELECT count(DISTINCT landmark) FROM history").fetchone()
    yield "`merge`", f"{inputs.trees} in {2 * inputs.times} logs, giving {found:,}", took


def trees(inputs: Inputs) -> Rows:
    for suffix in "gpkg", "geojson", "csv", "gpx", "kml":
        took = timed_command("trees", inputs.merged, "--out", inputs.work / f"trees.{suffix}")
        yield f"`trees` to {suffix}", inputs.trees, took
    yield "`treescout.read_trees`", inputs.trees, called("read_trees({})", inputs.merged)
    yield "`treescout.read_photo`", inputs.trees, called("read_photo({}, 'T0000000001-9')", inputs.merged)


def compare(inputs: Inputs) -> Rows:
    took = timed_command("compare", inputs.earlier, inputs.merged, "--out", inputs.work / "changes.gpkg")
    yield "`compare`, two years", inputs.trees, took


def registers(inputs: Inputs) -> Rows:
    for suffix in "csv", "xlsx":
        words = inputs.merged, inputs.register(suffix), "--no-save", "--out", inputs.work / "checked.gpkg"
        yield f"`compare`, a register in {suffix}", inputs.trees, timed_command("compare", *words)
    yield "`evaluate`, a log", inputs.trees, timed_command("evaluate", inputs.merged, inputs.register("csv"))


def offload(inputs: Inputs) -> Rows:
    size = f"{sum(log.stat().st_size for log in inputs.logs.rglob('*.db')) / 1e6:,.0f} MB"
    for job in "`offload`", "`offload`, nothing new":
        yield job, size, timed_command("offload", inputs.logs, "--to", inputs.work / "drive")


def pages(inputs: Inputs) -> Rows:
    def in_chromium(step: Callable[[], object]) -> Took:
        started = time.perf_counter()
        step()
        page.evaluate(PAINTED)
        return Took(time.perf_counter() - started, math.nan, math.nan)

    def rule() -> None:
        with page.expect_response("**/act"):
            page.keyboard.press("2")
        page.wait_for_function(SETTLED)

    def open_review() -> None:
        page.goto(address)
        page.wait_for_function(SETTLED)

    report = inputs.work / "report.html"
    yield "`report`", inputs.trees, timed_command("report", inputs.merged, "--out", report)
    yield "`review`, starting", inputs.trees, timed_command("review", inputs.merged, serves=True)
    with sync_playwright() as playwright, reviewing(inputs.merged, 0) as address:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        opening = in_chromium(lambda: page.goto(report.as_uri()))
        loading = in_chromium(open_review)
        ruling = in_chromium(rule)
    yield "Opening the report in Chromium", inputs.trees, opening
    yield "Opening the review in Chromium", inputs.trees, loading
    yield "A key in the review", inputs.trees, ruling


def models(inputs: Inputs) -> Rows:
    work, larch, size = inputs.work, inputs.labelled, f"{10 * inputs.times} tiles"
    yield (
        "`teach`",
        f"{20 * inputs.times} crops",
        timed_command("teach", inputs.crops, "--out", work / "taught"),
    )
    yield "`labels`", size, timed_command("labels", larch, *LARCH, "--out", work / "set")
    yield "`evaluate`, a model", size, timed_command("evaluate", "aerial", larch, *LARCH)
    took = called("detect({}, gsd=0.06, out={})", larch / "images", work / "boxes.csv")
    yield "`treescout.detect`", size, took
    checkpoint = work.with_name("detector.pt")
    if not checkpoint.exists():
        start = "--start", "aerial", "--single-class", "--steps", 1
        timed_command("train", "detector", larch, *LARCH, *start, "--out", checkpoint)
    words = checkpoint, "--images", larch / "images", "--out", work / "model"
    yield "`export`", size, timed_command("export", *words)


PARTS = {
    each.__name__: each for each in (start, surveys, merge, trees, compare, registers, offload, pages, models)
}


def cells(size: str, took: Took, processor: bool) -> list[str]:
    seconds, megabytes = f"{took.processor_s if processor else took.clock_s:.2f}", f"{took.megabytes:,.0f}"
    return [size, *(each.replace("nan", "") for each in (seconds, megabytes))]


@click.command()
@SHARED
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option(
    "--times", default=10, type=click.IntRange(2), help="Over 10 suits only the parts that read logs."
)
@click.option("--processor", is_flag=True, help="Processor time, for a busy machine.")
def main(shared: Path, parts: tuple[str, ...], times: int, processor: bool) -> None:
    for package in Path(__file__).resolve().parents[1].glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)  # as installing does
    print_header("Job", "Small input", "Seconds", "Peak MB", "Large input", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (Inputs(shared, Path(tempfile.mkdtemp(dir=scratch)), each) for each in (1, times))
        for part in map(PARTS.get, parts or PARTS):
            larger = part(large)
            for job, *first in part(small):
                second = next(larger, None)
                print_row(
                    job, *cells(*first, processor), *(cells(*second[1:], processor) if second else [""] * 3)
                )


if __name__ == "__main__":
    main()
