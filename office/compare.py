"""Compares a log with a later one, or with a council's register."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from edge.errors import InputError, TreeScoutError
from edge.frames.files import printable
from edge.gis import SUFFIXES, parse_crs
from edge.log.database import reading, writing
from office.changes import UNRATED, changes
from office.layers import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from office.points.files import check_target, write_points
from office.points.table import Points
from office.register import read_register
from office.register_check import LEAST_HEIGHT_M, WITHIN_M, checked
from office.survey_map import read_survey_map

_INSTANT = timedelta(microseconds=1)
_UNREAD = (
    ".xls",
    ".ods",
    ".gpx",
    ".kmz",
    ".dbf",
    ".shx",
    ".prj",
    ".pdf",
)  # meant as registers, and refused as such


@dataclass(frozen=True)
class RegisterOptions:
    """Each field is the option of the same name."""

    crs: str | None = None
    layer: str | None = None
    id: str | None = None
    species: str | None = None
    address: str | None = None
    within: float = WITHIN_M
    min_height: float = LEAST_HEIGHT_M
    save: bool = True


@dataclass(frozen=True)
class Comparison:
    points: Points
    warnings: list[str]
    headings: Mapping[str, str] = field(default_factory=dict)
    """The register's columns that were read, by what they were taken for."""
    saved_in: Path | None = None

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.points.columns[self.points.kind].tolist())
        return {kind: counts[kind] for kind in self.points.colours}


def compare(first: Path, second: Path, out: Path | None, options: RegisterOptions) -> Comparison:
    """Two logs, the earlier first; or a log and a register, in either order."""
    check_target(out, None, [first, second])
    kinds = (*SUFFIXES, *TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *_UNREAD)
    log, register = (second, first) if first.suffix.lower() in kinds else (first, second)
    if register.suffix.lower() not in kinds:
        if options != RegisterOptions():
            raise TreeScoutError("only --out applies to two logs: the other options are for a register")
        with threadpool_limits(1, "blas"):
            points, warnings = changes(first, second)
        if unrated := np.count_nonzero(points.columns["note"] == UNRATED):
            warnings.append(
                f"{unrated:,} unchanged trees are unrated in one survey or both, and may be worse"
            )
        if out:
            write_points(out, points)
        return Comparison(points, warnings)

    with reading(log) as database:
        survey = read_survey_map(database)
    named = {"id": options.id, "species": options.species, "address": options.address}
    entries, headings = read_register(
        register, parse_crs(options.crs) if options.crs else None, options.layer, named
    )
    with threadpool_limits(1, "blas"):
        points, doubt = checked(survey, entries, options.within, options.min_height)
    if out:
        write_points(out, points)
    if doubt:
        return Comparison(points, [f"{register}: {doubt}, so nothing was saved: check its CRS"], headings)
    if options.save:
        try:  # two wards' registers may share a file's name, or a file
            _save(log, printable(f"{register.resolve()}|{(options.layer or '').casefold()}"), points)
        except (InputError, OSError) as error:
            return Comparison(points, [f"the matches were not saved in the log: {error}"], headings)
    return Comparison(points, [], headings, log if options.save else None)


def _save(log: Path, register: str, points: Points) -> None:
    """In place of what this register said before. Other registers' trees keep theirs."""
    now, sure = datetime.now(timezone.utc), points.columns["status"] == "matched"
    said = [points.columns[name][sure] for name in ("tree_id", "asset_id", "species", "address")]
    with writing(log) as database:
        # Withdrawn rather than deleted, so that merging again does not bring an old match back.
        old = database.execute("SELECT tree_id, made FROM assets WHERE register = ?", (register,))
        rows: list[tuple[Any, ...]] = [
            (tree_id, datetime.fromisoformat(made) + _INSTANT, None, None, None) for tree_id, made in old
        ]
        made = max([now, *(row[1] + _INSTANT for row in rows)])
        rows += [(tree_id, made, *rest) for tree_id, *rest in zip(*said, strict=True)]
        database.executemany(
            "INSERT OR REPLACE INTO assets VALUES (?,?,?,?,?,?)",
            (
                (tree_id, register, when.isoformat(timespec="microseconds"), *rest)
                for tree_id, when, *rest in rows
            ),
        )
