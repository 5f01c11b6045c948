"""The client's own map: stands, with what the survey found in each, and roads."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from edge.arrays import Floats, Ints
from edge.errors import InputError
from edge.files.cells import cell_text
from edge.files.gis import GisFeatures, Shapes, read_layers, reprojected
from edge.files.tables import find_columns
from edge.inference.verdicts import Health
from office.coverage import Coverage, hectares
from office.inventory import Inventory

NAME_HEADINGS = (
    *(
        f"{unit} {part}"
        for unit in ("stand", "compartment", "cpt")
        for part in ("name", "", "id", "no", "number")
    ),
    *("name", "ward", "block", "parcel", "plot", "label", "code", "id"),
)
ROAD_REACH_DEG = 0.005  # some 500 m around the survey, which shows the way in
LINES, POLYGONS = 1, 2  # their dimensions


@dataclass(frozen=True)
class Stand:
    name: str
    outline: shapely.Geometry
    hectares: float
    searched: float
    """The share of its ground."""
    label_at: shapely.Point
    rows: Ints
    """Its trees in the inventory."""
    counts: dict[Health, int]


def read_stands(path: Path, layer: str | None, heading: str | None) -> dict[str, shapely.Geometry]:
    """Each stand's outline, in degrees. Polygons that have one name are one stand."""
    layers = {
        name: features
        for name, features in read_layers(path, layer).items()
        if len(_parts(path, features, POLYGONS)[0])
    }
    if not layers:
        raise InputError(path, "holds no polygons, so it outlines no stands")
    if len(layers) > 1:
        raise InputError(path, f"its layers of polygons are {', '.join(layers)}: name one with --layer")
    (features,) = layers.values()
    polygons, rows = _parts(path, features, POLYGONS)
    polygons = shapely.make_valid(reprojected(path, polygons, features.crs))
    names, parts = _names(path, features, heading), defaultdict(list)
    for row, polygon in zip(rows.tolist(), polygons, strict=True):
        parts[names.get(row) or f"Unnamed {row + 1}"].append(polygon)
    return {name: each[0] if len(each) == 1 else shapely.union_all(each) for name, each in parts.items()}


def _names(path: Path, features: GisFeatures, heading: str | None) -> dict[int, str]:
    """By row. Some columns are passed over, since KML has a Name even where it is empty."""
    filled = {
        name: column for name, column in features.fields.items() if any(map(cell_text, column.tolist()))
    }
    found = find_columns(list(filled), {"name": [heading] if heading else NAME_HEADINGS})
    if heading and not found:
        raise InputError(
            path, f"has no names under {heading!r}: its columns are {', '.join(filled) or 'empty'}"
        )
    if not found and len(filled) != 1:
        return {}
    column = list(filled.values())[found.get("name", 0)]
    return dict(enumerate(map(cell_text, column.tolist())))


def count_stands(outlines: dict[str, shapely.Geometry], trees: Inventory, coverage: Coverage) -> list[Stand]:
    """The stands that hold a tree or some searched ground. A tree counts in each stand that holds it."""
    index = shapely.STRtree(np.asarray(shapely.points(trees.longitude, trees.latitude)))
    shapely.prepare(coverage.area)
    stands = []
    for name, outline in outlines.items():
        rows = index.query(outline, "intersects")
        if len(rows) or coverage.area.intersects(outline):
            whole, seen = hectares(outline), coverage.area & outline
            share = hectares(seen) / whole if whole else 0.0
            label_at = shapely.point_on_surface(outline if seen.is_empty else seen)
            stands.append(Stand(name, outline, whole, share, label_at, rows, trees[rows].counts))
    return stands


def read_roads(path: Path, ground: Floats) -> Shapes:
    """The lines of all layers, cut to the survey's surroundings. A file of polygons gives their edges.

    `ground` is the survey's own rows of longitude and latitude.
    """
    bounds_deg = [*(ground.min(0) - ROAD_REACH_DEG), *(ground.max(0) + ROAD_REACH_DEG)]
    layers = read_layers(path).values()
    for dimensions in (LINES, POLYGONS):
        found = [(_parts(path, each, dimensions)[0], each.crs) for each in layers]
        if shapes := [reprojected(path, parts, crs) for parts, crs in found if len(parts)]:
            lines = (
                np.concatenate(shapes) if dimensions == LINES else shapely.get_rings(np.concatenate(shapes))
            )
            near = shapely.clip_by_rect(lines, *bounds_deg)
            return shapely.get_parts(near[~shapely.is_empty(near)])
    raise InputError(path, "holds no lines, so it shows no roads")


def _parts(path: Path, features: GisFeatures, dimensions: int) -> tuple[Shapes, Ints]:
    """A layer's single lines or polygons, and the row of each."""
    if features.broken:
        raise InputError(
            path, "has a broken shape: an outline needs three corners, and must end where it began"
        )
    parts, rows = shapely.get_parts([] if features.shapes is None else features.shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)  # a collection can hold multipolygons
    wanted = (shapely.get_dimensions(parts) == dimensions) & ~shapely.is_empty(parts)
    return parts[wanted], rows[inner][wanted]
