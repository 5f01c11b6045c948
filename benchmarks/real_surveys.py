"""Prints what can be measured on real flights and a real drive, and draws a map back onto its photos.

python benchmarks/real_surveys.py SHARED [--draw FOLDER]
"""

import csv
import shutil
import tempfile
from pathlib import Path

import click
import cv2
import numpy as np
from pyproj import Transformer
from scenes import SHARED, score
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import treescout
from calibration.camera_writer import lens_keys, update_camera
from edge.arrays import Floats
from edge.geometry.geodesy import offsets_m
from edge.log.database import reading, writing
from edge.log.map_tables import MapTables
from edge.log.observations import Record
from edge.log.solving import replay
from edge.mapping.mapper import Mapper
from edge.mapping.measurement import Observation
from edge.mapping.sensors import AERIAL
from edge.mapping.tracking import TrackBatch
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
COLOURS = {"healthy": (0, 255, 0), "damaged": (0, 165, 255), "dead": (0, 0, 255), "unrated": (255, 255, 0)}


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
    found = score(shared, folder / "truth.csv", log, 2)
    recall, error_m = found.get("recall", 0), found.get("median_error_m")
    return f"KITTI 06: {recall:.0%} of the due trees, a median {error_m} m off"


def parkland(shared: Path, scratch: Path, draw: Path | None) -> str:
    folder = shared / "data/aerial/flight-brighton-beach/images"
    summary = treescout.run(folder, scratch / "park.db")
    trees = treescout.read_trees(scratch / "park.db")
    origin, crown_m = (trees[0].latitude, trees[0].longitude), np.array([tree.crown_m for tree in trees])
    at_m = placed_m(scratch / "park.db", origin)
    doubled = np.triu(cdist(at_m, at_m) < 0.25 * np.maximum(crown_m[:, None], crown_m), 1).sum()
    if draw:
        draw_back(scratch / "park.db", folder, draw)

    maps = []  # the middle strip, and the two outer ones, which overlap it
    for name, photos in (("middle", np.r_[6:12]), ("outer", np.r_[0:6, 12:18])):
        (scratch / name).mkdir()
        for photo in np.array(sorted(folder.iterdir()))[photos]:
            shutil.copy(photo, scratch / name)
        treescout.run(scratch / name, scratch / f"{name}.db")
        maps.append(placed_m(scratch / f"{name}.db", origin))
    distance = cdist(*maps)
    apart = distance[linear_sum_assignment(np.minimum(distance, 4))]
    return (
        f"Brighton Beach: {summary.trees}; {doubled} pairs nearer than a quarter of a crown. Maps of "
        f"{len(maps[0])} and {len(maps[1])} trees from disjoint strips share {(apart < 4).sum()} within 4 m, "
        f"a median {np.median(apart[apart < 4]):.1f} m apart"
    )


def draw_back(log: Path, photos: Path, out: Path) -> None:
    """Every tree of the map as a ring on every photo that shows it, through that photo's solved pose."""
    views: dict[str, Observation] = {}

    def watch(followed: TrackBatch) -> None:
        views.update({held.observation.frame.name: held.corrected() for held in followed.frames})

    trees = treescout.read_trees(log)
    with reading(log) as source, writing(log.with_name("again.db")) as database:
        source_record, survey = Record(source), Record(database).add_survey("again", "", AERIAL.name, {})
        Record(database).add_labels(source_record.labels())
        mapper = Mapper(MapTables(database), AERIAL, survey.number, watch=watch)
        replay(source_record.frames(source_record.surveys()[0]), mapper)
        mapper.finish()
    out.mkdir(parents=True, exist_ok=True)
    for name, view in views.items():
        pose, camera, image = view.frame.pose, view.frame.camera, cv2.imread(str(photos / name))
        up_m = np.array([tree.top_altitude_m - 0.35 * tree.crown_m - pose.altitude_m for tree in trees])
        towards = np.column_stack([placed_m(log, (pose.latitude, pose.longitude)), up_m])
        towards = (towards + view.antenna_m - view.origin_m) @ view.world_from_camera
        for tree, pixel, depth_m in zip(trees, camera.project(towards), towards[:, 2], strict=True):
            if np.isfinite(pixel).all():
                radius = round(tree.crown_m / 2 / depth_m * camera.fx)
                cv2.circle(image, pixel.astype(int).tolist(), radius, COLOURS[tree.health], 4)
        cv2.imwrite(str(out / name), image)


@click.command()
@SHARED
@click.option("--draw", type=click.Path(file_okay=False, path_type=Path))
def main(shared: Path, draw: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        click.echo(control_points(shared, Path(folder)))
        click.echo(tree_row(shared, Path(folder)))
        click.echo(parkland(shared, Path(folder), draw))


if __name__ == "__main__":
    main()
