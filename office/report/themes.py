"""What the report's map can show: the trees by health, and each saved comparison. Also their words."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.inference.season import SEASON_NAMES
from office.comparisons import SavedComparison
from office.inventory import HEALTH_COLOURS, Rating, take_or_unknown
from office.points import to_python
from office.report.contents import Report
from office.report.work_list import grade_texts

Column = Sequence[str | None]
"""A text for each point."""


class Look(NamedTuple):
    meaning: str = ""
    shape: Literal["circle", "square", "diamond", "cross"] = "circle"
    """These tell the kinds apart on a grey print."""
    urgent: bool = True
    """Drawn boldly, and on top."""
    bright: str | None = None
    """For a thin outline, in place of a colour that would be lost among the crowns."""


LOOKS = {
    "healthy": Look("green and full", urgent=False, bright="#4be387"),
    "damaged": Look("discoloured or thinned"),
    "dead": Look("bare or grey", "square"),
    "unrated": Look("health unknown", "diamond", urgent=False, bright="#6db3ff"),
    "worse": Look("its health has declined"),
    "better": Look("its health has improved", "diamond"),
    "unchanged": Look("no change was seen", urgent=False),
    "new": Look("not there before", "square"),
    "gone": Look("searched for, and not found", "cross"),
    "not looked at": Look("one survey could not tell", "diamond", urgent=False),
    "matched": Look("registered, and found", urgent=False, bright="#4be387"),
    "ambiguous": Look("could be another tree", "diamond"),
    "missing": Look("registered, but not found", "cross"),
    "not seen": Look("the survey could not tell", "diamond", urgent=False),
    "unregistered": Look("found, but not registered", "square"),
}
OF_THE_TREE = ("height_m", "crown_m", "error_m", "last_seen")  # what a comparison copies from the inventory
# The headings under which a tree's card shows the columns of the inventory and of comparisons.
HEADINGS = {
    "note": "Note",
    "health_before": "Health before",
    "health_after": "Health",
    "health": "Health",
    "last_seen_before": "Seen before",
    "asset_id": "Asset",
    "species": "Species",
    "address": "Address",
    "register_line": "Register line",
    "height_m": "Height",
    "crown_m": "Crown width",
    "error_m": "Position good to",
    "distance_m": "From its registered place",
    "last_seen": "Last seen",
}


class Kind(NamedTuple):
    name: str
    colour: str
    look: Look
    points: int
    doubtful: int


@dataclass(frozen=True)
class Theme:
    """Points that the map shows together. Each column has a row for each."""

    title: str
    colours: Mapping[str, str]
    positions: Floats
    category: Column
    crown_m: Floats
    doubtful: Mask
    ids: Column
    captions: Column
    facts: list[tuple[str, Column]]
    """Headings and their texts."""
    tree_rows: Ints | None = None
    """In a comparison, each point's row in the inventory, or -1."""
    comparison: SavedComparison | None = None

    @property
    def kinds(self) -> list[Kind]:
        every = Counter(self.category)
        doubtful = Counter(np.array(self.category, object)[self.doubtful].tolist())
        return [
            Kind(name, colour, LOOKS.get(name, Look()), every[name], doubtful[name])
            for name, colour in self.colours.items()
        ]


def health_theme(report: Report) -> Theme:
    trees = report.trees
    stands = np.full(len(trees), None, object)
    for stand in report.stands:
        stands[stand.rows] = stand.name
    finer = [
        None if not label or label in (health, "tree", *SEASON_NAMES) else label.replace("_", " ")
        for label, health in zip(trees.label.tolist(), trees.health.tolist(), strict=True)
    ]
    facts: list[tuple[str, Column]] = [
        ("Class", finer),
        ("Stand", stands.tolist()),
        *_facts({name: column for name, column in vars(trees).items() if name != "health"}),
        ("History", [_history(report.history.get(each, ())) for each in trees.tree_id.tolist()]),
        *((heading, column.tolist()) for heading, column in report.own_columns.items()),
    ]
    return Theme(
        title="Health",
        colours=HEALTH_COLOURS,
        positions=trees.positions,
        category=trees.health.tolist(),
        crown_m=trees.crown_m,
        doubtful=trees.doubtful,
        ids=trees.tree_id.tolist(),
        captions=grade_texts(trees),
        facts=facts,
    )


def comparison_theme(report: Report, comparison: SavedComparison) -> Theme:
    points, changes = comparison.points, comparison.kind == "changes"
    row_of = {tree_id: row for row, tree_id in enumerate(report.trees.tree_id.tolist())}
    present_ids = points.columns["tree_id_after" if changes else "tree_id"].tolist()
    tree_rows = np.array([row_of.get(report.aliases.get(each, each), -1) for each in present_ids], int)
    category = points.columns[points.category]
    since = (
        max(filter(None, points.columns.get("last_seen_before", ())), default="")[:10] or comparison.against
    )
    # A card takes its tree's facts from the inventory, which has a matched row's own columns too.
    known = {name: tree_rows >= 0 for name in OF_THE_TREE if name in points.columns}
    known |= dict.fromkeys(points.own, (tree_rows >= 0) & (category == "matched"))
    columns = dict(points.columns)
    for name, blanked in known.items():
        columns[name] = take_or_unknown(columns[name], np.where(blanked, -1, np.arange(len(category))))
    return Theme(
        title=f"Changes since {since}" if changes else f"Register ({comparison.against})",
        colours=points.colours,
        positions=points.positions,
        category=category.tolist(),
        crown_m=points.columns["crown_m"],
        doubtful=np.zeros(len(category), bool),
        ids=points.labels.tolist(),
        captions=[f"{each}: {LOOKS[each].meaning}" if each in LOOKS else each for each in category.tolist()],
        facts=[*_facts(columns), *((heading, columns[heading].tolist()) for heading in points.own)],
        tree_rows=tree_rows,
        comparison=comparison,
    )


def _facts(columns: Mapping[str, Any]) -> list[tuple[str, Column]]:
    return [(heading, _worded(name, columns[name])) for name, heading in HEADINGS.items() if name in columns]


def _worded(name: str, column: Any) -> Column:
    word: Callable[[Any], str] = str
    if name.endswith("_m"):
        column, word = column.round(1), "{:.1f} m".format
    elif name.startswith("last_seen"):
        word = "{:.10}".format  # the day alone
    values = to_python(column)
    words = {value: word(value) for value in set(values) - {None}}
    return list(map(words.get, values))


def _history(ratings: Sequence[Rating]) -> str | None:
    return (
        "\n".join(f"{each.date or 'Undated'}: {each.health}" for each in ratings)
        if len(ratings) > 1
        else None
    )
