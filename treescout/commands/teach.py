"""`treescout teach`."""

from pathlib import Path
from typing import Any

import click

from treescout.commands.train_health import SOURCE, grades, species


@click.command()
@click.argument("sources", metavar="FOLDER|LOG...", nargs=-1, required=True, type=SOURCE)
@click.option(
    "--model", metavar="NAME|FOLDER", help="The model to teach.  [default: aerial, or a log's view]"
)
@click.option("--out", type=click.Path(path_type=Path), help="A new model folder.  [default: taught]")
@grades
@species
@click.option(
    "--keep/--replace",
    default=None,
    help="Keep the model's classes beside those taught.  [default: keep for logs, replace for folders]",
)
def teach(sources: tuple[Path, ...], **options: Any) -> None:
    """Give a model new health grades or species from a few examples, without training.

    A FOLDER has a sub-folder of crops for each class. A LOG's examples are its reviewed trees.
    """
    from export.cards import meaning
    from export.teach import teach

    taught = teach(*sources, **options)
    lesson, lines = taught.lesson, []
    for label, tally in lesson.taught.items():
        right = f"{tally.right:,} of {tally.crops:,} examples right when left out"
        lines.append(
            f"Taught:  {label.name} ({meaning(label)}), {right if tally.crops > 1 else 'one example'}"
        )
    if lesson.kept:
        lines.append(f"Kept:    {', '.join(label.name for label in lesson.kept)}")
    if lesson.dropped:
        lines.append(f"Dropped: {', '.join(label.name for label in lesson.dropped)} (--keep keeps them)")
    lines.append(f"Saved:   {taught.out}, for {taught.view} views. Use it with --model {taught.out}")
    click.echo("\n".join(lines), err=True)
