from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge.errors import InputError
from training.datasets import read_folder
from training.detector.data import read_data, read_folds
from training.detector.settings import Settings
from training.tuning.thresholds import read_validation_for


def write(folder, sites):
    """Two images for each site, with a healthy and a dead tree."""
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    (folder / "classes.txt").write_text("healthy\ndead\n")
    groups = ""
    for site in sites:
        for name in f"1{site}", f"2{site}":
            cv2.imwrite(folder / f"images/{name}.png", np.zeros((100, 100, 3), np.uint8))
            (folder / f"labels/{name}.txt").write_text("0 0.3 0.3 0.1 0.1\n1 0.7 0.6 0.3 0.1\n")
            groups += f"{name}.png,{site}\n"
    (folder / "groups.csv").write_text(groups)


@pytest.fixture
def split(tmp_path):
    for part, sites in ("train", "abc"), ("val", "d"), ("test", "e"):
        write(tmp_path / part, sites)
    return tmp_path


def sites(folders):
    return "".join(sorted({file.path.stem[1] for folder in folders for file in folder.files}))


def test_a_split_folder_trains_and_validates_on_its_own_parts(split):
    data = read_data([split], [], Settings())
    assert (sites(data.training), sites(data.validation)) == ("abc", "d")
    assert sites(read_data([split], [split], Settings()).validation) == "d"


def test_a_whole_site_is_held_out_of_a_plain_folder(split):
    data = read_data([split / "train"], [], Settings())
    assert (sites(data.training), sites(data.validation)) == ("ab", "c")


def test_each_site_validates_in_one_fold_and_the_test_part_in_none(split):
    folds = read_folds([split], Settings(), 4)
    assert [sites(fold.validation) for fold in folds] == list("abcd")
    assert [sites(fold.training) for fold in folds] == ["bcd", "acd", "abd", "abc"]
    with pytest.raises(InputError, match="too few for 5 folds"):
        read_folds([split], Settings(), 5)


def test_a_sub_area_with_no_validation_images_holds_out_its_own(split):
    data = read_data([split], [], Settings(include="B"))
    assert [file.path.stem for file in data.training[0].files + data.validation[0].files] == ["1b", "2b"]
    with pytest.raises(InputError, match="fits --include z"):
        read_data([split], [], Settings(include="z"))


def test_one_class_alone_in_squares_of_a_given_size(split):
    data = read_data([split], [], Settings(only_class="dead", box_m=2, image_gsd_m=0.1))
    assert data.class_names == ["dead"]
    for folder in data.training + data.validation:
        np.testing.assert_allclose(folder.files[0].xyxy, [[0.6, 0.5, 0.8, 0.7]], atol=1e-6)
    with pytest.raises(InputError, match="has no class oak, only healthy, dead"):
        read_data([split], [], Settings(only_class="oak"))


def test_neither_training_nor_test_images_may_validate(split):
    for part, cause in ("train", "is trained on"), ("test", "is the test part"):
        with pytest.raises(InputError, match=cause):
            read_data([split], [split / part], Settings())


def test_a_validation_folder_that_is_named_is_used_whole(split):
    assert sites(read_data([split], [split / "val"], Settings(include="b")).validation) == "d"


def test_a_corrected_class_changes_the_fingerprint(split):
    before = read_data([split], [], Settings()).fingerprint
    assert read_data([split], [], Settings()).fingerprint == before
    (split / "train/labels/1a.txt").write_text("1 0.3 0.3 0.1 0.1\n1 0.7 0.6 0.3 0.1\n")
    assert read_data([split], [], Settings()).fingerprint != before


def test_a_model_of_one_class_is_tuned_on_that_class(split):
    subject = SimpleNamespace(class_names=["Dead"])
    assert len(read_validation_for(subject, [split], Settings())[0].files[0].xyxy) == 1


@pytest.mark.parametrize(
    "text",
    [
        "image,group\n1a.png,Ö\n2a.png,Ö\n1b.png,b\n",
        "1a.png;Ö;\r\n\r\n2A.PNG; Ö\r\n1b.png;b",
        "Our sites\nSite\tFile\tNote\nÖ\timages\\1a.png\twet\nÖ\t2a.png\nb\t1b.png\t\n",
    ],
)
def test_groups_are_read_as_people_save_them(tmp_path, text):
    write(tmp_path, "ab")
    (tmp_path / "groups.csv").write_bytes(text.encode("cp1252"))
    assert [file.group for file in read_folder(tmp_path).files] == ["Ö", "b", "Ö", ""]


@pytest.mark.parametrize(
    ("text", "cause"), [("1a.png a\n1b.png b", "no row has"), ("1a.png,a\n1a.png,b", "two groups")]
)
def test_groups_that_cannot_be_used_are_refused(tmp_path, text, cause):
    write(tmp_path, "ab")
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_folder(tmp_path)
