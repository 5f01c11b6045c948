"""Where `detect` writes. No file is ever replaced."""

import csv
import sys
from contextlib import ExitStack
from dataclasses import dataclass, fields
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import TextIO

from edge.errors import InputError
from edge.files.atomic import free_name
from edge.frames.files import DRAWN_MARKER
from edge.telemetry.pose_csv import guarded

DEFAULT_NAME = "detections"
STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True, slots=True)
class Box:
    """A row of detections.csv, in the pixels of the upright picture at its own size."""

    image_path: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    label: str
    score: float
    health: str
    species: str | None = None
    """A column only for a model that tells species."""


COLUMNS = [field.name for field in fields(Box)]


class Outputs(ExitStack):
    """Refuses at once, but creates nothing until there is something to write."""

    def __init__(self, out: Path | None, draw: Path | None) -> None:
        super().__init__()
        table = free_name(Path(f"{DEFAULT_NAME}.csv"), also="")
        self.out, self.draw = out or table, draw or table.with_suffix("")
        self._streams = self.out == STANDARD_OUTPUT or self.out.is_char_device() or self.out.is_fifo()
        if out and not draw and not self._streams:
            self.draw = free_name(out.parent / f"{out.stem}-pictures")
        if not self._streams and self.out.exists() and not _holds_detections(self.out):
            raise InputError(self.out, "exists, and is not a table of detections: choose another --out")
        if self.draw.exists() and not self.draw.is_dir():
            raise InputError(self.draw, "is a file: --draw takes a folder")
        self.set_aside: Path | None = None
        """Where the table that was at `out` has been moved."""
        self._file: TextIO | None = None

    def add(self, boxes: list[Box], stem: PurePosixPath, jpeg: bytes, species: bool) -> None:
        columns = COLUMNS if species else COLUMNS[:-1]
        if self._file is None:
            self._file = self._begin(columns)
        cells = map(attrgetter(*columns), boxes)
        rows = ([guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in cells)
        csv.writer(self._file, lineterminator="\n").writerows(rows)
        self._file.flush()
        picture = free_name(self.draw / f"{stem}-trees.jpg")
        picture.parent.mkdir(parents=True, exist_ok=True)
        picture.write_bytes(jpeg)

    def _begin(self, columns: list[str]) -> TextIO:
        if not self.draw.exists():
            self.draw.mkdir(parents=True)
            (self.draw / DRAWN_MARKER).touch()
        if not self._streams and self.out.exists() and self.out.stat().st_size:
            older = self.out.with_stem(f"{self.out.stem}-old")
            self.set_aside = self.out.rename(free_name(older))
        file = sys.stdout
        if self.out != STANDARD_OUTPUT:
            self.out.parent.mkdir(parents=True, exist_ok=True)
            file = self.enter_context(self.out.open("w", encoding="utf-8", newline=""))
        file.write(",".join(columns) + "\n")
        return file


def _holds_detections(path: Path) -> bool:
    if not path.is_file():
        return False
    headers = [",".join(columns).encode() + b"\n" for columns in (COLUMNS, COLUMNS[:-1])]
    with path.open("rb") as file:
        return file.readline(len(headers[0])) in (b"", *headers)
