import json
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely

from edge.errors import InputError
from edge.files.gis import read_area, read_features

RING = [[8, 49], [9, 49], [9, 50], [8, 49]]


def area(tmp_path, *rings):
    shapes = [ring and {"type": "Polygon", "coordinates": [ring]} for ring in rings]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return read_area(tmp_path / "a.geojson")


def test_a_row_with_no_outline_is_passed_over(tmp_path):
    assert area(tmp_path, RING, None).area == 0.5


def test_a_broken_outline_does_not_shrink_the_area_unnoticed(tmp_path):
    with pytest.raises(InputError, match="must end where it began"):
        area(tmp_path, RING, [[1, 1], [2, 1], [2, 2], [1, 2]])


@pytest.mark.parametrize("name", ["a.geojson", "a.zip"])
@pytest.mark.parametrize(
    ("fault", "mend"),
    [
        ({"type": "Feture"}, 'should be "Feature"'),
        ({"type": "feature"}, 'should be "Feature"'),
        ({"geometry": {"type": "Pont", "coordinates": [8, 49]}}, 'should be such as "Point"'),
    ],
)
def test_a_misspelt_feature_is_named_and_not_passed_over(tmp_path, name, fault, mend):
    tree = {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [8, 49]}}
    features = [tree | {"geometry": None}, tree | fault, tree]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.geojson", "Trees/a.geojson")
    with pytest.raises(InputError, match=f"feature 2 cannot be read: .*{mend}"):
        read_features(tmp_path / name)


def test_a_geopackages_key_is_a_field_if_it_has_a_name_of_its_own(tmp_path):
    path, points = tmp_path / "a.gpkg", shapely.to_wkb(shapely.points([[8, 49], [9, 49]]))
    options = {"geometry_type": "Point", "crs": "EPSG:4326", "layer_options": {"FID": "asset_id"}}
    pyogrio.raw.write(path, points, [np.array([70, 90])], ["asset_id"], **options)
    assert read_features(path).fields["asset_id"].tolist() == [70, 90]


@pytest.mark.parametrize("folder", ["", "Trees/", "My trees/2026/"])
def test_a_zipped_shapefile_is_found_in_its_folder(tmp_path, folder):
    points = shapely.to_wkb(shapely.points([[8, 49], [9, 49]]))
    pyogrio.raw.write(tmp_path / "trees.shp", points, [], [], geometry_type="Point", crs="EPSG:4326")
    with zipfile.ZipFile(tmp_path / "a (1).ZIP", "w") as archive:
        for part in tmp_path.glob("trees.*"):
            archive.write(part, folder + part.name)
        archive.writestr(f"__MACOSX/{folder}._trees.shp", "")
    assert len(read_features(tmp_path / "a (1).ZIP").shapes) == 2
    with zipfile.ZipFile(tmp_path / "a (1).ZIP", "a") as archive:
        for part in tmp_path.glob("trees.*"):
            archive.write(part, f"Old/stumps{part.suffix}")
    with pytest.raises(InputError, match="trees, stumps: name one"):
        read_features(tmp_path / "a (1).ZIP")
    assert read_features(tmp_path / "a (1).ZIP", "Stumps").crs.to_epsg() == 4326
