"""Whatever a label file holds, it is read or refused in one line."""

import random
import re

import pytest

from edge.errors import InputError, TreeScoutError
from tests import label_files
from training.labels.options import LabelOptions
from training.labels.reading import read_labels

ODD = [b"", b"-1", b"1e308", b"nan", b"\0", b"\xff", b"..", b"[]", b"null", b'"', b",", b"\n", b"2024-13-45"]


@pytest.mark.parametrize("write", label_files.FORMATS)
def test_labels_with_a_word_changed_are_read_or_refused(tmp_path, write):
    source, chance, refusals = write(tmp_path), random.Random(0), []
    texts = [path for path in sorted(tmp_path.rglob("*.*")) if path.suffix != ".jpg"]
    for _ in range(40):
        path = chance.choice(texts)
        words = re.split(rb"([\w.]+)", whole := path.read_bytes())
        words[chance.randrange(len(words))] = chance.choice(ODD)
        path.write_bytes(b"".join(words))
        try:
            read_labels([source], LabelOptions())
        except TreeScoutError as error:
            refusals.append(str(error))
        path.write_bytes(whole)
    assert refusals
    assert all(str(tmp_path) in each and "\n" not in each for each in refusals)


@pytest.mark.parametrize(
    ("write", "name", "text", "cause"),
    [
        (label_files.ultralytics, "data.yaml", "names: oak", "should list"),
        (label_files.ultralytics, "data.yaml", "names: {1: oak, 2: ash}", "number them from 0"),
        (label_files.ultralytics, "data.yaml", "a: &a [x, x]\nnames: [*a, *a]", "should list"),
        (label_files.ultralytics, "data.yaml", "[" * 600, "not YAML"),
        (label_files.darknet, "dataset.toml", "gsd_m = " + "[" * 5000, "not valid TOML"),
        (label_files.voc, "Annotations/a.xml", '<?xml version="1.0" encoding="gbk"?><a/>', "not XML"),
    ],
    ids=range(6),
)
def test_the_cause_is_named(tmp_path, write, name, text, cause):
    source = write(tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_labels([source], LabelOptions())


def test_names_in_yaml_stay_as_typed(tmp_path):
    source = label_files.roboflow(tmp_path)
    (source / "data.yaml").write_text("names: [no, 01]")
    assert read_labels([source], LabelOptions()).class_names == ["no", "01"]
