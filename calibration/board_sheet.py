"""A ChArUco board to print."""

from pathlib import Path

import cv2
import PIL.Image

from edge.errors import InputError

SQUARES = (11, 8)
MARKER_SQUARES = 0.6  # leaves clear paper around each corner, for refining it
SQUARE_PX = 270  # a whole number of pixels for each of a marker's six cells
PAGE_PX = (3300, 2480)  # at 300 dots an inch: as long as US Letter and as wide as A4, so it fits both
DOTS_PER_INCH = 300
FORMATS = {".pdf": "PDF", ".png": "PNG"}


def draw_sheet() -> PIL.Image.Image:
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    columns, rows = SQUARES
    board = cv2.aruco.CharucoBoard(SQUARES, 1.0, MARKER_SQUARES, markers)
    pattern = PIL.Image.fromarray(board.generateImage((columns * SQUARE_PX, rows * SQUARE_PX)))
    page = PIL.Image.new("1", PAGE_PX, 1)
    page.paste(pattern, ((page.width - pattern.width) // 2, (page.height - pattern.height) // 2))
    return page


def save_sheet(path: Path) -> None:
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise InputError(path, f"the board is saved as {' or '.join(FORMATS)}")
    with path.open("x+b") as file:
        draw_sheet().save(file, kind, dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
