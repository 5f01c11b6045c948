"""The rows of a text table or a workbook, as text, with their line numbers."""

import csv
import math
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile, ZipFile

from edge.errors import InputError
from edge.gis import MOST_FEATURES
from edge.telemetry.blocks import MAX_FILE_BYTES, blocks
from edge.telemetry.table import MAX_TITLE_LINES, SEPARATORS, Lines

Row: TypeAlias = tuple[int, list[str]]
Fit: TypeAlias = Callable[[Sequence[str]], int]
"""How much a row looks like the header."""

MOST_CELLS = 100_000_000  # three times New York's register
_WORKBOOK_FAULTS = (BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, ValueError, TypeError)


def cell_text(value: object) -> str:
    """Whole numbers come as floats from a column with gaps, and are still ids."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def text_rows(path: Path, fit: Fit) -> Iterator[Row]:
    """Split at whichever separator gives the likeliest header."""
    line = 0
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            top = list(islice(Lines(path, file), MAX_TITLE_LINES))
            if any("\0" in each for each in top):
                raise UnicodeError
            splits = [(next(csv.reader([each], delimiter=mark)), mark) for mark in SEPARATORS for each in top]
            header, separator = max(splits, key=lambda split: fit(split[0]), default=([], ","))
            _refuse_vast(path, sum(block.count(b"\n") for block in blocks(path)), len(header))
            file.seek(0)
            reader = csv.reader(Lines(path, file), delimiter=separator, skipinitialspace=True, strict=True)
            for row in reader:
                yield line + 1, list(map(str.strip, row))
                line = reader.line_num
    except UnicodeError as error:
        raise InputError(path, "not UTF-8 text: save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(path, f"line {line + 1}: a quotation mark is out of place ({error})") from error


def sheet_rows(path: Path, fit: Fit, name: str | None) -> Iterator[Row]:
    """Of the named sheet, or else the visible one with the likeliest header."""
    import openpyxl

    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")  # of styles and validation rules that it does not keep
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_FILE_BYTES:
                raise InputError(path, f"unpacks to more than {MAX_FILE_BYTES:,} bytes: save it as CSV")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            headers = {}
            for sheet in sheets:
                if sheet.title.casefold() == name.casefold() if name else sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # which some programs write wrongly
                    top = [list(map(cell_text, row)) for row in islice(sheet.values, MAX_TITLE_LINES)]
                    headers[sheet] = max(top, key=fit, default=[])
            most = max(map(fit, headers.values()), default=0)
            best = [sheet for sheet, header in headers.items() if fit(header) == most]
            if not best or (len(best) > 1 and most):
                titles = ", ".join(sheet.title for sheet in best or sheets)
                raise InputError(path, f"its sheets are {titles}: name one with --layer")
            # Formatting alone can stretch a row over thousands of empty columns.
            width = max((n for n, heading in enumerate(headers[best[0]], 1) if heading), default=1)
            for line, row in enumerate(best[0].iter_rows(max_col=width, values_only=True), 1):
                _refuse_vast(path, line, width)
                yield line, list(map(cell_text, row))
    except _WORKBOOK_FAULTS as error:
        raise InputError(path, "not an Excel workbook, or a damaged or encrypted one") from error


def _refuse_vast(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_FEATURES or rows * columns > MOST_CELLS:
        raise InputError(path, f"more than {MOST_FEATURES:,} rows or {MOST_CELLS:,} cells: split it")
