"""`treescout merge`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from treescout.commands import options
from treescout.commands.reporting import counted, progress_bar, trees_line

if TYPE_CHECKING:
    from office.merge import Merged


@click.command()
@click.argument("logs", nargs=-1, required=True, type=click.Path(path_type=Path))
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
    click.echo("\n".join(lines), err=True)
