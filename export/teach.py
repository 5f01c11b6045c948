"""`treescout teach`: writes a copy of a model folder whose health network knows new grades or species."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.atomic import free_name, refuse_occupied
from edge.geometry.pose import View
from edge.inference.health import HealthRater, unit_rows
from edge.inference.model_folder import DetectorSpec, HealthSpec, Model, find_model, named_files
from edge.inference.session import read_verified
from edge.inference.verdicts import Health
from export.cards import meaning
from export.folder import CARD_NAMES, add_part, part_of
from training.health.examples import Examples, find_examples, one_view, unreviewed_healthy
from training.health.references import unpack_rehearsal
from training.teaching import Lesson, learn

DEFAULT_NAME = "taught"
SITE_CROWNS = 400  # about half as many as the healthy crowns in a model's own rehearsal

CARD = """\
# Taught classes, {view} view

The health network of `{base}`, with references fitted to examples by `treescout teach`. Examples from one
site flatter it, so check it on another.

{table}

What follows is the card of the model that was taught. Its classes and figures are not this model's.

"""


@dataclass(frozen=True)
class Taught:
    out: Path
    view: View
    lesson: Lesson
    base: str
    """The name of the model that was taught."""


def teach(
    *sources: str | PathLike[str],
    model: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    grades: Mapping[str, Health] | None = None,
    species: Mapping[str, str] | None = None,
    keep: bool | None = None,
) -> Taught:
    """Teaches from folders of crops or reviewed logs. The arguments are the command's options."""
    folder = Path(out) if out else free_name(Path(DEFAULT_NAME))
    refuse_occupied(folder)
    examples = find_examples(list(map(Path, sources)))
    given = find_model(Path(model) if isinstance(model, PathLike) else model) if model else None
    view = one_view(examples, given.manifest.view if given else None)
    base = given or find_model(view)
    rating = base if base.manifest.health else find_model(view)
    rater = HealthRater(rating, "cpu")
    rehearsal = read_rehearsal(rating, rater, examples)
    lesson = learn(examples, rater.embed, rater.spec, view, grades or {}, species or {}, keep, rehearsal)

    card = CARD.format(view=view, base=rating.name, table="\n".join(_table_rows(lesson)))
    parts = [_part_to_copy(rating, lesson.spec, card)]
    if base.manifest.detector:
        parts.append(_part_to_copy(base, base.manifest.detector))
    for part in parts:
        add_part(folder, view, *part)
    return Taught(folder, view, lesson, rating.name)


def read_rehearsal(model: Model, rater: HealthRater, examples: Sequence[Examples]) -> Floats | None:
    """Embeddings of the model's training crops, and of healthy crowns of the reviewed sites.

    Without those crowns, what it learnt from a rejected lawn would be the look of the whole site.
    """
    spec = rater.spec
    if not (spec.rehearsal and spec.labels):
        return None
    parts = [unpack_rehearsal(read_verified(model.folder, spec.rehearsal))]
    logs = {each.source: each for each in examples if each.view}.values()
    for healthy in filter(None, (unreviewed_healthy(each, SITE_CROWNS // len(logs) + 1) for each in logs)):
        parts.append(unit_rows(rater.embed(healthy.crops(spec.crop_px, spec.crown_share))))
    return np.vstack(parts)


def _part_to_copy(
    model: Model, spec: DetectorSpec | HealthSpec, heading: str = ""
) -> tuple[DetectorSpec | HealthSpec, dict[str, bytes], str]:
    """A network's spec, its files by name, and its card under this heading."""
    if stray := [name for name in named_files(spec) if Path(name).name != name]:
        raise InputError(
            model.folder, f"its manifest names {stray[0]}, which is not a file of the folder itself"
        )
    card = model.folder / CARD_NAMES[part_of(spec)]
    files = {name: (model.folder / name).read_bytes() for name in named_files(spec)}
    return spec, files, heading + (card.read_text("utf-8", "replace") if card.is_file() else "")


def _table_rows(lesson: Lesson) -> Sequence[str]:
    return [
        "| Class | Means | Examples | Right when left out |\n|---|---|---|---|",
        *(
            f"| `{label.name}` | {meaning(label)} | {tally.crops} | {tally.right} |"
            for label, tally in lesson.taught.items()
        ),
        *(f"| `{label.name}` | {meaning(label)} | The model's own | |" for label in lesson.kept),
    ]
