"""The leaf-on season. Outside it, a discoloured or bare crown says nothing of a tree's health.

The votes of such a crown go to a label of their own, which means no grade. They are logged like that, so
solving again and merging need to know nothing of dates.
"""

from collections.abc import Sequence
from datetime import datetime, timezone

import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.geometry.pose import Pose
from edge.inference.model_folder import Label
from edge.inference.verdicts import verdicts
from edge.settings import Season

OUT_OF_SEASON = Label(name="out of season")
STILL_GREEN = Label(name="green out of season", health="healthy")
"""Also a bare crown over a lawn, at times. So it never replaces a grade from the leaf-on season."""
SEASON_LABELS = (OUT_OF_SEASON, STILL_GREEN)
SEASON_NAMES = tuple(label.name for label in SEASON_LABELS)
SEASON_NOTE = (
    "Discoloured and bare trees that were seen only out of the leaf-on season are unrated. If they should "
    "have been green, survey again into a new log with --season leaf-on"
)

# Degrees from the equator, and the first and last days of the year on which lowland broadleaves are in full,
# green leaf there, in the north. They are round figures that err towards a short season.
LEAF_ON_DAYS = (
    (25, 0, 367),
    (30, 79, 324),  # 20 March to 20 November
    (35, 105, 298),  # 15 April to 25 October
    (42, 125, 278),  # 5 May to 5 October
    (52, 130, 273),  # 10 May to 30 September
    (60, 145, 258),  # 25 May to 15 September
    (68, 166, 237),  # 15 June to 25 August
)
FIRST_YEAR = 2005  # an earlier date is that of a clock that nobody set

SAMPLE_PX = 12  # along each side of a crown's middle
# Greenness is (green - red) / (green + red). Sunlit spruces go down to the first, and browning ones begin
# at the second.
LEAST_GREENNESS, MOST_RED_GREENNESS = -0.025, -0.035
LEAST_EXCESS_GREEN = 0.02  # over the mean of red and blue, likewise as a ratio: bare twigs have none
YELLOW_HUE = 0.75  # of the way from red to yellow: birches and larches turn yellower than dying needles
NEIGHBOURS, FEWEST_NEIGHBOURS, GREEN_SHARE = 24, 3, 2 / 3  # of a crown that stands in an evergreen wood


def is_leaf_off(season: Season, pose: Pose | None) -> bool:
    """With no place or no date, it is taken to be the leaf-on season."""
    if season != "auto":
        return season == "leaf-off"
    if not pose or not np.isfinite(latitude := pose.latitude) or not 0 < (pose.time_s or 0) < 1e10:
        return False
    date = datetime.fromtimestamp(pose.time_s or 0, timezone.utc).timetuple()
    day = date.tm_yday if latitude >= 0 else (date.tm_yday + 182) % 365 + 1
    degrees, *ends = np.transpose(LEAF_ON_DAYS)
    first, last = (np.interp(abs(latitude), degrees, days) for days in ends)
    return date.tm_year >= FIRST_YEAR and not first <= day <= last


def with_season_labels(labels: Sequence[Label]) -> list[Label]:
    """A model that gives no grades needs no more."""
    return [*labels, *(SEASON_LABELS if any(label.health for label in labels) else ())]


def leaf_off_votes(
    votes: Floats, labels: Sequence[Label], image: Image, crowns_xyxy: Floats, street: bool
) -> Floats:
    """Moves the votes for grades to the season's labels, but for those of a red crown among green ones.

    `crowns_xyxy` are all of the image's crowns, in its pixels, whether they were rated or not. A street mixes
    evergreen and deciduous trees, so there a red crown among green ones is moved too.
    """
    if OUT_OF_SEASON not in labels or not votes.any():
        return votes
    graded = np.array([bool(label.health) for label in labels])
    healthy = np.array([label.health == "healthy" for label in labels])
    healthy_votes, sick_votes = votes[:, healthy].sum(1), votes[:, graded & ~healthy].sum(1)
    blue, green, red = _crown_colours(image, crowns_xyxy, against_sky=street).T + 1
    greenness, others = (green - red) / (green + red), (red + blue) / 2
    is_green = (greenness > LEAST_GREENNESS) & ((green - others) / (green + others) > LEAST_EXCESS_GREEN)
    flagged = (greenness < MOST_RED_GREENNESS) & (green - blue < YELLOW_HUE * (red - blue)) & (red > blue)
    flagged &= (sick_votes > healthy_votes) & (not street)
    flagged[flagged] = _among_green(crowns_xyxy, np.flatnonzero(flagged), is_green)

    moved = votes * ~graded
    moved[:, labels.index(OUT_OF_SEASON)] = sick_votes + healthy_votes * ~is_green
    moved[:, labels.index(STILL_GREEN)] = healthy_votes * is_green
    return np.where(flagged[:, None], votes, moved)


def _crown_colours(image: Image, xyxy: Floats, against_sky: bool) -> Floats:
    """The mean colour of the brighter half of each box's middle, or against the sky of the darker half."""
    across = np.linspace(0.25, 0.75, SAMPLE_PX)[:, None]
    places = (xyxy[:, None, :2] + across * (xyxy[:, None, 2:] - xyxy[:, None, :2])).astype(int)
    x, y = np.moveaxis(places.clip(0, np.array(image.shape[1::-1]) - 1), -1, 0)
    pixels = image[y[:, :, None], x[:, None]].reshape(len(xyxy), SAMPLE_PX**2, 3).astype(float)
    darker, brighter = np.split(pixels.sum(2).argsort(1), 2, axis=1)
    colours: Floats = np.take_along_axis(pixels, (darker if against_sky else brighter)[..., None], 1).mean(1)
    return colours


def _among_green(xyxy: Floats, rows: Floats, is_green: Mask) -> Mask:
    if len(xyxy) <= FEWEST_NEIGHBOURS:
        return np.zeros(len(rows), bool)
    centres = xyxy[:, :2] + xyxy[:, 2:]
    nearest = np.linalg.norm(centres[rows, None] - centres, axis=2).argsort(1)[:, 1 : NEIGHBOURS + 1]
    among: Mask = is_green[nearest].mean(1) >= GREEN_SHARE
    return among


def holds_against(votes: Floats, others: Floats, labels: Sequence[Label]) -> Mask:
    """Which rows of votes give a grade that the same row of `others` cannot replace, for its season."""
    own, other = verdicts(votes, labels), verdicts(others, labels)
    return np.array(
        [
            health != "unrated" and rival in SEASON_NAMES and rival != label
            for health, label, rival in zip(own.health, own.label, other.label, strict=True)
        ],
        bool,
    )
