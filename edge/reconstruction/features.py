"""Image features: finding them in an aerial picture, and finding them again in another.

Two pictures are compared on level ground, where a feature lies in nearly the same place in both. What is
left is the error of the poses, and the parallax of whatever stands above or below that ground.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.arrays import Columns, Floats, Image, Ints, Mask
from edge.geometry.camera import Camera

PYRAMID_LEVELS, PYRAMID_STEP = 3, 1.25  # strips flown at different heights differ this much in scale
BORDER_PX = 16  # sparse photos overlap only at their edges
CONTRAST_RADIUS_PX = 16  # contrast is evened out within it, or cars and roofs would get every feature
FAINTEST_CONTRAST = 3.0  # grey levels: less is noise, which must not be amplified into features
CORNER_CONTRAST = 35  # in the evened picture, whose mean deviation is 32 grey levels
XY_SCALE = 65536  # `Features.xy` runs from 0 to this across a picture of any size, and so fits 16 bits
WIDEST_COSINE = 0.35  # of 70° from the lens's axis: beyond it, normalised coordinates grow too fast
STEEP_ENOUGH = math.sin(math.radians(15))  # flatter rays meet the ground too far away to be placed

DISTINCT = 0.9  # a match must be this much nearer than the runner-up
WORST_BITS = 80  # of 256: descriptors that differ by more are unrelated
BAND_FEATURES = 96  # compared at once, with only those that lie near enough across the flight to matter
POSE_SLACK = 0.05  # camera heights by which predicted poses may misplace a feature
RELIEF = 0.25  # camera heights by which the scene may stand above or below its usual level
SLACK_BITS = 3.0  # what it costs a match to be that far from its predicted place
TURN_BITS = 25.0  # what it costs a match for its orientation to be a right angle off
NEIGHBOURHOOD = 0.12  # camera heights within which matches should have moved alike
ALIKE = 0.012  # camera heights by which their moves may differ
FEWEST_ALIKE = 3  # neighbours that must agree with a match
EPIPOLAR_PX = 1.5
FEWEST_MATCHES = 12  # more than unrelated pictures reach by chance
SIMILARITY_SLACK = 0.04  # camera heights: loose enough for parallax
HEIGHT_RATIO = 2.0  # a greater change of height between two pictures is a mismatch


@dataclass(frozen=True)
class Effort:
    """How much work a frame is given."""

    pixels: int
    features: int
    partners: int
    tie_points: int

    def size(self, camera: Camera) -> tuple[int, int]:
        """Of the grey picture in which to find features."""
        factor = min(math.sqrt(self.pixels / (camera.width * camera.height)), 1)
        return max(round(camera.width * factor), 1), max(round(camera.height * factor), 1)


PHOTO_EFFORT = Effort(pixels=300_000, features=1200, partners=7, tie_points=128)
VIDEO_EFFORT = Effort(pixels=130_000, features=500, partners=4, tie_points=64)
"""A video's keyframes are chosen to share three quarters of their view. Photos may share much less."""


@dataclass
class Features(Columns):
    """Strongest first. The types are small, since a flight's features wait in its log."""

    xy: Ints
    """In 65,536ths of the picture's width and height."""
    angle: Ints
    """In 256ths of a turn, clockwise."""
    descriptors: Ints


def find_features(grey: Image, count: int) -> Features:
    corners: Sequence[cv2.KeyPoint] = ()
    descriptors = None
    if min(grey.shape) > 2 * BORDER_PX:
        finder = cv2.ORB.create(
            count,
            PYRAMID_STEP,
            PYRAMID_LEVELS,
            BORDER_PX,
            scoreType=cv2.ORB_FAST_SCORE,
            fastThreshold=CORNER_CONTRAST,
        )
        corners, descriptors = finder.detectAndCompute(_evened(grey), None)
    if descriptors is None:
        return Features(np.empty((0, 2), np.uint16), np.empty(0, np.uint8), np.empty((0, 32), np.uint8))
    found = np.array([(*corner.pt, corner.octave, corner.angle, corner.response) for corner in corners])
    # OpenCV scales a level's pixel numbers up as if the level's size had not been rounded.
    step = PYRAMID_STEP ** found[:, 2:3]
    shares = (found[:, :2] / step + 0.5) / np.rint(np.array(grey.shape[::-1]) / step)
    angle = (found[:, 3] * 256 / 360).astype(int).astype(np.uint8)
    features = Features(np.rint(shares * XY_SCALE).astype(np.uint16), angle, descriptors)
    return features[np.lexsort((features.xy[:, 0], features.xy[:, 1], -found[:, 4]))[:count]]


def _evened(grey: Image) -> Image:
    window = (2 * CONTRAST_RADIUS_PX + 1,) * 2
    detail = cv2.subtract(grey, cv2.blur(grey, window), dtype=cv2.CV_32F)
    contrast = cv2.blur(np.abs(detail), window) + FAINTEST_CONTRAST
    return cv2.addWeighted(detail / contrast, 32, detail, 0, 128, dtype=cv2.CV_8U)


def image_points(xy: Floats, camera: Camera) -> Floats:
    """Normalised coordinates of `Features.xy`. NaN far from the axis of a very wide lens."""
    rays = camera.unproject(xy * (np.array([camera.width, camera.height]) / XY_SCALE))
    points: Floats = rays[..., :2] / np.where(rays[..., 2:] > WIDEST_COSINE, rays[..., 2:], np.nan)
    return points


def on_level_ground(points: Floats, world_from_camera: Floats) -> Floats:
    """East and north of where image points' rays have fallen by one unit. NaN near the horizon."""
    rays = points @ world_from_camera[:, :2].T + world_from_camera[:, 2]
    steep = -rays[:, 2:] > STEEP_ENOUGH * np.sqrt(1 + (points * points).sum(1, keepdims=True))
    level: Floats = rays[:, :2] / np.where(steep, -rays[:, 2:], np.nan)
    return level


@dataclass
class Grounded(Columns):
    """Features as a predicted pose lays them on level ground."""

    row: Ints
    """In their frame's Features."""
    points: Floats
    ground: Floats
    """East and north, in camera heights."""
    angle_rad: Floats
    """Clockwise from east."""
    descriptors: Ints


def match_nearby(new: Grounded, old: Grounded, base: Floats, pixel: float) -> tuple[Ints, Ints]:
    """Rows of features that look alike and lie near each other.

    `base` is the step between the cameras, in camera heights. `pixel` is in normalised coordinates.
    """
    if min(len(new), len(old)) < FEWEST_MATCHES:
        return np.zeros(0, int), np.zeros(0, int)
    length = math.hypot(*base)
    along = base / length if length else np.array([1.0, 0.0])
    axes = np.column_stack(
        [along / (POSE_SLACK + RELIEF * length), (-along[1], along[0]) / np.array(POSE_SLACK)]
    )
    centre = new.ground.mean(0)
    # A squared distance is a dot product too, so one matrix product gives the whole cost of every pair.
    terms = []
    for each in (new, old):
        place = (each.ground - centre) @ axes * math.sqrt(SLACK_BITS)
        turn = np.column_stack([np.cos(each.angle_rad), np.sin(each.angle_rad)]) * math.sqrt(TURN_BITS / 2)
        terms.append(np.hstack([place, turn]))
    first, second = _nearest(new.descriptors, old.descriptors, *terms)
    alike = _move_alike(new.ground[first], old.ground[second] - new.ground[first], along)
    first, second = first[alike], second[alike]
    fits = _on_epipolar_lines(new.points[first], old.points[second], pixel)
    return new.row[first[fits]], old.row[second[fits]]


def match_anywhere(new: Features, old: Features) -> tuple[Ints, Ints]:
    """Rows of features that look alike. Many of the pairs are wrong."""
    if min(len(new), len(old)) < FEWEST_MATCHES:
        return np.zeros(0, int), np.zeros(0, int)
    bits, nearest = cv2.batchDistance(
        new.descriptors, old.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    return _distinct(nearest[:, 0], *bits.T)


def _nearest(new: Ints, old: Ints, new_terms: Floats, old_terms: Floats) -> tuple[Ints, Ints]:
    """Distinct nearest neighbours, by the bits that differ plus the squared distance between their terms.

    The second term is the place across the flight, in which a match can be least far out.
    """
    left, right = (np.empty((len(each), 257 + new_terms.shape[1]), np.float32) for each in (new, old))
    left[:, :256], left[:, 256:-1], left[:, -1] = np.unpackbits(new, axis=1), new_terms, -0.5
    right[:, :256], right[:, 256:-1] = np.unpackbits(old, axis=1), old_terms
    right[:, -1] = np.einsum("ij,ij->i", right[:, :-1], right[:, :-1])
    own = np.einsum("ij,ij->i", left[:, :-1], left[:, :-1])
    by_across, reach = np.argsort(old_terms[:, 1]), math.sqrt(WORST_BITS / DISTINCT)
    right, across = right[by_across], old_terms[by_across, 1]
    best, closest = np.zeros(len(new), int), np.full((2, len(new)), -np.inf, np.float32)
    for band in np.array_split(np.argsort(new_terms[:, 1]), math.ceil(len(new) / BAND_FEATURES)):
        start, stop = across.searchsorted(new_terms[band[[0, -1]], 1] + (-reach, reach))
        if start < stop:
            closeness, rows = left[band] @ right[start:stop].T, np.arange(len(band))
            column = closeness.argmax(1)
            best[band], closest[0, band] = by_across[start + column], closeness[rows, column]
            closeness[rows, column] = -np.inf
            closest[1, band] = closeness.max(1)
    return _distinct(best, *(own - 2 * closest))


def _distinct(best: Ints, cost: Floats, runner_up: Floats) -> tuple[Ints, Ints]:
    """The rows whose `best` match is clear, and those matches. None is used twice."""
    distinct = np.flatnonzero((cost < DISTINCT * runner_up) & (cost < WORST_BITS))
    distinct = distinct[np.argsort(cost[distinct], kind="stable")]
    once = distinct[np.unique(best[distinct], return_index=True)[1]]
    return once, best[once]


def _move_alike(places: Floats, moves: Floats, along: Floats) -> Mask:
    """Chance matches scatter, while true neighbours differ only by a little parallax."""
    moves = np.column_stack([moves @ along / 2, moves @ (-along[1], along[0])])
    scaled = np.hstack([(places - places[:1]) / NEIGHBOURHOOD, moves / ALIKE]).astype(np.float32)
    half = (scaled * scaled).sum(1) / 2  # with it, one matrix product finds the pairs under √2 apart
    alike: Mask = np.count_nonzero(scaled @ scaled.T - half > half[:, None] - 1, axis=1) > FEWEST_ALIKE
    return alike


def _on_epipolar_lines(new: Floats, old: Floats, pixel: float) -> Mask:
    fits = np.zeros(len(new), bool)
    if len(new) >= FEWEST_MATCHES + 3:  # with fewer, OpenCV changes to a method that ignores the tolerance
        matrix, inliers = cv2.findFundamentalMat(
            new / pixel, old / pixel, cv2.FM_RANSAC, EPIPOLAR_PX, 0.99, 100
        )
        fits = np.ones(len(new), bool) if matrix is None else inliers.ravel() > 0  # none: the same picture
    return fits if fits.sum() >= FEWEST_MATCHES else np.zeros(len(new), bool)


@dataclass(frozen=True)
class Similarity:
    """Takes one picture's points on level ground to another's."""

    turn_rad: float
    """Anticlockwise."""
    scale: float
    shift: Floats
    inliers: int


def fit_similarity(source: Floats, target: Floats, fewest: int = FEWEST_MATCHES) -> Similarity | None:
    known = np.isfinite(source[:, 0] + target[:, 0])
    if known.sum() < fewest:
        return None
    # OpenCV seeds its RANSAC afresh in each call, so the result repeats.
    matrix, inliers = cv2.estimateAffinePartial2D(
        source[known], target[known], ransacReprojThreshold=SIMILARITY_SLACK
    )
    if matrix is None or inliers.sum() < fewest:
        return None
    cos, sin = matrix[:, 0]
    if not 1 / HEIGHT_RATIO < math.hypot(cos, sin) < HEIGHT_RATIO:
        return None
    return Similarity(math.atan2(sin, cos), math.hypot(cos, sin), matrix[:, 2], int(inliers.sum()))
