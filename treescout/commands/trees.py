"""`treescout trees`."""

from pathlib import Path

import click

from treescout.commands import options
from treescout.commands.reporting import trees_line


@click.command()
@click.argument("log", type=options.FILE)
@click.option(
    "--out", type=options.FILE, help="A .gpkg, .geojson, .csv, .gpx or .kml. By default, prints CSV."
)
@click.option("--crs", metavar="CRS", help="Such as EPSG:27700. By default, WGS 84 degrees.")
@click.option("--health", multiple=True, metavar="GRADES", help="Only these, such as damaged,dead.")
@click.option(
    "--min-confidence", type=options.SHARE, metavar="0..1", help="Only trees rated at least so surely."
)
@click.option(
    "--area", metavar="FILE|W,S,E,N", help="Only inside a GIS file's polygons, or a box in degrees."
)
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
    counts = export_trees(log, out, crs, grades, min_confidence, None if area is None else _box_or_file(area))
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
