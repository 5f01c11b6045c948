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
from edge.files.gis import SUFFIXES, parse_crs
from edge.files.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from edge.log.database import reading, writing
from edge.sources.media import printable
from office.absence import read_survey_map
from office.compare.register import LEAST_HEIGHT_M, WITHIN_M, check_register
from office.compare.surveys import UNRATED, detect_changes
from office.gis_export import PointLayer, check_target, write_layer
from office.register import read_register

_INSTANT = timedelta(microseconds=1)
# A file of these kinds is meant as a register, so it gets the register's error and not "is no log".
_UNREADABLE_SUFFIXES = (".xls", ".ods", ".gpx", ".kmz", ".dbf", ".shx", ".prj", ".pdf")
_REGISTER_SUFFIXES = (*SUFFIXES, *TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *_UNREADABLE_SUFFIXES)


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
    points: PointLayer
    warnings: list[str]
    headings: Mapping[str, str] = field(default_factory=dict)
    """The register's columns that were read, by what they were taken for."""
    saved_in: Path | None = None

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(self.points.columns[self.points.category].tolist())
        return {kind: counts[kind] for kind in self.points.colours}


def compare(first: Path, second: Path, out: Path | None, options: RegisterOptions) -> Comparison:
    """Compares two logs, the earlier first; or a log and a register, in either order."""
    check_target(out, None, [first, second])
    if first.suffix.lower() in _REGISTER_SUFFIXES:
        return _compare_with_register(second, first, out, options)
    if second.suffix.lower() in _REGISTER_SUFFIXES:
        return _compare_with_register(first, second, out, options)
    if options != RegisterOptions():
        raise TreeScoutError("only --out applies to two logs: the other options are for a register")
    with threadpool_limits(1, "blas"):
        points, warnings = detect_changes(first, second)
    if unrated := np.count_nonzero(points.columns["note"] == UNRATED):
        warnings.append(f"{unrated:,} unchanged trees are unrated in one survey or both, and may be worse")
    if out:
        write_layer(out, points)
    return Comparison(points, warnings)


def _compare_with_register(
    log: Path, register: Path, out: Path | None, options: RegisterOptions
) -> Comparison:
    with reading(log) as database:
        survey = read_survey_map(database)
    named = {"id": options.id, "species": options.species, "address": options.address}
    crs = parse_crs(options.crs) if options.crs else None
    entries, headings = read_register(register, crs, options.layer, named)
    with threadpool_limits(1, "blas"):
        points, misplaced = check_register(survey, entries, options.within, options.min_height)
    if out:
        write_layer(out, points)
    if misplaced:
        return Comparison(points, [f"{register}: {misplaced}, so nothing was saved: check its CRS"], headings)
    if not options.save:
        return Comparison(points, [], headings)
    # Two wards' registers may have the same file name, or be layers of one file.
    key = printable(f"{register.resolve()}|{(options.layer or '').casefold()}")
    try:
        _save_matches(log, key, points)
    except (InputError, OSError) as error:
        return Comparison(points, [f"the matches were not saved in the log: {error}"], headings)
    return Comparison(points, [], headings, saved_in=log)


def _save_matches(log: Path, register: str, points: PointLayer) -> None:
    """Replaces this register's earlier matches. Other registers' matches stay."""
    matched = points.columns["status"] == "matched"
    columns = [points.columns[name][matched] for name in ("tree_id", "asset_id", "species", "address")]
    with writing(log) as database:
        # Old matches are blanked and not deleted, so that merging again does not bring them back.
        old = database.execute("SELECT tree_id, made FROM assets WHERE register = ?", (register,))
        blanked = {tree_id: datetime.fromisoformat(made) + _INSTANT for tree_id, made in old}
        now = max([datetime.now(timezone.utc), *(made + _INSTANT for made in blanked.values())])
        rows: list[tuple[Any, ...]] = [(tree_id, made, None, None, None) for tree_id, made in blanked.items()]
        rows += [(tree_id, now, *rest) for tree_id, *rest in zip(*columns, strict=True)]
        database.executemany(
            "INSERT OR REPLACE INTO assets VALUES (?,?,?,?,?,?)",
            (
                (tree_id, register, made.isoformat(timespec="microseconds"), *rest)
                for tree_id, made, *rest in rows
            ),
        )
