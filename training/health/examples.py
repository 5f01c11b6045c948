"""Where labelled crowns come from: folders with a sub-folder for each class, and logs that were reviewed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from edge.arrays import Image
from edge.errors import InputError
from edge.inference.crowns import STREET_CROWN, crop_crowns, upper_parts
from edge.inference.manifest import View
from edge.log.database import reading
from office.reviewed import reviewed_photos
from training.pictures import read_picture
from training.yolo import list_images

EITHER = "+"


@dataclass(frozen=True)
class Examples:
    """The crowns of one class from one source."""

    source: Path
    name: str
    """The class, or several joined by `+` where it is not known which."""
    pictures: Callable[[], Iterable[Image]]
    """Each holds one tree's box, edge to edge."""
    top_share: float = 1
    """How much of the box each holds: a log keeps only the crown of a street tree."""
    view: View | None = None
    """Known only of a log's."""
    species: bool = False
    """A log says that this is a species."""

    @property
    def path(self) -> Path:
        return self.source / self.name

    def crops(self, side_px: int, crown_share: float) -> Image:
        """Cut as a network that sees the top `crown_share` of each box would have cut them."""
        if crown_share > self.top_share:
            cause = "its photos show only the crowns, and this model's health network needs whole trees"
            raise InputError(self.source, cause)
        return square_crops(self.pictures(), side_px, crown_share / self.top_share)


def square_crops(pictures: Iterable[Image], side_px: int, top_share: float) -> Image:
    return np.concatenate(
        [
            crop_crowns(picture, upper_parts(np.array([[0, 0, *picture.shape[1::-1]]]), top_share), side_px)
            for picture in pictures
        ]
    )


def find_examples(sources: Sequence[Path]) -> list[Examples]:
    return [each for source in sources for each in (_in_folder if source.is_dir() else _in_log)(source)]


def one_view(examples: Sequence[Examples], chosen: View | None) -> View:
    """The view that was chosen, which logs must agree with; or else the logs'; or else aerial."""
    view = chosen or next((each.view for each in examples if each.view), "aerial")
    for each in examples:
        if each.view not in (None, view):
            raise InputError(each.source, f"holds {each.view} photos, and the model is for {view} views")
    return view


def _in_folder(source: Path) -> list[Examples]:
    # Archives made on a Mac hold a __MACOSX folder of metadata.
    found = sorted(
        path for path in source.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))
    )
    if not found:
        raise InputError(source, "not a folder of crops: it needs a sub-folder for each class")
    if parts := [folder for folder in found if folder.name.lower() == "train"]:
        raise InputError(source, f"holds splits, not classes: give one of them, such as {parts[0]}")
    return [Examples(source, folder.name, partial(_read_files, folder)) for folder in found]


def _read_files(folder: Path) -> Iterator[Image]:
    return map(read_picture, list_images(folder))


def _in_log(log: Path) -> list[Examples]:
    photos: dict[tuple[str, bool, bool], list[bytes]] = defaultdict(list)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    with reading(log) as database:
        for health, species, jpeg, sensor in reviewed_photos(database):
            if health != "unrated":
                photos[health, False, sensor == "street"].append(jpeg)
            if name := " ".join((species or "").split()):
                spellings[name.casefold()][name] += 1
                photos[name.casefold(), True, sensor == "street"].append(jpeg)
    if not photos:
        raise InputError(
            log, "has no reviewed trees with a photo and a grade or species: see `treescout review`"
        )
    return [
        Examples(
            log,
            max(sorted(spellings[name]), key=spellings[name].__getitem__) if species else name,
            partial(_decode, log, jpegs),
            STREET_CROWN if street else 1,
            "street" if street else "aerial",
            species,
        )
        for (name, species, street), jpegs in sorted(photos.items())
    ]


def _decode(log: Path, jpegs: list[bytes]) -> Iterator[Image]:
    for jpeg in jpegs:
        picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) if jpeg else None
        if picture is None:
            raise InputError(log, "holds a damaged photo")
        yield picture
