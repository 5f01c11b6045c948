import cv2
import numpy as np
import pytest

from edge.errors import InputError
from training.health.examples import Crops, find_examples, hold_out, name_labels, read_crops


def folders_of(source, counts):
    for name, count in counts.items():
        (source / name).mkdir()
        for number in range(count):
            cv2.imwrite(source / name / f"{number:02}.png", np.full((300, 150, 3), number, np.uint8))
    return find_examples([source])


def crops_of(source, counts):
    folders = folders_of(source, counts)
    return read_crops(folders, name_labels(folders, {}), 64, 1)


def test_classes_run_from_healthy_to_dead_and_those_named_for_grades_need_no_mapping(tmp_path):
    folders = folders_of(tmp_path, {"Dead": 0, "healthy": 0, "red": 0, "red+Dead": 0, ".cache": 0})
    labels = [(label.name, label.health) for label in name_labels(folders, {"red": "damaged"})]
    assert labels == [("healthy", "healthy"), ("red", "damaged"), ("Dead", "dead")]


def test_a_partial_label_keeps_each_of_its_classes(tmp_path):
    crops = crops_of(tmp_path, {"damaged": 1, "damaged+dead": 1, "dead": 1, "healthy": 1})
    assert crops.candidates.tolist() == [[0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 0]]
    assert crops.pixels.shape == (4, 64, 64, 3)


def test_folders_are_drawn_as_the_root_of_their_size_times_their_repeat(tmp_path):
    crops = crops_of(tmp_path, {"dead": 1, "healthy": 9})
    assert crops.chances(np.array([1, 1]))[0] == pytest.approx(1 / 4)
    assert crops.chances(np.array([3, 1]))[0] == pytest.approx(1 / 2)


def test_the_last_crops_are_held_out_but_never_a_folders_only_one(tmp_path):
    crops = crops_of(tmp_path, {"damaged": 1, "dead": 2, "healthy": 20})
    training, validation = crops[~hold_out(crops)], crops[hold_out(crops)]
    assert np.bincount(training.folder).tolist() == [1, 1, 17]
    assert [crop.max() for crop in validation.pixels] == [1, 17, 18, 19]


def test_a_large_folder_gives_runs_from_all_its_parts():
    held = hold_out(Crops(np.zeros(5001), np.zeros(5001), np.zeros(5001, int)))[1:].reshape(10, 500)
    assert held[:, -20:].all()
    assert not held[:, :-20].any()


def test_a_class_is_one_however_each_folder_spells_it(tmp_path):
    folders = []
    for site, names in ("a", ["Red crown", "dead"]), ("b", ["red_crown", "Dead"]):
        (tmp_path / site).mkdir()
        folders += folders_of(tmp_path / site, dict.fromkeys(names, 1))
    labels = name_labels(folders, {"red-crown": "damaged"})
    assert [label.name for label in labels] == ["Red crown", "dead"]
    assert read_crops(folders, labels, 8, 1).candidates.argmax(1).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({}, "needs a sub-folder for each class"),
        ({"train": 1, "test": 1}, "holds splits, not classes"),
        ({"healthy": 1, "healthy+dead": 1}, "needs two classes"),
        ({"healthy": 1, "dead": 0}, "dead: holds no images"),
        ({"healthy": 1, "sick": 1}, "sick: this class has no grade: give --grade sick="),
        ({"healthy": 1, "dead": 1, "dead+sick": 1}, "class 'sick' has no training folder"),
    ],
)
def test_unusable_folders_are_refused_with_the_cause(tmp_path, counts, cause):
    with pytest.raises(InputError, match=cause):
        crops_of(tmp_path, counts)
