"""Foresters' field sheets: where each tree stands, and how its symptoms are graded.

Trees are measured from the centre of a sampling plot, by distance and azimuth. Spruces are graded from their
scored symptoms by one of the bark-beetle paper's two rules.
"""

import math
import re
from dataclasses import replace

import numpy as np
import shapely
from pyproj import CRS

from edge.arrays import Floats, first_true
from edge.errors import InputError
from edge.files.gis import Shapes
from edge.files.layers import PLACES, Layer, read_layer
from edge.files.tables import Headings, Table
from edge.geometry.geodesy import WGS84
from training.datasets import plain
from training.labels.options import LabelOptions, Rule, Scale
from training.labels.scene import Texts, disc

_CENTRE = ("plot", "centre", "center", "plot centre", "plot center")
PLOT_COLUMNS: Headings = {
    "plot": ("plot", "plot id", "plot no", "plot number", "plot name", "sample plot"),
    "site": ("site", "site id", "stand", "flight", "group", "street"),
    "radius": ("plot radius", "radius", "plot radius m", "radius m"),
    **{
        name: [*(f"{word} {each}" for word in _CENTRE for each in spellings), *spellings]
        for name, spellings in PLACES.items()
    },
}
FIELD_COLUMNS: Headings = {**PLOT_COLUMNS, "distance": ("distance",), "azimuth": ("azimuth",)}
# Failing those, a heading that has one of these words, such as "Horizontal distance to centre, cm".
MEASURES = {"distance": "distance|dist", "azimuth": "azimuth?|azi?|bearing|direction", "radius": "radius"}
LENGTH_UNITS = {"dm": 0.1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "feet": 0.3048, "yd": 0.9144}
LENGTH_UNITS |= {
    "yards": 0.9144,
    "centimetres": 0.01,
    "centimeters": 0.01,
    "decimetres": 0.1,
    "decimeters": 0.1,
}
ANGLE_UNITS = dict.fromkeys(("g", "gon", "gons", "grad", "grads", "gradians"), 0.9)
ANGLE_UNITS |= dict.fromkeys(("rad", "radians"), math.degrees(1))
FARTHEST_M = 100.0  # plots are 5 to 25 m in radius: a longer distance is in another unit
MOST_RADII = 2.0  # crews measure some trees just outside a plot, but none this far

SYMPTOMS: Headings = {
    "colour": ("crown colour", "crown color", "colour", "color", "discoloration", "discolouration"),
    "defoliation": ("defoliation",),
    "resin": ("resin flow", "resin"),
    "bark": ("bark damage", "bark condition", "bark"),
}
# Table 1 of the paper. Both of its columns lie on one range.
SCORES = {
    "colour": (0, 1, 2, 2.5, 3, 4, 5),
    "defoliation": (0, 1, 2, 3, 4),
    "resin": (0, 1, 2),
    "bark": (0, 1, 2),
}
# What Ruokolahti's field scores 1, 2, 3... are on that range.
FROM_ONE = {"colour": (0, 2.5, 4, 5), "defoliation": (0, 2, 3, 4), "resin": (0, 1, 2), "bark": (0, 1, 2)}
COLOUR_WORDS = {"green": 0, "fadedgreen": 1, "yellowish": 2, "yellow": 3, "grey": 5, "gray": 5}
COLOUR_WORDS |= dict.fromkeys(("reddish", "red", "brown", "reddish/brown", "reddishbrown"), 4)
SPRUCE = re.compile(r"spruce|picea|p\.abies|kuusi|fichte|^gran$")  # in a species' plain name
FADED_GREEN, REDDISH, GREY = 1, 4, 5
SCORE = re.compile(r"([0-4]([.,]0+)?)?")  # of any symptom but colour, on either scale
CROWN_WEIGHT, HEALTHY_INDEX = 1.5, 2


def with_measures(layer: Layer) -> Layer:
    """Finds the distance, azimuth and radius under whatever headings a crew gave them."""
    columns = dict(layer.table.columns)
    for name in MEASURES.keys() - columns.keys():
        words = [_words(heading) for heading in layer.headings]
        fits = [
            place
            for place, own in enumerate(words)
            if any(re.fullmatch(MEASURES[name], word) for word in own) and {"slope", "crown"}.isdisjoint(own)
        ]
        if len(fits) == 1:
            columns[name] = fits[0]
    return replace(layer, table=replace(layer.table, columns=columns))


def is_field_sheet(layer: Layer, reading: LabelOptions) -> bool:
    """Whether the rows place trees by distance and azimuth.

    A layer whose trees already have their own positions is not a field sheet, even if it kept those columns.
    """
    columns = layer.table.columns
    if not {"distance", "azimuth"} <= columns.keys():
        return False
    if reading.plots or layer.shapes is None or shapely.is_missing(layer.shapes).any():
        return True
    headings = (layer.headings[columns[name]] for name in PLACES if name in columns)
    if any(plain(heading).startswith(_CENTRE) for heading in headings):
        return True
    plots = set(_plot_names(layer))
    one_tree_each = len(plots) == len(layer)
    return one_tree_each or 2 * len(set(layer.shapes)) <= len(layer) + len(plots)


def stems_and_plots(layer: Layer, reading: LabelOptions, usual: CRS | None) -> tuple[Shapes, Shapes]:
    """A point for each row and a disc for each plot, in longitude and latitude.

    `usual` stands in for a file that names no coordinate system.
    """
    table = layer.table
    distance_m = _measured(layer, "distance", LENGTH_UNITS, FARTHEST_M)
    azimuth_deg = _measured(layer, "azimuth", ANGLE_UNITS, 360) + reading.declination
    azimuth_deg[distance_m == 0] = 0
    own = layer  # the table that describes the plots
    if reading.plots:
        own = with_measures(read_layer(reading.plots, PLOT_COLUMNS, reading.named_crs))
    if own.shapes is None:
        raise InputError(own.table.path, "has no plot centres: add their coordinates, or give --plots")
    places = shapely.centroid(replace(own, crs=own.crs or usual).shapes_in())
    described = np.column_stack([shapely.get_x(places), shapely.get_y(places), _radii_m(own)])
    by_site = "site" in table.columns and "site" in own.table.columns  # each may number its plots from 1
    plots, known = _plot_names(layer, by_site), np.full((len(layer), 3), np.nan)
    by_plot: dict[str, Floats] = {}
    for n, (plot, says) in enumerate(zip(_plot_names(own, by_site), described, strict=True)):
        before = by_plot.get(plot, says)
        if own is not layer and (abs(before - says)[:2] > 0).any():
            raise own.table.fault(n, f"plot {plot!r} has two centres: give each plot its own name")
        by_plot[plot] = np.where(np.isnan(says), before, says)
        if own is layer:  # a name may be used again, for a plot with another centre
            known[n] = by_plot[plot]
    known = np.where(np.isnan(known), np.array([by_plot.get(plot, [np.nan] * 3) for plot in plots]), known)
    if (row := first_true(distance_m > MOST_RADII * (reading.plot_radius or known[:, 2]))) is not None:
        raise table.fault(
            row, f"{distance_m[row]:g} m is far outside the plot: name the unit, as in distance (dm)"
        )
    if (row := first_true(np.isnan(known[:, 0]) & np.isfinite(distance_m))) is not None:
        raise table.fault(row, f"plot {plots[row]!r} has no centre")
    if (row := first_true(np.isnan(distance_m) != np.isnan(azimuth_deg))) is not None:
        raise table.fault(row, "a tree needs both a distance and an azimuth")

    ends = WGS84.fwd(known[:, 0].tolist(), known[:, 1].tolist(), azimuth_deg.tolist(), distance_m.tolist())
    stems = np.array(shapely.points(np.column_stack(ends[:2])))
    stems[np.isnan(distance_m)] = None
    # With no radius stated, the ground is known to be labelled only as far as the farthest tree.
    reach_m = np.where(np.isnan(known[:, 2]), distance_m, known[:, 2])
    radii_m: dict[tuple[float, float], float] = {}
    circles = np.column_stack([known[:, :2], reach_m])
    for x, y, radius_m in circles[np.isfinite(known[:, 0] + reach_m)].tolist():
        radii_m[x, y] = reading.plot_radius or max(radii_m.get((x, y), 0.1), radius_m)
    return stems, np.array([disc(*centre, radius_m) for centre, radius_m in radii_m.items()], object)


def _plot_names(layer: Layer, by_site: bool = True) -> list[str]:
    """Each row's plot. A plot, like its site, is often named only on its first row."""
    filled = [_filled_down(layer.table.texts(name)) for name in (("site", "plot") if by_site else ("plot",))]
    return [" ".join(filter(None, parts)) for parts in zip(*filled, strict=True)]


def _filled_down(texts: list[str]) -> list[str]:
    names = list(map(plain, texts))
    for row in range(1, len(names)):
        names[row] = names[row] or names[row - 1]
    return names


def _radii_m(layer: Layer) -> Floats:
    if "radius" not in layer.table.columns:
        return np.full(len(layer), np.nan)
    return _measured(layer, "radius", LENGTH_UNITS, FARTHEST_M)


def _measured(layer: Layer, name: str, units: dict[str, float], most: float) -> Floats:
    """A column in metres or degrees, converted from any other unit that its heading names."""
    words = _words(layer.headings[layer.table.columns[name]])
    values = layer.table.numbers(name, 0) * next((units[word] for word in words if word in units), 1.0)
    if (row := first_true(values > most)) is not None:
        cause = f"{name} {layer.table.texts(name)[row]!r} is too large"
        raise layer.table.fault(
            row, f"{cause}: if it is in another unit such as cm or gon, put that in its heading"
        )
    return values


def _words(heading: str) -> list[str]:
    """The words of a heading, even of one that runs them together, as `DistCm` and `AZIMUTHGON` do."""
    apart = re.sub(
        r"(distance|dist|azimuth|bearing|radius)(?=(cm|dm|mm|m|ft|deg|gon)\b)", r"\1 ", heading.casefold()
    )
    return re.findall(r"[a-z]+", apart)


def symptom_grades(table: Table, rule: Rule, scale: Scale | None) -> Texts:
    """Each row's grade, or an empty name where no colour was scored. The paper's "infested" is `damaged`."""
    for name in SYMPTOMS if rule == "b" else ["colour"]:
        if name not in table.columns:
            raise InputError(table.path, f"rule {rule.upper()} needs a column for {SYMPTOMS[name][0]}")
    scores = _symptom_scores(_without_other_scales(table) if rule == "a" else table, scale)
    colour = scores["colour"]
    dead, healthy = colour == GREY, colour <= FADED_GREEN
    if rule == "b":
        index = CROWN_WEIGHT * (colour + scores["defoliation"]) + scores["resin"] + scores["bark"]
        dead, healthy = colour >= REDDISH, index <= HEALTHY_INDEX
        if (row := first_true(np.isnan(index) & (colour < REDDISH))) is not None:
            missing = next(name for name, values in scores.items() if np.isnan(values[row]))
            raise table.fault(row, f"rule B needs a score for {SYMPTOMS[missing][0]}")
    return np.select([np.isnan(colour), dead, healthy], ["", "dead", "healthy"], "damaged").astype(object)


def _without_other_scales(table: Table) -> Table:
    """Drops symptom columns that hold words or percentages. Rule A needs them only to tell the scale."""
    worded = all(plain(text) in COLOUR_WORDS for text in table.texts("colour") if text)
    unused = {name for name in SYMPTOMS if worded or not all(map(SCORE.fullmatch, table.texts(name)))}
    return replace(table, columns={k: v for k, v in table.columns.items() if k not in unused - {"colour"}})


def _symptom_scores(table: Table, scale: Scale | None) -> dict[str, Floats]:
    """Each symptom's scores, converted to the range of the paper's Table 1."""
    worded = np.array([COLOUR_WORDS.get(plain(text), np.nan) for text in table.texts("colour")], float)
    column, rows = table.columns["colour"], list(table.rows)
    for n in np.flatnonzero(np.isfinite(worded)).tolist():
        rows[n] = [*rows[n][:column], "", *rows[n][column + 1 :]]
    scores = {name: replace(table, rows=rows).numbers(name) for name in SYMPTOMS}

    def among(name: str, allowed: object) -> Floats:
        return np.isin(scores[name], allowed) | np.isnan(scores[name])  # type: ignore[arg-type]

    counted = {name: range(1, len(steps) + 1) for name, steps in FROM_ONE.items()}
    on_table, from_one = (
        all(among(name, kind[name]).all() for name in SYMPTOMS) for kind in (SCORES, counted)
    )
    if on_table and from_one and not scale and any(np.isfinite(each).any() for each in scores.values()):
        raise InputError(
            table.path, "its scores could start at 0 or at 1: give --scale paloheina or ruokolahti"
        )
    if from_one and scale != "paloheina":
        for name, steps in FROM_ONE.items():
            scores[name] = np.interp(scores[name], counted[name], steps)
    for name, allowed in SCORES.items():
        if scale == "ruokolahti":
            allowed = FROM_ONE[name]
        if (row := first_true(~among(name, allowed))) is not None:
            choices = ", ".join(map(str, allowed))
            raise table.fault(
                row, f"{name} {table.texts(name)[row]!r} should be one of {choices}: see --scale"
            )
    return scores | {"colour": np.where(np.isnan(worded), scores["colour"], worded)}
