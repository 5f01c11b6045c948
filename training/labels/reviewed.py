"""Reads a reviewed log as labels: its checked trees are boxes on the survey's own pictures.

An unreviewed tree is unlabelled ground. Rejected marks and the ground between the trees are background.
"""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import shapely

from edge.arrays import Floats, Ints, Mask, stacked
from edge.errors import InputError
from edge.geometry.pose import PosedFrame
from edge.log.database import reading
from edge.log.marks import USUAL_CROWN_M, FrameMarks, MarkedTrees, Marks
from edge.log.mosaic import LogMosaic
from edge.log.observations import Record, Survey
from edge.log.placements import ADDED
from edge.sources.orthomosaic import Mosaic
from office.examples import ListedTrees
from office.geotiffs import write_geotiffs
from office.originals import Originals, pixels_in
from training.datasets import Description
from training.labels.scene import UNNAMED, Labels, Scene, Texts, outlines, size_of, trees_of

UNGRADED = "?"  # the class that teaches a detector only where trees are
# The survey may have missed trees that nobody added. But a detector that sees no background forgets it.
BACKGROUND_WEIGHT = 0.3
AROUND_M = 15.0  # of a mosaic about each reviewed mark: about what a photo would show
DAY_S = 86_400
VIDEO_PX = 4096  # a video's frames are written no wider than this

_TREES = """
SELECT tree_id, landmark, latitude, longitude, coalesce(crown_m, ?),
    strftime('%s', iif(outdated, last_seen, coalesce(seen, last_seen))),
    iif(verdict = 'confirmed' AND NOT outdated, coalesce(regrade, health), NULL),
    verdict IS 'rejected', tree_id IN (SELECT tree_id FROM placed WHERE latitude NOT NULL)
FROM ruled_trees WHERE tree_id NOT IN (SELECT tree_id FROM merged_away) ORDER BY landmark
"""


@dataclass
class _Reviewed(MarkedTrees):
    """`health` is the class: empty for a tree that nobody has checked, and for a rejected mark."""

    seen_s: Floats
    rejected: Mask
    placed: Mask
    """True if a person gave its position and crown, which then beat the detector's boxes."""

    def classes_at(self, rows: Ints, time_s: float | None) -> tuple[Texts, Mask]:
        """Their classes, and which are background. A review says nothing of another day's pictures."""
        other_day = abs(self.seen_s[rows] - (np.nan if time_s is None else time_s)) > DAY_S
        return np.where(other_day, "", self.health[rows]), self.rejected[rows] & ~other_day


def read_reviewed(log: Path, images: Path | None) -> Labels:
    """`images` is where the survey's pictures are now, if they have moved."""
    scratch = TemporaryDirectory(prefix="treescout-")
    labels = Labels([], description=Description(background_weight=BACKGROUND_WEIGHT), scratch=[scratch])
    folder, originals = Path(scratch.name), Originals(log)
    if images:
        originals.finder.search(images)
    with reading(log) as database:
        trees = _read_trees(log, database)
        mosaic_times = dict(database.execute("SELECT key, seen_s FROM mosaics"))
        for survey in Record(database).surveys():
            if mosaic := originals.orthomosaic(database, survey):
                labels.scenes += _on_mosaic(log, mosaic, trees, mosaic_times.get(survey.key))
            else:
                labels.scenes += _on_frames(log, database, survey, trees, originals, folder)
        stands_in = not labels.scenes and bool(LogMosaic(database))
    originals.finder.close()
    if stands_in:
        path = folder / f"{log.stem}.tif"
        write_geotiffs(log, path, None, None, lambda done, total: None)
        labels.scenes += _on_mosaic(log, Mosaic(path), trees, None)
        labels.notes.append(
            f"The boxes of {log.name} lie on its mosaic, which is coarser than its pictures. For those, "
            "give a survey's own log, and --images if they have moved"
        )
    if not labels.scenes:
        raise InputError(log, "the pictures of its reviewed trees were not found: see --images")
    return labels


def _read_trees(log: Path, database: sqlite3.Connection) -> _Reviewed:
    rows = np.array(database.execute(_TREES, (USUAL_CROWN_M,)).fetchall(), object).reshape(-1, 9)
    numbers, grades, (rejected, placed) = rows[:, 2:6].astype(float), rows[:, 6], rows[:, 7:].astype(bool).T
    checked, graded = (grades.astype(bool) | placed) & ~rejected, grades.astype(bool) & (grades != "unrated")
    if not checked.any():
        raise InputError(log, "has no tree that was confirmed, added or moved: see `treescout review`")
    classes = np.where(graded, grades, np.where(checked, UNGRADED if graded.any() else UNNAMED, ""))
    listed, street = ListedTrees(database), database.execute("SELECT 1 FROM surveys WHERE sensor = 'street'")
    sensor = "street" if street.fetchone() else "aerial"
    for row in np.flatnonzero(rejected):
        rejected[row] = not (rows[row, 0].startswith(ADDED) or listed.covers(numbers[row, :2], sensor))
    landmark = rows[:, 1].astype(np.int64)
    crown_m, seen_s = numbers[:, 2:].T
    return _Reviewed(rows[:, 0], classes, landmark, numbers[:, :2], crown_m, seen_s, rejected, placed)


def _scene(log: Path, path: Path, xyxy: Floats, classes: Texts, background: Mask) -> Scene:
    kept = classes[~background]
    return Scene(path.name, path, trees_of(xyxy[~background], kept, ~kept.astype(bool)), log)


def _on_mosaic(log: Path, mosaic: Mosaic, trees: _Reviewed, time_s: float | None) -> Iterator[Scene]:
    centres = pixels_in(mosaic, trees.positions)
    rows = np.flatnonzero(((centres >= 0) & (centres < mosaic.size)).all(1))
    outwards = np.r_[-1 / mosaic.pixel_m, 1 / mosaic.pixel_m]
    xyxy = np.tile(centres[rows], 2) + trees.crown_m[rows, None] / 2 * outwards
    classes, background = trees.classes_at(rows, time_s)
    if (reviewed := classes.astype(bool) | background).any():
        ground = shapely.union_all(outlines(xyxy[reviewed] + AROUND_M * outwards))
        shapely.prepare(ground)
        near = shapely.intersects(ground, outlines(xyxy))
        yield replace(_scene(log, mosaic.path, xyxy[near], classes[near], background[near]), ground=ground)


def _on_frames(
    log: Path,
    database: sqlite3.Connection,
    survey: Survey,
    trees: _Reviewed,
    originals: Originals,
    folder: Path,
) -> Iterator[Scene]:
    """A video's frames are written into `folder`."""
    marks = FrameMarks(database, survey, trees)
    for number, frame in Record(database).posed_frames(survey).items():
        if not (frame.keyframe and frame.camera):
            continue
        own = _boxes(marks, number, trees, survey)
        classes, background = trees.classes_at(own.tree, frame.pose.time_s)
        if not ((classes.astype(bool) | background).any() and originals.has(database, survey, frame)):
            continue
        path = _picture(originals, frame, folder / f"{log.stem}-{number:06}.jpg")
        xyxy = own.xyxy * (size_of(path) * 2) / ((frame.camera.width, frame.camera.height) * 2)
        scene = _scene(log, path, xyxy, classes, background)
        if survey.sensor != "street":
            scene.gsd_m = float(np.median(trees.crown_m[own.tree] / (xyxy[:, 2:] - xyxy[:, :2]).max(1)))
        yield scene


def _boxes(marks: FrameMarks, frame: int, trees: _Reviewed, survey: Survey) -> Marks:
    """From a street, moving a tree mends its position and not its box."""
    own = marks.of(frame)
    if survey.sensor == "street" or not trees.placed[own.tree].any():
        return own
    projected = marks.projected(frame)
    return stacked([own[~trees.placed[own.tree]], projected[trees.placed[projected.tree]]])


def _picture(originals: Originals, frame: PosedFrame, spare: Path) -> Path:
    if photo := originals.finder.photo(frame):
        return photo.path
    spare.write_bytes(cv2.imencode(".jpg", originals.image(frame, VIDEO_PX))[1].tobytes())
    return spare
