"""`treescout labels`, and the options for reading labels that `evaluate` shares."""

from pathlib import Path
from typing import Any

import click

from edge.wording import counted
from treescout.commands.options import FILE, FOLDER, together
from treescout.commands.reporting import progress_bar


def _choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


label_options = together(
    click.option("--images", type=FOLDER, help="Where the pictures are, if not beside the labels."),
    click.option("--ortho", type=FILE, multiple=True, help="The GeoTIFF under GIS labels; may be repeated."),
    click.option("--crs", metavar="EPSG:N", help="The labels' coordinate system, where they name none."),
    click.option("--layer", metavar="NAME", help="One of a file's several layers or sheets."),
    click.option("--class-column", metavar="NAME", help="The column that holds the class."),
    click.option(
        "--rename", metavar="OLD=NEW", multiple=True, help="Renames or joins classes; OLD= drops one."
    ),
    click.option("--gsd", type=float, metavar="METRES", help="The size of a pixel in aerial photos."),
    click.option(
        "--box", metavar="HOW", help="Sizes points: image, neighbours, or a side like 3.2m or 112px."
    ),
    click.option("--area", type=FILE, help="GIS polygons in which every tree is labelled."),
    click.option("--ground", type=_choice("all", "near", "crowns"), help="Which ground is labelled."),
    click.option("--plots", type=FILE, help="Plot centres, where a field sheet lacks them."),
    click.option("--plot-radius", type=float, metavar="METRES", help="Where a field sheet states none."),
    click.option(
        "--declination", default=0.0, metavar="DEG", help="Added to compass azimuths; east is positive."
    ),
    click.option("--rule", type=_choice("a", "b"), help="Grades by crown colour (a) or by health index (b)."),
    click.option(
        "--scale", type=_choice("paloheina", "ruokolahti"), help="Of a field sheet's symptom scores."
    ),
)


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A new folder.")
@label_options
@click.option("--model", default="aerial", metavar="NAME|FOLDER", help="The detector for --box image.")
@click.option("--tile-px", type=int, help="The longest side of a tile.  [default: 640 for GeoTIFFs]")
@click.option("--tile-gsd", type=float, metavar="METRES", help="The size of a tile's pixel.")
@click.option("--overlap", default=0.0, metavar="SHARE", help="Of neighbouring tiles in a block.")
@click.option("--block-m", type=float, metavar="METRES", help="The side of the blocks that are split.")
@click.option("--black", is_flag=True, help="Paint unlabelled ground black, besides ignoring it.")
@click.option("--sites", type=FILE, help="A table with each picture's site.")
@click.option("--split", metavar="SHARES", help="Of train, val and test.  [default: 70,15,15]")
@click.option("--val", metavar="SITE", multiple=True, help="Validate on this site; may be repeated.")
@click.option("--test", metavar="SITE", multiple=True, help="Test on this site; may be repeated.")
@click.option("--seed", default=0, help="Another gives other splits.")
@click.option("--credit", default="", help="Source, licence and who labelled it, for the model card.")
def labels(out: Path, **chosen: Any) -> None:
    """Turn YOLO, VOC, COCO, DeepForest, GIS or field-sheet labels, or a review, into a folder to train on."""
    from training.labels.convert import convert_labels

    with progress_bar() as progress:
        made = convert_labels(out=out, progress=progress, **chosen)
    lines = [f"Note:   {note}" for note in made.notes]
    for split, trees in made.trees.items():
        classes = ", ".join(f"{count:,} {name}" for name, count in trees.items())
        lines.append(f"{split.title() + ':':<8}{counted(made.pictures[split], 'picture')}, {classes}")
    if len(made.trees) > 1:
        lines.append(f"Split:  {made.split_how}")
    lines.append(
        f"Scale:  {made.gsd_m:.3g} m a pixel" if made.gsd_m else "Scale:  unknown; aerial sets need --gsd"
    )
    lines.append(f"Saved:  {out}. Look at {made.contact_sheet}, then run: treescout train detector {out}")
    click.echo("\n".join(lines), err=True)
