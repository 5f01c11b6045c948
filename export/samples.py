"""The pictures that an export is tested on.

The user's own images calibrate INT8 and show whether a file agrees with its source. The self-test that goes
into the model folder uses drawn crowns, so that the folder holds none of the user's pictures.
"""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.inference.detections import Detections
from edge.inference.detector import find_boxes, tiling_of
from edge.inference.model_folder import DetectorSpec, HealthSpec
from edge.inference.scaling import street_factor
from export.network import Run
from training.datasets import list_images, read_picture, rescale
from training.health.examples import square_crops

# Some thousand trees in a forest: a change to one in a hundred shows.
MOST_SAMPLES = 64
# A network this large takes seconds a picture, and every file is run on every sample.
LARGE_GRAPH_BYTES, MOST_FOR_LARGE = 50_000_000, 12
WINDOW_PX = 512  # for a network with no size of its own
TRIAL_PICTURES = 3

DRAWING_PX = 256
GRAIN_PX = 3  # about the size of a branch
# Blue, green, red and width in pixels, of a green, a browning and a grey crown.
PLAIN_CROWNS = np.array([[60, 125, 85, 36], [70, 115, 150, 28], [150, 150, 155, 44]], float)


def read_samples(folder: Path, spec: DetectorSpec, source: Run, graph: bytes) -> list[Image]:
    """Pictures for a detector: street frames whole, and aerial pictures cut into windows of one tile."""
    most = MOST_FOR_LARGE if len(graph) > LARGE_GRAPH_BYTES else MOST_SAMPLES
    paths = list_images(folder)
    paths = paths[:: math.ceil(len(paths) / most)]
    if spec.frame_px:
        return [_scaled_street_frame(picture, spec) for picture in map(read_picture, paths)]
    size = spec.tile_px or (WINDOW_PX, WINDOW_PX)
    trials = [read_picture(path) for path in paths[:: math.ceil(len(paths) / TRIAL_PICTURES)]]
    zoom = _best_zoom(trials, size, spec, source)
    return [each for path in paths for each in _windows(read_picture(path), size, zoom)[: most // len(paths)]]


def read_sample_crops(folder: Path, spec: HealthSpec, most: int) -> list[Image]:
    """Crops for a health network. They are shuffled, since each batch would otherwise hold one class."""
    paths = list_images(folder)
    chosen = np.random.default_rng(0).permutation(len(paths))[:most]
    return list(square_crops((read_picture(paths[n]) for n in chosen), spec.crop_px, spec.crown_share))


def _scaled_street_frame(picture: Image, spec: DetectorSpec) -> Image:
    size = picture.shape[1], picture.shape[0]
    factor = street_factor(size, None, spec.frame_px_for(size))
    return rescale(picture, factor, factor)


def _best_zoom(pictures: list[Image], size: tuple[int, int], spec: DetectorSpec, source: Run) -> int:
    """The power of two by which to enlarge the pictures so that the source finds the most trees."""

    def sureness(zoom: int) -> float:
        middles = [_windows(picture, size, zoom)[0] for picture in pictures]
        return sum(find_boxes(source, each, tiling_of(spec), spec.threshold).score.sum() for each in middles)

    finest = max(math.ceil(-math.log2(_factor_to_fit(picture, size))) for picture in pictures)
    return max((2**octave for octave in range(finest + 1)), key=sureness) if finest > 0 else 1


def _factor_to_fit(picture: Image, size: tuple[int, int]) -> float:
    return float(min(size[0] / picture.shape[1], size[1] / picture.shape[0]))


def _windows(picture: Image, size: tuple[int, int], zoom: int) -> list[Image]:
    """Windows of this size, the most central first.

    At a zoom of 1 the whole picture fits one window. No picture is enlarged past its own size.
    """
    factor = min(_factor_to_fit(picture, size) * zoom, 1)
    picture = rescale(picture, factor, factor)
    (rows, columns), (width, height) = picture.shape[:2], size
    corners = product(
        range(0, max(columns - width, 0) + 1, width), range(0, max(rows - height, 0) + 1, height)
    )
    middle = (columns - width) / 2, (rows - height) / 2
    ordered = sorted(corners, key=lambda corner: math.dist(corner, middle))
    return [picture[y : y + height, x : x + width].copy() for x, y in ordered]


def crowns_of(samples: Sequence[Image], found: Sequence[Detections]) -> Floats:
    """The mean colour and the width of each crown."""
    rows = [
        [*cv2.mean(image[top : bottom + 1, left : right + 1])[:3], right - left + 1]
        for image, boxes in zip(samples, found, strict=True)
        for left, top, right, bottom in boxes.xyxy.astype(int).tolist()
    ]
    return np.array(rows) if rows else PLAIN_CROWNS


def draw_stand(size: tuple[int, int], crowns: Floats, seed: int, stems: bool = False) -> Image:
    """Sunlit crowns on darker ground or, with `stems`, in a row against the sky."""
    random = np.random.default_rng(seed)
    width, height = size
    grain = cv2.resize(random.normal(1, 0.25, (height // GRAIN_PX + 1, width // GRAIN_PX + 1)), size)
    y, x = np.mgrid[:height, :width]
    picture = grain[..., None] * crowns[:, :3].mean(axis=0) * random.uniform(0.3, 0.7)
    if stems:
        picture[: 3 * height // 4] = 235, 205, 180
    count = np.clip((width if stems else width * height / crowns[:, 3].mean()) / crowns[:, 3].mean(), 2, 60)
    for *colour, across in random.choice(crowns, int(count)):
        radius = np.clip(across / 2, 4, min(size) / 4)
        centre = random.uniform(0, 1, 2) * size
        if stems:
            centre[1] = 0.8 * height - 2 * radius
            picture[(abs(x - centre[0]) < radius / 9) & (y > centre[1]) & (y < 0.8 * height)] = 40, 50, 60
        out = np.hypot(x - centre[0], y - centre[1]) / radius
        inside = out < 0.5 + grain / 2
        picture[inside] = (grain * (1.45 - 0.75 * out))[inside, None] * colour
    drawing: Image = picture.clip(0, 255).astype(np.uint8) & 0xFC  # coarser steps make a smaller file
    return drawing


def draw_crops(side_px: int) -> Image:
    """A green, a browning and a grey crown, for a health network's self-test."""
    crowns = PLAIN_CROWNS * [1, 1, 1, side_px]
    return np.stack([draw_stand((side_px, side_px), crown[None], n) for n, crown in enumerate(crowns)])
