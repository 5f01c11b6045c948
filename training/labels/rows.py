"""What the rows of a table of labelled trees mean: their boxes, pictures and classes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from edge.arrays import Floats, Ints, Mask, first_true
from edge.errors import InputError
from edge.files import gis
from edge.files.cells import UNKNOWN, unguarded
from edge.files.layers import Layer, read_layer
from edge.files.tables import Headings, Table
from training.datasets import plain
from training.labels.field_sheet import FIELD_COLUMNS, SPRUCE, SYMPTOMS, symptom_grades, with_measures
from training.labels.options import LabelOptions
from training.labels.scene import UNNAMED, Texts

EDGES: Headings = {
    "xmin": ("xmin", "left", "minx"),
    "ymin": ("ymin", "top", "miny"),
    "xmax": ("xmax", "right", "maxx"),
    "ymax": ("ymax", "bottom", "maxy"),
}
IMAGE: Headings = {"image": ("image path", "image", "filename", "file name", "image name", "file")}
SITE: Headings = {"site": FIELD_COLUMNS["site"]}
CLASSES = ("label", "class", "class name", "category", "health", "condition", "vitality", "status", "species")

NO_CLASS = (UNKNOWN - {"none"}) | {"?"}  # "none" is a degree of damage
HEAP = 3  # rows to a position: a tree may have a few stems or visits, but a plot has more trees


def read_rows(path: Path, reading: LabelOptions, classes: Sequence[str] = CLASSES) -> Layer:
    wanted = {**EDGES, **IMAGE, **FIELD_COLUMNS, **SYMPTOMS, "species": ("species", "tree species")}
    wanted["class"] = [reading.class_column] if reading.class_column else classes
    layer = with_measures(read_layer(path, wanted, reading.named_crs, reading.layer))
    if reading.class_column and "class" not in layer.table.columns:
        raise InputError(path, f"has no column {reading.class_column!r}, only {', '.join(layer.headings)}")
    if not len(layer):
        raise InputError(path, "holds no labelled trees")
    return layer


def refuse_heaps(layer: Layer) -> None:
    """A field sheet whose headings were not recognised would put all of a plot's trees at its centre."""
    places = [] if layer.shapes is None else list(filter(None, layer.shapes))
    if places and len(layer) > HEAP * len(set(places)):
        cause = f"its {len(layer):,} rows have only {len(set(places)):,} different positions"
        raise InputError(layer.table.path, f"{cause}: a field sheet needs columns named distance and azimuth")


def each_tree(shapes: gis.Shapes) -> tuple[gis.Shapes, Ints]:
    """Each tree's shape and row. A crown in several pieces is one tree, but each of several points is one."""
    several = shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOINT
    points, rows = shapely.get_parts(np.where(several, shapes, None), return_index=True)  # type: ignore[call-overload]
    return np.r_[shapes[~several], points], np.r_[np.flatnonzero(~several), rows]


def boxes_of(table: Table) -> Floats:
    """NaN for empty cells or four zeros, by which DeepForest lists a picture with no trees."""
    xyxy = np.column_stack([table.numbers(edge) for edge in EDGES])
    if (row := first_true(np.isnan(xyxy).any(1) & ~np.isnan(xyxy).all(1))) is not None:
        raise table.fault(row, "a box needs all of xmin, ymin, xmax and ymax")
    xyxy[~xyxy.any(1)] = np.nan
    if np.isfinite(xyxy).any() and not ((xyxy > 1) | (xyxy < 0)).any():
        raise InputError(table.path, "its boxes are fractions of the picture: give them in pixels")
    return xyxy


def rows_by_image(table: Table) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, name in enumerate(table.texts("image")):
        if not name:
            raise table.fault(row, "it names no image")
        rows[unguarded(name)].append(row)
    return rows


def classes_of(layer: Layer, reading: LabelOptions, notes: list[str]) -> tuple[Texts, Mask]:
    """Each row's class, which is empty where it is unknown, and whether the tree counts as background."""
    table = layer.table
    background = np.zeros(len(layer), bool)
    scored = "colour" in table.columns and not {"azimuth", "defoliation"}.isdisjoint(table.columns)
    if reading.rule or (scored and not reading.class_column):
        names = symptom_grades(table, reading.rule or "a", reading.scale)
        species = np.array(list(map(plain, table.texts("species"))))
        spruce = np.array([bool(SPRUCE.search(each)) for each in species])
        graded = spruce if (spruce & (names != "")).any() else np.isin(species, species[names != ""])
        background = (species != "") & ~graded
        names[background] = ""
        others = f"; {background.sum():,} of other species are background" if background.any() else ""
        notes.append(f"Trees are graded by symptom rule {(reading.rule or 'a').upper()}{others}")
        return names, background
    if not any(table.texts("class")):
        return np.full(len(layer), UNNAMED, object), background
    if plain(heading := layer.headings[table.columns["class"]]) != "label" and not reading.class_column:
        notes.append(f"Classes are from the column {heading!r}; --class-column chooses another")
    classes = ["" if text.casefold() in NO_CLASS else text for text in table.texts("class")]
    return np.array(classes, object), background
