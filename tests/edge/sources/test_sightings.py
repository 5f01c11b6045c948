import random
from pathlib import Path

import numpy as np
import pytest

from edge.errors import InputError
from edge.geometry.camera import Camera, Mount, Rig
from edge.settings import Settings
from edge.sources.sightings import read_sightings

LENS = Camera.from_fov(640, 480, 90)
RIG = Rig(Path("camera.toml"), {"": LENS})
BOXES = """frame,time,latitude,longitude,yaw,pitch,left,top,right,bottom,score,label
b,2,50.0002,8,0,-90,10,20,30,40,0.5,Dead
a,1,50.0001,8,0,-90,,,,,,
b,,,,,,50,60,70,80,,healthy
c,3,,,0,-90,1,2,3,4,1,dead
b,2,50.0002,8,0,-90,1,2,3,4,0.25,
"""


@pytest.fixture
def read(tmp_path):
    def read(text, rig=RIG, **options):
        (tmp_path / "sightings.csv").write_text(text, "utf-8")
        return read_sightings(tmp_path / "sightings.csv", rig, Settings(**options))

    return read


def test_rows_are_gathered_into_frames_in_time_order(read):
    file = read(BOXES)
    (first, nothing), (second, seen) = file
    assert (len(file), file.unplaced, file.view, file.labels) == (2, 1, "aerial", ["dead", "healthy"])
    assert (first.name, nothing.xyxy.shape, nothing.votes.shape) == ("a", (0, 4), (0, 2))
    assert (second.pose.latitude, second.pose.roll_deg, second.camera) == (50.0002, 0, LENS)
    assert seen.xyxy[:, 0].tolist() == [10, 50, 1]
    assert (seen.score.tolist(), seen.votes.tolist()) == ([0.5, 1, 0.25], [[1, 0], [0, 1], [0, 0]])


def test_spellings_of_a_label_are_one_label(read):
    text = BOXES.replace("Dead", "De\N{COMBINING ACUTE ACCENT}péri.").replace("dead", "dépéri")
    assert read(text).labels == ["dépéri", "healthy"]


def test_bearings_need_no_camera(read):
    ((shot, seen),) = read("frame,latitude,longitude,bearing,range\n1,50,8,10,\n1,50,8,350,12\n", None)
    assert (shot.camera, seen.xyxy, seen.votes.shape, seen.bearing_deg.tolist()) == (
        None,
        None,
        (2, 0),
        [10, 350],
    )
    assert seen.range_m == pytest.approx([np.nan, 12], nan_ok=True)


def test_each_camera_has_its_own_frames_clock_and_completed_angles(read):
    rig = Rig(RIG.path, {"left": LENS, "right": LENS.model_copy(update={"mount": Mount(clock_offset=0.5)})})
    rows = [f"{n},{camera},{n},50.000{n},8,1,2,3,4" for n in range(3) for camera in rig.cameras]
    header = "frame,camera,time,latitude,longitude,left,top,right,bottom"
    shots = [shot for shot, _ in read("\n".join([header, *rows]), rig, pitch=5, facing=90)]
    assert [shot.camera_name for shot in shots] == ["left", "right"] * 3
    assert [shot.pose.latitude for shot in shots] == pytest.approx(50 + np.arange(6) * 5e-5, abs=1e-9)
    assert {(round(shot.pose.yaw_deg), shot.pose.pitch_deg) for shot in shots} == {(90, 5)}
    assert len({shot.key for shot in shots}) == 6


def test_a_long_shuffled_file_loses_nothing(read):
    rows = [f"{n % 700},{n % 700},50.{n % 700:06},8,{n % 700 / 2}" for n in range(7000)]
    random.Random(0).shuffle(rows)
    file = read("\n".join(["frame,time,latitude,longitude,bearing", *rows]))
    assert [seen.bearing_deg.tolist() for _, seen in file] == [[n / 2] * 10 for n in range(700)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pitch", "tilt", "--pitch"),
        ("frame", "number", "no frame column"),
        ("top", "upper", "no top column"),
        ("10,20,30,40", "10,20,,40", "line 2: a box needs all four edges"),
        ("10,20,30,40", "10,20,5,40", "line 2: a box needs"),
        ("10,20,30,40", "10,20,3000,40", "the camera is 640×480"),
        ("0.25", "25", "line 6: score '25' should be from 0 to 1"),
        ("b,,,,", "b,9,,,", "line 4: frame 'b' has another time"),
    ],
)
def test_bad_tables_are_refused(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(BOXES.replace(old, new))


def test_boxes_need_a_lens(read):
    with pytest.raises(InputError, match="--camera"):
        read(BOXES, None)
