"""`treescout labels`: turns labels in any format into folders to train on.

It also draws a contact sheet from those folders, which shows the labels as training will read them.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from edge.arrays import Image
from edge.errors import InputError
from edge.files.atomic import refuse_occupied
from edge.log.database import is_log
from training.datasets import LabelledFile, LabelledFolder, plain, read_picture, read_splits, rescale
from training.labels.options import ConvertOptions, checked
from training.labels.point_boxes import size_points
from training.labels.reading import read_labels
from training.labels.scene import Canvas, Labels, mark_ground
from training.labels.splits import SHARES, read_sites, split_tiles
from training.labels.tiles import Tile, common_gsd_m, cut_tiles, write_tiles

SHEET_NAME = "contact-sheet.png"

CELL_PX, ACROSS, MOST_ROWS, LINE_PX, GAP_PX = 320, 5, 2, 26, 6
# Bright, and unlike foliage.
COLOURS = ("#ffe119", "#00e5ff", "#ff4dff", "#ff8c1a", "#ffffff", "#7aa2ff", "#ff5c5c", "#aaffc3")
GRADE_COLOURS = {"healthy": "#3dff5e", "damaged": "#ffb000", "dead": "#ff2a2a"}
PAPER, INK = "#202020", "#e8e8e8"
STRIPE_PX = 8


@dataclass(frozen=True)
class Converted:
    """What `convert_labels` wrote."""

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
    """Converts the sources into `out`, which appears whole or not at all. The keywords are the command's
    options.
    """
    chosen, paths, folder = checked(ConvertOptions, options), list(map(Path, sources)), Path(out)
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
    tiles = [tile for scene in labels.scenes for tile in cut_tiles(scene, gsd_m, chosen)]
    if not any(len(tile.own) for tile in tiles):
        raise InputError(paths[0], "no tree with a class lies in its pictures, or in --area")
    astray = sum(int((~scene.trees.doubtful).sum()) for scene in labels.scenes) - _trees_in(tiles)
    tiles, how = split_tiles(tiles, labels, chosen)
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


@contextmanager
def logs_as_folders(sources: Sequence[Path]) -> Iterator[tuple[tuple[Path, ...], list[str]]]:
    """Yields the sources with each log converted to a temporary folder, and the notes on those."""
    with TemporaryDirectory(prefix="treescout-") as temporary:
        folders, notes = list(sources), []
        for n, source in enumerate(sources):
            if source.is_file() and is_log(source):
                folders[n] = Path(temporary, str(n), source.name)
                notes += convert_labels([source], folders[n], split="85,15").notes
        yield tuple(folders), notes


def _trees_in(tiles: list[Tile]) -> int:
    """The number of trees in the tiles, each counted once however many tiles it stands in."""
    return len({(id(tile.scene), row) for tile in tiles for row in tile.own.tolist()})


def _cautions(labels: Labels, splits: int, gsd_m: float | None, chosen: ConvertOptions) -> list[str]:
    """Notes on the assumptions that the user should check."""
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


def draw_contact_sheet(splits: Mapping[str, LabelledFolder], path: Path) -> None:
    names = next(iter(splits.values())).class_names
    colours = [GRADE_COLOURS.get(name.lower(), COLOURS[n % len(COLOURS)]) for n, name in enumerate(names)]
    pitch = CELL_PX + GAP_PX
    most_px = len(splits) * (MOST_ROWS * (pitch + LINE_PX) + 2 * LINE_PX) + (len(names) + 2) * LINE_PX
    sheet = Pillow.new("RGB", (ACROSS * pitch + GAP_PX, most_px), PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(17)
    counts = sum(
        np.bincount(file.classes, minlength=len(names)) for each in splits.values() for file in each.files
    )
    legend = [
        (f"{name} {count:,}", colour)
        for name, count, colour in zip(names, np.ravel(counts), colours, strict=True)
    ]
    x, y = GAP_PX, GAP_PX
    for text, colour in [*legend, ("striped: unlabelled ground", INK)]:
        if x + (width := int(pen.textlength(text, font))) > sheet.width:
            x, y = GAP_PX, y + LINE_PX
        pen.text((x, y), text, colour, font)
        x += width + LINE_PX
    y += LINE_PX
    for split, folder in splits.items():
        trees = sum(len(file.xyxy) for file in folder.files)
        pen.text(
            (GAP_PX, y + GAP_PX),
            f"{split.upper()}   pictures: {len(folder.files):,}   trees: {trees:,}",
            INK,
            font,
        )
        y += LINE_PX + GAP_PX
        shown = _sheet_examples(folder.files)
        for number, file in enumerate(shown):
            left, top = GAP_PX + number % ACROSS * pitch, y + number // ACROSS * (pitch + LINE_PX)
            sheet.paste(_sheet_cell(file, colours), (left, top))
            pen.text((left, top + CELL_PX + 2), file.path.name[-40:], INK, ImageFont.load_default(13))
        y += -(-len(shown) // ACROSS) * (pitch + LINE_PX)
    sheet.crop((0, 0, sheet.width, y)).save(path, compress_level=1)


def _sheet_examples(files: list[LabelledFile]) -> list[LabelledFile]:
    """The picture with most of each class, so that a rare one shows, and then an even spread."""
    classes = np.unique(np.concatenate([file.classes for file in files]))
    richest = [int(np.argmax([(file.classes == each).sum() for file in files])) for each in classes]
    spread = np.linspace(0, len(files) - 1, ACROSS * MOST_ROWS).round().astype(int).tolist()
    return [files[n] for n in sorted(list(dict.fromkeys(richest + spread))[: ACROSS * MOST_ROWS])]


def _sheet_cell(file: LabelledFile, colours: list[str]) -> Pillow.Image:
    image: Image = read_picture(file.path)
    factor = CELL_PX / max(image.shape[:2])
    image = rescale(image, factor, factor)
    height, width = image.shape[:2]
    if (ignored := file.ignored((width, height))) is not None:
        stripes = np.indices(ignored.shape).sum(0) % STRIPE_PX < 2
        image[ignored] //= 2
        image[ignored & stripes] = 150
    cell = Pillow.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    pen, last = ImageDraw.Draw(cell), np.array([width - 1, height - 1])
    for box, number in zip((file.xyxy * np.tile(last, 2)).tolist(), file.classes, strict=True):
        pen.rectangle(box, outline=colours[number])
    for (x, y), number in zip([] if file.points is None else file.points * last, file.classes, strict=False):
        pen.rectangle((x - 1, y - 1, x + 1, y + 1), fill=colours[number])
    return cell
