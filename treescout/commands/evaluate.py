"""`treescout evaluate`."""

from pathlib import Path
from typing import Any

import click

from treescout.commands import options
from treescout.commands.labels import label_options
from treescout.commands.reporting import progress_bar


@click.command()
@click.argument("subject", metavar="MODEL|DETECTIONS|LOG")
@click.argument("truth", metavar="LABELS|INVENTORY", type=click.Path(path_type=Path))
@click.option("--iou", default=0.5, show_default=True, help="The overlap at which a box is right; 0 for any.")
@click.option("--threshold", type=float, help="The lowest score.  [default: the model's; 0 for a table]")
@click.option(
    "--split", type=click.Choice(["train", "val", "test", "all"]), help="By default test, if there is one."
)
@click.option("--site", metavar="NAME", multiple=True, help="Score only this site; may be repeated.")
@click.option(
    "--within", default=3.0, show_default=True, metavar="METRES", help="Pairs a log's trees with the field's."
)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="A new folder for plots and JSON."
)
@click.option("--json", "wants_json", is_flag=True, help="Print JSON in place of tables.")
@label_options
@options.provider
def evaluate(wants_json: bool, **chosen: Any) -> None:
    """Score a model or a detections.csv against labels, or a log against a field inventory."""
    from training.evaluation.scoring import as_json, as_tables, evaluate

    with progress_bar() as progress:
        scores = evaluate(**chosen, progress=progress)
    for note in scores.notes:
        click.echo(f"Note: {note}", err=True)
    click.echo(as_json(scores) if wants_json else as_tables(scores))
