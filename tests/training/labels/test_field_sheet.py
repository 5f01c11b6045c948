from pathlib import Path

import pytest

from edge.errors import InputError
from edge.files.tables import Table
from training.labels.field_sheet import SYMPTOMS, symptom_grades


def table(*rows):
    columns = {name: place for place, name in enumerate(SYMPTOMS)}
    return Table(
        Path("sheet.csv"), columns, ".", [row.split(",") for row in rows], list(range(2, len(rows) + 2))
    )


@pytest.mark.parametrize(
    ("scale", "row", "rule_a", "rule_b"),
    [
        ("paloheina", "0,0,0,0", "healthy", "healthy"),
        ("paloheina", "0,0,1,1", "healthy", "healthy"),  # an index of exactly 2
        ("paloheina", "1,0,1,0", "healthy", "damaged"),
        ("paloheina", "0,1,0,0", "healthy", "healthy"),
        ("paloheina", "1,1,1,1", "healthy", "damaged"),
        ("paloheina", "3,0,0,0", "damaged", "damaged"),
        ("paloheina", "4,0,0,0", "damaged", "dead"),
        ("paloheina", "5,,,", "dead", "dead"),
        ("ruokolahti", "1,1,2,2", "healthy", "healthy"),
        ("ruokolahti", "1,2,1,1", "healthy", "damaged"),
        ("ruokolahti", "2,1,1,1", "damaged", "damaged"),
        ("ruokolahti", "3,1,1,1", "damaged", "dead"),
        ("ruokolahti", "4,4,3,3", "dead", "dead"),
        ("ruokolahti", "2.5,0,0,0", "damaged", "damaged"),  # as the paper's Table 1 rescales it
        ("ruokolahti", "4,0,0,0", "damaged", "dead"),
        (None, "1,1,3,1", "healthy", "healthy"),
        (None, "Faded green,0,0,0", "healthy", "healthy"),
        (None, ",,,", "", ""),
    ],
)
def test_both_rules_on_both_scales(scale, row, rule_a, rule_b):
    assert [symptom_grades(table(row), rule, scale)[0] for rule in "ab"] == [rule_a, rule_b]


def test_rule_a_needs_nothing_but_the_colour():
    assert symptom_grades(table("0,30%,no,", "5,90%,heavy,"), "a", None).tolist() == ["healthy", "dead"]
    assert symptom_grades(table("reddish,1,1,1"), "a", None).tolist() == ["damaged"]


@pytest.mark.parametrize(
    ("rows", "scale", "message"),
    [
        (["1,1,1,1", "4,2,2,1"], None, "could start at 0 or at 1"),
        (["0,0,0,0", "1,1,3,1"], None, "line 3: resin '3'"),
        (["0,30,0,0"], None, "line 2: defoliation '30'"),
        (["0,0,,0"], None, "line 2: rule B needs a score for resin flow"),
        (["purple,0,0,0"], None, "line 2: colour 'purple'"),
    ],
)
def test_scores_that_cannot_be_graded_are_named(rows, scale, message):
    with pytest.raises(InputError, match=message):
        symptom_grades(table(*rows), "b", scale)
