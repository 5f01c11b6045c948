import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.spatial import KDTree

import treescout
from edge.errors import InputError
from edge.geometry.geodesy import positions_at
from tests import label_files
from tests.label_files import FORMATS
from training.evaluation.against_inventory import _most_pairs
from training.evaluation.scoring import evaluate
from treescout.cli import main

DETECTIONS = """image_path,xmin,ymin,xmax,ymax,label,score,health
a.jpg,20,10,60,50,oak,0.9,healthy
a.jpg,100,40,180,100,oak,0.8,dead
c.jpg,0,0,9,9,ash,0.7,dead
unlabelled.jpg,0,0,9,9,ash,0.7,dead
"""


@pytest.fixture
def detections(tmp_path):
    (tmp_path / "detections.csv").write_text(DETECTIONS)
    return tmp_path / "detections.csv"


@pytest.mark.parametrize("write", FORMATS)
def test_a_table_scores_the_same_against_every_format(tmp_path, detections, write):
    scores = evaluate(detections, write(tmp_path / "in"))
    counts = {name: (each.right, each.boxes, each.trees) for name, each in scores.classes.items()}
    assert counts == {"Oak": (1, 2, 1), "ash": (0, 1, 2)}
    assert (scores.any_class.right, scores.mean["ap50"]) == (2, 0.5)
    assert scores.confusion == [[1, 0, 0], [1, 0, 1], [0, 1, 0]]
    assert "unlabelled.jpg" in scores.notes[-1]


def test_labels_that_are_grades_are_scored_against_the_health_column(tmp_path, detections):
    (tmp_path / "truth.csv").write_text(
        "image,xmin,ymin,xmax,ymax,label\na,20,10,60,50,Alive\na,100,40,180,100,Dead"
    )
    scores = evaluate(detections, tmp_path / "truth.csv", rename=["alive=healthy"])
    assert {name: each.f1 for name, each in scores.classes.items()} == {"healthy": 1, "Dead": 1}


def test_the_command_prints_tables_and_plots_without_torch(tmp_path, detections):
    script = "import sys; sys.modules['torch'] = None; from treescout.cli import main; main()"
    arguments = [
        detections,
        label_files.voc(tmp_path / "in"),
        "--threshold",
        "0.75",
        "--out",
        tmp_path / "out",
    ]
    printed = subprocess.check_output([sys.executable, "-c", script, "evaluate", *arguments], text=True)
    assert "any class 3 2 1.000 0.667 0.800" in " ".join(printed.split())
    assert json.loads((tmp_path / "out/scores.json").read_text())["any_class"]["f1"] == 0.8
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {"precision-recall", "f1", "confusion"}


def test_a_table_of_other_pictures_is_refused(tmp_path, detections):
    detections.write_text("image_path,xmin,ymin,xmax,ymax\nz.jpg,1,1,5,5")
    with pytest.raises(InputError, match=r"such as z\.jpg, are not the labels'"):
        evaluate(detections, label_files.voc(tmp_path / "in"))


def test_a_table_whose_labels_are_ids_is_refused(tmp_path, detections):
    detections.write_text(DETECTIONS + "".join(f"a.jpg,1,1,5,5,{number},1,dead\n" for number in range(500)))
    with pytest.raises(InputError, match="has 502 classes"):
        evaluate(detections, label_files.voc(tmp_path / "in"))


def test_boxes_of_a_training_picture_are_not_credited_to_its_namesake(tmp_path, detections):
    for split in "train", "test":
        label_files.pictures(tmp_path / f"in/{split}/images")
        label_files.yolo_rows(tmp_path / f"in/{split}/labels")
    (tmp_path / "in/classes.txt").write_text("Oak\nash")
    rows = [f"{split}/images/a.jpg,20,10,60,50" for split in ("train", "test")]
    detections.write_text("\n".join(["image_path,xmin,ymin,xmax,ymax", *rows]))
    figures = evaluate(detections, tmp_path / "in").any_class
    assert (figures.right, figures.boxes, figures.trees) == (1, 1, 3)


def test_deepforest_scores_as_published_on_neon(shared):
    neon = shared / "data/aerial/neon-tree-benchmark-subset"
    figures = evaluate(neon / "deepforest_predictions.csv", neon / "annotations.csv", iou=0.4).any_class
    assert (figures.precision, figures.recall) == pytest.approx((0.664, 0.732), abs=0.002)


def test_a_model_scores_as_its_own_detections_do(shared, tmp_path):
    extra = shared / "data/aerial/neon-tree-benchmark-subset/extra"
    treescout.detect(extra, model="aerial", gsd=0.1, out=tmp_path / "found.csv")
    model = evaluate("aerial", extra / "annotations.csv", gsd=0.1).any_class
    table = evaluate(tmp_path / "found.csv", extra / "annotations.csv").any_class
    assert model.f1 > 0.3
    assert (model.right, model.boxes) == pytest.approx((table.right, table.boxes), abs=2)


def test_every_tree_of_a_closed_stand_finds_a_pair():
    grid = np.indices((100, 100)).reshape(2, -1).T * 6.0
    logged = np.random.default_rng(0).permutation(grid) + np.random.default_rng(1).uniform(-2, 2, grid.shape)
    near = KDTree(logged).sparse_distance_matrix(KDTree(grid), 10, output_type="ndarray")
    assert _most_pairs(near["i"], near["j"]) == len(grid)
    assert _most_pairs(np.array([0, 0, 1, 2]), np.array([0, 1, 0, 0])) == 2


def test_a_log_gives_the_distance_table(shared, tmp_path):
    ortho = shared / "data/aerial/orthomosaics/australia_woodland_1p8cm.tif"
    treescout.run(ortho, tmp_path / "log.db")
    logged = treescout.read_trees(tmp_path / "log.db")
    tree = max(logged, key=lambda tree: tree.crown_m)
    field = positions_at((tree.latitude, tree.longitude), np.array([[1.5, 0], [0, 5000]]))
    rows = [f"{latitude};{longitude};Dead" for latitude, longitude in field]
    (tmp_path / "field.csv").write_text("\n".join(["Lat;Lon;Condition", *rows]))
    scores = evaluate(tmp_path / "log.db", tmp_path / "field.csv")
    assert [(row.pairs, row.recall) for row in scores.table[:2]] == [(0, 0), (1, 1)]
    assert [row.near for row in scores.table[:2]] == [0, 1 / len(logged)]
    assert (scores.median_error_m, scores.health["dead"][tree.health]) == (pytest.approx(1.5, abs=0.01), 1)
    arguments = [tmp_path / "log.db", tmp_path / "field.csv", "--ground", "all", "--out", tmp_path / "out"]
    assert "2 in the field" in CliRunner().invoke(main, ["evaluate", *map(str, arguments)]).stdout
    points = {"type": "MultiPoint", "coordinates": [[each.longitude, each.latitude] for each in logged]}
    (tmp_path / "field.geojson").write_text(json.dumps(points))
    assert evaluate(tmp_path / "log.db", tmp_path / "field.geojson").table[0].pairs == len(logged)
    assert evaluate("aerial", ortho.with_suffix(".shp"), iou=0).any_class.recall == 1
