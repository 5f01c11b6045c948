"""`treescout panoramax`."""

from datetime import datetime
from pathlib import Path

import click

from treescout.commands import options
from treescout.commands.reporting import progress_bar

SERVER = "https://api.panoramax.xyz/api"  # the catalogue of all its instances
MOST_NAMED = 10  # failures; the rest are only counted
DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option("--bbox", metavar="W,S,E,N", help="The area's west, south, east and north, in degrees.")
@click.option("--area", type=options.FILE, help="Or a GIS file with its polygons.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="Made, or added to."
)
@click.option("--since", type=DAY, metavar="YYYY-MM-DD", help="Only pictures taken from this day on.")
@click.option("--until", type=DAY, metavar="YYYY-MM-DD", help="Only pictures taken up to this day.")
@click.option(
    "--size", type=click.Choice(["sd", "hd"]), default="sd", help="2,048 pixels wide, or the original."
)
@click.option("--server", default=SERVER, show_default=True, metavar="URL", help="A Panoramax API.")
def panoramax(
    bbox: str | None,
    area: Path | None,
    out: Path,
    since: datetime | None,
    until: datetime | None,
    size: str,
    server: str,
) -> None:
    """Download an area's street imagery from Panoramax, as a folder for `run`."""
    from edge.sources.panoramax import CREDITS, DownloadRequest, download

    if (bbox is None) == (area is None):
        raise click.UsageError("give either --bbox or --area")
    request = DownloadRequest(
        area or _box(bbox or ""), server, since and since.date(), until and until.date(), size
    )
    with progress_bar("pictures") as progress:
        result = download(request, out, progress or (lambda done, total: None))
    found, failed = result.found, len(result.failures)
    licences = ", ".join(sorted({ascii(picture.licence)[1:-1] or "not stated" for picture in found}))
    lines = [f"Warning: {line}" for line in result.failures[:MOST_NAMED] + result.warnings]
    lines += [
        f"Pictures:  {len(found) - failed:,} in {out}, {result.fetched:,} of them new",
        f"Sequences: {len({picture.sequence for picture in found}):,}",
        f"Licence:   {licences}. Credit Panoramax and the authors in {out / CREDITS}",
    ]
    click.echo("\n".join(lines), err=True)
    if failed:
        raise click.ClickException(f"{failed:,} could not be fetched: the same command tries them again")


def _box(text: str) -> tuple[float, float, float, float]:
    try:
        west, south, east, north = map(float, text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        raise click.BadParameter(
            "write four numbers, like 2.34,48.85,2.35,48.86", param_hint="--bbox"
        ) from None
    return west, south, east, north
