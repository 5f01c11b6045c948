"""`treescout demo`."""

from pathlib import Path

import click

from treescout.commands.options import FILE
from treescout.commands.reporting import print_summary, progress_bar


@click.command()
@click.argument("kind", type=click.Choice(["flight", "drive"]), default="flight", metavar="[flight|drive]")
@click.option(
    "--log",
    type=FILE,
    help="A new file for the trees. By default demo-flight.db or demo-drive.db, numbered if that is taken.",
)
def demo(kind: str, log: Path | None) -> None:
    """Map a synthetic survey, and compare with its known trees."""
    from treescout.demo.trial import fresh_log, run_trial

    log = fresh_log(kind, log)
    click.echo(
        f"Drawing a synthetic {kind}. The scene is made up; the models and the mapping are real.", err=True
    )
    with progress_bar() as progress:
        trial = run_trial(kind, log, progress)
    print_summary(trial.summary)
    click.echo(f"Map:    {trial.picture}", err=True)
    click.echo(trial.verdict)
