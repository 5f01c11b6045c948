"""Prints what `compare` and `merge` claim of real pictures in which nothing has changed, as Markdown.

python benchmarks/real_changes.py SHARED
"""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from PIL import Image
from scenes import SHARED, print_header, print_row

import treescout
from edge.log.database import reading
from edge.log.marks import FrameMarks, read_marked_trees
from edge.log.observations import Record
from office.compare.surveys import detect_changes
from office.merge import merge

Spoil = Callable[[Any, str], Any]
"""Takes a picture and its file's name."""

KINDS = ("gone", "new", "worse", "better", "unchanged", "not looked at")
FELLED = 6  # one tree in so many is painted out
LAWN = np.array([105, 120, 60])
SPOILT: dict[str, Spoil] = {
    "in haze": lambda picture, _: 0.5 * picture + 105,
    "in fog": lambda picture, _: 0.25 * picture + 158,
    "at 30% brightness": lambda picture, _: 0.3 * picture,
    "at 10% brightness": lambda picture, _: 0.1 * picture,
    "blurred": lambda picture, _: cv2.GaussianBlur(picture, (0, 0), picture.shape[1] / 500),
}


def surveyed(
    photos: list[Path], folder: Path, spoil: Spoil | None = None, years: int = 0, **options: Any
) -> Path:
    """The log of a copy of the photos, which is dated so many years later."""
    folder.mkdir()
    for photo in photos:
        content = photo.read_bytes()
        if spoil:
            with Image.open(photo) as image:
                tags = {name: image.info[name] for name in ("exif", "xmp") if name in image.info}
                pixels = spoil(np.asarray(image.convert("RGB"), np.float32), photo.name)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                saved := io.BytesIO(), "JPEG", quality=90, **tags
            )
            content = saved.getvalue()
        for year in range(2022, 2015, -1) if years else ():
            content = content.replace(b"%d:" % year, b"%d:" % (year + years))
        (folder / photo.name).write_bytes(content)
    return treescout.run(folder, folder / "log.db", **options).log


def report(name: str, earlier: Path, later: Path) -> Any:
    points, _ = detect_changes(earlier, later)
    gone = merge([earlier, later], later.with_name("merged.db")).gone
    print_row(name, *(points.counts[each] for each in KINDS), gone)
    return points


def painted_out(log: Path, tree_ids: set[str]) -> Spoil:
    """Lays lawn over these trees of the log, in every photo that shows them."""
    with reading(log) as database:
        record, trees = Record(database), read_marked_trees(database)
        (survey,) = record.surveys()
        marks, felled = FrameMarks(database, survey, trees), np.isin(trees.tree_id, list(tree_ids))
        shown = {
            frame.name: marks.of(n) for n, frame in record.posed_frames(survey).items() if frame.keyframe
        }

    def spoil(picture: Any, name: str) -> Any:
        mask = np.zeros(picture.shape[:2], np.uint8)
        for box in shown[name].xyxy[felled[shown[name].tree]] if name in shown else ():
            cv2.ellipse(mask, ((box[:2] + box[2:]) / 2, 1.2 * (box[2:] - box[:2]), 0), 1, cv2.FILLED)
        lawn = LAWN + np.random.default_rng(0).normal(0, 4, (*mask.shape, 1))
        return np.where(mask[..., None], lawn, picture)

    return spoil


@click.command()
@SHARED
def main(shared: Path) -> None:
    def photos(place: str) -> list[Path]:
        return sorted((shared / "data" / place / "images").iterdir())

    print_header("Second survey", *map(str.capitalize, KINDS), "Gone in `merge`")
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(n)) for n in range(100))
        for name, place in (("JW Cate", "jwcate-park"), ("Sheffield", "sheffield-cross-gcp")):
            even, odd = (photos(f"aerial/flight-{place}")[n::2] for n in (0, 1))
            first, second = surveyed(even, next(folders)), surveyed(odd, next(folders), years=1)
            points = report(f"{name}, the other half of its photos", first, second)
        paired = np.flatnonzero(points.columns["change"] == "unchanged")[::FELLED]
        spoil = painted_out(second, set(points.columns["tree_id_after"][paired]))
        felled = set(points.columns["tree_id"][paired])
        points = report(
            f"The same, with {len(felled)} trees painted out", first, surveyed(odd, next(folders), spoil, 1)
        )
        right = len(felled & set(points.columns["tree_id"][points.columns["change"] == "gone"]))

        brighton = photos("aerial/flight-brighton-beach")
        first = surveyed(brighton, next(folders))
        for name, spoil in SPOILT.items():
            report(f"Brighton Beach, {name}", first, surveyed(brighton, next(folders), spoil, 1))

        kitti, later = shared / "data/street/kitti06-tree-row-drive", Path(scratch, "poses.csv")
        later.write_text((kitti / "poses.csv").read_text().replace("2026-", "2027-"))
        street, lens = sorted((kitti / "images").iterdir()), kitti / "camera.toml"
        first = surveyed(street, next(folders), telemetry=kitti / "poses.csv", camera=lens)
        for name in ("in haze", "at 10% brightness"):
            report(
                f"KITTI, {name}",
                first,
                surveyed(street, next(folders), SPOILT[name], telemetry=later, camera=lens),
            )
    click.echo(f"\n{right} of the {len(felled)} trees that were painted out are gone.")


if __name__ == "__main__":
    main()
