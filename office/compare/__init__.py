"""Compares a log with a later one, or with a council's register."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge.errors import InputError, TreeScoutError, system_fault
from edge.files.gis import SUFFIXES, parse_crs
from edge.files.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from edge.log.database import reading, writing
from edge.sources.media import printable
from office.absence import read_survey_map
from office.compare.register import LEAST_HEIGHT_M, WITHIN_M, check_register
from office.compare.surveys import detect_changes, in_order
from office.comparisons import CHANGES, save_comparison, save_matches
from office.gis_export import check_target, write_layer
from office.points import PointLayer
from office.register import read_register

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


@dataclass(frozen=True)
class Comparison:
    points: PointLayer
    warnings: list[str]
    headings: Mapping[str, str] = field(default_factory=dict)
    """The register's columns that were read, by what they were taken for."""
    saved_in: Path | None = None


def compare(
    first: Path, second: Path, out: Path | None, options: RegisterOptions, save: bool = True
) -> Comparison:
    """Compares two logs, the earlier first; or a log and a register, in either order.

    With `save`, the later log or the only one keeps the result.
    """
    check_target(out, None, [first, second])
    if first.suffix.lower() in _REGISTER_SUFFIXES:
        return _compare_with_register(second, first, out, options, save)
    if second.suffix.lower() in _REGISTER_SUFFIXES:
        return _compare_with_register(first, second, out, options, save)
    if options != RegisterOptions():
        raise TreeScoutError(
            "only --out and --no-save apply to two logs: the other options are for a register"
        )
    earlier, later = in_order(first, second)
    with threadpool_limits(1, "blas"):
        points, warnings = detect_changes(earlier, later)
    notes = [f"{first} is the later survey, so it was taken as the second"] if earlier != first else []
    if out:
        notes += write_layer(out, points)
    result = Comparison(points, warnings)
    if save and not earlier.samefile(later):
        result = _saved(result, later, CHANGES, earlier)
    return replace(result, warnings=[*result.warnings, *notes])


def _compare_with_register(
    log: Path, register: Path, out: Path | None, options: RegisterOptions, save: bool
) -> Comparison:
    with reading(log) as database:
        survey = read_survey_map(database)
    named = {"id": options.id, "species": options.species, "address": options.address}
    crs = parse_crs(options.crs) if options.crs else None
    entries, headings = read_register(register, crs, options.layer, named)
    with threadpool_limits(1, "blas"):
        points, warnings, misplaced = check_register(survey, entries, options.within, options.min_height)
    blank = np.full((len(points.positions) - len(entries), len(headings.every)), None)
    points = points.with_own(zip(headings.every, np.vstack([entries.cells, blank]).T, strict=True))
    notes = write_layer(out, points) if out else []
    result = Comparison(points, warnings, headings.taken)
    if misplaced:
        notes.append(f"{register}: {misplaced}, so nothing was saved: check its CRS")
    elif save:
        # Two wards' registers may have the same file name, or be layers of one file.
        key = printable(f"{register.resolve()}|{(options.layer or '').casefold()}")
        result = _saved(result, log, key, register)
    return replace(result, warnings=[*result.warnings, *notes])


def _saved(result: Comparison, log: Path, register: str, against: Path) -> Comparison:
    """A log that cannot be written costs only a warning, since the comparison itself is sound."""
    try:
        with writing(log) as database:
            if register != CHANGES:
                save_matches(database, register, result.points)
            save_comparison(database, register, printable(against.name), result.points, result.warnings)
    except (InputError, OSError) as error:
        cause = system_fault(error) if isinstance(error, OSError) else error
        return replace(result, warnings=[*result.warnings, f"the result was not saved in the log: {cause}"])
    return replace(result, saved_in=log)
