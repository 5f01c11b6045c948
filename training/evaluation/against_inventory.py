"""Scores a log's trees against those measured in the field."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial import KDTree

from edge.arrays import Floats, Ints, Mask
from edge.errors import InputError
from edge.files import gis
from edge.inference.model_folder import GRADES
from edge.log.database import reading
from edge.mapping.registration import one_to_one
from office.coverage import read_coverage
from office.inventory import read_inventory
from office.point_index import to_ecef
from training.datasets import plain
from training.labels.field_sheet import is_field_sheet, stems_and_plots
from training.labels.options import EvaluateOptions
from training.labels.rows import CLASSES, classes_of, each_tree, read_rows, refuse_heaps
from training.labels.scene import Texts

DISTANCES_M = range(1, 11)  # the eucalyptus paper's


@dataclass(frozen=True)
class Within:
    """The figures at one matching distance."""

    distance_m: float
    near: float
    """The paper's figure: the share of logged trees this near a field tree, which several may share."""
    pairs: int
    """The largest number of one-to-one pairs within the distance."""
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class PositionScores:
    """The result of scoring a log against a field inventory."""

    logged: int
    in_field: int
    """The number of field trees on the ground that was surveyed."""
    table: list[Within]
    within_m: float
    """The figures below are of the pairs within this distance."""
    median_error_m: float | None
    inside_error_m: float | None
    """The share that lie within their own `error_m`."""
    health: dict[str, dict[str, int]]
    """By the field's grade, then by the log's. Empty if the field has none."""
    notes: list[str]


def against_inventory(log: Path, path: Path, options: EvaluateOptions) -> PositionScores:
    positions, grades, ground, notes = _field_trees(path, options)
    with reading(log) as database:
        trees = read_inventory(database)
        everywhere = options.area or options.ground == "all"
        counted = np.ones(len(positions), bool) if everywhere else read_coverage(database).contains(positions)
    if options.area:
        ground = gis.read_area(options.area)
        positions, grades, counted = (
            each[_inside(ground, positions)] for each in (positions, grades, counted)
        )
    if ground is not None:
        before, trees = len(trees), trees[_inside(ground, trees.positions)]
        notes.append(f"Logged trees outside the area or the plots are left out: {before - len(trees):,}")
    if not len(positions):
        where = " in the area" if options.area else ""
        raise InputError(path, f"has no trees with a position{where}")
    if not len(trees):
        where = "" if ground is None else " in the area or the plots"
        raise InputError(log, f"has no trees{where}")

    distances_m = sorted({*DISTANCES_M, options.within})
    logged_index, field_index = KDTree(to_ecef(trees.positions)), KDTree(to_ecef(positions))
    near = logged_index.sparse_distance_matrix(field_index, distances_m[-1], output_type="ndarray")
    close = near[near["v"] < options.within]
    paired = close[one_to_one(close["i"], close["j"], close["v"])]
    counted[paired["j"]] = True
    if not counted.any():
        raise InputError(
            path, f"none of its trees is where {log.name} was surveyed: check --crs, and x against y"
        )
    if not counted.all():
        notes.append(
            f"Field trees off the surveyed ground are left out: {(~counted).sum():,}. See --ground all"
        )
    table = []
    for distance_m in distances_m:
        within = near[near["v"] < distance_m]
        pairs = _most_pairs(within["i"][counted[within["j"]]], within["j"][counted[within["j"]]])
        shares = pairs / len(trees), pairs / int(counted.sum()), 2 * pairs / (len(trees) + int(counted.sum()))
        table.append(Within(distance_m, len(np.unique(within["i"])) / len(trees), pairs, *shares))
    both = Counter(zip(grades[paired["j"]], trees.health[paired["i"]], strict=True))
    return PositionScores(
        logged=len(trees),
        in_field=int(counted.sum()),
        table=table,
        within_m=options.within,
        median_error_m=float(np.median(paired["v"])) if len(paired) else None,
        inside_error_m=float((paired["v"] <= trees.error_m[paired["i"]]).mean()) if len(paired) else None,
        health={
            grade: {said: both[grade, said] for said in (*GRADES, "unrated")}
            for grade in GRADES
            if grade in grades
        },
        notes=notes,
    )


def _field_trees(
    path: Path, options: EvaluateOptions
) -> tuple[Floats, Texts, shapely.Geometry | None, list[str]]:
    """Positions, plain class names, the plots if it is a field sheet, and notes."""
    layer, notes, plots = read_rows(path, options, ("health", *CLASSES)), list[str](), None
    if is_field_sheet(layer, options):
        shapes, discs = stems_and_plots(layer, options, None)
        plots = shapely.union_all(discs)
    else:
        if layer.shapes is not None and not layer.crs:
            raise InputError(path, "names no coordinate system: give --crs, such as EPSG:27700")
        shapes = layer.shapes_in()
        refuse_heaps(layer)
    shapes, rows = each_tree(shapes)
    bounds = shapely.bounds(shapely.centroid(shapes))
    placed = np.isfinite(bounds[:, 0]) & bounds.any(1)
    if not placed.all():
        notes.append(f"Rows of {path.name} with no position are left out: {(~placed).sum():,}")
    names, new_names = classes_of(layer, options, [])[0], options.new_names
    grades = np.array([plain(new_names.get(plain(name), name)) for name in names[rows]], object)
    return bounds[placed, 1::-1], grades[placed], plots, notes


def _inside(ground: shapely.Geometry, positions: Floats) -> Mask:
    inside: Mask = shapely.intersects_xy(ground, positions[:, 1], positions[:, 0])
    return inside


def _most_pairs(logged: Ints, known: Ints) -> int:
    """The size of the largest one-to-one matching among these candidate pairs.

    It is found as a maximum flow, since SciPy's bipartite matching takes minutes on a closed stand.
    """
    if not len(logged):
        return 0
    known = known + logged.max() + 1
    source, sink, left, right = known.max() + 1, known.max() + 2, np.unique(logged), np.unique(known)
    tails = np.r_[np.full(len(left), source), logged, right].astype(np.int32)
    heads = np.r_[left, known, np.full(len(right), sink)].astype(np.int32)
    graph = csr_matrix((np.ones(len(tails), np.int32), (tails, heads)), (sink + 1, sink + 1))
    return int(maximum_flow(graph, source, sink).flow_value)
