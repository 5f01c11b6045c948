"""A crown as another camera, height and detector might have cut it."""

import cv2
import numpy as np

from edge.arrays import Floats, Image
from edge.inference.crowns import crop_crowns

# From a crop's own sharpness to a little under half of it: 6 cm a pixel becomes 13.
RESOLUTION = (0.45, 1.0)
# Each edge of a detector's box strays by about this share of the crown's width.
BOX_ERROR = 0.08
# Half the crops get the blocks and smeared colour of a video codec.
COMPRESSED_SHARE = 0.5
JPEG_QUALITY = (45, 95)
# Exposure, saturation and haze vary widely between cameras. Hue is the evidence, so it varies little.
EXPOSURE = (0.6, 1.15)
SATURATION = (0.65, 1.2)
HAZE = (-0.08, 0.2)
HAZE_LEVEL = 150
WHITE_BALANCE_ERROR = (0.05, 0.015, 0.02)
LUMA = np.array([0.114, 0.587, 0.299])


def augment(pixels: Image, crop_px: int, random: np.random.Generator) -> Image:
    size = np.maximum(np.multiply(pixels.shape[1::-1], random.uniform(*RESOLUTION)), 1).astype(int)
    seen = cv2.transform(
        cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA), _colour_matrix(random)
    )
    margin = int(2 * BOX_ERROR * size.max()) + 1
    seen = cv2.copyMakeBorder(seen, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    if random.random() < COMPRESSED_SHARE:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(*JPEG_QUALITY))]
        seen = np.asarray(cv2.imdecode(cv2.imencode(".jpg", seen, quality)[1], cv2.IMREAD_COLOR))
    box = margin + size * (random.normal(0, BOX_ERROR, (2, 2)) + np.array([[0], [1]]))
    crop: Image = np.rot90(crop_crowns(seen, box.reshape(1, 4), crop_px)[0], int(random.integers(4)))
    return crop[::-1] if random.random() < 0.5 else crop


def _colour_matrix(random: np.random.Generator) -> Floats:
    """An affine map of blue, green and red: 3 by 4."""
    saturation, haze = random.uniform(*SATURATION), random.uniform(*HAZE)
    mix = (1 - haze) * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    gains = random.uniform(*EXPOSURE) * random.normal(1, WHITE_BALANCE_ERROR)
    matrix: Floats = gains[:, None] * np.column_stack([mix, np.full(3, haze * HAZE_LEVEL)])
    return matrix
