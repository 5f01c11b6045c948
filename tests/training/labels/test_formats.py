import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps
from PIL.ExifTags import IFD

from edge.errors import TreeScoutError
from tests import label_files
from tests.label_files import BOXES, CLASSES, FORMATS, HEIGHT, WIDTH
from training.datasets import read_folder, read_picture, read_splits, with_squares
from training.labels.convert import convert_labels
from treescout.cli import main


def boxes_in(folder):
    return {
        file.path.stem: [
            (folder.class_names[number], *np.rint(box * [WIDTH, HEIGHT, WIDTH, HEIGHT]))
            for number, box in zip(file.classes, file.xyxy, strict=True)
        ]
        for file in folder.files
    }


@pytest.mark.parametrize("write", FORMATS)
def test_every_format_gives_the_same_folder(tmp_path, write):
    arguments = [write(tmp_path / "in"), "--out", tmp_path / "out", "--split", 100, "--gsd", 0.1]
    result = CliRunner().invoke(main, ["labels", *map(str, arguments)])
    assert "3 pictures, 1 Oak, 2 ash" in result.stderr
    folder = read_folder(tmp_path / "out/train")
    assert (boxes_in(folder), folder.class_names, folder.description.gsd_m) == (BOXES, CLASSES, 0.1)
    assert (tmp_path / "out/contact-sheet.png").stat().st_size


def test_classes_are_joined_and_dropped(tmp_path):
    source = label_files.darknet(tmp_path / "in")
    assert convert_labels([source], tmp_path / "a", split="1", rename=["oak=ASH"]).trees == {
        "train": {"ASH": 3}
    }
    assert convert_labels([source], tmp_path / "b", split="1", rename=["ash="]).trees == {"train": {"Oak": 1}}


def test_a_crowd_is_unlabelled_ground(tmp_path):
    path = label_files.coco(tmp_path / "in")
    coco = json.loads(path.read_text())
    coco["annotations"][0]["iscrowd"] = 1
    path.write_text(json.dumps(coco))
    convert_labels([path], tmp_path / "out", split="1")
    convert_labels([tmp_path / "out"], tmp_path / "again", split="1")
    for name in "out", "again":
        file = read_folder(tmp_path / name / "train").files[0]
        ignored = file.ignored((WIDTH, HEIGHT))
        assert (len(file.xyxy), ignored.sum(), ignored[10:50, 20:60].all()) == (1, 1600, True)


def test_points_become_equal_squares_cropped_at_the_edge_and_can_be_resized(tmp_path):
    label_files.pictures(tmp_path)
    (tmp_path / "points.csv").write_text("image,x,y\na.jpg,100,50\na.jpg,5,95\n")
    convert_labels([tmp_path / "points.csv"], tmp_path / "out", box="40px")
    folder = read_folder(tmp_path / "out/train")
    assert boxes_in(folder) == {"a": [("tree", 80, 30, 120, 70), ("tree", 0, 75, 25, 100)]}
    assert boxes_in(with_squares(folder, 8))["a"][1] == ("tree", 1, 91, 9, 99)


def test_sites_are_never_split_and_can_be_held_out(tmp_path):
    source = label_files.darknet(tmp_path / "in")
    (source / "index.csv").write_text("image;Site\na;North\nb;South\nc;north\n")
    for number, options in enumerate([{}, {"val": ["south"]}]):
        assert convert_labels([source], tmp_path / str(number), **options).split_how == "by site"
        splits = read_splits(tmp_path / str(number))
        groups = {split: [file.group for file in folder.files] for split, folder in splits.items()}
        assert groups == {"train": ["North", "North"], "val": ["South"]}


def photo_set(folder, names, tags=lambda number: {}):
    for number, name in enumerate(names):
        picture, rows = (folder / name.format(part) for part in ("images", "labels"))
        for path in picture, rows:
            path.parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif.update(tags(number))
        Image.new("L", (WIDTH, HEIGHT), 8 * number).save(f"{picture}.jpg", exif=exif)
        Path(f"{rows}.txt").write_text("0 0.5 0.5 0.2 0.2")
    return folder


def test_geotagged_photos_that_overlap_are_not_in_two_splits(tmp_path):
    """Out and back along one line, 11 m apart: neighbours on the ground have distant names."""
    steps = [*range(0, 30, 2), *range(29, 0, -2)]

    def tags(number):
        return {IFD.GPSInfo: {1: "N", 2: (60, 0, steps[number] * 0.36), 3: "E", 4: (10, 0, 0)}}

    source = photo_set(tmp_path / "in", [f"{{}}/{number:02}" for number in range(30)], tags)
    assert convert_labels([source], tmp_path / "out", gsd=0.1).split_how == "by spatial block"
    splits = read_splits(tmp_path / "out").values()
    places = [[steps[int(file.path.stem)] for file in folder.files] for folder in splits]
    assert len(places) == 3
    assert all(abs(np.subtract.outer(*pair)).min() > 2 for pair in combinations(places, 2))


@pytest.mark.parametrize("copy", [None, "file", "augmented"])
def test_a_given_split_is_kept_unless_a_picture_is_on_both_sides(tmp_path, copy):
    names = [
        "train/{}/a_jpg.rf.1",
        "train/{}/b",
        f"valid/{{}}/{'a' if copy == 'augmented' else 'c'}_jpg.rf.2",
    ]
    source = photo_set(tmp_path / "in", names)
    if copy == "file":
        shutil.copyfile(source / "train/images/a_jpg.rf.1.jpg", source / "valid/images/c_jpg.rf.2.jpg")
    made = convert_labels([source], tmp_path / "out")
    assert made.split_how.startswith("as the labels came") == (not copy)
    copies = [
        sum(".rf." in file.path.name for file in each.files)
        for each in read_splits(tmp_path / "out").values()
    ]
    assert max(copies) == (2 if copy else 1)


@pytest.mark.parametrize("orientation", [6, 8])
@pytest.mark.parametrize("tool_turns", [False, True])
def test_boxes_stay_on_their_trees_in_a_photo_stored_sideways(tmp_path, orientation, tool_turns):
    photo, exif = Image.new("L", (WIDTH, HEIGHT)), Image.Exif()
    photo.paste(255, (20, 10, 60, 40))
    exif[274] = orientation
    photo.save(tmp_path / "a.jpg", exif=exif, quality=100)
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")) if tool_turns else photo
    left, top, right, bottom = shown.point(lambda value: 255 * (value > 127)).getbbox()
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": shown.width, "height": shown.height}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [left, top, right - left, bottom - top]}],
        "categories": [{"id": 1, "name": "tree"}],
    }
    (tmp_path / "a.json").write_text(json.dumps(coco))
    convert_labels([tmp_path / "a.json"] * 2, tmp_path / "out")
    (file,) = read_folder(tmp_path / "out/train").files
    ((left, top, right, bottom),) = np.rint(file.xyxy * [HEIGHT, WIDTH, HEIGHT, WIDTH]).astype(int)
    assert (read_picture(file.path)[top:bottom, left:right, 0] > 127).sum() == 40 * 30


@pytest.mark.parametrize(
    ("write", "name", "text", "options", "message"),
    [
        ("voc", "Annotations/a.xml", "<annotation>", {}, r"a\.xml: not XML"),
        ("voc", "Annotations/a.xml", "<annotation><object/></annotation>", {}, "has no bndbox/xmin"),
        ("coco", "annotations/instances_val2017.json", '{"annotations": [', {}, "not COCO labels"),
        ("deepforest", "boxes.csv", "image,xmin,ymin,xmax,ymax\nz.jpg,1,1,9,9", {}, r"z\.jpg was not found"),
        ("deepforest", "boxes.csv", "image,xmin,ymin,xmax,ymax\na.jpg,1,1,9,", {}, "line 2: a box needs all"),
        ("deepforest", "boxes.csv", "image,xmin,ymin,xmax,ymax\na.jpg,.1,.1,.4,.4", {}, "fractions"),
        ("deepforest", "boxes.csv", "image,x,y\na.jpg,1,1\na.jpg,90,180", {}, "resized or turned"),
        ("deepforest", "boxes.csv", "image,x,y\na.jpg,1,1", {}, "give --gsd"),
        ("deepforest", "boxes.csv", "lat,lon\n1,1", {}, "give --ortho"),
        ("darknet", "x", "", {"rename": ["elm=oak"]}, "no class elm"),
        ("darknet", "x", "", {"val": ["north"]}, "no site is called north"),
        ("darknet", "x", "", {"tile_px": 1}, "--tile-px: "),
    ],
)
def test_bad_labels_are_named_and_leave_nothing(tmp_path, write, name, text, options, message):
    source = getattr(label_files, write)(tmp_path / "in")
    (tmp_path / "in" / name).write_text(text)
    with pytest.raises(TreeScoutError, match=message):
        convert_labels([source], tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_folder_in_use_is_not_written_to(tmp_path):
    with pytest.raises(TreeScoutError, match="already exists"):
        convert_labels([label_files.darknet(tmp_path / "in")], tmp_path)
