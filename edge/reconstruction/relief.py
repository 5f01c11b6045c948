"""What a measured surface shows: where rays meet it, the bare ground, and the shapes that stand on it."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge.arrays import Floats, Image, Ints, Mask
from edge.reconstruction.surface import CELL_M

WIDEST_OBJECT_M = 40.0  # a patch of crowns or roofs that is wider is taken for a hill
GROUND_SLACK_M = 1.0  # by which ground may stand above the lowest level around it
GROUND_ROUGHNESS_M = 0.25  # a lawn or a field is smoother than this, and a canopy is not
GROUND_REACHES_M = (4.0, 10.0, 16.0)  # the nearest ground is used, if enough shows
LEAST_GROUND = 0.06  # of the area within reach
RAY_STEP_M = 0.5
CANOPY_M = 2.5  # above the ground: lower things are cars and hedges
DOME_RADII_M = (4.0, 16.0)  # detectors box narrower crowns whole, and no crown is wider
DOME_CLEAR = (
    0.45  # of the ring around a dome, which lies under half its height. One in a row has two sides free
)
DOME_CAMBER, DOME_HEIGHT = 0.1, 0.8  # of its radius: its middle above its flanks, and its least height
TOP_SHARE = 0.96  # the quantile that stands for a top
LEAST_TOP, LEAST_PLANE = 0.35, 0.8  # of a circle, which must be known for its top and for its roughness
RING, RING_STEP_M = 1.2, 2.0  # radii from a summit, at which the surface has fallen by at least this
GREENER = 0.75  # the quantile that stands for a circle's colour: a sapling fills only a part of its own
_TURNS = np.arange(48) + 0.5  # a sunflower's pattern spreads places evenly over a disc
_DISC = np.sqrt(_TURNS / len(_TURNS))[:, None] * np.column_stack([np.cos(2.4 * _TURNS), np.sin(2.4 * _TURNS)])
_RIM = _DISC / np.linalg.norm(_DISC, axis=1, keepdims=True)


@dataclass(frozen=True)
class Surface:
    """Levels on a grid of CELL_M, whose first row is the northernmost. NaN where nothing was measured."""

    up_m: Floats
    west_m: float
    north_m: float
    green: Floats | None = None
    """The mosaic's `greenness` on the same grid."""

    def cells(self, east_north_m: Floats) -> tuple[Ints, Ints]:
        """Rows and columns. Places outside get the nearest cell's."""
        rows = ((self.north_m - east_north_m[..., 1]) / CELL_M).astype(int)
        columns = ((east_north_m[..., 0] - self.west_m) / CELL_M).astype(int)
        return rows.clip(0, self.up_m.shape[0] - 1), columns.clip(0, self.up_m.shape[1] - 1)

    @cached_property
    def filled_m(self) -> Floats:
        return filled(self.up_m)

    @cached_property
    def _span_m(self) -> tuple[float, float]:
        return float(self.filled_m.min()), float(self.filled_m.max())

    def ranges_m(self, origin_m: Floats, rays: Floats) -> tuple[Floats, Mask]:
        """How far each downward ray goes before it meets the surface, and whether that was measured there."""
        low_m, high_m = self._span_m
        levels_m = np.arange(min(high_m, origin_m[2] - 2), low_m - 2 * RAY_STEP_M, -RAY_STEP_M)
        ranges_m = (origin_m[2] - levels_m) / -rays[:, 2:]
        cells = self.cells(origin_m[:2] + ranges_m[..., None] * rays[:, None, :2])
        first = np.arange(len(rays)), (self.filled_m[cells] >= levels_m).argmax(1)
        return ranges_m[first], np.isfinite(self.up_m[cells[0][first], cells[1][first]])

    def _cells_within(self, centres_m: Floats, radii_m: Floats) -> tuple[Ints, Ints]:
        """(N, samples), at the places of `_DISC` in each circle."""
        return self.cells(centres_m[:, None, :2] + radii_m[:, None, None] * _DISC)

    def _levels_within(self, centres_m: Floats, radii_m: Floats) -> Floats:
        return self.up_m[self._cells_within(centres_m, radii_m)]

    def tops_m(self, centres_m: Floats, radii_m: Floats) -> Floats:
        """The highest level in each circle, but for a stray cell or two. NaN if it is mostly unknown."""
        levels_m = np.sort(self._levels_within(centres_m, radii_m), 1)
        known = np.isfinite(levels_m).sum(1)
        top_m = levels_m[np.arange(len(known)), (TOP_SHARE * known).astype(int)]
        return np.where(known > LEAST_TOP * len(_DISC), top_m, np.nan)

    def clear_shares(self, centres_m: Floats, radii_m: Floats, levels_m: Floats) -> Floats:
        """How much of each circle's rim is known to lie under that level."""
        rim_m = self.up_m[self.cells(centres_m[:, None, :2] + radii_m[:, None, None] * _RIM)]
        shares: Floats = (rim_m < levels_m[:, None]).mean(1)
        return shares

    def summit_shares(self, centres_m: Floats, radii_m: Floats) -> Floats:
        """How much of the ring just outside each circle lies under the circle's middle."""
        middle_m = np.median(self.filled_m[self._cells_within(centres_m, radii_m / 2)], 1)
        rim_m = self.filled_m[self.cells(centres_m[:, None, :2] + RING * radii_m[:, None, None] * _RIM)]
        shares: Floats = (rim_m < middle_m[:, None] - RING_STEP_M).mean(1)
        return shares

    def greens(self, centres_m: Floats, radii_m: Floats) -> Floats:
        """The greenness of each circle's greener part. NaN if the mosaic does not show all of it."""
        if self.green is None:
            return np.full(len(centres_m), np.nan)
        greens: Floats = np.quantile(self.green[self._cells_within(centres_m, radii_m)], GREENER, 1)
        return greens

    def roughness_m(self, centres_m: Floats, radii_m: Floats) -> Floats:
        """The root mean square by which the surface in each circle departs from a plane."""
        levels_m = self._levels_within(centres_m, radii_m).astype(float)
        known = np.isfinite(levels_m)[..., None]
        levels_m, terms = np.nan_to_num(levels_m)[..., None], np.insert(_DISC, 0, 1, axis=1) * known
        plane = np.linalg.solve(
            terms.swapaxes(1, 2) @ terms + 1e-9 * np.eye(3), terms.swapaxes(1, 2) @ levels_m
        )
        roughness_m = np.sqrt(((terms @ plane - levels_m) ** 2).mean((1, 2)))
        return np.where(known.mean((1, 2)) > LEAST_PLANE, roughness_m, np.nan)

    def domes(self) -> tuple[Floats, Floats]:
        """East and north, and the radius, of each wide, round mound that stands free, as a lone oak does."""
        ground_m = cv2.resize(self._ground_m, self.up_m.shape[::-1], interpolation=cv2.INTER_NEAREST)
        canopy = cv2.medianBlur((self.filled_m - ground_m > CANOPY_M).astype(np.uint8), 5)
        inset_m = CELL_M * cv2.distanceTransform(canopy, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        widest = (inset_m == cv2.dilate(inset_m, np.ones((15, 15)))) & (inset_m > DOME_RADII_M[0])
        rows, columns = np.nonzero(widest & (inset_m < DOME_RADII_M[1]))
        centres_m = np.column_stack(
            [self.west_m + CELL_M * (columns + 0.5), self.north_m - CELL_M * (rows + 0.5)]
        )
        radii_m, foot_m = inset_m[rows, columns].astype(float), ground_m[rows, columns]
        levels_m = self.filled_m[self.cells(centres_m[:, None] + radii_m[:, None, None] * _DISC)]
        middle_m, flanks_m = np.median(levels_m[:, :10], 1), np.median(levels_m[:, 20:38], 1)
        dome = (middle_m - flanks_m > DOME_CAMBER * radii_m) & (middle_m - foot_m > DOME_HEIGHT * radii_m)
        dome &= self.clear_shares(centres_m, 1.3 * radii_m, (middle_m + foot_m) / 2) > DOME_CLEAR
        return centres_m[dome], radii_m[dome]

    def ground_m(self, east_north_m: Floats) -> Floats:
        """The bare ground's level. NaN where none shows nearby."""
        rows, columns = self.cells(east_north_m)
        ground: Floats = self._ground_m[rows // 2, columns // 2]
        return ground

    @cached_property
    def _ground_m(self) -> Floats:
        """On cells twice as wide. An opening takes away what stands on the ground, and keeps its slope."""
        up_m, known = cv2.medianBlur(self.filled_m, 5)[::2, ::2], np.isfinite(self.up_m[::2, ::2])
        side = round(WIDEST_OBJECT_M / CELL_M / 2) | 1
        lowest_m = cv2.erode(np.where(known, cv2.medianBlur(up_m, 5), np.float32(1e6)), np.ones((side, side)))
        opened_m = cv2.dilate(np.where(lowest_m < 1e6, lowest_m, np.float32(-1e6)), np.ones((side, side)))
        rough_m = cv2.blur(abs(up_m - cv2.blur(up_m, (5, 5))), (3, 3))
        bare = (known & (up_m < opened_m + GROUND_SLACK_M) & (rough_m < GROUND_ROUGHNESS_M)).astype(
            np.float32
        )
        ground_m = np.full(up_m.shape, np.nan, np.float32)
        for reach_m in reversed(GROUND_REACHES_M):
            share, above_m = (
                cv2.GaussianBlur(each, (0, 0), reach_m / CELL_M / 2)
                for each in (bare, bare * (up_m - opened_m))
            )
            enough = share > LEAST_GROUND
            ground_m[enough] = opened_m[enough] + above_m[enough] / share[enough]
        return ground_m


def greenness(colours: Image) -> Floats:
    """The excess of green over red and blue, as a share of the brightness. It is 0 for any grey."""
    blue, green, red = np.moveaxis(colours + np.float32(1), -1, 0)
    excess: Floats = (2 * green - red - blue) / (red + green + blue)
    return excess


def filled(up_m: Floats) -> Floats:
    """With each hole filled smoothly from around it. Something must be known."""
    known = np.isfinite(up_m)
    if known.all():
        return up_m
    half = tuple(math.ceil(side / 2) for side in up_m.shape[::-1])
    total, share = (
        cv2.resize(each, half, interpolation=cv2.INTER_AREA)
        for each in (np.where(known, up_m, np.float32(0)), known.astype(np.float32))
    )
    coarse_m = filled(total / np.where(share > 0, share, np.float32(np.nan)))
    return np.where(known, up_m, cv2.resize(coarse_m, up_m.shape[::-1]))
