import cv2
import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely
from pyproj import Transformer
from rasterio.transform import Affine

from edge.errors import InputError, TreeScoutError
from edge.geometry.geodesy import positions_at
from tests.mosaics import NORTH, UTM, WEST, on_map, write_mosaic
from training.datasets import read_picture, read_splits
from training.labels.convert import convert_labels
from training.labels.options import LabelOptions
from training.labels.reading import read_labels

SIDE_PX, RADIUS_PX = 600, 10
STEMS = np.indices((7, 7)).reshape(2, -1).T * 80 + 55


def orchard(stems=STEMS):
    """White crowns on a ground whose colour says where it is."""
    y, x = np.indices((SIDE_PX, SIDE_PX)) // 3
    image = np.dstack([x, y, np.full_like(x, 60)]).astype(np.uint8)
    for stem in np.rint(stems).astype(int).tolist():
        cv2.circle(image, stem, RADIUS_PX, (240, 240, 240), -1)
    return image


@pytest.fixture
def ortho(tmp_path):
    return write_mosaic(tmp_path / "ortho.tif", orchard())


def layer(path, shapes, crs):
    placed = shapely.transform(np.array(shapes), lambda pixels: on_map(pixels, crs=crs))
    labels = [np.full(len(placed), "pine", object)]
    pyogrio.raw.write(
        path, shapely.to_wkb(placed), labels, ["Class"], geometry_type=placed[0].geom_type, crs=crs
    )
    return path


def sheet(path, rows):
    if path.suffix == ".csv":
        path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    else:
        book = openpyxl.Workbook()
        for row in [["Survey of 2019"], [], *rows]:
            book.active.append(list(row))
        book.save(path)
    return path


def files_in(out):
    return [file for folder in read_splits(out).values() for file in folder.files]


def assert_boxes_are_on_crowns(out, count):
    sides = []
    for file in files_in(out):
        image = read_picture(file.path)
        for left, top, right, bottom in np.rint(file.xyxy * (image.shape[1::-1] * 2)).astype(int):
            assert (image[top:bottom, left:right, 2] > 150).mean() > 0.68  # a disc fills 0.785 of its box

        sides += np.rint((file.xyxy[:, 2] - file.xyxy[:, 0]) * image.shape[1]).tolist()
    assert len(sides) == count
    return sides


@pytest.mark.parametrize(
    ("name", "crs", "kind"),
    [
        ("a.gpkg", "EPSG:3857", "polygons"),
        ("a.shp", "EPSG:3006", "boxes"),
        ("a.geojson", "EPSG:4326", "points"),
        ("a.gpkg", UTM, "multipoint"),
        ("a.csv", "EPSG:4326", "table"),
        ("a.xlsx", UTM, "table"),
    ],
)
def test_labels_in_any_file_and_crs_land_on_their_crowns(tmp_path, ortho, name, crs, kind):
    points = shapely.points(STEMS)
    if kind == "table":
        source = sheet(
            tmp_path / name,
            [("POINT_X", "POINT_Y") if crs == UTM else ("lon", "lat"), *on_map(STEMS, crs=crs)],
        )
    else:
        discs = shapely.buffer(points, RADIUS_PX)
        shapes = {"polygons": discs, "boxes": shapely.envelope(discs), "points": points}
        source = layer(tmp_path / name, shapes.get(kind, [shapely.multipoints(STEMS)]), crs)
    made = convert_labels([source], tmp_path / "out", ortho=[ortho], box="2", tile_px=256)
    assert made.gsd_m == pytest.approx(0.1, rel=0.01)
    assert np.median(assert_boxes_are_on_crowns(tmp_path / "out", len(STEMS))) == 2 * RADIUS_PX
    assert list(made.trees) == ["train", "val", "test"]


def test_tiles_are_resampled_to_the_scale_asked_for(tmp_path, ortho):
    source = layer(tmp_path / "a.gpkg", shapely.points(STEMS), UTM)
    convert_labels([source], tmp_path / "out", ortho=[ortho], box="50px", tile_gsd=0.04)
    assert np.median(assert_boxes_are_on_crowns(tmp_path / "out", len(STEMS))) == 50


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_tiles_never_share_ground_between_splits(tmp_path, ortho, seed):
    source = layer(tmp_path / "a.gpkg", shapely.points(STEMS), UTM)
    options = {"box": "2", "tile_px": 96, "overlap": 0.5, "ground": "all", "seed": seed}
    convert_labels([source], tmp_path / "out", ortho=[ortho], **options)
    seen = np.zeros((3, SIDE_PX, SIDE_PX), int)
    for own, folder in zip(seen, read_splits(tmp_path / "out").values(), strict=True):
        for file in folder.files:
            left, top = map(int, file.path.stem.split("_")[1:])
            image = read_picture(file.path)
            assert np.median(abs(image.astype(int) - orchard()[top:, left:][:96, :96])) < 2
            own[top : top + 96, left : left + 96] += 1
    assert seen.max() > 1
    assert ((seen > 0).sum(0) == 1).all()


def test_two_mosaics_of_one_ground_stay_in_one_split(tmp_path, ortho):
    again = write_mosaic(tmp_path / "again.tif", orchard())
    apart = write_mosaic(
        tmp_path / "apart.tif", orchard(), transform=Affine(0.1, 0, WEST + 60, 0, -0.1, NORTH)
    )
    source = layer(tmp_path / "a.gpkg", shapely.points(np.r_[STEMS, STEMS + np.array([600, 0])]), UTM)
    convert_labels([source], tmp_path / "out", ortho=[ortho, again, apart], box="2")
    splits = read_splits(tmp_path / "out")
    names = {split: [file.path.name[:5] for file in folder.files] for split, folder in splits.items()}
    assert names == {"train": ["again", "ortho"], "val": ["apart"]}


def test_ground_away_from_the_labels_is_not_learnt_as_empty(tmp_path, ortho):
    source = layer(tmp_path / "a.gpkg", shapely.points(STEMS[(STEMS < 250).all(1)]), UTM)
    area = layer(tmp_path / "area.gpkg", [shapely.box(0, 0, 180, 250)], "EPSG:4326")
    choices = {"near": {}, "crowns": {"ground": "crowns"}, "all": {"ground": "all"}, "area": {"area": area}}
    labelled_px = {}
    for name, options in choices.items():
        convert_labels([source], tmp_path / name, ortho=[ortho], box="2", **options)
        (file,) = files_in(tmp_path / name)
        size = read_picture(file.path).shape[1::-1]
        labelled_px[name] = np.prod(size) - np.sum(file.ignored(size) if file.ignore_path else 0)
    assert labelled_px == pytest.approx(
        {"near": 190**2, "crowns": 9 * 30**2, "all": 600**2, "area": 180 * 250}, 0.02
    )


@pytest.mark.parametrize("form", ["one sheet", "gons, magnetic, with a plot file"])
def test_a_field_sheet_places_grades_and_masks_its_plot(tmp_path, form):
    centre = on_map([[300, 300]], crs="EPSG:4326")[0]
    east_north = np.array([[0, 5], [6, 0], [0, -7], [-4, 0], [3, 3]])
    x, y = Transformer.from_crs("EPSG:4326", UTM).transform(*positions_at(centre[::-1], east_north).T)
    ortho = write_mosaic(tmp_path / "ortho.tif", orchard(np.column_stack([x - WEST, NORTH - y]) * 10))
    trees = [
        (5, 0, "spruce", 0),
        (6, 90, "spruce", 2.5),
        (7, 180, "Spruce", 5),
        (4, 270, "birch", ""),
        (4.24, 45, "spruce", ""),
    ]
    if form == "one sheet":
        header = (
            "Plot",
            "Plot longitude",
            "Plot latitude",
            "Radius",
            "Distance (m)",
            "Azimuth",
            "Species",
            "Colour",
        )
        rows, options = (
            [header, ("P1", *centre, 10, *trees[0]), *(("",) * 4 + tree for tree in trees[1:])],
            {},
        )
    else:
        header = "plot", "dist_cm", "azimuth (gon)", "species", "crown color"
        rows = [header, *(("p1", 100 * far, (angle - 9) % 360 / 0.9, *rest) for far, angle, *rest in trees)]
        plots = sheet(tmp_path / "plots.csv", [("plot", "x", "y"), ("P1", WEST + 30, NORTH - 30)])
        options = {"plots": plots, "plot_radius": 10, "declination": 9}
    source = sheet(tmp_path / "sheet.xlsx", rows)
    made = convert_labels([source], tmp_path / "out", ortho=[ortho], box="2", black=True, **options)
    assert made.trees == {"train": {"damaged": 1, "dead": 1, "healthy": 1}}
    assert_boxes_are_on_crowns(tmp_path / "out", 3)
    (file,) = files_in(tmp_path / "out")
    image = read_picture(file.path)
    ignored, middle = file.ignored(image.shape[1::-1]), len(image) // 2
    assert (~ignored).sum() == pytest.approx(np.pi * 100**2 - 20**2, rel=0.01)
    assert not ignored[middle, middle - 40]  # the birch is background
    assert ignored[middle - 30, middle + 30]  # the spruce that was not scored is not
    assert image[:20, :20].max() < 3


def test_overlapping_chips_are_split_with_a_gap(tmp_path):
    for part in "images", "labels":
        (tmp_path / "in" / part).mkdir(parents=True)
    for left in range(0, 540, 20):
        place = Affine(0.1, 0, WEST + left / 10, 0, -0.1, NORTH)
        write_mosaic(tmp_path / f"in/images/{left}.tif", orchard()[:64, left : left + 64], transform=place)
        (tmp_path / f"in/labels/{left}.txt").write_text("0 0.5 0.5 0.2 0.2")
    made = convert_labels([tmp_path / "in"], tmp_path / "out")
    seen = np.zeros((3, SIDE_PX), bool)
    for own, folder in zip(seen, read_splits(tmp_path / "out").values(), strict=True):
        for file in folder.files:
            own[int(file.path.stem) :][:64] = True
    assert seen.sum(0).max() == 1
    assert made.pictures == {"train": 13, "val": 4, "test": 4}
    assert made.notes == ["Pictures left out, as they overlap those of another split: 6"]


def test_a_held_out_site_leaves_no_tree_in_training(tmp_path, ortho):
    sites = np.where(STEMS[:, 0] > 330, "east", "west")
    rows = [(*place, site, site) for place, site in zip(on_map(STEMS), sites, strict=True)]
    source = sheet(tmp_path / "a.csv", [("x", "y", "stand", "label"), *rows])
    options = {"ortho": [ortho], "box": "2", "val": ["east"]}
    made = convert_labels([source], tmp_path / "out", tile_px=256, block_m=22, **options)
    assert made.trees == {"train": {"east": 0, "west": 28}, "val": {"east": 14, "west": 0}}
    assert "count as unlabelled ground: 7" in " ".join(made.notes)
    with pytest.raises(TreeScoutError, match="give a smaller --block-m"):
        convert_labels([source], tmp_path / "one", **options)
    with pytest.raises(TreeScoutError, match="share ground"):
        convert_labels([source], tmp_path / "both", tile_px=256, test=["East"], **options)


def stems_m(tmp_path, ortho, text, **options):
    """East and south of the mosaic's corner. Its grid is turned 1.4° from north."""
    (tmp_path / "a.csv").write_text(text.format(a=f"{WEST + 20},{NORTH - 20}", b=f"{WEST + 40},{NORTH - 40}"))
    (scene,) = read_labels([tmp_path / "a.csv"], LabelOptions(ortho=[ortho], **options)).scenes
    return scene.trees.point / 10


@pytest.mark.parametrize(
    ("headings", "east", "south"),
    [
        ("Distance from centre (m),Azimuth_degrees", "5,90", "4,180"),
        ("DistFt,AzimuthGon", "16.4,100", "13.1,200"),
        ('"Horizontal distance, cm",Compass bearing', "500,90", "400,180"),
        ("distance_feet,azimuth (rad)", "16.4,1.571", "13.1,3.142"),
    ],
)
def test_a_field_sheet_may_word_its_headings_and_units_freely(tmp_path, ortho, headings, east, south):
    text = f"x,y,{headings}\n{{a}},{east}\n{{a}},{south}"
    assert stems_m(tmp_path, ortho, text) == pytest.approx(np.array([[25, 20], [20, 24]]), abs=0.15)


@pytest.mark.parametrize("sites", [("A", "B"), ("", "")])
def test_plots_with_the_same_number_keep_their_own_centres(tmp_path, ortho, sites):
    text = "site,plot,x,y,distance,azimuth\n%s,1,{a},5,90\n,,,,4,180\n%s,1,{b},5,90\n,,,,4,180" % sites  # noqa: UP031
    expected = np.array([[25, 20], [20, 24], [45, 40], [40, 44]])
    assert stems_m(tmp_path, ortho, text) == pytest.approx(expected, abs=0.15)


def test_a_plot_file_is_joined_by_site_and_plot(tmp_path, ortho):
    rows = [("site", "plot", "x", "y"), ("A", 1, WEST + 20, NORTH - 20), ("B", 1, WEST + 40, NORTH - 40)]
    plots = sheet(tmp_path / "plots.csv", rows)
    placed = stems_m(tmp_path, ortho, "site,plot,distance,azimuth\nB,1,5,90\nA,1,0,", plots=plots)
    assert placed == pytest.approx(np.array([[45, 40], [20, 20]]), abs=0.15)
    with pytest.raises(InputError, match="line 3: plot '1' has two centres"):
        stems_m(tmp_path, ortho, "plot,distance,azimuth\n1,5,90", plots=plots)


def test_trees_that_are_placed_already_are_not_moved_again(tmp_path, ortho):
    placed = stems_m(tmp_path, ortho, "plot,x,y,distance,azimuth\n1,{a},14,315\n1,{b},14,135")
    assert placed == pytest.approx(np.array([[20, 20], [40, 40]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,etäisyys,suunta" + "\n{a},5,90" * 4, "needs columns named distance and azimuth"),
        ("x,y,radius,distance,azimuth\n{a},10,55,90", "55 m is far outside the plot"),
        ("x,y,distance,azimuth\n{a},5,390", "line 2: azimuth '390' is too large"),
    ],
)
def test_a_field_sheet_that_would_misplace_its_trees_is_refused(tmp_path, ortho, text, message):
    with pytest.raises(InputError, match=message):
        stems_m(tmp_path, ortho, text)


def test_only_spruces_are_graded_even_if_other_trees_were_scored(tmp_path, ortho):
    text = "x,y,distance,azimuth,species,colour\n{a},0,0,Picea abies,0\n{a},5,90,Scots pine,0"
    assert stems_m(tmp_path, ortho, text) == pytest.approx(np.array([[20, 20]]), abs=0.01)


def test_pixel_labels_need_no_coordinate_system(tmp_path):
    write_mosaic(tmp_path / "chip.tif", orchard(), crs=None)
    source = sheet(
        tmp_path / "a.csv", [("image", "xmin", "ymin", "xmax", "ymax"), ("chip.tif", 45, 45, 65, 65)]
    )
    convert_labels([source], tmp_path / "out")
    assert_boxes_are_on_crowns(tmp_path / "out", 1)


def test_labels_that_miss_the_mosaic_are_refused(tmp_path, ortho):
    source = sheet(tmp_path / "a.csv", [("x", "y"), *on_map(STEMS)[:, ::-1]])
    with pytest.raises(InputError, match=r"a\.csv: none of its 49 rows lies on ortho\.tif"):
        convert_labels([source], tmp_path / "out", ortho=[ortho])
