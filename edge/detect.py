"""`treescout detect`: finds the trees in pictures that need no position, and writes a table and drawings."""

import csv
import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields
from functools import partial
from operator import attrgetter
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TextIO

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.errors import InputError, TreeScoutError
from edge.files.atomic import free_name
from edge.files.cells import guarded
from edge.inference.predictor import Predictor
from edge.inference.scaling import scaled_size, sharp_size
from edge.inference.season import OUT_OF_SEASON, SEASON_NOTE
from edge.inference.session import Provider
from edge.inference.verdicts import verdicts
from edge.settings import Season, Sensitivity, Settings, checked_settings
from edge.sources.media import DRAWN_MARKER
from edge.sources.preparation import scaled_and_sharp
from edge.sources.standalone import ModelChoice, ModelChooser, StandalonePicture, open_pictures
from edge.threads import map_in_order

DRAWN_SIDE_PX = 1600  # fills a screen; a picture that was searched more finely is drawn that finely
GSD_RANGE_M = (0.001, 2.0)  # outside it, the number is in some other unit
OFF_SCALE = 1.3  # the detector copes with this much error in a picture's scale

DEFAULT_NAME = "detections"
STANDARD_OUTPUT = Path("-")

# Blue, green, red. None is a colour of foliage, and they differ in brightness too, for the colour-blind.
COLOURS = {
    "healthy": (255, 255, 0),
    "damaged": (0, 190, 255),
    "dead": (120, 0, 255),
    "unrated": (255, 255, 255),
}
LINE_SHARE = 1 / 700  # of the picture's longer side
LEGEND_PX, FONT_SCALE = 28, 0.55
JPEG_QUALITY = 88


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


@dataclass(frozen=True)
class Detected:
    """What `detect` found, and where it wrote it."""

    boxes: list[Box]
    pictures: int
    """How many were looked at."""
    out: Path
    draw: Path
    models: list[str]
    """Each model that was used, and why."""
    scales: list[str]
    """For aerial pictures, the metres a pixel and how they were found."""
    faults: list[str]
    """Pictures that were skipped or could not be scaled, each with its cause."""
    set_aside: Path | None
    """Where an earlier table at `out` was moved."""
    runs_on: list[str]
    """The precision and provider, and why."""
    notes: list[str]
    """Why trees are unrated."""


class _Pixels(NamedTuple):
    """One picture at the sizes for the detector, for the health network, and for drawing on."""

    scaled: Image
    sharp: Image
    drawn: Image


class _Job(NamedTuple):
    picture: StandalonePicture
    choice: ModelChoice
    pixels: _Pixels | InputError


class _Result(NamedTuple):
    picture: StandalonePicture
    choice: ModelChoice
    boxes: list[Box]
    jpeg: bytes
    out_of_season: bool


def detect(
    source: str | PathLike[str],
    *,
    model: str | PathLike[str] | None = None,
    gsd: float | None = None,
    out: str | PathLike[str] | None = None,
    draw: str | PathLike[str] | None = None,
    season: Season = "auto",
    sensitivity: Sensitivity = "normal",
    provider: Provider = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> Detected:
    """Finds the trees in a photo, a folder of photos or a video. The arguments are the command's options."""
    if gsd is not None and not GSD_RANGE_M[0] <= gsd <= GSD_RANGE_M[1]:
        raise TreeScoutError("--gsd: should be metres a pixel, from {:g} to {:g}".format(*GSD_RANGE_M))
    settings = checked_settings(season=season, sensitivity=sensitivity)
    outputs = _Outputs(Path(out) if out else None, Path(draw) if draw else None)
    boxes: list[Box] = []
    choices: list[ModelChoice] = []
    unreadable: list[InputError] = []
    out_of_season = False
    with open_pictures(Path(source)) as (pictures, faults), outputs:
        named = Path(model) if isinstance(model, PathLike) else model
        given = Predictor(named, provider=provider) if named else None
        tells_species = given is not None and any(label.species for label in given.labels)
        chooser = ModelChooser(pictures, given, gsd, provider)
        jobs = (_job(each, chooser) if each.shares_decoder else each for each in pictures)
        results = outputs.enter_context(closing(map_in_order(partial(_detect_in, settings, chooser), jobs)))
        for done, result in enumerate(results, 1):
            if isinstance(result, InputError):
                unreadable.append(result)
            else:
                outputs.add(result.boxes, result.picture.stem, result.jpeg, tells_species)
                boxes += result.boxes
                out_of_season |= result.out_of_season
                choices.append(result.choice)
                faults += _scale_faults(result.picture, result.choice)
            if progress:
                progress(done, len(pictures))
    if not choices:
        raise unreadable[0]
    return Detected(
        boxes=boxes,
        pictures=len(choices),
        out=outputs.out,
        draw=outputs.draw,
        models=list(dict.fromkeys(f"{choice.predictor.name} ({choice.why_model})" for choice in choices)),
        scales=_describe_scales(choices),
        faults=list(dict.fromkeys([*map(str, unreadable), *faults])),
        set_aside=outputs.set_aside,
        runs_on=list(dict.fromkeys(choice.predictor.detector.session.description for choice in choices)),
        notes=[SEASON_NOTE] if out_of_season else [],
    )


def _job(picture: StandalonePicture, chooser: ModelChooser) -> _Job:
    kept = picture.read_once()
    choice = chooser.choose(kept)
    return _Job(picture, choice, _read(kept, choice))


def _read(picture: StandalonePicture, choice: ModelChoice) -> _Pixels | InputError:
    size = picture.size
    searched = scaled_size(size, choice.factor)
    drawn = min(max(scaled_size(size, DRAWN_SIDE_PX / max(size)), searched), size)
    as_source = choice.predictor.detector.resizes_as_source(searched)
    try:
        decoded = picture.read(size[0] if as_source else max(sharp_size(size, searched)[0], drawn[0]))
        scaled, sharp = scaled_and_sharp(decoded, size, choice.factor)
        if as_source:  # one bilinear step from the whole picture, as the YOLO tools take it
            scaled = cv2.resize(decoded.colour(size), searched)
        return _Pixels(scaled, sharp, decoded.colour(drawn))
    except InputError as error:
        return error


def _detect_in(
    settings: Settings, chooser: ModelChooser, job: _Job | StandalonePicture
) -> _Result | InputError:
    """A video's frames come decoded. A photo is decoded and scaled here, in a worker thread."""
    picture, choice, pixels = job if isinstance(job, _Job) else _job(job, chooser)
    predictor = choice.predictor.in_season(settings.season).with_sensitivity(settings.sensitivity)
    if isinstance(pixels, InputError):
        return pixels
    found = predictor.predict(pixels.scaled, pixels.sharp, picture.size, as_source=True, pose=picture.pose)
    said = verdicts(found.votes, predictor.labels)
    classes = predictor.spec.labels
    boxes = []
    for row, (left, top, right, bottom) in enumerate(found.xyxy.round(2).tolist()):
        label = classes[found.class_scores[row].argmax()].name
        if len(classes) == 1 or predictor.weighs_grades:  # the health network's label says more
            label = said.label[row] or label
        score = round(float(found.score[row]), 3)
        boxes.append(
            Box(picture.name, left, top, right, bottom, label, score, said.health[row], said.species[row])
        )
    in_drawing = found.xyxy / (picture.size * 2) * (pixels.drawn.shape[1::-1] * 2)
    jpeg = annotated_jpeg(pixels.drawn, in_drawing, said.health)
    return _Result(picture, choice, boxes, jpeg, OUT_OF_SEASON.name in said.label)


def _scale_faults(picture: StandalonePicture, choice: ModelChoice) -> list[str]:
    """A warning if the limits on a scaled picture's size kept this one from the model's scale."""
    ratio = scaled_size(picture.size, choice.factor)[0] / picture.size[0] / choice.factor
    if choice.gsd_m is None or abs(math.log(ratio)) < math.log(OFF_SCALE):
        return []
    cause = "covers too much ground, or is too coarse," if ratio < 1 else "covers too little ground"
    return [f"{picture.name}: {cause} at {choice.gsd_m:.2g} m a pixel to reach the model's scale"]


def _describe_scales(choices: list[ModelChoice]) -> list[str]:
    """A line for each way in which scales were found, with the range of those scales."""
    by_reason: dict[str, list[float]] = {}
    for choice in choices:
        if choice.gsd_m:
            by_reason.setdefault(choice.why_scale, []).append(choice.gsd_m)
    lines = []
    for why, gsds_m in by_reason.items():
        finest, coarsest = f"{min(gsds_m):.2g}", f"{max(gsds_m):.2g}"
        span = finest if finest == coarsest else f"{finest} to {coarsest}"
        lines.append(f"{span} m a pixel ({why})")
    return lines


class _Outputs(ExitStack):
    """The table and the folder of drawings. No file is ever replaced.

    Unsuitable paths are refused at once, but nothing is created until there is something to write.
    """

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


def annotated_jpeg(image: Image, xyxy: Floats, health: Sequence[str]) -> bytes:
    """The image with each tree boxed in the colour of its health, and a legend added below."""
    canvas = cv2.copyMakeBorder(image, 0, LEGEND_PX, 0, 0, cv2.BORDER_CONSTANT, value=(0, 0, 0))
    line_px = max(round(LINE_SHARE * max(image.shape)), 1)
    for (left, top, right, bottom), grade in zip(np.rint(xyxy).astype(int).tolist(), health, strict=True):
        cv2.rectangle(canvas[:-LEGEND_PX], (left, top), (right - 1, bottom - 1), COLOURS[grade], line_px)
    counts, x = Counter(health), LEGEND_PX // 3
    legend = [(f"{counts[grade]} {grade}", colour) for grade, colour in COLOURS.items() if counts[grade]]
    for text, colour in legend or [("no trees", COLOURS["unrated"])]:
        corner = x, len(canvas) - LEGEND_PX // 3
        cv2.putText(canvas, text, corner, cv2.FONT_HERSHEY_SIMPLEX, FONT_SCALE, colour, 1, cv2.LINE_AA)
        x += cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, FONT_SCALE, 1)[0][0] + LEGEND_PX // 2
    return cv2.imencode(".jpg", canvas, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
