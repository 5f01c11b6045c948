import numpy as np
import pytest

from edge.inference.detections import Detections, intersection_over_union
from training.datasets import read_folder
from training.labels.convert import convert_labels
from training.labels.point_boxes import from_crowns, from_neighbours


def test_a_crowded_tree_gets_a_smaller_box_and_a_lone_one_no_huge_one():
    points = np.array([[0, 0], [2, 0], [0, 2], [20, 0], [24, 0], [20, 4], [500, 500.0]])
    xyxy = from_neighbours(points)
    side = xyxy[:, 2] - xyxy[:, 0]
    assert 2 < side[0] < 3 < 4 < side[3] < 5 < side[6] == 6
    assert (xyxy[:, :2] + xyxy[:, 2:]) / 2 == pytest.approx(points)


def test_a_crown_serves_only_the_point_nearest_its_centre():
    crowns = Detections(np.array([[0, 0, 8, 6.0]]), np.ones(1), np.ones((1, 1)))
    xyxy, matched = from_crowns(np.array([[6, 3], [5, 3], [30, 3.0]]), crowns)
    assert matched.tolist() == [False, True, False]
    assert xyxy[1] == pytest.approx([0.5, 0, 8.5, 6])


def test_sized_boxes_beat_every_fixed_size_on_a_held_out_larch_stand(shared, tmp_path):
    larch = shared / "data/aerial/larch-casebearer"
    files = [file for file in read_folder(larch).files if file.path.name.startswith("B03_")][::8]
    rows = [f"{file.path.name},{x},{y}" for file in files for x, y in file.centres * 640]
    (tmp_path / "points.csv").write_text("\n".join(["image,x,y", *rows]))
    overlap = {}
    for box in "image", "neighbours", "3", "3.5", "4", "4.5":
        convert_labels([tmp_path / "points.csv"], tmp_path / box, images=larch, gsd=0.06, box=box, split="1")
        pairs = zip(files, read_folder(tmp_path / box / "train").files, strict=True)
        overlap[box] = np.hstack(
            [intersection_over_union(a.xyxy, b.xyxy).diagonal() for a, b in pairs]
        ).mean()
    assert overlap.pop("image") > overlap["neighbours"] + 0.05
    assert overlap.pop("neighbours") > max(overlap.values()) + 0.02
