"""`treescout compare`."""

import sys
from pathlib import Path
from typing import Any

import click

from treescout.commands import options


@click.command()
@click.argument("log", type=options.FILE)
@click.argument("other", metavar="LATER_LOG|REGISTER", type=options.FILE)
@click.option(
    "--out", type=options.FILE, help="A .gpkg, .geojson, .csv, .gpx or .kml with a row for each tree."
)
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
@click.option(
    "--no-save", is_flag=True, help="Do not note the register's ids, species and addresses in the log."
)
def compare(log: Path, other: Path, out: Path | None, no_save: bool, **chosen: Any) -> None:
    """Compare a log with a later one, or with a council's register."""
    from office import compare as job
    from office.gis_export import write_layer

    given = {name: value for name, value in chosen.items() if value is not None}
    result = job.compare(log, other, out, job.RegisterOptions(**given, save=not no_save))
    if out is None and not sys.stdout.isatty():
        write_layer(None, result.points)
    lines = [f"Warning: {warning}" for warning in result.warnings]
    lines += [f"{kind.capitalize() + ':':<15}{count:>9,}" for kind, count in result.counts.items()]
    if result.headings:
        lines.append("Columns: " + ", ".join(f"{name} from {each}" for name, each in result.headings.items()))
    if result.saved_in:
        lines.append(f"Saved:   the matched trees' ids, species and addresses, in {result.saved_in}")
    if out:
        lines.append(f"Wrote:   {out}")
    click.echo("\n".join(lines), err=True)
