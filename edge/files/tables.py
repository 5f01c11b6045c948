"""The one reader of tables: CSV files and Excel workbooks, as people and loggers save them.

It finds the separator and the header below any title, matches headings to the wanted columns, and passes over
blank rows and repeated headers. `read_table` returns a spreadsheet whole. `stream_table` yields a recorder's
long CSV some rows at a time.
"""

import csv
import math
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO, TypeAlias, TypeVar
from zipfile import BadZipFile, ZipFile

import numpy as np

from edge.arrays import Floats, first_true
from edge.errors import InputError
from edge.files.cells import cell_text, folded, parse_number
from edge.files.text import MAX_FILE_BYTES, NOT_TEXT, encoding_of, refuse_huge

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50  # how far down the header is looked for
MAX_LINE_CHARACTERS = 100_000  # a flight recorder's widest header has 5,000
LONGEST_HEADING = 200  # of one column; the rest is not looked at
MOST_ROWS = 5_000_000  # of a table that is held whole: several times the largest city's register
MOST_CELLS = 100_000_000  # three times New York's register
XML_BLOCK_BYTES = 4_000_000
STREAMED_ROWS = 2048  # at a time: enough for NumPy to pay off, few enough to stay in the processor's cache

POSITION = {
    "latitude": ("latitude", "lat", "gpslatitude", "ylatitude", "latitudey"),
    "longitude": ("longitude", "lon", "lng", "long", "gpslongitude", "xlongitude", "longitudex"),
}
# What a heading's unit is in metres, degrees, pixels or seconds. Plurals and datums are taken off first.
UNITS = {
    **dict.fromkeys(("", "m", "metre", "meter", "deg", "degree", "°", "dd", "px", "pixel"), 1.0),
    **dict.fromkeys(("s", "sec", "second", "utc", "local", "unix", "epoch", "iso8601"), 1.0),
    **dict.fromkeys(("ft", "feet", "foot"), 0.3048),
    **dict.fromkeys(("rad", "radian"), math.degrees(1)),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nanosecond"), 1e-9),
    "cm": 0.01,
    "mm": 0.001,
}
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")

_BRACKETED_UNIT = re.compile(r"[(\[].*[)\]]\s*$")
_NAME_AND_UNIT = re.compile(
    r"(.*?)(?:[(\[](.*)[)\]]"
    r"|[ _](m|metres|meters|deg|degrees|px|pixels|s|secs?|seconds|ms|milliseconds|utc|ft|feet|rad|radians))?",
    re.DOTALL,
)
_DATUM = re.compile(r"decimal|wgs ?84|\b(a?msl|asl|ellipsoid(al)?)\b|[\s,._]")
_FRACTION = re.compile(r".?[\d\s.,']*([.,])\d+\D?")
_FIVE_DECIMALS = re.compile(r"[.,]\d{5}")  # of a degree, which is a metre
_BLANK_OR_RULED = re.compile(r"\s*(?:[-=`]{3,}\s*)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)
_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]{1,9})(\d{1,12})["'][^>/]*>""")
_WORKBOOK_FAULTS = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)

Parsed = TypeVar("Parsed")
Headings: TypeAlias = Mapping[str, Sequence[str]]
"""Each wanted column's name, and the headings that may stand for it, the likeliest first."""
_HeaderScore: TypeAlias = Callable[[Sequence[str]], int]
"""How many of the wanted columns a row names."""


class NoHeaderError(InputError):
    """No line near the top names the columns that are needed."""


@dataclass(frozen=True)
class Table:
    """Rows of text. A wanted column that the file lacks reads as empty cells."""

    path: Path
    columns: dict[str, int]
    """Where in a row each wanted column is."""
    decimal_mark: str
    rows: Sequence[list[str]]
    lines: list[int]
    """Each row's line in the file, for messages."""
    units: dict[str, str] = field(default_factory=dict)
    """As each column's heading states it, if it does."""
    faults: tuple[str, ...] = ()

    def take(self, rows: Sequence[int]) -> "Table":
        return replace(self, rows=[self.rows[n] for n in rows], lines=[self.lines[n] for n in rows])

    def texts(self, name: str) -> list[str]:
        if name not in self.columns:
            return [""] * len(self.rows)
        column = self.columns[name]
        return [row[column] for row in self.rows]

    def numbers(self, name: str, least: float = -1e9, most: float = 1e9) -> Floats:
        """NaN where a cell is empty. A streamed table's are converted from their heading's unit."""
        if name not in self.columns:
            return np.full(len(self.rows), np.nan)
        texts = self.texts(name)
        try:
            values = np.array(_plain_numbers(texts, self.decimal_mark))
        except ValueError:
            values = np.array(self.parsed(name, texts, parse_number))
        values *= self.scale(name)
        if (row := first_true((values < least) | (values > most))) is not None:
            raise self.fault(row, f"{name} {texts[row][:60]!r} should be from {least:g} to {most:g}")
        return values

    def scale(self, name: str) -> float:
        """What one of a column's unit is in metres, degrees, pixels or seconds."""
        unit = self.units.get(name, "")
        if unit not in UNITS:
            raise InputError(
                self.path, f"its {name} is in {unit[:40]!r}: use metres, degrees, pixels and seconds"
            )
        return UNITS[unit]

    def parsed(self, name: str, texts: list[str], parse: Callable[[str, str], Parsed]) -> list[Parsed]:
        """Calls `parse(text, decimal_mark)` for each row, and turns a ValueError into a fault of its line."""
        values = []
        for row, text in enumerate(texts):
            try:
                values.append(parse(text, self.decimal_mark))
            except ValueError as error:
                raise self.fault(row, f"{name} {text[:60]!r} {error}") from error
        return values

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(self.path, f"line {self.lines[row]}: {cause}")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    ended: bool = True
    """False for a last line with no line end."""


def read_table(path: Path, wanted: Headings, sheet: str | None = None) -> tuple[Table, list[str]]:
    """A whole CSV file or worksheet, and all of its headings. A last row of totals is left out.

    The table's decimal mark is a point until the caller, which knows the numeric columns, finds it.
    """

    def score(cells: Sequence[str]) -> int:
        return len(find_columns(cells, wanted))

    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        every_row = _sheet_rows(path, score, sheet)
    else:
        every_row = _text_rows(path, score, whole=True)
    header, below = _split_header(every_row, score)
    if not score(header):
        raise InputError(path, f"no header line names any of {', '.join(wanted)}")
    body = list(below)
    if body and _TOTAL.fullmatch(next(filter(str.strip, body[-1].cells)).strip()):
        del body[-1]
    for row in body:
        row.cells[:] = map(str.strip, _padded(path, row, len(header)))
    header = [heading.strip() for heading in header]
    rows, lines = [row.cells for row in body], [row.line for row in body]
    return Table(path, find_columns(header, wanted), ".", rows, lines), header


def read_rows(path: Path, score: Callable[[Sequence[str]], int]) -> list[list[str]]:
    """The filled rows of a CSV file that may have no header. `score` counts a row's recognised cells."""
    rows = ([cell.strip() for cell in row.cells] for row in _text_rows(path, score, whole=True))
    return [cells for cells in rows if any(cells)]


def stream_table(path: Path, wanted: Headings) -> Iterator[Table]:
    """A CSV file of positions, some rows at a time, with only its latitude, longitude and wanted columns.

    Lines that start with # are comments. A heading may end in a unit.
    """
    wanted = {**POSITION, **wanted}

    def score(cells: Sequence[str]) -> int:
        names = {_name_and_unit(cell)[0] for cell in cells}
        return sum(not names.isdisjoint(spellings) for spellings in wanted.values())

    header, below = _split_header(_text_rows(path, score, whole=False), score)
    places = _unambiguous_columns(path, header, wanted)
    units = {name: _name_and_unit(header[place])[1] for name, place in places.items()}
    columns = {name: column for column, name in enumerate(places)}
    coordinates = [columns[name] for name in POSITION]
    mark = ""
    for rows, lines, faults in _batches(path, below, len(header), places):
        mark = mark or decimal_mark(rows, coordinates, certain=False)
        yield Table(path, columns, mark or ".", rows, lines, units, faults)


def find_columns(header: Sequence[str], wanted: Headings) -> dict[str, int]:
    """The place of each wanted column's likeliest heading, whatever its case, spacing or bracketed unit."""
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        places.setdefault(_plain_heading(heading), place)
    columns: dict[str, int] = {}
    for name, spellings in wanted.items():
        for spelling in map(_plain_heading, spellings):
            if spelling in places:
                columns.setdefault(name, places[spelling])
    return columns


def decimal_mark(rows: Sequence[list[str]], columns: list[int], certain: bool) -> str:
    """The mark in the first number with a fraction, or "". If `certain`, 434,221 does not count as one."""
    for cells in rows:
        for column in columns:
            fraction = _FRACTION.fullmatch(cells[column])
            if fraction and not (certain and MAYBE_THOUSANDS.fullmatch(cells[column])):
                return fraction[1]
    return ""


def _plain_numbers(texts: list[str], mark: str) -> list[float]:
    """The quick way, which raises ValueError if any cell needs `parse_number`."""
    if mark == ",":
        texts = [text.replace(".", "?").replace(",", ".") for text in texts]
    return [float(text or "nan") for text in texts]


@lru_cache(4096)
def _plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", _BRACKETED_UNIT.sub("", folded(heading[:LONGEST_HEADING])))


@lru_cache(4096)
def _name_and_unit(heading: str) -> tuple[str, str]:
    """Splits `Altitude (m)` or `altitude_m`."""
    parts = _NAME_AND_UNIT.fullmatch(folded(heading[:LONGEST_HEADING]).strip(" \t#\ufeff"))
    assert parts
    unit = _DATUM.sub("", parts[2] or parts[3] or "")
    return re.sub(r"[\W_]", "", parts[1]), unit if unit in UNITS else unit.removesuffix("s")


def _unambiguous_columns(path: Path, header: list[str], wanted: Headings) -> dict[str, int]:
    """A column's other spellings count only where no heading has its own name.

    Flight logs list one value in several units. The unit that comes first in UNITS is then taken.
    """
    names, units = ([_name_and_unit(heading)[part] for heading in header] for part in (0, 1))
    if missing := [name for name, spellings in POSITION.items() if set(names).isdisjoint(spellings)]:
        cause = f"no {' or '.join(missing)} column in a header within {MAX_TITLE_LINES} lines of its top"
        raise NoHeaderError(path, cause)
    columns = {}
    for name, spellings in wanted.items():
        accepted = [name] if name in names else spellings
        places = [place for place, each in enumerate(names) if each in accepted]
        if len({names[place] for place in places}) == 1 and all(units[place] for place in places):
            best = next((unit for unit in UNITS if unit in [units[place] for place in places]), None)
            places = [place for place in places if units[place] == best] or places
        if len(places) > 1:
            raise InputError(path, f"two columns give the {name}: remove one")
        if places:
            columns[name] = places[0]
    return columns


def _split_header(rows: Iterator[_Row], score: _HeaderScore) -> tuple[list[str], Iterator[_Row]]:
    """The likeliest header, and the rows below it that are not blank, a ruled line or that header again."""
    filled = (row for row in rows if not all(map(_BLANK_OR_RULED.fullmatch, row.cells)))
    top = list(islice(filled, MAX_TITLE_LINES))
    if not top:
        return [], filled
    best = max(range(len(top)), key=lambda n: score(top[n].cells))
    header = top[best].cells
    return header, (row for row in chain(top[best + 1 :], filled) if row.cells != header)


def _padded(path: Path, row: _Row, width: int) -> list[str]:
    """A cell for each heading. People leave off empty cells at the end of a row."""
    if len(row.cells) == width:
        return row.cells
    if any(map(str.strip, row.cells[width:])):
        cause = f"{len(row.cells)} values under {width} headings; put values with separators in quotes"
        raise InputError(path, f"line {row.line}: {cause}")
    return row.cells[:width] + [""] * (width - len(row.cells))


def _batches(
    path: Path, body: Iterator[_Row], width: int, places: dict[str, int]
) -> Iterator[tuple[list[list[str]], list[int], tuple[str, ...]]]:
    """The wanted cells of some rows, their lines, and any fault.

    A logger that loses power stops in mid-row, perhaps in mid-number, so such a last row is left out.
    """
    ends_in_position = width - 1 in [places[name] for name in POSITION]
    kept = list(places.values())
    rows: list[list[str]] = []
    lines: list[int] = []
    faults: tuple[str, ...] = ()
    ragged, previous_end = False, ""
    for row in body:
        if row.cells[0].startswith("#"):
            continue
        cells = _padded(path, row, width)
        short = len(row.cells) < width
        if not row.ended and rows and not ragged:
            lost_digits = _FIVE_DECIMALS.search(previous_end) and not _FIVE_DECIMALS.search(cells[-1])
            if short or (ends_in_position and lost_digits):
                faults = (f"{path}: line {row.line} was cut off, and is left out",)
                break
        ragged, previous_end = ragged or short, cells[-1]
        if len(rows) == STREAMED_ROWS:
            yield rows, lines, ()
            rows, lines = [], []
        rows.append([cells[place].strip() for place in kept])
        lines.append(row.line)
    if rows:
        yield rows, lines, faults


class _Lines:
    """A text file's lines from its start, refusing any that is too long."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self.ended = True
        """Whether the latest line had a line end."""

    def __iter__(self) -> Iterator[str]:
        self._file.seek(0)
        number = 0
        while line := self._file.readline(MAX_LINE_CHARACTERS + 2):
            number += 1
            if len(line) > MAX_LINE_CHARACTERS and len(line.rstrip("\r\n")) > MAX_LINE_CHARACTERS:
                raise InputError(self._path, f"line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
            self.ended = line[-1] in "\r\n"
            if not self.ended:  # a card that lost power ends in zeros, which Python 3.10's csv refuses
                line = line.replace("\0", "?")
            yield line.removeprefix("\ufeff") if number == 1 else line


def _text_rows(path: Path, score: _HeaderScore, whole: bool) -> Iterator[_Row]:
    """Split at whichever separator gives the likeliest header.

    A table that is held `whole` is limited in size, and its quotation marks must be right. A logger's file
    may end inside quotation marks.
    """
    refuse_huge(path)
    start = 1
    try:
        with path.open(encoding=encoding_of(path, path.read_bytes()), newline="") as file:
            lines = _Lines(path, file)
            separator, width = _find_separator(path, list(islice(lines, MAX_TITLE_LINES)), score)
            if whole:
                _refuse_vast(path, path.read_bytes().count(b"\n"), width)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=whole)
            for cells in reader:
                spans_lines = reader.line_num > start
                if spans_lines and not whole and any(cell.count(separator) >= width - 1 for cell in cells):
                    raise InputError(path, f"line {start}: a quotation mark is never closed")
                yield _Row(start, cells, lines.ended)
                start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(path, f"line {start}: a quotation mark is out of place ({error})") from error


def _find_separator(path: Path, top: list[str], score: _HeaderScore) -> tuple[str, int]:
    """Also returns how many headings it gives."""
    best_score, separator, width = 0, ",", 0
    for line in top:
        if "\0" in line:
            if best_score:
                break
            raise InputError(path, NOT_TEXT)
        for mark in SEPARATORS:
            cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
            if (found := score(cells)) > best_score:
                best_score, separator, width = found, mark, len(cells)
    return separator, width


def _sheet_rows(path: Path, score: _HeaderScore, name: str | None) -> Iterator[_Row]:
    """The rows of the named worksheet, or else of the visible one with the likeliest header."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    file = path.open("rb")  # outside the block, which takes any OSError for a wrong offset in the archive
    try:
        with warnings.catch_warnings(), file:
            warnings.simplefilter("ignore")  # its newer versions ask for an option that Python 3.10's lack
            _check_workbook(path, ZipFile(file))
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
            if name:
                names = [each for each in book.sheet_names if each.casefold() == name.casefold()]
            else:
                names = [
                    each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
                ]
            sheets, headers = {each: book.get_sheet_by_name(each) for each in names}, {}
            for each, sheet in sheets.items():
                top = sheet.to_python(skip_empty_area=False, nrows=MAX_TITLE_LINES)
                headers[each] = max((list(map(cell_text, row)) for row in top), key=score, default=[])
            best_score = max(map(score, headers.values()), default=0)
            best = [each for each, header in headers.items() if score(header) == best_score]
            if not best or (len(best) > 1 and best_score):
                raise InputError(
                    path, f"its sheets are {', '.join(best or book.sheet_names)}: name one with --layer"
                )
            # Notes to the right of the last heading are no part of the table.
            width = max((n for n, heading in enumerate(headers[best[0]], 1) if heading), default=1)
            for line, row in enumerate(sheets[best[0]].to_python(skip_empty_area=False), 1):
                yield _Row(line, list(map(cell_text, row[:width])))
    except (*_WORKBOOK_FAULTS, CalamineError) as error:
        raise InputError(path, "not an Excel workbook, or a damaged or encrypted one") from error


def _check_workbook(path: Path, packed: ZipFile) -> None:
    """A sheet is read as one block out to its furthest value, so a small file can ask for any memory."""
    if sum(part.file_size for part in packed.infolist()) > MAX_FILE_BYTES:
        raise InputError(path, f"unpacks to more than {MAX_FILE_BYTES:,} bytes: save it as CSV")
    for part in packed.infolist():
        rows = letters = b""
        with packed.open(part) as xml:
            while block := xml.read(XML_BLOCK_BYTES):
                if cells := _FILLED_CELL.findall(block + xml.readline(MAX_LINE_CHARACTERS)):
                    columns, numbers = map(set, zip(*cells, strict=True))
                    letters, rows = _last([letters, *columns]), _last([rows, *numbers])
        width = reduce(lambda number, letter: 26 * number + letter - ord("@"), letters.upper(), 0)
        if int(rows or 0) * width > MOST_CELLS:
            cause = f"has values as far as column {letters.decode()} and row {rows.decode()}"
            raise InputError(
                path, f"{cause}, which is over {MOST_CELLS:,} cells: delete any strays, or split it"
            )


def _last(names: list[bytes]) -> bytes:
    """Of some rows' numbers, or some columns' letters."""
    return max(names, key=lambda name: (len(name), name))


def _refuse_vast(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise InputError(path, f"more than {MOST_ROWS:,} rows or {MOST_CELLS:,} cells: split it")
