"""`treescout batch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge.wording import counted
from treescout.commands import options
from treescout.commands.office import print_merged
from treescout.commands.reporting import failure_lines
from treescout.commands.run import run

if TYPE_CHECKING:
    from edge.log.summary import Summary

AS_FOR_RUN = (
    *("camera", "model", "pitch", "facing", "fov", "terrain", "time_zone", "time_lapse"),
    *("date", "bands", "crs", "season", "sensitivity", "every_frame", "provider"),
)


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--log", type=options.FILE, required=True, help="The merged log: made, or added to.")
@click.option(
    "--logs",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="For each recording's own log. By default NAME-logs, beside the merged one.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Recordings at once. By default one for every two cores, or all that the cluster can take.",
)
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, such as tcp://10.0.0.5:8786.")
def batch(
    sources: tuple[Path, ...],
    log: Path,
    logs: Path | None,
    workers: int | None,
    scheduler: str | None,
    **chosen: Any,
) -> None:
    """Survey many recordings side by side, and merge their logs.

    Each SOURCE is a video, a card, an orthomosaic or a folder of them. Run it again to go on after an
    interruption, or to add new recordings.
    """
    from edge.settings import checked_settings
    from treescout.batches import run_batch

    done = run_batch(
        sources, log, checked_settings(**chosen), logs, workers, scheduler, _print_outcome, _print_note
    )
    if done.merged:
        print_merged(done.merged, done.elapsed_s)
    if done.failed:
        total = len(done.failed) + len(done.surveyed)
        raise click.ClickException(f"{len(done.failed):,} of {total:,} could not be surveyed: see above")


batch.params += [option for option in run.params if option.name in AS_FOR_RUN]


def _print_note(note: str) -> None:
    click.echo(f"Note:   {note}", err=True)


def _print_outcome(recording: Path, outcome: "Summary | str") -> None:
    if isinstance(outcome, str):
        click.echo(f"Failed: {outcome}", err=True)
        return
    lost = f", {outcome.frames_lost:,} lost" if outcome.frames_lost else ""
    trees, frames = counted(sum(outcome.trees.values()), "tree"), counted(outcome.frames_used, "frame")
    lines = [f"Done:   {recording}: {trees}, {frames} used{lost}"]
    lines += [f"Warning: {fault}" for fault in failure_lines(outcome) + outcome.faults]
    lines += [f"Lost:   {line}" for line in outcome.losses.lines()]
    lines += [f"Note:   {note}" for note in outcome.notes]
    click.echo("\n".join(lines), err=True)
