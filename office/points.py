"""A table of points, as `trees` and `compare` give it to the writers of files and to the report."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS, Transformer

from edge.arrays import Floats, Mask
from edge.errors import TreeScoutError
from edge.files.gis import LONGITUDE_LATITUDE

DEGREE_PLACES, GRID_PLACES = 8, 3  # a millimetre
BLOCK_POINTS = 8192  # turned into text at once, which bounds the memory
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_RESERVED = ("latitude", "longitude", "x", "y", "fid", "geom", "geometry")  # which some format adds itself
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")  # a spreadsheet keeps 15 digits


@dataclass(frozen=True)
class PointLayer:
    """What every format is written from."""

    name: str
    positions: Floats
    """Rows of latitude and longitude, NaN where there is none."""
    columns: Mapping[str, NDArray[Any]]
    """Numbers, with NaN for unknown, or text objects, with None."""
    labels: NDArray[Any]
    """What a map or a receiver calls each point."""
    category: str
    """The column that colours the points."""
    colours: Mapping[str, str]
    """As #rrggbb, for each of that column's values."""
    own: tuple[str, ...] = ()
    """Which of the columns are a register's own. They hold text, as the register had it."""

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.columns[self.category].tolist())
        return {kind: counts[kind] for kind in self.colours}

    def with_own(self, columns: Iterable[tuple[str, NDArray[Any]]]) -> "PointLayer":
        """Adds a register's columns. A heading that is taken, in any case, gets `register_` before it."""
        taken, own = {*map(str.casefold, self.columns), *_RESERVED}, {}
        for number, (heading, column) in enumerate(columns, 1):
            name = " ".join(NOT_XML.sub(" ", heading).split()) or f"column_{number}"
            if name.casefold() in taken:
                name = f"register_{name}"
            numbered = (f"{name}_{n}" for n in count(2))
            name = next(each for each in chain([name], numbered) if each.casefold() not in taken)
            taken.add(name.casefold())
            own[name] = column
        return replace(self, columns={**self.columns, **own}, own=tuple(own))

    def own_numbers(self) -> list[str]:
        """The register's columns that hold only numbers, and none such as 007 that is really a code."""
        filled = {name: set(filter(None, self.columns[name])) for name in self.own}
        return [name for name, texts in filled.items() if texts and all(map(_NUMBER.fullmatch, texts))]

    def __getitem__(self, rows: slice | Mask) -> "PointLayer":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, positions=self.positions[rows], columns=columns, labels=self.labels[rows])

    def blocks(self) -> Iterator["PointLayer"]:
        for start in range(0, len(self.positions), BLOCK_POINTS):
            yield self[start : start + BLOCK_POINTS]

    def xy(self, crs: CRS | None = None) -> Floats:
        """East then north, whatever the CRS's own order."""
        xy: Floats = self.positions[:, ::-1]
        if crs is not None:
            transformer = Transformer.from_crs(LONGITUDE_LATITUDE, crs, always_xy=True)
            projected = np.column_stack(transformer.transform(*xy.T))
            if (np.isfinite(projected) != np.isfinite(xy)).any():
                raise TreeScoutError(f"--crs: {crs.name} does not reach these trees")
            xy = projected
        return xy.round(GRID_PLACES if crs and crs.is_projected else DEGREE_PLACES)


def to_python(column: NDArray[Any]) -> list[Any]:
    """A column as a list, with None for all that is unknown."""
    values = column.astype(object)
    if column.dtype.kind == "f":
        values[np.isnan(column)] = None
    listed: list[Any] = values.tolist()
    return listed
