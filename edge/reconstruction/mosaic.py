"""The mosaic: each piece of ground as the camera most nearly above it saw it.

The pictures are draped over the surface. Each one's detail is kept, but its broad colour is changed to the
mean of all that show the place, which evens out exposure, white balance and a lens's dark corners.
A tile is worked with a margin, so that its neighbours come to the same result along its edges.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.reconstruction.imagery import PIXEL_M, brightened
from edge.reconstruction.placement import SHALLOWEST_DIP
from edge.reconstruction.surface import CELL_M, CELLS, TILE_M, SolvedPicture

PIXELS = round(TILE_M / PIXEL_M)
STEP_M = 2.0  # between the places at which a picture is chosen. Between them, pictures are blended
MARGIN_M = 16.0
PLACES = round((TILE_M + 2 * MARGIN_M) / STEP_M)
EDGE_SHARE = 0.15  # of a picture: so near its edge it is used only where no other will do
MERIT_STEP = 8  # merits are rounded, so that they compress well

BROAD_M, FINER_M = 10.0, (3.0, 1.0)  # the standard deviations of the surface's smoothings
MOST_STRETCH = 0.5  # of a picture by a slope: where a fine surface would smear it more, a smoother is used
GUESS_WEIGHT = 0.02  # of the tie points' level, against a surface that is measured all around

EVENED_M = 5.0  # the standard deviation over which a picture's colour is matched to the others'
MOST_VOTERS = 12  # pictures that set a tile's colour, besides those that are painted on it
NADIR_POWER = 6  # of the sine of a view's dip, for its vote: a slanting one sees the sunny or the shady side
_LOG_ODDS = np.log((np.arange(256) + 0.5) / (255.5 - np.arange(256))).astype(np.float32)
# How much more a gain changes a level's log odds than its logarithm. Above mid grey, cameras compress it.
_GAIN_SLOPE = np.minimum(256 / (256 - np.arange(256)), 2).astype(np.float32)


def paint_tile(
    column: int, row: int, pictures: Sequence[SolvedPicture], around_m: Floats, levels_m: Floats
) -> tuple[Image, Image]:
    """The tile's colours, and each pixel's merit: 0 where no picture shows it, most for a view from above.

    `around_m` is the surface of three by three tiles about this one, with NaN where it was not measured.
    `levels_m` has a rough level for each of the nine.
    """
    corner_m = np.array([column * TILE_M, (row + 1) * TILE_M, 0])
    up_m, broad_m = _without_holes(around_m, levels_m)
    places_m = _from_corner_m(_sized(broad_m, PLACES), MARGIN_M)
    dips, insides = np.stack([_view(picture, places_m + corner_m) for picture in pictures], 1)
    merits = dips * np.minimum(insides / EDGE_SHARE, 1) ** 0.25
    best = np.where(merits.max(0) > 0, merits.argmax(0), -1)
    drape_m = _drape_m(up_m, broad_m, np.take_along_axis(dips, best[None], 0)[0])

    painted = np.unique(best[_within(PLACES, STEP_M)]).tolist()
    votes = dips**NADIR_POWER * insides**2
    voters = {*np.argsort(-votes.sum((1, 2)), kind="stable")[:MOST_VOTERS].tolist(), *painted} - {-1}
    places_m = _from_corner_m(_sized(drape_m, PLACES), MARGIN_M)
    gains = _evening_gains(
        {n: (pictures[n], votes[n]) for n in sorted(voters) if votes[n].any()}, places_m, corner_m
    )

    points_m = _from_corner_m(_in_pixels(drape_m), 0)
    total, weights = np.zeros((PIXELS, PIXELS, 3), np.float32), np.zeros((PIXELS, PIXELS), np.float32)
    for number in gains.keys() & painted:
        chosen = (best == number).astype(np.float32)
        # Around its own part it has a trace of weight, to fill what a neighbour's edge leaves bare.
        weight = _in_pixels(chosen + 1e-3 * cv2.dilate(chosen, np.ones((5, 5))))
        left, top, width, height = cv2.boundingRect((weight > 0).astype(np.uint8))
        part = np.s_[top : top + height, left : left + width]
        image = pictures[number].undistorted
        x, y = _projected(pictures[number], points_m[part], corner_m)
        weight = weight[part] * ((x >= 0) & (y >= 0) & (x <= image.shape[1] - 1) & (y <= len(image) - 1))
        colours, gain = cv2.remap(image, x, y, cv2.INTER_LINEAR), _in_pixels(gains[number])[part]
        total[part] += brightened(colours.astype(np.float32), gain) * weight[..., None]
        weights[part] += weight
    shown = weights > 0
    colours = cv2.convertScaleAbs(total / np.maximum(weights, 1e-9)[..., None])
    if shown.any():  # black beside the edge would ring into it in a JPEG
        colours[~shown] = cv2.mean(colours, shown.view(np.uint8))[:3]
    merit = (_in_pixels(merits.max(0)) * 254).astype(np.uint8)
    return colours, (merit // MERIT_STEP * MERIT_STEP + 1) * shown


# The surface to drape over.


def _without_holes(around_m: Floats, levels_m: Floats) -> tuple[Floats, Floats]:
    """The surface of the tile and its margin, as measured and much smoothed."""
    known, side = np.isfinite(around_m), round(3 * TILE_M / STEP_M)
    total, share = (
        cv2.GaussianBlur(_sized(each, side), (0, 0), BROAD_M / STEP_M)
        for each in (np.nan_to_num(around_m), known.astype(np.float32))
    )
    guess_m = _sized(levels_m.astype(np.float32), side)
    broad_m = _sized((total + GUESS_WEIGHT * guess_m) / (share + GUESS_WEIGHT), 3 * CELLS)
    cut = CELLS - round(MARGIN_M / CELL_M)
    own = np.s_[cut:-cut, cut:-cut]
    return cv2.medianBlur(np.where(known, around_m, broad_m)[own], 5), broad_m[own]


def _drape_m(up_m: Floats, broad_m: Floats, dip: Floats) -> Floats:
    """The finest surface that does not smear the pictures, which see it at angles with the sines `dip`."""
    dip = np.maximum(dip, SHALLOWEST_DIP)
    slant, drape_m = np.sqrt(np.maximum(1 - dip**2, 0)) / dip, broad_m
    for sigma_m in FINER_M:
        finer_m = cv2.GaussianBlur(up_m, (0, 0), sigma_m / CELL_M)
        slope = cv2.magnitude(*np.gradient(finer_m, CELL_M))
        stretch = np.sqrt(
            cv2.GaussianBlur((_sized(slope, PLACES) * slant) ** 2, (0, 0), 1 + sigma_m / STEP_M)
        )
        share = np.clip(2 - 2 * stretch / MOST_STRETCH, 0, 1)
        drape_m = drape_m + _sized(cv2.GaussianBlur(share, (0, 0), 1), len(up_m)) * (finer_m - drape_m)
    return drape_m


# Colour.


def _evening_gains(
    voters: dict[int, tuple[SolvedPicture, Floats]], places_m: Floats, corner_m: Floats
) -> dict[int, Floats]:
    """For each picture, given with its vote at each place, what brings it to the colour that all agree on."""
    own, total, weight = {}, np.zeros((PLACES, PLACES, 3), np.float32), np.full((PLACES, PLACES, 1), 1e-20)
    for number, (picture, vote) in voters.items():
        shrink = round(STEP_M / PIXEL_M)
        small = cv2.resize(picture.undistorted, None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA)
        x, y = ((each + 0.5) / shrink - 0.5 for each in _projected(picture, places_m, corner_m))
        levels: Image = cv2.remap(small, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        own[number] = _LOG_ODDS[levels]
        total += vote[..., None] * (own[number] + _GAIN_SLOPE[levels] * np.log(picture.gain))
        weight += vote[..., None]
    agreed, gains = (total / weight).astype(np.float32), {}
    for number, (_, vote) in voters.items():
        shown = (vote > 0).astype(np.float32)
        change, share = (
            cv2.GaussianBlur(each, (0, 0), EVENED_M / STEP_M)
            for each in ((agreed - own[number]) * shown[..., None], shown)
        )
        gains[number] = np.exp(change / np.maximum(share, 1e-6)[..., None])
    return gains


# Grids over the tile and its margin.


def _sized(grid: Floats, side: int) -> Floats:
    return cv2.resize(
        grid, (side, side), interpolation=cv2.INTER_AREA if side < len(grid) else cv2.INTER_LINEAR
    )


def _within(side: int, step_m: float) -> tuple[slice, slice]:
    """The tile's own part of a grid, and one cell more."""
    cut = round(MARGIN_M / step_m) - 1
    return np.s_[cut : side - cut, cut : side - cut]


def _in_pixels(grid: Floats) -> Floats:
    """The tile's own part of it."""
    step_m = (TILE_M + 2 * MARGIN_M) / len(grid)
    cut = round(step_m / PIXEL_M)
    return _sized(grid[_within(len(grid), step_m)], PIXELS + 2 * cut)[cut:-cut, cut:-cut]


def _from_corner_m(up_m: Floats, margin_m: float) -> Floats:
    """The middle of each cell of a grid, from the tile's north-western corner."""
    middles = np.arange(len(up_m)) + 0.5
    steps_m = (middles * (TILE_M + 2 * margin_m) / len(up_m) - margin_m).astype(np.float32)
    return np.stack([*np.meshgrid(steps_m, -steps_m), up_m], -1)


def _view(picture: SolvedPicture, places_m: Floats) -> Floats:
    """The sine of the dip at which it sees each place, and how far inside it that is. Both 0 if unseen."""
    towards = picture.placement.position_m - places_m.reshape(-1, 3)
    dip, inside = towards[:, 2] / np.linalg.norm(towards, axis=1), picture.shows(places_m.reshape(-1, 3))
    seen: Floats = np.array([dip, inside], np.float32) * ((dip > SHALLOWEST_DIP) & (inside > 0))
    return seen.reshape(2, PLACES, PLACES)


def _projected(picture: SolvedPicture, points_m: Floats, corner_m: Floats) -> tuple[Floats, Floats]:
    """X and y in its undistorted pixels, of points that are counted from the corner."""
    projection = picture.projection.copy()
    projection[:, 3] += projection[:, :3] @ corner_m
    x, y, depth = cv2.split(cv2.transform(points_m, projection))
    return x / np.maximum(depth, 1e-6), y / np.maximum(depth, 1e-6)
