"""The commands that work on finished logs: offload, merge, compare, trees, report and review."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.threads import stop_requests
from edge.unit.paths import LOGS
from edge.wording import counted
from treescout.commands import options
from treescout.commands.reporting import progress_bar, trees_line

if TYPE_CHECKING:
    from office.merge import Merged

FORMATS = "A .gpkg, .geojson, .shp, .csv, .xlsx, .gpx or .kml"
PATH = click.Path(path_type=Path)
AREA = click.option(
    "--area", metavar="FILE|W,S,E,N", help="Only inside a GIS file's polygons, or a box in degrees."
)
WAKE_S = 0.2  # how soon `review` notices Ctrl-C


@click.command()
@click.argument("sources", metavar="[LOG|FOLDER]...", nargs=-1, type=PATH)
@click.option("--to", type=PATH, required=True, metavar="FOLDER", help="The drive, or any folder.")
@click.option("--name", help="This unit's folder there. By default its host name.")
@click.option("--remove", is_flag=True, help="Remove each log once its copy has been read back.")
@click.option("--verify", is_flag=True, help="Copy nothing: check the copies against their hashes.")
def offload(sources: tuple[Path, ...], to: Path, name: str | None, remove: bool, verify: bool) -> None:
    """Copy what is new in a unit's logs to a drive, even while it surveys.

    By default, the logs in the service's folder, /var/lib/treescout.
    """
    if verify and (sources or remove):
        raise click.UsageError("--verify takes only --to")
    if not (verify or sources or LOGS.is_dir()):
        raise click.UsageError("name the logs to copy, or their folder")
    faults = _verify(to) if verify else _copy(sources or (LOGS,), to, name, remove)
    if faults:
        raise click.ClickException("\nError: ".join(faults))


def _copy(sources: tuple[Path, ...], to: Path, name: str | None, remove: bool) -> list[str]:
    from office.offload import offload

    result = offload(sources, to, name, remove)
    for note in result.notes:
        click.echo(f"Warning: {note}", err=True)
    for done in result.logs:
        trees = "damaged" if done.trees is None else f"{done.trees:,} trees"
        verb = "copied to" if done.new else "already in"
        removed = ", and removed" if done.removed else ""
        click.echo(f"{click.format_filename(done.log)}: {verb} {done.copy} ({trees}){removed}", err=True)
    if not result.faults:
        new = sum(done.new for done in result.logs)
        counts = f"{new:,} copied and checked, {len(result.logs) - new:,} already there"
        click.echo(f"Logs: {counts if result.logs else 'none found'}", err=True)
    return result.faults


def _verify(drive: Path) -> list[str]:
    from office.offload import verify

    found = verify(drive)
    sound = sum(fault is None for fault in found.values())
    click.echo(f"Logs: {sound:,} of {len(found):,} match their hashes", err=True)
    return [f"{path}: {fault}" for path, fault in found.items() if fault]


@click.command()
@click.argument("logs", nargs=-1, required=True, type=PATH)
@click.option("--log", type=options.FILE, required=True, help="The merged log: made, or added to.")
def merge(logs: tuple[Path, ...], log: Path) -> None:
    """Join logs, or folders of them, into one inventory."""
    from office import merge as job

    with progress_bar("steps") as progress:
        merged = job.merge(logs, log, progress)
    print_merged(merged, merged.elapsed_s)


def print_merged(merged: "Merged", elapsed_s: float) -> None:
    known = f", {merged.logs_known:,} with no new survey" if merged.logs_known else ""
    lines = [
        trees_line(merged.trees, merged.log, merged.new_trees, "merge"),
        f"Logs:   {merged.logs:,} read{known}",
        f"Joined: {counted(merged.seen_again, 'tree')} seen again, over {counted(merged.surveys, 'survey')}",
        f"Time:   {elapsed_s:.1f} s",
    ]
    if merged.gone:
        lines.insert(1, f"Gone:   {merged.gone:,} more, which a later survey no longer found")
    click.echo("\n".join([*(f"Warning: {warning}" for warning in merged.warnings), *lines]), err=True)


@click.command()
@click.argument("log", type=options.FILE)
@click.argument("other", metavar="LATER_LOG|REGISTER", type=options.FILE)
@click.option("--out", type=options.FILE, help=f"{FORMATS}, with a row for each tree.")
@click.option("--crs", metavar="CRS", help="The register's, such as EPSG:27700, if it does not say.")
@click.option("--layer", metavar="NAME", help="The register's layer or sheet, if it has several.")
@click.option("--id", metavar="COLUMN", help="The register's asset ids, if they are not found by themselves.")
@click.option("--species", metavar="COLUMN", help="Its species, likewise.")
@click.option("--address", metavar="COLUMN", help="Its addresses, likewise.")
@click.option(
    "--within",
    type=options.Finite(0.1, 50),
    metavar="METRES",
    help="How far a registered tree may be from the mapped one. By default, 5.",
)
@click.option(
    "--min-height",
    type=options.Finite(0),
    metavar="METRES",
    help="Registered trees lower than this are too small to detect. By default, 3.",
)
@click.option("--no-save", is_flag=True, help="Do not keep the result in the log, for `report` and `trees`.")
def compare(log: Path, other: Path, out: Path | None, no_save: bool, **chosen: Any) -> None:
    """Compare a log with a later one, or with a council's register."""
    from office import compare as job
    from office.gis_export import write_layer

    given = {name: value for name, value in chosen.items() if value is not None}
    result = job.compare(log, other, out, job.RegisterOptions(**given), save=not no_save)
    if out is None and not sys.stdout.isatty():
        write_layer(None, result.points)
    lines = [f"Warning: {warning}" for warning in result.warnings]
    lines += [f"{kind.capitalize() + ':':<15}{count:>9,}" for kind, count in result.points.counts.items()]
    if result.headings:
        lines.append("Columns: " + ", ".join(f"{name} from {each}" for name, each in result.headings.items()))
    if result.saved_in:
        lines.append(f"Saved:   in {result.saved_in}, whose report now shows it")
    if out:
        lines.append(f"Wrote:   {out}")
    click.echo("\n".join(lines), err=True)


@click.command()
@click.argument("log", type=options.FILE)
@click.option("--out", type=options.FILE, help=f"{FORMATS}. By default, prints CSV.")
@click.option("--crs", metavar="CRS", help="Such as EPSG:27700. By default, WGS 84 degrees.")
@click.option("--health", multiple=True, metavar="GRADES", help="Only these, such as damaged,dead.")
@click.option(
    "--min-confidence", type=options.SHARE, metavar="0..1", help="Only trees rated at least so surely."
)
@AREA
def trees(
    log: Path,
    out: Path | None,
    crs: str | None,
    health: tuple[str, ...],
    min_confidence: float | None,
    area: str | None,
) -> None:
    """Write a log's trees for a GIS, a spreadsheet or a GPS receiver."""
    from office.gis_export import export_trees

    grades = ",".join(health).lower().replace(",", " ").split()
    within = None if area is None else _box_or_file(area)
    counts, warnings = export_trees(log, out, crs, grades, min_confidence, within)
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(trees_line(counts, out), err=True)


def _box_or_file(area: str) -> Path | tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, area.strip("[]() ").replace(",", " ").split())
    except ValueError:
        if not Path(area).exists():
            raise click.ClickException(
                f"--area: {area} is neither a file nor WEST,SOUTH,EAST,NORTH"
            ) from None
        return Path(area)
    return west, south, east, north


@click.command()
@click.argument("log", type=options.FILE)
@click.option("--out", type=options.FILE, help="By default the log's name, with .html, in this folder.")
@click.option("--title", help="By default the log's name.")
@click.option("--photos/--no-photos", default=True, help="Include the trees' photos and the mosaic.")
@AREA
@click.option("--stands", type=options.FILE, help="GIS polygons to draw, with the trees counted in each.")
@click.option("--stand-name", metavar="COLUMN", help="Their names, if they are not found by themselves.")
@click.option("--layer", metavar="NAME", help="Their layer, if the file has several.")
@click.option("--roads", type=options.FILE, help="GIS lines to draw.")
def report(log: Path, out: Path | None, area: str | None, **chosen: Any) -> None:
    """Write one HTML file with a log's map, counts and work list, and the work list as GPX."""
    from office.report import write_report
    from office.report.contents import ReportOptions

    out = out or Path(f"{log.stem}.html")
    within = None if area is None else _box_or_file(area)
    contents, gpx = write_report(log, out, ReportOptions(area=within, **chosen))
    for warning in filter(None, [contents.losses.headline, *contents.warnings]):
        click.echo(f"Warning: {warning}", err=True)
    click.echo(f"Report:    {out}, with {counted(len(contents.trees), 'tree')}", err=True)
    click.echo(f"Work list: {gpx}, with {counted(len(contents.spots), 'spot')} to visit", err=True)


@click.command()
@click.argument("log", type=options.FILE)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any that is free.")
@click.option("--open/--no-open", "launch", default=True, help="Open the page in the browser.")
def review(log: Path, port: int, launch: bool) -> None:
    """Check a log's trees on a local page: grade, name, reject, add, move or merge them."""
    from office.review import reviewed_count, reviewing

    with stop_requests() as stop, reviewing(log, port) as address:
        click.echo(address)
        click.echo("Each change is saved to the log at once. Press Ctrl-C here to end.", err=True)
        if launch and sys.stderr.isatty():
            click.launch(address)
        while not stop.is_set():
            time.sleep(WAKE_S)
    click.echo(f"{reviewed_count(log):,} trees in {log} are reviewed.", err=True)
