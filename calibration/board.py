"""Finding a chessboard or ChArUco board in a folder of photos or a video.

The board may be of any size, and whole or cut by the picture's edge. A ChArUco board's layout is read from
how its markers lie beside each other.
"""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.spatial import KDTree

from edge.arrays import Floats, Image, Mask
from edge.errors import InputError
from edge.inference.scaling import Size
from edge.log.summary import Progress
from edge.sources.media import is_photos
from edge.sources.photos import DecodedPhoto, PhotoHeader, list_photos
from edge.sources.video import Video
from edge.threads import map_in_order

VIDEO_FRAMES = 80  # evenly spread; with some blurred and some alike, this leaves ample views

SEARCH_PX = 1280  # the longest side searched; corners are then refined at full size
# OpenCV grows its grid from a random start and may stop short, so it tries these until two agree.
SEARCHES = (0, cv2.CALIB_CB_NORMALIZE_IMAGE, cv2.CALIB_CB_EXHAUSTIVE)
MIN_CORNERS = 16  # fewer turn up by chance on keyboards and tiled floors
REFINE_SQUARES = 0.12  # half the refining window: any more reaches a ChArUco board's markers
REFINE_LIMITS_PX = (3, 15)  # a smaller window is all blur, and a larger one sees the lens's bending
MIN_SYMMETRY = 0.6  # a correlation: near 1 at a true corner, and below 0 on an edge
MIN_PICTURE_PX = 64  # no board can be made out in less
REFINE_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)

# Each of these holds the smaller dictionaries of its family.
DICTIONARIES = (
    cv2.aruco.DICT_4X4_1000,
    cv2.aruco.DICT_5X5_1000,
    cv2.aruco.DICT_6X6_1000,
    cv2.aruco.DICT_7X7_1000,
    cv2.aruco.DICT_ARUCO_ORIGINAL,
    cv2.aruco.DICT_APRILTAG_36h11,
)
MIN_MARKERS = 10  # fewer than this may be chance matches from another dictionary
SAME_CORNER_SQUARES = 0.25  # how far apart two markers may place the corner that their squares share
DIAGONALS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
"""A marker's corners, in OpenCV's order."""


@dataclass(frozen=True)
class BoardView:
    """The corners seen in one picture. A lens needs neither the squares' size nor which corner is first."""

    name: str
    squares: Floats
    """Each corner's column and row."""
    pixels: Floats


@dataclass
class BoardSearch:
    size: Size
    views: list[BoardView] = field(default_factory=list)
    boardless: list[str] = field(default_factory=list)
    """The names of the pictures in which no board was found."""
    faults: list[str] = field(default_factory=list)
    """A line for each picture that could not be used, with the cause."""


def search_boards(source: Path, progress: Progress | None = None) -> BoardSearch:
    search = _search_photos(source, progress) if is_photos(source) else _search_video(source, progress)
    if not search.views:
        cause = search.faults[0] if search.faults and not search.boardless else "no board found"
        raise InputError(source, f"{cause}; it needs sharp views of a chessboard or ChArUco board")
    return search


def _search_photos(source: Path, progress: Progress | None) -> BoardSearch:
    stills, lost = list_photos(source)
    [((size, turns), _)] = Counter((still.size, still.quarter_turns) for still in stills).most_common(1)
    search = BoardSearch(size, faults=[skipped.fault for skipped in lost if skipped.fault])
    _search(search, {still.name: partial(_photo, still, size, turns) for still in stills}, progress)
    return search


def _photo(still: PhotoHeader, size: Size, quarter_turns: int) -> Image:
    """The photo in grey, turned like most others: a camera aimed at the floor tags each one differently."""
    upright = DecodedPhoto(still.path, still.size, 2 * still.size[0]).grey(still.size)
    picture = np.ascontiguousarray(np.rot90(upright, still.quarter_turns - quarter_turns))
    if picture.shape[1::-1] != size:
        sizes = "{}×{}, unlike the other photos' {}×{}".format(*still.size, *size)
        raise InputError(still.path, f"it is {sizes}")
    return picture


def _search_video(source: Path, progress: Progress | None) -> BoardSearch:
    with closing(Video(source)) as video:
        search = BoardSearch(video.size)
        if video.lost:
            search.faults.append(f"{source}: {video.lost} frames are missing")
        frames = (
            np.flatnonzero(video.is_intra) if video.is_intra.sum() >= VIDEO_FRAMES else np.arange(len(video))
        )
        chosen = frames[np.linspace(0, len(frames) - 1, VIDEO_FRAMES).astype(int)].tolist()
        _search(search, {f"{video.times_s[i]:.3f} s": partial(_frame, video, i) for i in chosen}, progress)
    return search


def _frame(video: Video, index: int) -> Image:
    return video.read(index).grey(video.size)


def _search(search: BoardSearch, pictures: dict[str, Callable[[], Image]], progress: Progress | None) -> None:
    """Pictures are read in turn, as a video's must be, and searched on every core."""

    def readable() -> Generator[tuple[str, Image], None, None]:
        for name, read in pictures.items():
            try:
                yield name, read()
            except InputError as error:
                if str(error) not in search.faults:
                    search.faults.append(str(error))

    with closing(map_in_order(lambda each: find_board(*each) or each[0], readable())) as results:
        for done, found in enumerate(results, 1):
            if isinstance(found, BoardView):
                search.views.append(found)
            else:
                search.boardless.append(found)
            if progress:
                progress(done, len(pictures))


def find_board(name: str, grey: Image) -> BoardView | None:
    if min(grey.shape) < MIN_PICTURE_PX:
        return None
    shrink = min(1.0, SEARCH_PX / max(grey.shape))
    small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    for search in (_charuco_corners, _chessboard_corners):
        found = search(small)
        if found is None or len(found[0]) < MIN_CORNERS:
            continue
        squares, rough, square_px = found
        # OpenCV counts from the middle of the first pixel, and TreeScout from its corner.
        corners, real = _refine_corners(grey, (rough + 0.5) / shrink - 0.5, square_px / shrink)
        if real.sum() >= MIN_CORNERS:
            return BoardView(name, squares[real], corners[real] + 0.5)
    return None


def _chessboard_corners(grey: Image) -> tuple[Floats, Floats, Floats] | None:
    grid: Floats = np.empty(0)
    cv2.setRNGSeed(1)
    for flags in SEARCHES:
        found, corners, cells = cv2.findChessboardCornersSBWithMeta(grey, (4, 4), cv2.CALIB_CB_LARGER | flags)
        size = corners.size if found else 0
        if flags and size == grid.size:
            break
        if size > grid.size:
            grid = corners.reshape(*cells.shape, 2)
    if not grid.size:
        return None
    square_px = np.minimum(*(np.linalg.norm(np.gradient(grid, axis=axis), axis=2) for axis in (0, 1)))
    squares = np.indices(grid.shape[1::-1], float).T
    return squares.reshape(-1, 2), grid.reshape(-1, 2), square_px.ravel()


def _refine_corners(grey: Image, rough: Floats, square_px: Floats) -> tuple[Floats, Mask]:
    """Exact corners, and which of them are where four squares meet."""
    halves_px = np.clip(np.rint(REFINE_SQUARES * square_px), *REFINE_LIMITS_PX).astype(int)
    corners: Floats = np.clip(rough, 0, np.array(grey.shape[::-1]) - 1).astype(np.float32)
    for half in np.unique(halves_px).tolist():
        chosen = halves_px == half
        corners[chosen] = cv2.cornerSubPix(grey, corners[chosen], (half, half), (-1, -1), REFINE_UNTIL)
    real = [_is_crossing(grey, *each) for each in zip(corners.tolist(), halves_px.tolist(), strict=True)]
    return corners.astype(float), np.array(real)


def _is_crossing(grey: Image, corner: list[float], half_px: int) -> bool:
    """Four squares look the same upside down. The board's rim, which OpenCV may take for a row, does not."""
    patch = cv2.getRectSubPix(grey, (2 * half_px + 1, 2 * half_px + 1), corner).astype(float)
    patch -= patch.mean()
    return bool((patch * patch[::-1, ::-1]).sum() > MIN_SYMMETRY * (patch * patch).sum())


def _charuco_corners(grey: Image) -> tuple[Floats, Floats, Floats] | None:
    """Each corner's column and row, its rough pixel, and a square's size there in pixels."""
    for dictionary in DICTIONARIES:
        detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(dictionary))
        markers = detector.detectMarkers(grey)[0]
        if len(markers) >= MIN_MARKERS:
            return _shared_corners(_squares_around(np.reshape(markers, (-1, 4, 2))))
    return None


def _squares_around(markers: Floats) -> Floats:
    """The four pixels of the white square that each marker sits in."""
    warps = [cv2.getPerspectiveTransform(DIAGONALS, marker) for marker in markers]
    centres = np.array([warp[:2, 2] / warp[2, 2] for warp in warps])
    nearest = centres[KDTree(centres).query(centres, 2)[1][:, 1]]
    diagonal_steps = [
        cv2.perspectiveTransform(centre[None, None], np.linalg.pinv(warp))
        for centre, warp in zip(nearest, warps, strict=True)
    ]
    square = DIAGONALS[None] * np.median(np.abs(diagonal_steps)) / 2
    return np.concatenate([cv2.perspectiveTransform(square, warp) for warp in warps])


def _shared_corners(white: Floats) -> tuple[Floats, Floats, Floats]:
    """The corners at which two white squares touch, as `_charuco_corners` returns them."""
    side_px = np.linalg.norm(white - np.roll(white, 1, axis=1), axis=2).min(1)
    links = []
    for corner in (2, 3):
        gap_px, other = KDTree(white[:, corner - 2]).query(white[:, corner])
        links += [(one, other[one], corner) for one in np.flatnonzero(gap_px < SAME_CORNER_SQUARES * side_px)]
    upper, lower, corners = np.array(links, int).reshape(-1, 3).T
    cells = _cells(len(white), upper, lower, DIAGONALS[corners])
    squares = cells[upper] + DIAGONALS[corners] / 2 + 0.5
    pixels = (white[upper, corners] + white[lower, corners - 2]) / 2
    placed = np.isfinite(squares[:, 0])
    return squares[placed], pixels[placed], side_px[upper[placed]]


def _cells(count: int, upper: Floats, lower: Floats, steps: Floats) -> Floats:
    """Each marker's column and row; NaN for those not joined to the largest patch."""
    graph = coo_array((np.ones(len(upper)), (upper.astype(np.int32), lower.astype(np.int32))), (count, count))
    patch = connected_components(graph, directed=False)[1]
    order, parents = breadth_first_order(graph, np.argmax(np.bincount(patch)[patch]), directed=False)
    step = dict(zip(zip(upper, lower, strict=True), steps, strict=True))
    step |= {(two, one): -forward for (one, two), forward in step.items()}
    cells = np.full((count, 2), np.nan)
    cells[order[0]] = 0
    for marker in order[1:]:
        cells[marker] = cells[parents[marker]] + step[parents[marker], marker]
    return cells
