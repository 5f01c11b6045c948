"""`treescout labels`: labels in any format become folders to train on."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from edge.errors import InputError
from training.labels.canvas import Canvas
from training.labels.contact_sheet import draw_contact_sheet
from training.labels.ground import mark_ground
from training.labels.options import Converting, checked
from training.labels.reading import read_labels, size_points
from training.labels.scene import Labels
from training.labels.splits import SHARES, deal, read_sites
from training.labels.tiles import Tile, common_gsd_m, cut
from training.labels.writing import write_tiles
from training.names import plain
from training.new_folder import refuse_occupied
from training.yolo import read_splits

SHEET_NAME = "contact-sheet.png"


@dataclass(frozen=True)
class Converted:
    pictures: dict[str, int]
    """By split."""
    trees: dict[str, dict[str, int]]
    """By split, then by class. Overlapping tiles count a tree again."""
    gsd_m: float | None
    split_how: str
    notes: list[str]
    """What was assumed or left out."""
    contact_sheet: Path


def convert_labels(
    sources: Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    progress: Callable[[int, int], None] | None = None,
    **options: object,
) -> Converted:
    """The keywords are the command's options. `out` appears whole, or not at all."""
    chosen, paths, folder = checked(Converting, options), list(map(Path, sources)), Path(out)
    refuse_occupied(folder)
    labels = read_labels(paths, chosen)
    if unused := chosen.new_names.keys() - set(map(plain, labels.given_names)):
        raise InputError(
            paths[0], f"--rename: it has no class {min(unused)}, only {', '.join(labels.given_names)}"
        )
    read_sites(labels, paths, chosen.sites)
    gsd_m = common_gsd_m(labels.scenes, chosen)
    size_points(labels, chosen.box or "image", chosen.model, gsd_m)
    for scene in labels.scenes:
        mark_ground(scene, chosen, "near")
    tiles = [tile for scene in labels.scenes for tile in cut(scene, gsd_m, chosen)]
    if not any(len(tile.own) for tile in tiles):
        raise InputError(paths[0], "no tree with a class lies in its pictures, or in --area")
    astray = sum(int((~scene.trees.doubtful).sum()) for scene in labels.scenes) - _trees_in(tiles)
    tiles, how = deal(tiles, labels, chosen)
    stated = {"gsd_m": gsd_m and round(gsd_m, 5), "credit": chosen.credit or labels.description.credit}

    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".labels-", dir=folder.resolve().parent) as temporary:
        partial, done = Path(temporary, "out"), count(1)
        partial.mkdir()
        description = labels.description.model_copy(update=stated)
        written = write_tiles(
            tiles,
            labels.class_names,
            description,
            partial,
            chosen.black,
            lambda: progress(next(done), len(tiles)) if progress else None,
        )
        if not any(partial.iterdir()):
            raise InputError(paths[0], "all of its trees lie where the mosaic has no data")
        splits = read_splits(partial)
        draw_contact_sheet(splits, partial / SHEET_NAME)
        folder.mkdir(exist_ok=True)
        for made in partial.iterdir():
            made.rename(folder / made.name)
    trees = {}
    for split, part in splits.items():
        counts = Counter(number for file in part.files for number in file.classes.tolist())
        trees[split] = {name: counts[number] for number, name in enumerate(labels.class_names)}
    pictures = {split: len(part.files) for split, part in splits.items()}
    if lost := astray + _trees_in(tiles) - written:
        labels.notes.append(f"Trees left out, as they lie off their picture or on no data: {lost:,}")
    notes = labels.notes + _cautions(labels, len(splits), gsd_m, chosen)
    return Converted(pictures, trees, gsd_m, how, notes, folder / SHEET_NAME)


def _trees_in(tiles: list[Tile]) -> int:
    """Each once, however many tiles it stands in."""
    return len({(id(tile.scene), row) for tile in tiles for row in tile.own.tolist()})


def _cautions(labels: Labels, splits: int, gsd_m: float | None, chosen: Converting) -> list[str]:
    notes = []
    if not (chosen.ground or chosen.area) and any(scene.mapped for scene in labels.scenes):
        notes.append(
            "Only the ground among the trees counts as labelled. If more is, give --area or --ground all"
        )
    if gsd_m and (bare := [scene.name for scene in labels.scenes if Canvas(scene).pixel_m is None]):
        notes.append(
            f"Pictures with no scale are taken to share the others': {len(bare):,}, such as {bare[0]}"
        )
    if empty := [scene.name for scene in labels.scenes if not len(scene.trees)]:
        notes.append(
            f"Pictures with no labels are learnt as holding no trees: {len(empty):,}, such as {empty[0]}"
        )
    if splits == 1 and any((chosen.split or SHARES)[1:]):
        notes.append(
            "Nothing could be held out, as all the trees are in one block, or in pictures that overlap"
        )
    return notes
