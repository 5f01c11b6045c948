"""`treescout detect`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from edge.wording import counted
from treescout.commands import options
from treescout.commands.reporting import by_health, progress_bar


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--model", metavar="NAME|FOLDER", help="By default aerial or street, whichever suits.")
@click.option(
    "--gsd", type=float, metavar="METRES", help="The size of a pixel at the crowns, seen from above."
)
@click.option(
    "--out", type=options.FILE, help="The table of boxes; - for standard output.  [default: detections.csv]"
)
@click.option(
    "--draw", type=click.Path(file_okay=False, path_type=Path), help="A folder for annotated pictures."
)
@options.season
@options.sensitivity
@options.provider
def detect(**chosen: Any) -> None:
    """Find the trees in a photo, a folder or a video. No GPS is needed."""
    from edge.detect import detect

    with progress_bar() as progress:
        found = detect(**chosen, progress=progress)
    grades = by_health(dict(Counter(box.health for box in found.boxes).most_common()))
    pictures = counted(found.pictures, "picture")
    lines = [f"Warning: {fault}" for fault in found.faults]
    lines += [f"Note:   {note}" for note in found.notes]
    lines.append(f"Trees:  {len(found.boxes):,} in {pictures}{': ' if grades else ''}{grades}")
    lines += [f"Model:  {model}" for model in found.models]
    lines += [f"Run:    {each}" for each in found.runs_on]
    lines += [f"Scale:  {scale}" for scale in found.scales]
    lines.append(f"Saved:  {found.out}, and annotated pictures in {found.draw}")
    if found.set_aside:
        lines.append(f"Moved:  the earlier {found.out} to {found.set_aside}")
    click.echo("\n".join(lines), err=True)
