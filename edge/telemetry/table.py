"""CSV files as people save them, read a block of rows at a time so that memory stays small."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO, TypeVar

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.telemetry import cells
from edge.telemetry.blocks import refuse_huge

MAX_LINE_CHARACTERS = 100_000  # a flight recorder's widest header has 5,000
LONGEST_HEADING = 200  # of one column; the rest is not looked at
MAX_TITLE_LINES = 50  # how far down the header is looked for
BLOCK_ROWS = 2048  # enough for NumPy to pay off, few enough to stay in the processor's cache
POSITION = ("latitude", "longitude")
SEPARATORS = ",;\t|"
_TO_A_METRE = re.compile(r"[.,]\d{5}")
ALIASES = {
    "lat": "latitude",
    "lon": "longitude",
    "lng": "longitude",
    "long": "longitude",
    "alt": "altitude",
    "heading": "yaw",
    "timestamp": "time",
    "datetime": "time",
    "file": "image",
    "filename": "image",
    "photo": "image",
    "xmin": "left",
    "ymin": "top",
    "xmax": "right",
    "ymax": "bottom",
    "confidence": "score",
}
UNITS = frozenset({"", "m", "metres", "meters", "deg", "degrees", "°", "px", "pixels", "s", "utc", "wgs84"})
_HEADING = re.compile(
    r"(.*?)(?:[(\[](.*)[)\]]|[ _](m|metres|meters|deg|degrees|px|pixels|s|utc|ft|feet|rad|radians))?",
    re.DOTALL,
)

Parsed = TypeVar("Parsed")
Row = Sequence[str]


@dataclass(frozen=True)
class Block:
    """Some rows of a table. A column that the file lacks reads as empty cells."""

    path: Path
    columns: dict[str, int]
    decimal_mark: str
    rows: Sequence[Row]
    lines: list[int]
    units: dict[str, str] = field(default_factory=dict)
    """As each column's heading states it, if it does."""
    faults: tuple[str, ...] = ()

    def take(self, rows: Sequence[int]) -> "Block":
        return replace(self, rows=[self.rows[n] for n in rows], lines=[self.lines[n] for n in rows])

    def texts(self, name: str) -> list[str]:
        if name not in self.columns:
            return [""] * len(self.rows)
        return list(map(itemgetter(self.columns[name]), self.rows))

    def numbers(self, name: str, least: float = -1e9, most: float = 1e9) -> Floats:
        """NaN where a cell is empty."""
        if name not in self.columns:
            return np.full(len(self.rows), np.nan)
        texts = self.texts(name)
        try:
            if self.decimal_mark == ",":
                texts = [text.replace(".", "?").replace(",", ".") for text in texts]
            values = np.fromiter(
                map(float, texts if all(texts) else [text or "nan" for text in texts]), float
            )
        except ValueError:
            values = np.array(self.parsed(name, self.texts(name), cells.number))
        for row in np.flatnonzero((values < least) | (values > most))[:1]:
            cell = self.texts(name)[row][:60]
            raise self.fault(row, f"{name} {cell!r} should be from {least:g} to {most:g}")
        return values

    def parsed(self, name: str, texts: list[str], parse: Callable[[str, str], Parsed]) -> list[Parsed]:
        values = []
        for row, text in enumerate(texts):
            try:
                values.append(parse(text, self.decimal_mark))
            except ValueError as error:
                raise self.fault(row, f"{name} {text[:60]!r} {error}") from error
        return values

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(self.path, f"line {self.lines[row]}: {cause}")


def read_table(path: Path, wanted: Sequence[str], more_units: Collection[str] = ()) -> Iterator[Block]:
    """The rows under the first line that names a latitude and a longitude. Unwanted columns are ignored."""
    refuse_huge(path)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = Lines(path, file)
            above, separator, header = _find_header(path, iter(lines))
            columns = _columns(path, header, {*POSITION, *wanted}, UNITS.union(more_units))
            units = {name: _name_and_unit(header[column])[1] for name, column in columns.items()}
            places, mark = {name: place for place, name in enumerate(columns)}, ""
            kept = itemgetter(*columns.values())  # the other cells are freed at once, which is faster
            for rows, numbers, faults in _row_blocks(path, lines, separator, header, above, kept):
                mark = mark or _decimal_mark(rows, [places[name] for name in POSITION])
                yield Block(path, places, mark or ".", rows, numbers, units, faults)
    except UnicodeDecodeError as error:
        raise InputError(path, "not UTF-8 text: save it as CSV UTF-8") from error


def folded(text: str) -> str:
    """One spelling for all letter cases, and for the ways in which systems store an accent."""
    return unicodedata.normalize("NFKC", text).casefold()


class Lines:
    """Each new iterator goes on where the last one stopped."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path = path
        self._lines = enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 2), ""), 1)
        self.unfinished = False
        """The latest has no line end."""

    def __iter__(self) -> Iterator[str]:
        for number, line in self._lines:
            if len(line) > MAX_LINE_CHARACTERS and len(line.rstrip("\r\n")) > MAX_LINE_CHARACTERS:
                raise InputError(self._path, f"line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
            self.unfinished = line[-1] not in "\r\n"
            # A card that lost power ends in zeros, which Python 3.10's csv refuses.
            yield line.replace("\0", "?") if self.unfinished else line


def _name_and_unit(heading: str) -> tuple[str, str]:
    parts = _HEADING.fullmatch(folded(heading[:LONGEST_HEADING]).strip(" \t#\ufeff"))
    assert parts
    name = re.sub(r"[\W_]", "", parts[1])
    return name, (parts[2] or parts[3] or "").replace(" ", "")


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str]]:
    closest: set[str] = set()
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        if "\0" in line:
            raise InputError(path, "not UTF-8 text: save it as CSV UTF-8")
        for separator in SEPARATORS if re.search("lat|lon|lng", folded(line)) else ():
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = {ALIASES.get(name, name) for name, _ in map(_name_and_unit, set(header))}
            if names.issuperset(POSITION):
                return number, separator, header
            closest = max(closest, names.intersection(POSITION), key=len)
    missing = " or ".join(name for name in POSITION if name not in closest)
    raise InputError(path, f"no {missing} column in a header within {MAX_TITLE_LINES} lines of its top")


def _columns(path: Path, header: list[str], wanted: set[str], units: frozenset[str]) -> dict[str, int]:
    headings = [_name_and_unit(heading) for heading in header]
    spelled = {name for name, _ in headings}
    columns: dict[str, int] = {}
    for column, (name, unit) in enumerate(headings):
        if name in ALIASES and ALIASES[name] not in spelled:
            name = ALIASES[name]
        if name not in wanted:
            continue
        if name in columns:
            raise InputError(path, f"two columns give the {name}: remove one")
        if unit not in units:
            raise InputError(path, f"column {header[column]!r}: use metres, degrees, pixels and seconds")
        columns[name] = column
    return columns


def _row_blocks(
    path: Path, lines: Lines, separator: str, header: list[str], above: int, kept: Callable[[list[str]], Row]
) -> Iterator[tuple[list[Row], list[int], tuple[str, ...]]]:
    """A logger that loses power stops in mid-row, perhaps in mid-number, so such a last row is left out."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    numbers: list[int] = []
    width, line, ragged, before = len(header), above, False, ""
    last_name = _name_and_unit(header[-1])[0]
    ends_in_position = ALIASES.get(last_name, last_name) in POSITION
    faults: tuple[str, ...] = ()
    try:
        for row in reader:
            start, line = line + 1, above + reader.line_num
            if line > start and any(cell.count(separator) >= width - 1 for cell in row):
                raise InputError(path, f"line {start}: a quotation mark is never closed")
            if len(row) != width or not row[0] or row[0] == header[0] or row[0][0] == "#":
                if row == header or not "".join(row).strip() or row[0].startswith("#"):
                    continue
                if "".join(row[width:]).strip():
                    cause = (
                        f"{len(row)} values under {width} headings; put values with {separator!r} in quotes"
                    )
                    raise InputError(path, f"line {start}: {cause}")
            if lines.unfinished and rows and not ragged:
                coarser = ends_in_position and _TO_A_METRE.search(before) and not _TO_A_METRE.search(row[-1])
                if len(row) < width or coarser:
                    faults = (f"{path}: line {start} was cut off, and is left out",)
                    break
            if len(row) < width:
                ragged, row = True, row + [""] * (width - len(row))
            before = row[-1]
            if len(rows) == BLOCK_ROWS:
                yield rows, numbers, ()
                rows, numbers = [], []
            rows.append(kept(row))
            numbers.append(start)
    except csv.Error as error:
        raise InputError(path, f"line {line + 1}: not CSV: {error}") from error
    if rows:
        yield rows, numbers, faults


def _decimal_mark(rows: Sequence[Row], columns: list[int]) -> str:
    """Coordinates always have a fraction and never thousands, so they show how the file writes numbers."""
    found = (re.fullmatch(r"\D*\d+([.,])\d+\D*", row[column]) for row in rows for column in columns)
    return next((match[1] for match in found if match), "")
