"""Which of a log's frames were lost and why, and why a survey has no trees.

A frame is lost if a tree could stand in it and not reach the map: its picture is faulty, or it fits no other
frame. Its ground is then not counted as searched. The trees that it did give stay on the map.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Columns, Floats, Ints, Mask
from edge.geometry.geodesy import offsets_m
from edge.inference.usability import BLACK, BLURRED, FOGGED, OVEREXPOSED, TOO_DARK
from edge.log.observations import Record, Survey, numbers_of
from edge.mapping.sensors import SURE_SCORE
from edge.wording import counted

NO_FIT, FEATURELESS = "fitted no other frame", "nothing to match (water or snow?)"
MENDS = {
    BLACK: "Take the lens cap off",
    TOO_DARK: "Survey in daylight, or lengthen the exposure",
    OVEREXPOSED: "Shorten the exposure",
    FOGGED: "Wipe the lens, or wait for clear air",
    BLURRED: "Check the focus, and use a faster shutter",
    NO_FIT: "Check the overlap, the lens, --pitch and the clock",
    FEATURELESS: "If trees stand there, fly higher, so that each picture shows some of the shore or edge",
}
"""What to do about each cause of a lost frame."""
NAMED_RUNS = 6  # of lost frames, for each cause

SAMPLED = 16  # sightings a frame that are enough to judge it by
FEWEST_LOST, LOST_SHARE = 6, 0.2  # a frame with that many sure boxes, and so few on the map, fitted nothing
# The frames on each side that are judged with a frame. On a street, one alone shows too few trees.
NEIGHBOURS = {"aerial": 0, "street": 12}
UNSETTLED_FRAMES = 16  # a running survey's newest frames have trees that are not yet confirmed
FEWEST_FEATURES = 100  # a picture of land gives several times as many
STILL_M = 5.0  # a camera that stayed within this gives no parallax beyond the GPS's own error
KEYFRAMES = "survey = ? AND spaced IS NOT 0"  # the column `spaced` holds `PosedFrame.keyframe`


@dataclass(frozen=True, slots=True)
class LostFrame:
    """A keyframe whose ground does not count as searched."""

    survey: str
    """Its survey's key."""
    name: str
    cause: str
    latitude: float
    longitude: float
    time_s: float | None
    number: int
    """Its place among its survey's keyframes, from 0."""


@dataclass(frozen=True)
class Losses:
    """The lost frames of one or more surveys."""

    frames: int = 0
    """Keyframes, lost or not."""
    lost: tuple[LostFrame, ...] = ()

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(self.frames + other.frames, self.lost + other.lost)

    @property
    def by_cause(self) -> dict[str, list[LostFrame]]:
        """The commonest first."""
        causes = defaultdict(list)
        for frame in self.lost:
            causes[frame.cause].append(frame)
        return dict(sorted(causes.items(), key=lambda item: -len(item[1])))

    @property
    def mostly_failed(self) -> bool:
        return 2 * len(self.lost) > self.frames

    @property
    def headline(self) -> str | None:
        """What to say before anything else, if most frames were lost."""
        if not self.mostly_failed:
            return None
        share = f"{len(self.lost):,} of {self.frames:,} frames"
        return (
            f"This survey mostly failed: {share} were lost (chief cause: {next(iter(self.by_cause))}). "
            "Their ground does not count as searched, and trees there may be missing."
        )

    def lines(self) -> list[str]:
        """One for each cause, with its frames' names and what to do."""
        return [
            f"{counted(len(frames), 'frame')}, {cause}: {_named(frames)}. {MENDS[cause]}."
            for cause, frames in self.by_cause.items()
        ]


def _named(frames: Sequence[LostFrame]) -> str:
    """Such as "a.jpg, d.jpg to h.jpg and 12 more"."""
    # Consecutive frames have the same difference between their number and their place in the list.
    steps = groupby(enumerate(frames), lambda pair: (pair[1].survey, pair[1].number - pair[0]))
    runs = [[frame.name for _, frame in run] for _, run in steps]
    names = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs[:NAMED_RUNS]]
    more = sum(map(len, runs[NAMED_RUNS:]))
    return ", ".join(names) + (f" and {more:,} more" if more else "")


@dataclass
class SureBoxes(Columns):
    """A sample of some frames' sure sightings."""

    frame: Ints
    """Its place among those frames."""
    centre_px: Floats
    tree: Floats
    """The latitude and longitude of its tree. NaN if it is on no tree."""


def sure_boxes(database: sqlite3.Connection, survey: Survey, numbers: Ints) -> SureBoxes:
    """`numbers` are of one or more of the survey's frames, in order."""
    first, end, mean = database.execute(
        "SELECT min(first_sighting), max(first_sighting + sightings), avg(sightings) FROM frames"
        " WHERE frame BETWEEN ? AND ? AND survey = ?",
        (int(numbers[0]), int(numbers[-1]), survey.number),
    ).fetchone()
    sampled = "sighting >= ?1 AND sighting < ?2 AND sighting % ?3 = 0"
    among = first, end, max(int(mean / SAMPLED), 1)
    boxes = numbers_of(
        database.execute(
            f"""SELECT sighting, frame, ("left" + "right") / 2, (top + bottom) / 2 FROM sightings
            WHERE {sampled} AND score >= ?4 ORDER BY 1""",
            (*among, SURE_SCORE),
        )
    )
    boxes = boxes[np.isin(boxes[:, 1], numbers)]
    members = numbers_of(
        database.execute(
            f"""SELECT sighting, latitude, longitude FROM members CROSS JOIN mapped_trees USING (landmark)
            WHERE {sampled} UNION ALL
            SELECT sighting, latitude, longitude FROM trees_outside CROSS JOIN members USING (landmark)
            WHERE {sampled}""",
            among,
        )
    )
    _, box, member = np.intersect1d(boxes[:, 0], members[:, 0], return_indices=True)
    trees = np.full((len(boxes), 2), np.nan)
    trees[box] = members[member, 1:]
    return SureBoxes(np.searchsorted(numbers, boxes[:, 1]), boxes[:, 2:], trees)


def loss_causes(
    database: sqlite3.Connection, survey: Survey, numbers: Ints, boxes: SureBoxes | None = None
) -> NDArray[np.object_]:
    """Why each of these keyframes was lost, or None. `numbers` are a run of the survey's, in order."""
    causes = np.full(len(numbers), None, object)
    if not len(numbers):
        return causes
    if survey.sensor in NEIGHBOURS:
        boxes = sure_boxes(database, survey, numbers) if boxes is None else boxes
        settled = numbers <= _last_settled(database, survey)
        tied, features = _ties(database, survey, numbers)
        treeless = ~np.isin(np.arange(len(numbers)), boxes.frame[np.isfinite(boxes.tree[:, 0])])
        unfitted = _unfitted(boxes, len(numbers), NEIGHBOURS[survey.sensor]) | (treeless & (features >= 0))
        lost = settled & unfitted & ~tied
        causes[lost] = NO_FIT
        causes[lost & (features < FEWEST_FEATURES)] = FEATURELESS
    faults = database.execute(
        f"SELECT frame, fault FROM frames WHERE frame BETWEEN ? AND ? AND {KEYFRAMES} AND fault NOT NULL",
        (int(numbers[0]), int(numbers[-1]), survey.number),
    )
    for number, fault in faults:
        causes[np.searchsorted(numbers, number)] = fault
    return causes


def _ties(database: sqlite3.Connection, survey: Survey, numbers: Ints) -> tuple[Mask, Floats]:
    """Which frames' pictures matched another's, and how many features each has: NaN if none were sought."""
    query = "SELECT frame, tied, features FROM solved_poses WHERE frame BETWEEN ? AND ? ORDER BY 1"
    solved = numbers_of(database.execute(query, (int(numbers[0]), int(numbers[-1]))))
    solved = solved[np.isin(solved[:, 0], numbers)]
    columns = np.full((len(numbers), 2), np.nan)
    columns[np.searchsorted(numbers, solved[:, 0])] = solved[:, 1:]
    tied = columns[:, 0] > 0
    if not survey.solved_by:  # the first frame of a run is marked only at the end
        tied |= np.append(tied[1:], False)
    return tied, columns[:, 1]


def _unfitted(boxes: SureBoxes, frames: int, neighbours: int) -> Mask:
    """Which frames have boxes enough to judge by, and hardly any of them on a tree."""

    def with_neighbours(counts: Floats) -> Floats:
        return np.convolve(counts, np.ones(2 * neighbours + 1))[neighbours : neighbours + frames]

    sure = np.bincount(boxes.frame, minlength=frames)
    mapped = np.bincount(boxes.frame, np.isfinite(boxes.tree[:, 0]), frames)
    sure, mapped = with_neighbours(sure), with_neighbours(mapped)
    unfitted: Mask = (sure >= FEWEST_LOST + 2 * neighbours) & (mapped < LOST_SHARE * sure)
    return unfitted


def _last_settled(database: sqlite3.Connection, survey: Survey) -> int:
    query = f"SELECT frame FROM frames WHERE {KEYFRAMES} ORDER BY frame DESC LIMIT 1 OFFSET ?"
    row = database.execute(query, (survey.number, 0 if survey.solved_by else UNSETTLED_FRAMES)).fetchone()
    return int(row[0]) if row else 0


def read_losses(database: sqlite3.Connection, keys: Collection[str] | None = None) -> Losses:
    """Of any log, merged or not. `keys` choose some of its surveys."""
    return sum((_survey_losses(database, survey) for survey in _surveys(database, keys)), Losses())


def copy_losses(source: sqlite3.Connection, merged: sqlite3.Connection, key: str) -> None:
    losses = read_losses(source, [key])
    lost = json.dumps([astuple(frame)[1:] for frame in losses.lost])
    merged.execute("INSERT OR REPLACE INTO losses VALUES (?,?,?)", (key, losses.frames, lost))


def _surveys(database: sqlite3.Connection, keys: Collection[str] | None) -> list[Survey]:
    return [survey for survey in Record(database).surveys() if keys is None or survey.key in keys]


def _survey_losses(database: sqlite3.Connection, survey: Survey) -> Losses:
    if stored := database.execute("SELECT frames, lost FROM losses WHERE key = ?", (survey.key,)).fetchone():
        return Losses(stored[0], tuple(LostFrame(survey.key, *each) for each in json.loads(stored[1])))
    query = f"SELECT frame, name, latitude, longitude, time_s FROM frames WHERE {KEYFRAMES} ORDER BY frame"
    rows = database.execute(query, (survey.number,)).fetchall()
    causes = loss_causes(database, survey, np.array([row[0] for row in rows], int))
    lost = [
        LostFrame(survey.key, name, causes[number], latitude, longitude, time_s, number)
        for number, (_, name, latitude, longitude, time_s) in enumerate(rows)
        if causes[number]
    ]
    return Losses(len(rows), tuple(lost))


def why_no_trees(database: sqlite3.Connection, keys: Collection[str] | None = None) -> str | None:
    """A sentence or two, if these surveys (by default all) put no tree on the map."""
    surveys = _surveys(database, keys)
    numbers = ",".join(str(survey.number) for survey in surveys)
    own = f"FROM frames WHERE survey IN ({numbers})"
    merged = any(survey.solved_by == "merge" for survey in surveys)
    seen = f"""SELECT 1 FROM mapped_trees CROSS JOIN members USING (landmark)
        CROSS JOIN sightings USING (sighting) CROSS JOIN frames USING (frame)
        WHERE survey IN ({numbers}) LIMIT 1"""
    if database.execute("SELECT 1 FROM mapped_trees LIMIT 1" if merged else seen).fetchone():
        return None
    if database.execute(seen.replace("mapped_trees", "trees_outside")).fetchone():
        return "All the trees that were found stand outside --area."
    losses = read_losses(database, keys)
    faults = {
        cause: frames for cause, frames in losses.by_cause.items() if cause not in (NO_FIT, FEATURELESS)
    }
    if 2 * sum(map(len, faults.values())) > losses.frames:
        return f"The pictures could not show them: {', '.join(faults)}."
    if merged:
        return "None of the merged surveys found one."
    positions = numbers_of(database.execute(f"SELECT latitude, longitude {own}"))
    if not len(positions):
        return "No frame was used."
    (boxes,) = database.execute(
        f"SELECT count(*) FROM sightings WHERE score >= ? AND frame IN (SELECT frame {own})", (SURE_SCORE,)
    ).fetchone()
    if boxes < len(positions) / 4:
        return (
            f"The detector found {'next to none' if boxes else 'none'} in the pictures. If there are trees, "
            "try `treescout detect` on one picture, and check the lens, --pitch and --model."
        )
    found = f"The detector found {boxes:,} crowns, but"
    if np.ptp(offsets_m(tuple(positions[0]), positions), axis=0).max() < STILL_M:
        return f"{found} the camera did not move, and a tree is placed by views from different places."
    return (
        f"{found} no two frames agreed on where they stand. Each tree must show in three frames: check "
        "the overlap, the lens, --pitch and the clock."
    )
