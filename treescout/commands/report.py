"""`treescout report`."""

from pathlib import Path

import click

from treescout.commands import options
from treescout.commands.reporting import counted


@click.command()
@click.argument("log", type=options.FILE)
@click.option("--out", type=options.FILE, help="By default the log's name, with .html, in this folder.")
@click.option("--title", help="By default the log's name.")
@click.option("--photos/--no-photos", default=True, help="Include each tree's photo.")
def report(log: Path, out: Path | None, title: str | None, photos: bool) -> None:
    """Write one HTML file with a log's map, counts and work list, and the work list as GPX."""
    from office.report import write_report

    out = out or Path(f"{log.stem}.html")
    contents, gpx = write_report(log, out, photos, title)
    click.echo(f"Report:    {out}, with {counted(len(contents.trees), 'tree')}", err=True)
    click.echo(f"Work list: {gpx}, with {len(contents.outbreaks):,} to visit", err=True)
