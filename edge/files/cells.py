"""The text, numbers and times in a table's cells, as people and spreadsheets spell them.

A parser's ValueError completes a sentence that starts with the cell: it says what is wrong, and the fix.
"""

import math
import re
import unicodedata
from datetime import datetime
from functools import lru_cache

UNKNOWN = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
EARLIEST_DATE_S = 1e8  # 1973: a smaller time counts from the start of the recording
LATEST_DATE_S = 1e10  # 2286: a larger number counts milli-, micro- or nanoseconds
LONGEST_CELL = 100  # characters; reading a longer one could take minutes
ISO_EXAMPLE = "2026-08-14T09:30:00.5Z"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

_EPOCH = datetime(1970, 1, 1)
_MARKS = str.maketrans({"\N{MINUS SIGN}": "-", "°": None})
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SECONDS = re.compile(r"(.*[ T]\d\d?:\d\d):((?:[0-5]\d|60)(?:[.,]\d+)?)((?![\d:.,]).*)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?P<more>((?P=mark)\d{3})*([.,]\d+)?)")


def folded(text: str) -> str:
    """One spelling for all letter cases, and for the ways in which systems store an accent."""
    return unicodedata.normalize("NFKC", text).casefold()


def guarded(text: str) -> str:
    """A cell that a spreadsheet shows as text, rather than running it as a formula.

    A carriage return becomes a line feed: before Python 3.13 `csv` may not quote one, and it ends the row.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def unguarded(cell: str) -> str:
    """The inverse of `guarded`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def cell_text(value: object) -> str:
    """A workbook's or GIS layer's value as text. An id in a column with gaps comes as a float: 7.0 is "7"."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def parse_number(cell: str, decimal_mark: str) -> float:
    """NaN for a cell that says there is no value."""
    if len(cell.strip()) > LONGEST_CELL:
        raise ValueError("is too long for a number")
    text = _SPACED_THOUSANDS.sub("", cell.translate(_MARKS).strip())
    if text.casefold() in UNKNOWN:
        return math.nan
    if grouped := _GROUPED.fullmatch(text):
        whole = text.replace(grouped["mark"], "")
        if grouped["more"]:
            text = whole
        elif grouped["mark"] != decimal_mark:
            fraction = text.replace(grouped["mark"], decimal_mark)
            raise ValueError(f"could be {whole} or {fraction}: write one of those")
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        raise ValueError(f"is not a number: write it like 12{decimal_mark}5, with no unit")
    return float(text)


def parse_time(cell: str, decimal_mark: str = ".") -> tuple[float, bool]:
    """Seconds since 1970, or NaN, and whether they are known to be UTC."""
    text = cell.strip()
    if len(text) > LONGEST_CELL:
        raise ValueError(f"is not a date and time: write it like {ISO_EXAMPLE}")
    if ":" not in text:
        try:
            seconds = parse_number(text, decimal_mark)
        except ValueError:
            if not re.fullmatch(r"\d{8}T\d{6}.*", text):
                raise ValueError(f"is not a date with a time: write it like {ISO_EXAMPLE}") from None
        else:
            return _from_count(seconds)
    try:
        parsed = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        if not (parts := _SECONDS.fullmatch(text)):
            return _from_free_form(text)
        minute_s, zoned = _from_free_form(f"{parts[1]}:00{parts[3]}")  # slow, but cached for a minute's rows
        return minute_s + float(parts[2].replace(",", ".")), zoned
    return _since_1970(parsed)


def _since_1970(when: datetime) -> tuple[float, bool]:
    return (when.timestamp(), True) if when.tzinfo else ((when - _EPOCH).total_seconds(), False)


def _from_count(count: float) -> tuple[float, bool]:
    """From seconds, or milli-, micro- or nanoseconds: the first unit that gives a believable date."""
    for per_second in (1, 1e3, 1e6, 1e9):
        if not abs(count) >= LATEST_DATE_S * per_second:
            return count / per_second, count >= EARLIEST_DATE_S
    raise ValueError(f"is too large for a time: write it like {ISO_EXAMPLE}")


@lru_cache(maxsize=64)
def _from_free_form(text: str) -> tuple[float, bool]:
    from dateutil import parser  # only files that are not ISO 8601 pay for the import

    text = re.sub(r"^(\d{4})[:.](\d\d?)[:.](\d\d?)", r"\1-\2-\3", text)
    text = re.sub(r"(UTC|GMT)\s*(?=[-+])", "", text)  # dateutil would reverse the sign, as POSIX does
    year_first, dotted = re.match(r"\d{4}", text), re.match(r"\d\d?\.\d\d?\.", text)
    # It is parsed twice. Both orders of day and month reveal an ambiguous date. A part that the text lacks
    # comes from the default, so two defaults reveal that.
    day_first = (True, False)
    if year_first:
        day_first = (False, False)
    elif dotted:
        day_first = (True, True)
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=first, tzinfos=_zone_s)
            for default, first in zip(defaults, day_first, strict=True)
        )
        one.utcoffset()  # raises for an offset of more than a day
    except (ValueError, ArithmeticError):
        raise ValueError(f"is not a date and time: write it like {ISO_EXAMPLE}") from None
    if one.year != other.year:
        raise ValueError(f"has no date: write it like {ISO_EXAMPLE}")
    if one != other:
        raise ValueError(f"could be {one:%Y-%m-%d} or {other:%Y-%m-%d}: write the year first")
    return _since_1970(one)


def _zone_s(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise ValueError("abbreviations such as CST name several zones")
    return offset_s
