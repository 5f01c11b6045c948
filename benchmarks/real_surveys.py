"""Prints what can be measured on real flights and a real drive.

python benchmarks/real_surveys.py SHARED [--colmap FLIGHT]
"""

import csv
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import PIL.Image
from PIL import ExifTags
from pyproj import Transformer
from scenes import SHARED, check_target, exit_if_missed, print_header, print_row, score, script, timed_command
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import treescout
from calibration.camera_writer import lens_keys, update_camera
from edge.arrays import Floats
from edge.geometry.geodesy import offsets_m
from edge.sources.photos import list_photos
from edge.telemetry.photos import photos_track

MARK_PX = 8  # half the box that stands for a control point
MARK_COLUMNS = [
    "frame",
    "time",
    "latitude",
    "longitude",
    "altitude",
    "yaw",
    "pitch",
    "roll",
    "left",
    "top",
    "right",
    "bottom",
]
REFERENCE_FLIGHTS = ("brighton-beach", "sheffield-cross-gcp", "jwcate-park")
FIGURES = (
    "due",
    "f1",
    "precision",
    "recall",
    "doubled",
    "median_error_m",
    "with_height",
    "median_height_error_m",
    "sick_due",
    "sick_found",
    "false_alarms",
    "rated",
)
COLMAP_PAIRS = 12  # each photo's nearest by GPS: its default of 50 would flatter TreeScout


def placed_m(log: Path, origin: tuple[float, float]) -> Floats:
    trees = treescout.read_trees(log)
    return offsets_m(origin, np.reshape([(tree.latitude, tree.longitude) for tree in trees], (-1, 2)))


def control_points(shared: Path, scratch: Path) -> str:
    folder = shared / "data/aerial/flight-sheffield-cross-gcp"
    marks = [line.split() for line in (folder / "gcp_file_800px.txt").read_text().splitlines()[1:]]
    stills = {still.name: still for still in list_photos(folder / "images")[0]}
    with (scratch / "marks.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(MARK_COLUMNS)
        unmarked = [(np.nan, np.nan, name) for name in stills.keys() - {mark[-1] for mark in marks}]
        for *_, x, y, name in [*marks, *sorted(unmarked)]:
            pose = photos_track([stills[name].pose]).pose(0)
            where = (pose.time_s, pose.latitude, pose.longitude, pose.altitude_m)
            box = np.array([x, y, x, y], float) + np.array([-1, -1, 1, 1]) * MARK_PX
            rows.writerow(
                [
                    name,
                    *where,
                    pose.yaw_deg,
                    pose.pitch_deg,
                    pose.roll_deg,
                    *np.where(np.isnan(box), None, box),
                ]
            )
    update_camera(scratch / "marks.toml", lens_keys(stills[name].lens))
    treescout.locate(scratch / "marks.csv", scratch / "marks.db", camera=scratch / "marks.toml")
    grid = np.unique(np.array([mark[:2] for mark in marks], float), axis=0)
    truth = np.column_stack(Transformer.from_crs("EPSG:32617", "EPSG:4326").transform(*grid.T))
    ours, theirs = placed_m(scratch / "marks.db", tuple(truth[0])), offsets_m(tuple(truth[0]), truth)
    a, b = linear_sum_assignment(cdist(ours, theirs))
    error = ours[a] - theirs[b]
    left = np.hypot(*(error - error.mean(0)).T)
    return (
        f"Sheffield Park: {len(ours)} points for {len(truth)} control points, with a common offset of "
        f"{np.hypot(*error.mean(0)):.1f} m; "
        f"without it a mean of {left.mean():.2f} m and at worst {left.max():.2f} m"
    )


def tree_row(shared: Path, scratch: Path) -> str:
    folder, log = shared / "data/street/kitti06-tree-row-drive", scratch / "row.db"
    treescout.run(folder / "images", log, telemetry=folder / "poses.csv", camera=folder / "camera.toml")
    # A tree that is not due would count towards the median only once it was placed well enough to pair.
    header, *trees = (folder / "truth.csv").read_text().splitlines()
    due = [tree for tree in trees if int(tree.rpartition(",")[2]) >= 3]
    (scratch / "row.csv").write_text("\n".join([header, *due]))
    found = score(shared, scratch / "row.csv", log, 2)
    recall, error_m = found.get("recall", 0), found.get("median_error_m")
    return f"KITTI 06: {recall:.0%} of the due trees, a median {error_m} m off"


def flights(shared: Path, scratch: Path) -> None:
    """Each reference flight as the drone wrote it, and then its F1 from other poses and spoilt photos."""
    scorer, scores = script(shared, "score_flight").score, {}
    for name in REFERENCE_FLIGHTS:
        photos, reference = photos_of(shared, name), shared / f"scenes/references/flight-{name}"
        runs: dict[str, tuple[Path, dict[str, Path]]] = {
            "As flown": (photos, {}),
            "Reference poses": (
                photos,
                {"telemetry": reference / "poses.csv", "camera": reference / "camera.toml"},
            ),
        }
        for change, copy in CHANGES.items():
            runs[change] = copied(photos, scratch / f"{name} {change}", copy), {}
        for change, (folder, options) in runs.items():
            treescout.run(folder, scratch / f"{name} {change}.db", **options)
            scores[name, change] = scorer(reference, scratch / f"{name} {change}.db")
    print_header("Flight", *FIGURES)
    for name in REFERENCE_FLIGHTS:
        print_row(name, *(f"{scores[name, 'As flown'].get(figure, np.nan):g}" for figure in FIGURES))
    print_header("F1", *runs)
    for name in REFERENCE_FLIGHTS:
        print_row(name, *(f"{scores[name, change]['f1']:.3f}" for change in runs))
        flown = scores[name, "As flown"]
        check_target(f"{name}'s F1", flown["f1"], least=0.88)
        check_target(f"{name}'s median error", flown["median_error_m"], most=0.7)
        check_target(f"{name}'s doubled share", flown["doubled"] / flown["due"], most=0.02)
        check_target(f"{name}'s false alarms", flown["false_alarms"] / flown["rated"], most=0.01)
        check_target(
            f"{name}'s loss to its poses", scores[name, "Reference poses"]["f1"] - flown["f1"], most=0.02
        )
        for change in ("Recompressed", "Every tenth left out"):
            check_target(f"{name}, {change}", abs(scores[name, change]["f1"] - flown["f1"]), most=0.03)


def photos_of(shared: Path, flight: str) -> Path:
    return shared / f"data/aerial/flight-{flight}/images"


def copied(photos: Path, folder: Path, copy: Callable[[int, Path, Path], object]) -> Path:
    folder.mkdir()
    for number, photo in enumerate(sorted(photos.iterdir())):
        copy(number, photo, folder / photo.name)
    return folder


def recompress(number: int, photo: Path, copy: Path) -> None:
    with PIL.Image.open(photo) as image:
        image.save(copy, exif=image.info["exif"], xmp=image.info.get("xmp", b""), quality=60)


def keep_only_gps(number: int, photo: Path, copy: Path) -> None:
    """A drone's angles and height are in its XMP and its maker's note."""
    with PIL.Image.open(photo) as image:
        exif = image.getexif()
        exif.get_ifd(ExifTags.IFD.Exif).pop(ExifTags.Base.MakerNote, None)
        image.save(copy, exif=exif, xmp=b"", quality="keep")


CHANGES = {
    "Recompressed": recompress,
    "Every tenth left out": lambda number, photo, copy: number % 10 != 4 and shutil.copy(photo, copy),
    "GPS alone": keep_only_gps,
}


def alternate_photos(shared: Path, scratch: Path) -> str:
    """Two maps of the same moment, so every change between them is false."""
    logs = [scratch / "even.db", scratch / "odd.db"]
    for odd, log in enumerate(logs):
        folder = copied(
            photos_of(shared, "sheffield-cross-gcp"),
            log.with_suffix(""),
            lambda number, photo, copy, odd=odd: number % 2 == odd and shutil.copy(photo, copy),
        )
        treescout.run(folder, log)
    command = [sys.executable, "-m", "treescout", "compare", *logs, "--no-save"]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    return f"Sheffield Park's alternate photos, compared:\n{said.stderr}"


def hard_flights(shared: Path, scratch: Path) -> str:
    lines = []
    for name in ("garfield-autumn", "tuniu-rtk-oblique"):
        summary = treescout.run(photos_of(shared, name), scratch / f"{name}.db")
        lines.append(f"{name}: {summary.frames_lost} of {summary.frames_used} frames lost; {summary.trees}")
    return "\n".join(lines)


def against_colmap(shared: Path, scratch: Path, flight: str) -> str:
    """Processor time: TreeScout's whole command, against COLMAP's poses alone from photos of 1,000 px."""
    import pycolmap

    def shrink(number: int, photo: Path, copy: Path) -> None:
        with PIL.Image.open(photo) as image:
            image.thumbnail((1000, 1000))
            image.save(copy, exif=image.info["exif"], quality=95)

    ours_s = timed_command("run", photos_of(shared, flight), "--log", scratch / "timed.db").processor_s
    photos, database = copied(photos_of(shared, flight), scratch / "small", shrink), scratch / "colmap.db"
    started = time.process_time()
    pycolmap.extract_features(database, photos, camera_mode=pycolmap.CameraMode.SINGLE)
    pycolmap.match_spatial(
        database, pairing_options=pycolmap.SpatialPairingOptions(max_num_neighbors=COLMAP_PAIRS)
    )
    models = pycolmap.incremental_mapping(database, photos, scratch / "models")
    theirs_s, placed = time.process_time() - started, max(model.num_reg_images() for model in models.values())
    check_target("COLMAP's time over ours", theirs_s / ours_s, least=8)
    return (
        f"{flight}: {ours_s:.1f} s, against {theirs_s:.0f} s for pycolmap {pycolmap.__version__} to place "
        f"{placed} photos: a ratio of {theirs_s / ours_s:.1f}"
    )


@click.command()
@SHARED
@click.option(
    "--colmap", metavar="FLIGHT", help="Only time this flight against pycolmap, which must be installed."
)
def main(shared: Path, colmap: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if colmap:
            click.echo(against_colmap(shared, Path(folder), colmap))
        else:
            flights(shared, Path(folder))
            for measure in (alternate_photos, hard_flights, control_points, tree_row):
                click.echo(measure(shared, Path(folder)))
    exit_if_missed()


if __name__ == "__main__":
    main()
