"""The same scene through another camera, exposure, season and focus."""

import cv2
import numpy as np

from edge.arrays import Image

# Left as shot, so that the colours of the real camera are learnt too.
PLAIN_CHANCE = 0.2
# Air between a high camera and the canopy lifts the shadows and pales the colours.
HAZE_CHANCE = 0.3


def spread(random: np.random.Generator, largest: float) -> float:
    """A factor between 1/largest and largest, as likely to shrink as to enlarge."""
    return float(largest ** random.uniform(-1, 1))


def recolour(image: Image, strength: float, grey_chance: float, random: np.random.Generator) -> Image:
    if not strength or random.random() < PLAIN_CHANCE:
        return image

    def vary(largest: float) -> float:
        return spread(random, largest**strength)

    # Where colour tells the classes apart, and so is varied little, a grey picture would only mislead.
    saturation = 0.0 if strength >= 1 and random.random() < grey_chance else vary(1.6)
    grey = np.tile(random.dirichlet([4, 12, 8]), (3, 1))
    hue = cv2.Rodrigues(np.full(3, random.normal(0, 0.12 * strength)))[0]
    image = cv2.transform(image, grey + saturation * (hue - grey))

    balance = np.array([vary(1.1) for _ in range(3)]) if saturation else np.ones(3)
    levels = np.linspace(0, 1, 256)[:, None] ** vary(1.8)
    levels = ((levels - 0.5) * vary(1.35) + 0.5) * vary(1.3) * 0.92**strength * balance
    if random.random() < HAZE_CHANCE * strength:
        haze = random.uniform(0.5, 0.85) * np.array([vary(1.12) for _ in range(3)])
        levels = levels.clip(0, 1) + random.uniform(0.15, 0.55) * (haze - levels.clip(0, 1))
    image = cv2.LUT(image, (levels.clip(0, 1) * 255).round().astype(np.uint8)[None])

    if random.random() < 0.4 * strength:
        blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.3))
        image = blurred if random.random() < 0.5 else cv2.addWeighted(image, 1.8, blurred, -0.8, 0)
    if random.random() < 0.15 * strength:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(30, 80))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image
