"""Which of a raster's bands are red, green and blue, and whether they make a picture in natural colour.

Names and wavelengths are believed. Where there are none, the colours decide: sunlit land is redder than it is
blue, and is never magenta. Patches are arrays of band, row and column, with NaN where there is no data.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edge.arrays import Floats

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

COLOURS = ("red", "green", "blue")
COLOUR_NM = {"red": (620, 690), "green": (520, 590), "blue": (450, 510)}  # coastal blue, at 444, is too faint
INVISIBLE_BAND = re.compile(r"nir|infra|edge|lwir|thermal")  # "Red edge" is not the red band
WAVELENGTH_TAGS = ("wavelength", "centralwavelength", "central_wavelength", "central_wavelength_um")
INDEX_NAME = re.compile(
    r"(?<![a-z])(g?nd(vi|re|wi)|o?savi|vari|[de]vi|d[est]m|chm|hillshade|elevation|height)(?![a-z])"
)
ASK_BANDS = "give the numbers of its red, green and blue bands, such as --bands 3,2,1"
RAMP = "is no picture, but one value such as NDVI or height, drawn in colours or greys"
OR_INSIST = "If it is in natural colour after all, name its bands, such as --bands 1,2,3"

# The limits below lie between what 473 real aerial pictures of 15 collections have, and what the same
# pictures have with their bands exchanged or drawn through a colour ramp.
# Half of the real ones have a `warmth` above 0.08. 3% are below -0.02 and 1% below -0.07, mostly of water.
NEUTRAL, CLEARLY_WARM = 0.02, 0.07
LEAF_SHARE = 0.05  # of the pixels: with fewer green ones, their colour says nothing
# False colour has more magenta, orange or pure blue pixels than the first, and fewer green than the second.
FALSE_SHARE, GREEN_SHARE = 0.3, 0.02
THIN_LEVELS = 1.25  # a ramp's colours lie this near to one curve, unless JPEG or shading has spread them
VIVID_LEVELS, HUE_DETAIL = 65, 0.33  # a ramp is vivid, and draws its detail in hue, where land does in shade
NAMED_THIN_LEVELS, NAMED_HUE_DETAIL = 4.0, 0.2  # enough where the file's name speaks of an index or heights

LEAST_PIXELS = 2000  # fewer say nothing
MOST_PIXELS = 20_000
CELL_LEVELS, LEAST_IN_CELL = 24, 20  # a ramp is about straight across a cube of colours of this size
LEAST_RAMP_COLOURS = 5
DETAIL_PX = 4  # wider than the blocks in which JPEG shares one hue


def named_bands(raster: "DatasetReader") -> list[int] | None:
    """Red, green and blue by the bands' names or wavelengths. None without either; 0 for one missing."""
    described = [(text or "").casefold() for text in raster.descriptions]
    names = [
        "invisible" if INVISIBLE_BAND.search(text) else _colour_name(text) or _by_wavelength(raster, band)
        for band, text in enumerate(described, 1)
    ]
    if not any(names[:3]) and set(names).isdisjoint(COLOURS):
        return None
    return [names.index(colour) + 1 if colour in names else 0 for colour in COLOURS]


def _colour_name(description: str) -> str:
    word = re.split("[^a-z]", description.removeprefix("band").strip(" _:0123456789"))[0]
    return next((colour for colour in COLOURS if word in (colour, colour[0])), "")


def _by_wavelength(raster: "DatasetReader", band: int) -> str:
    tags = {key.casefold(): text for key, text in (raster.tags(band) | raster.tags(band, "IMAGERY")).items()}
    for text in (*(tags.get(key, "") for key in WAVELENGTH_TAGS), raster.descriptions[band - 1] or ""):
        if found := re.search(r"(?<![\d.])([4-9]\d\d(\.\d+)?|0\.[4-9]\d*)(?![\d.])", text):
            nanometres = float(found[1]) * (1000 if found[1].startswith("0") else 1)
            return next((c for c, (low, high) in COLOUR_NM.items() if low <= nanometres <= high), "invisible")
    return ""


@dataclass(frozen=True)
class Colours:
    """What the sunlit, textured parts of a picture look like. Water and shadow are blue in any picture."""

    warmth: float = 0.0
    """The median of (red - blue) / (red + blue): overall or of leaves, whichever is further from 0."""
    false: bool = False
    """Whether infrared stands in for a colour."""

    @classmethod
    def of(cls, patches: Sequence[Floats]) -> "Colours":
        textures = [np.nanstd(patch[1]) for patch in patches]
        usual = np.median(textures) if patches else 0.0
        pixels = _pixels([patch for patch, each in zip(patches, textures, strict=True) if each >= usual])
        if len(pixels) < LEAST_PIXELS:
            return cls()
        brightness = pixels.sum(1)
        red, green, blue = pixels[brightness >= np.median(brightness)].T
        # Leaves reflect several times more infrared than light, and more green than red.
        infrared_as_red = ((red > 1.3 * green) & (blue > 0.85 * green)) | (red > 1.45 * green)
        infrared_as_blue = blue > 1.25 * np.maximum(red, green)
        warmths, leaves = (red - blue) / np.maximum(red + blue, 1e-9), green > 1.03 * np.maximum(red, blue)
        leaf_warmth = np.median(warmths[leaves]) if leaves.mean() > LEAF_SHARE else 0
        warmth = max(np.median(warmths), leaf_warmth, key=abs)
        has_green = (pixels.argmax(1) == 1).mean() > GREEN_SHARE
        return cls(
            float(warmth), bool((infrared_as_red | infrared_as_blue).mean() > FALSE_SHARE and not has_green)
        )


def guessed_bands(patches: Sequence[Floats], count: int) -> list[int] | None:
    """For `count` unnamed bands, of which the patches hold the first three. None if the colours do not tell.

    Pictures start with red. Multispectral cameras start with blue, unless their stitcher sorted the bands.
    """
    if not 3 <= count <= 5:  # a sixth may be a panchromatic band, which some put third
        return None
    turned = Colours.of([patch[::-1] for patch in patches])
    if count == 3:
        return [1, 2, 3] if turned.warmth < CLEARLY_WARM or Colours.of(patches).false else None
    if turned.warmth > (CLEARLY_WARM if count == 4 else NEUTRAL):
        return None if turned.false else [3, 2, 1]
    return [1, 2, 3] if turned.warmth < -NEUTRAL else None


def is_colour_ramp(patches: Sequence[Floats], name: str) -> bool:
    """Whether 8-bit patches show one value a pixel through a ramp of colours or greys, as maps of NDVI do."""
    pixels = _pixels(patches)
    if len(pixels) < LEAST_PIXELS or len(np.unique(pixels @ (1, 256, 65_536))) < LEAST_RAMP_COLOURS:
        return False
    steps = _pixels([patch[..., DETAIL_PX:] - patch[..., :-DETAIL_PX] for patch in patches])
    shade = steps.mean(1, keepdims=True)
    hue_detail = np.sqrt(np.square(steps - shade).sum() / 3 / max(np.square(shade).sum(), 1e-9))
    thickness = _thickness(pixels)
    if INDEX_NAME.search(name.casefold()):
        return bool(thickness < NAMED_THIN_LEVELS or hue_detail > NAMED_HUE_DETAIL)
    vivid = np.median(np.ptp(pixels, axis=1)) > VIVID_LEVELS
    return bool(thickness < THIN_LEVELS or (vivid and hue_detail > HUE_DETAIL))


def _thickness(pixels: Floats) -> float:
    """How far, in levels, the colours lie from one curve."""
    cells = pixels // CELL_LEVELS @ (1, 16, 256)
    keys, counts = np.unique(cells, return_counts=True)
    full = counts >= LEAST_IN_CELL
    variances = [np.linalg.eigvalsh(np.cov(pixels[cells == key].T))[1] for key in keys[full]]
    return float(np.average(np.sqrt(np.abs(variances)), weights=counts[full])) if variances else np.inf


def _pixels(patches: Sequence[Floats]) -> Floats:
    """Rows of red, green and blue."""
    pixels: Floats = np.concatenate([np.zeros((0, 3)), *(patch.reshape(3, -1).T for patch in patches)])
    pixels = pixels[np.isfinite(pixels).all(1)]
    return pixels[:: len(pixels) // MOST_PIXELS + 1]
