"""A map of a demo: the camera's track, the known trees and the logged ones."""

from collections.abc import Sequence

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from edge.arrays import Floats
from treescout.demo.rendering import KnownTree

# A dot's colour and a crown's paler one. They differ in lightness too, for those who confuse red and green.
HEALTH_COLOURS = {
    "healthy": ("#1b7f4b", "#cfe6cf"),
    "damaged": ("#ee7d11", "#fbdcb9"),
    "dead": ("#33303a", "#d3d1d8"),
    "unrated": ("#2563c9", "#d3e0f7"),
}
PAPER, LAND, INK, FAINT_INK, TRACK = "#ffffff", "#f7f6f0", "#22262a", "#697078", "#9fb0c3"
WIDTH_PX, MARGIN_PX, HEADER_PX, FOOTER_PX = 1400, 36, 108, 76
PADDING_PX = np.array([48, 80])  # between the survey and the map's edge, with room for the scale and north
MAX_MAP_PX = 800
DOT_PX = 6
SUPERSAMPLING = 3  # Pillow smooths no edges, so the map is drawn this many times too large and shrunk


class _Canvas:
    """Draws in the finished picture's pixels."""

    def __init__(self, height_px: int) -> None:
        self.picture = PIL.Image.new("RGB", (WIDTH_PX * SUPERSAMPLING, height_px * SUPERSAMPLING), PAPER)
        self._pen = ImageDraw.Draw(self.picture)

    def line(self, points: Floats, colour: str, width_px: int) -> None:
        self._pen.line((points * SUPERSAMPLING).ravel().tolist(), colour, width_px * SUPERSAMPLING, "curve")

    def polygon(self, points: Floats, colour: str) -> None:
        self._pen.polygon((points * SUPERSAMPLING).ravel().tolist(), colour)

    def disc(self, centre: Floats, radius_px: float, colour: str, rim: str) -> None:
        self._pen.circle(
            (centre * SUPERSAMPLING).tolist(), radius_px * SUPERSAMPLING, colour, rim, SUPERSAMPLING
        )

    def text(self, at: Floats, words: str, size_px: int, colour: str = INK, anchor: str = "lm") -> float:
        """Returns the words' width."""
        font = ImageFont.load_default(size_px * SUPERSAMPLING)
        self._pen.text((at[0] * SUPERSAMPLING, at[1] * SUPERSAMPLING), words, colour, font, anchor)
        return font.getlength(words) / SUPERSAMPLING


def draw_map(
    title: str,
    caption: str,
    track_m: Floats,
    known: Sequence[KnownTree],
    logged_m: Floats,
    logged_health: Sequence[str],
) -> PIL.Image.Image:
    """Positions are rows of east and north."""
    known_m = np.array([(tree.east_m, tree.north_m) for tree in known])
    everything_m = np.vstack([track_m, known_m, logged_m]) * (1, -1)
    least_m, span_m = everything_m.min(0), np.ptp(everything_m, axis=0)
    px_per_m = float(((np.array([WIDTH_PX - 2 * MARGIN_PX, MAX_MAP_PX]) - 2 * PADDING_PX) / span_m).min())
    bottom = HEADER_PX + round(span_m[1] * px_per_m + 2 * PADDING_PX[1])
    corner = np.array([(WIDTH_PX - span_m[0] * px_per_m) / 2, HEADER_PX + PADDING_PX[1]])
    track, crowns, dots = (corner + (m * (1, -1) - least_m) * px_per_m for m in (track_m, known_m, logged_m))

    canvas, left, right = _Canvas(bottom + FOOTER_PX), MARGIN_PX, WIDTH_PX - MARGIN_PX
    canvas.text(np.array([left, 44]), title, 30)
    canvas.text(np.array([left, 80]), caption, 19, FAINT_INK)
    canvas.polygon(np.array([(left, HEADER_PX), (right, HEADER_PX), (right, bottom), (left, bottom)]), LAND)
    for tree, centre in zip(known, crowns, strict=True):
        _crown(canvas, centre, tree.crown_m / 2 * px_per_m, tree.health)
    _track(canvas, track)
    for health, centre in zip(logged_health, dots, strict=True):
        canvas.disc(centre, DOT_PX, HEALTH_COLOURS[health][0], PAPER)
    _scale_bar(canvas, np.array([left + 24, bottom - 22]), px_per_m)
    _north_arrow(canvas, np.array([right - 28, HEADER_PX + 20]))
    _legend(canvas, np.array([left, bottom + FOOTER_PX / 2]), [tree.health for tree in known], logged_health)
    return canvas.picture.reduce(SUPERSAMPLING)


def _crown(canvas: _Canvas, centre: Floats, radius_px: float, health: str) -> None:
    strong, pale = HEALTH_COLOURS[health]
    canvas.disc(centre, radius_px, pale, strong)


def _track(canvas: _Canvas, track: Floats) -> None:
    canvas.line(track, TRACK, 2)
    for photo in track[:-1]:
        canvas.disc(photo, 3, TRACK, TRACK)
    ahead = (track[-1] - track[-2]) / np.linalg.norm(track[-1] - track[-2])
    canvas.polygon(track[-1] + np.array([(10, 0), (-5, 7), (-5, -7)]) @ [ahead, ahead[::-1] * (-1, 1)], TRACK)


def _scale_bar(canvas: _Canvas, start: Floats, px_per_m: float) -> None:
    length_m = max(metres for metres in (1, 2, 5, 10, 20, 50, 100) if metres * px_per_m < WIDTH_PX / 5)
    length_px = length_m * px_per_m
    canvas.line(start + np.array([(0, -7), (0, 0), (length_px, 0), (length_px, -7)]), INK, 2)
    canvas.text(np.add(start, (length_px / 2, -14)), f"{length_m} m", 16, anchor="mm")


def _north_arrow(canvas: _Canvas, top: Floats) -> None:
    canvas.text(top, "N", 18, anchor="mm")
    canvas.polygon(top + np.array([(0, 12), (9, 42), (0, 35), (-9, 42)]), INK)


def _legend(canvas: _Canvas, at: Floats, known: Sequence[str], logged: Sequence[str]) -> None:
    def label(words: str, indent_px: int, colour: str = INK) -> None:
        at[0] += indent_px + canvas.text(np.add(at, (indent_px, 0)), words, 17, colour) + 20

    label("Known crowns", 0, FAINT_INK)
    for health in filter(known.count, HEALTH_COLOURS):
        _crown(canvas, np.add(at, (11, 0)), 11, health)
        label(f"{known.count(health)} {health}", 29)
    label("Logged trees", 24, FAINT_INK)
    for health in filter(logged.count, HEALTH_COLOURS):
        canvas.disc(np.add(at, (DOT_PX, 0)), DOT_PX, HEALTH_COLOURS[health][0], PAPER)
        label(f"{logged.count(health)} {health}", 19)
    _track(canvas, at + np.array([(24, 0), (40, 0), (56, 0)]))
    label("Camera", 74)
