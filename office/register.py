"""A council's register of trees, whatever its columns are called."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from edge.arrays import Columns, Floats, Ints
from edge.errors import InputError
from edge.files.cells import UNKNOWN
from edge.files.layers import PLACES, Layer, read_layer
from office.inventory import Texts


def _listed(headings: str) -> list[str]:
    return [each.strip() for each in headings.split(",")]


# Shapefiles cut headings to ten letters.
HEADINGS = {
    "id": _listed(
        """asset id, asset no, asset number, asset ref, asset, tree id, tree no, tree number, tree ref,
        tag, tag no, tag number, id, ref, reference, com id, site id, unique id, uid, object id, fid"""
    ),
    "species": _listed(
        """scientific name, botanical name, botanic name, latin name, species name, tree species, species,
        genus species, taxon, spec desc, scientific, botanical, latin, spc latin"""
    ),
    "genus": _listed("genus, genus name, genus desc"),
    "common": _listed("common name, common nam, common, spc common"),
    "address": _listed("address, street address, full address, site address, property address, addr"),
    "street": _listed("street, street name, street nam, road, road name, location, site name"),
    "number": _listed("house number, house no, street number, street no, street num"),
    "height": _listed(
        """height, height m, tree height, tree height m, height metres, height meters, height ft, height feet,
        height cm, height range, height in m"""
    ),
    "crown": _listed("crown, crown m, crown width, crown spread, spread, canopy width, canopy wid, canopy"),
}
_QUALIFIERS = _listed("tree, gps, wgs84, deg, decimal, dd, coord, grid, map, utm, os, bng, mga, m")
# Such as Tree_Lat or OS Easting, after the plain ones.
_PLACES = {
    name: [*plain, *(f"{a} {b}" for each in plain for q in _QUALIFIERS for a, b in ((q, each), (each, q)))]
    for name, plain in PLACES.items()
}
_NO_VALUE = UNKNOWN | {"<null>"}
_ADDRESS = re.compile(
    r"\d.*\b(st|street|rd|road|ave?|avenue|dr|drive|ct|court|cres|crescent|lane|ln|pl|place|way|close)\b",
    re.IGNORECASE,
)
_UNITS_M = {"ft": 0.3048, "feet": 0.3048, "'": 0.3048, "cm": 0.01}
_SAMPLED_ROWS, _LONGEST_CELL = 500, 200


@dataclass
class Register(Columns):
    """A register's trees. They are told apart by their line in the file, since real registers repeat ids."""

    line: Ints
    positions: Floats
    asset_id: Texts
    species: Texts
    address: Texts
    height_m: Floats
    crown_m: Floats
    cells: Texts
    """(N, columns): all that the file says of each tree."""


@dataclass(frozen=True)
class RegisterHeadings:
    every: list[str]
    """For the columns of `Register.cells`."""
    taken: dict[str, str]
    """Those that were understood, by what they were taken for."""


def read_register(
    path: Path, crs: CRS | None, layer: str | None, named: Mapping[str, str | None]
) -> tuple[Register, RegisterHeadings]:
    """`named` gives the headings of the id, species or address."""
    chosen = {name: [heading] for name, heading in named.items() if heading}
    read = read_layer(path, _PLACES | HEADINGS | chosen, crs, layer)
    table = read.table
    if absent := chosen.keys() - table.columns.keys():
        name = min(absent)
        raise InputError(
            path, f"has no column {named[name]!r} for --{name}: it has {', '.join(read.headings)}"
        )
    if not len(read):
        raise InputError(path, "holds no trees")
    if read.shapes is not None and read.crs is None:
        raise InputError(
            path, "does not say which coordinate system it is in: give --crs, such as EPSG:27700"
        )
    centres = shapely.centroid(read.shapes_in())
    centres[shapely.is_empty(centres)] = None
    positions = np.column_stack([shapely.get_y(centres), shapely.get_x(centres)])
    positions[(positions == 0).all(1)] = np.nan
    if not {"address", "street"} & table.columns.keys():
        table.columns.update(_column_of_addresses(read))

    def texts(name: str) -> list[str]:
        return ["" if text.casefold() in _NO_VALUE else text for text in table.texts(name)]

    species = map(_species, *map(texts, ("genus", "species", "common")))
    address = (
        whole or f"{number} {street}".strip()
        for whole, number, street in zip(*map(texts, ("address", "number", "street")), strict=True)
    )
    ids = texts("id")
    if all(re.fullmatch(r"\d+[.,]0", each) for each in ids if each):  # a program made floats of them
        ids = [each[:-2] for each in ids]
    cells = np.array(table.rows, object).reshape(len(read), len(read.headings))
    cells[cells == ""] = None
    used = [bool(heading) or any(column) for heading, column in zip(read.headings, cells.T, strict=True)]
    register = Register(
        line=np.array(table.lines),
        positions=positions,
        asset_id=_texts(ids),
        species=_texts(species),
        address=_texts(address),
        height_m=_sizes_m(read, "height"),
        crown_m=_sizes_m(read, "crown"),
        cells=cells[:, np.array(used, bool)],
    )
    # A row of units or a footnote is no tree.
    named_rows = register.asset_id.astype(bool) | register.species.astype(bool)
    register = register[np.isfinite(positions[:, 0]) | named_rows]
    taken = {name: read.headings[place] for name, place in table.columns.items() if name in HEADINGS}
    return register, RegisterHeadings(list(compress(read.headings, used)), taken)


def _texts(cells: Iterable[str]) -> Texts:
    return np.array([cell or None for cell in cells], object)


def _species(genus: str, species: str, common: str) -> str:
    whole = species.casefold().startswith(genus.casefold())
    return (species if whole else f"{genus} {species}".strip()) or common


def _column_of_addresses(read: Layer) -> dict[str, int]:
    """Finds an address column whose heading is unknown, by its cells."""
    rows = read.table.rows[:: len(read) // _SAMPLED_ROWS + 1]
    for place in range(len(read.headings)):
        if sum(bool(_ADDRESS.search(row[place][:_LONGEST_CELL])) for row in rows) > len(rows) / 2:
            return {"address": place}
    return {}


def _sizes_m(read: Layer, name: str) -> Floats:
    """Registers give bands, such as "5-10m". The upper end counts, so that no tree is wrongly too small."""
    heading = read.headings[read.table.columns[name]] if name in read.table.columns else ""

    def size_m(text: str) -> float:
        words = re.findall(r"[a-z]+|(?<=\d)'", f"{text} {heading}".lower())
        unit_m = next((_UNITS_M[word] for word in words if word in _UNITS_M), 1)
        if unit_m == _UNITS_M["cm"]:  # the only unit in which a tree has thousands
            text = re.sub(r"(?<=\d)[\s.,](?=\d{3}(?!\d))", "", text)
        numbers = re.findall(r"(?:^-)?(?:\d+(?:[.,]\d+)?|(?<![A-Za-z])[.,]\d+)(?:[eE][-+]?\d+)?", text)
        size = max((float(each.replace(",", ".")) for each in numbers), default=0)
        return size * unit_m if size > 0 else np.nan  # 0 and -1 stand for unknown

    texts = read.table.texts(name)
    sizes = {text: size_m(text[:_LONGEST_CELL]) for text in set(texts)}
    return np.array([sizes[text] for text in texts])
