"""The user's images, as a detector would be shown them."""

import math
from itertools import product
from pathlib import Path

from edge.arrays import Image
from edge.inference.detector import find_boxes, tiling_of
from edge.inference.model_folder import DetectorSpec
from export.network import Run
from training.pictures import read_picture, rescale
from training.yolo import list_images

# Some thousand trees in a forest: a change to one in a hundred shows.
MOST_SAMPLES = 64
# A network this large takes seconds a picture, and every file is run on every sample.
LARGE_GRAPH_BYTES, MOST_FOR_LARGE = 50_000_000, 12
WINDOW_PX = 512  # for a network with no size of its own
TRIAL_PICTURES = 3


def read_samples(folder: Path, spec: DetectorSpec, source: Run, graph: bytes) -> list[Image]:
    """Street frames whole; aerial pictures cut up, at the scale where the source is surest of its trees."""
    most = MOST_FOR_LARGE if len(graph) > LARGE_GRAPH_BYTES else MOST_SAMPLES
    paths = list_images(folder)
    paths = paths[:: math.ceil(len(paths) / most)]
    if spec.frame_px:
        return [_street(picture, spec) for picture in map(read_picture, paths)]
    size = spec.tile_px or (WINDOW_PX, WINDOW_PX)
    trials = [read_picture(path) for path in paths[:: math.ceil(len(paths) / TRIAL_PICTURES)]]
    zoom = _best_zoom(trials, size, spec, source)
    return [each for path in paths for each in _windows(read_picture(path), size, zoom)[: most // len(paths)]]


def _street(picture: Image, spec: DetectorSpec) -> Image:
    height, width = picture.shape[:2]
    factor = spec.frame_px_for((width, height)) / math.sqrt(width * height)
    return rescale(picture, factor, factor)


def _best_zoom(pictures: list[Image], size: tuple[int, int], spec: DetectorSpec, source: Run) -> int:
    def sureness(zoom: int) -> float:
        middles = [_windows(picture, size, zoom)[0] for picture in pictures]
        return sum(find_boxes(source, each, tiling_of(spec), spec.threshold).score.sum() for each in middles)

    finest = max(math.ceil(-math.log2(_fit(picture, size))) for picture in pictures)
    return max((2**octave for octave in range(finest + 1)), key=sureness) if finest > 0 else 1


def _fit(picture: Image, size: tuple[int, int]) -> float:
    return float(min(size[0] / picture.shape[1], size[1] / picture.shape[0]))


def _windows(picture: Image, size: tuple[int, int], zoom: int) -> list[Image]:
    """From the middle out. At a zoom of 1 the whole picture fits one window. None is enlarged."""
    factor = min(_fit(picture, size) * zoom, 1)
    picture = rescale(picture, factor, factor)
    (rows, columns), (width, height) = picture.shape[:2], size
    corners = product(
        range(0, max(columns - width, 0) + 1, width), range(0, max(rows - height, 0) + 1, height)
    )
    middle = (columns - width) / 2, (rows - height) / 2
    ordered = sorted(corners, key=lambda corner: math.dist(corner, middle))
    return [picture[y : y + height, x : x + width].copy() for x, y in ordered]
