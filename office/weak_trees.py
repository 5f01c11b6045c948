"""Mapped trees that their own survey supports only weakly.

The next survey often lacks such a tree although nothing has changed, so its absence is no felling, and its
first appearance no planting.
"""

import sqlite3
from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_matrix

from edge.arrays import Floats, Ints, Mask
from edge.geometry.map_window import ORTHOMOSAIC
from edge.log.observations import numbers_of
from edge.mapping.landmarks import FEWEST_VIEWS
from edge.mapping.sensors import STREET
from office.inventory import Texts, is_merged
from office.point_index import PointIndex, TreePoints, to_ecef

FAINT = "faint"
VAGUE = "poorly placed"
DOUBLE = "perhaps a double of its neighbour"

NEIGHBOURS, NEIGHBOURS_M = 6, 40.0  # the trees that show what is usual at a place
FAINT_VIEWS = 0.45  # of the usual views: a tree with fewer is often a stray double, or half hidden
# Half-hidden street trees stand in groups, so views are also held against the median of a longer stretch.
STRETCH_TREES, STRETCH_M, STRETCH_VIEWS = 24, 300.0, 0.65
STRETCH_ERROR = 1.15  # of the GPS's error: a tree that is placed better than this was seen well enough
# A mean score under both this and that share of the map's median is so near the detector's threshold that
# another flight misses the tree one time in three.
FAINT_SCORE, FAINT_SCORE_SHARE = 0.6, 0.92
VAGUE_ERROR, VAGUE_CROWNS = 1.3, 0.7  # of the usual error, and of its crown's width: both must be exceeded
# Two trees this near are boxed together in most frames. A tree that was mapped twice is hardly ever.
DOUBLE_M, DOUBLE_FRAMES = 12.0, 0.25

# An orthomosaic is one picture, however many windows it was searched in.
_BOXES = f"""SELECT landmark, iif(sensor = '{ORTHOMOSAIC}', -survey, frame), score
    FROM mapped_trees CROSS JOIN members USING (landmark) JOIN sightings USING (sighting)
        JOIN frames USING (frame) JOIN surveys USING (survey)"""
_OF_LATEST_OBSERVATIONS = """SELECT tree.landmark, cause
    FROM weak_trees JOIN observations AS seen USING (source, landmark)
        LEFT JOIN aliases ON alias = seen.tree_id
        JOIN mapped_trees AS tree ON tree.tree_id = coalesce(aliases.tree_id, seen.tree_id)
    WHERE tree.last_seen IS seen.last_seen"""


def read_weak_trees(database: sqlite3.Connection) -> dict[int, str]:
    """By landmark, the weaknesses that only the frames show. A merged log stores them."""
    if is_merged(database):
        return dict(database.execute(_OF_LATEST_OBSERVATIONS))
    boxes = numbers_of(database.execute(_BOXES))
    if not len(boxes):
        return {}
    landmarks, tree = np.unique(boxes[:, 0].astype(int), return_inverse=True)
    frames, frame = np.unique(boxes[:, 1], return_inverse=True)
    boxed = csr_matrix((np.ones(len(tree), bool), (tree, frame)))
    views = np.diff(boxed.indptr)
    score = np.bincount(tree, boxes[:, 2]) / np.bincount(tree)
    faint = score < min(FAINT_SCORE, FAINT_SCORE_SHARE * np.median(score))
    in_orthomosaic = boxed @ (frames < 0) != 0  # `_BOXES` gives those a negative frame
    faint |= (views < FEWEST_VIEWS) & ~in_orthomosaic

    query = "SELECT landmark, latitude, longitude FROM mapped_trees ORDER BY landmark"
    places = numbers_of(database.execute(query))
    index = PointIndex(to_ecef(places[np.isin(places[:, 0], landmarks), 1:]))
    other, own, _ = index.pairs(index.at_m, NEIGHBOURS + 1, DOUBLE_M)
    together = np.diff(boxed[own].multiply(boxed[other]).indptr)
    doubles = own[together < DOUBLE_FRAMES * np.minimum(views[own], views[other])]
    weak = dict.fromkeys(landmarks[faint].tolist(), FAINT)
    return weak | dict.fromkeys(landmarks[doubles].tolist(), DOUBLE)


def causes_of(weak: Mapping[int, str], landmarks: Ints) -> Texts:
    return np.array([weak.get(each) for each in landmarks.tolist()], object)


def street_surveys(database: sqlite3.Connection) -> set[str]:
    """Their keys."""
    return {key for (key,) in database.execute("SELECT key FROM surveys WHERE sensor = ?", (STREET.name,))}


def weaknesses(points: TreePoints, views: Floats, stored: Texts, rows: Ints, street: bool) -> Texts:
    """Why each of these trees of one map is weak, or None. `stored` has all that its frames showed."""
    index, own = PointIndex(points.at_m), points[rows]
    causes = stored[rows]
    usual_error_m = usual_around(index, points.error_m, own.at_m)
    causes[own.error_m > np.fmax(VAGUE_ERROR * usual_error_m, VAGUE_CROWNS * own.crown_m)] = VAGUE
    causes[views[rows] < FAINT_VIEWS * usual_around(index, views, own.at_m)] = FAINT
    if street and len(rows):
        distance_m, near = index.nearest(own.at_m, STRETCH_TREES, STRETCH_M)
        stretch_views = np.nanmedian(np.where(np.isfinite(distance_m), views[near], np.nan), axis=1)
        loose = own.error_m > STRETCH_ERROR * gps_error_m(points)
        causes[loose & (views[rows] < STRETCH_VIEWS * stretch_views)] = FAINT
    return causes


def gps_error_m(points: TreePoints) -> float:
    """The GPS's error, which is most of the best placed trees' error."""
    return float(np.quantile(points.error_m, 0.1)) if len(points) else 0.0


def usual_around(trees: PointIndex, values: Floats, at_m: Floats) -> Floats:
    """The mean of the trees' values around each place, or 0 where there are none."""
    distance, rows = trees.nearest(at_m, NEIGHBOURS, NEIGHBOURS_M)
    near: Mask = np.isfinite(distance)
    usual: Floats = (np.append(values, 0)[rows] * near).sum(1) / np.maximum(near.sum(1), 1)
    return usual
