import re
from pathlib import Path

import PIL.Image
import pytest
from click.testing import CliRunner

import treescout
from treescout.cli import main
from treescout.demo.trial import fresh_log, fresh_picture


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "name"), [([], "demo-flight"), (["drive", "--log", "avenue.db"], "avenue")]
)
def test_the_bundled_models_find_most_of_the_known_trees(arguments, name):
    result = CliRunner().invoke(main, ["demo", *arguments], catch_exceptions=False)
    assert "synthetic" in result.stderr
    found, known, false = map(int, re.match(r"Found (\d+) of (\d+) .*; (\d+) false", result.stdout).groups())
    assert found >= 0.8 * known
    assert false <= 0.15 * known
    assert len(treescout.read_trees(f"{name}.db")) == found + false
    assert sorted(path.name for path in Path().iterdir()) == [f"{name}.db", f"{name}.png"]
    with PIL.Image.open(f"{name}.png") as picture:
        picture.verify()


def test_an_existing_log_is_refused_and_left_as_it_was():
    Path("survey.db").write_text("real")
    result = CliRunner().invoke(main, ["demo", "--log", "survey.db"])
    assert result.exit_code == 1
    assert "survey.db: already exists" in result.stderr
    assert Path("survey.db").read_text() == "real"


def test_default_names_step_past_earlier_files():
    for name in ("demo-flight.db", "demo-flight-2.png", "mine.png"):
        Path(name).touch()
    assert fresh_log("flight", None) == Path("demo-flight-3.db")
    assert fresh_picture(Path("demo-flight-3.db")) == Path("demo-flight-3.png")
    assert fresh_picture(Path("mine.db")) == Path("mine-2.png")
