import json
import shutil

import pytest
import shapely

import treescout
from edge.errors import InputError
from edge.log.database import reading
from edge.log.lost_frames import read_losses
from office.coverage import read_coverage


def area_file(path, outline):
    path.write_text(json.dumps(outline.__geo_interface__))
    return path


def ids(log):
    return {tree.tree_id for tree in treescout.read_trees(log)}


def test_a_flight_logs_the_same_trees_inside_its_area_and_none_outside(flown, tmp_path):
    whole = treescout.read_trees(flown / "whole.db")
    longitudes, latitude = sorted(tree.longitude for tree in whole), whole[0].latitude
    west = shapely.box(longitudes[0] - 1e-3, latitude - 1e-2, sum(longitudes[9:11]) / 2, latitude + 1e-2)
    area, log = area_file(tmp_path / "west.geojson", west), tmp_path / "west.db"
    treescout.run(flown / "photos", log, area=area)
    inside = {tree.tree_id for tree in whole if west.contains(shapely.Point(tree.longitude, tree.latitude))}
    assert (ids(log), len(inside)) == (inside, 10)
    area.unlink()
    treescout.locate(log)
    assert ids(log) == inside
    with reading(log) as database, reading(flown / "whole.db") as unlimited:
        assert read_losses(database) == read_losses(unlimited)
        assert read_coverage(database).hectares == pytest.approx(
            read_coverage(unlimited).within(west).hectares
        )


def test_a_flight_that_is_far_from_the_area_is_refused(flown, tmp_path):
    area = area_file(tmp_path / "far.geojson", shapely.box(100, 5, 101, 6))
    with pytest.raises(InputError, match=r"lies outside --area: .* far\.geojson"):
        treescout.run(flown / "photos", tmp_path / "a.db", area=area)
    assert not (tmp_path / "a.db").exists()


def test_an_area_takes_away_no_tree_that_another_survey_logged(flown, tmp_path):
    log, photos = tmp_path / "whole.db", tmp_path / "photos"
    shutil.copytree(flown, tmp_path, dirs_exist_ok=True)
    for photo in photos.iterdir():  # so that they count as another flight
        photo.write_bytes(photo.read_bytes() + b"\0")
    before, tree = ids(log), treescout.read_trees(log)[0]
    area = area_file(tmp_path / "a.geojson", shapely.Point(tree.longitude, tree.latitude).buffer(1e-4))
    assert treescout.run(photos, log, area=area).frames_used
    assert ids(log) >= before
