"""`treescout teach`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from treescout.commands.train_health import SOURCE, grades, species

if TYPE_CHECKING:
    from export.teach import Taught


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

    A FOLDER has a sub-folder of crops for each class. A LOG's examples are its reviewed trees,
    including those that were rejected.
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
    lines += _trial_lines(taught)
    lines.append(f"Saved:   {taught.out}, for {taught.view} views. {_advice(taught)}")
    click.echo("\n".join(lines), err=True)


def _trial_lines(taught: "Taught") -> list[str]:
    trial, lines = taught.lesson.trial, []
    if trial and trial.examples:
        right = f"{trial.right_after:,} of {trial.examples:,} examples get their grade when left out"
        lines.append(f"Here:    {right}, against {trial.right_before:,} with {taught.base}")
    if trial and trial.sick_kept is not None and trial.healthy_kept is not None:
        kept = f"{trial.sick_kept:.0%} of the sick crowns and {trial.healthy_kept:.0%} of the healthy ones"
        lines.append(f"Recalls: {kept} that {taught.base} knew")
    return lines


def _advice(taught: "Taught") -> str:
    lesson, base = taught.lesson, taught.base
    trial, use = lesson.trial, f"with --model {taught.out}"
    if lesson.grades_withheld:
        kept = f"Your grades made it worse, so it grades as {base} does. Review more trees of every grade"
        return f"{kept}. For its species, use it {use}" if lesson.taught else kept
    if trial and trial.worse_here:
        return f"It grades your examples worse than {base} does, so go on with {base}, or add examples"
    if lesson.guesses:
        return "It tells your classes apart little better than a guess, so add examples before you use it"
    if trial and trial.forgets:
        return f"Elsewhere it does worse than {base}, so it suits only your examples' site: try --keep"
    if trial and trial.sick_kept is None:
        return f"{base} has no training crops to check it on, so compare the two at another site, {use}"
    return f"Use it {use}"
