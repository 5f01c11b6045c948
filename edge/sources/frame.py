"""A frame with its pixels, and what the pipeline asks of a source of frames."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from edge.arrays import Image
from edge.geometry.pose import PosedFrame, View
from edge.inference.detections import Sightings
from edge.inference.scaling import Size
from edge.log.summary import Skipped

if TYPE_CHECKING:  # commands that only read pictures load neither the networks nor the mapper
    from edge.inference.predictor import Predictor
    from edge.log.tiles import Patch
    from edge.log.writer import LoggedFrames, RatedFrame
    from edge.reconstruction.imagery import Imagery


class Picture(Protocol):
    """A decoded frame that can be had at any size. Both forms are upright and show the whole frame."""

    def colour(self, size: Size) -> Image: ...

    def grey(self, size: Size) -> Image: ...


@dataclass(frozen=True, slots=True)
class Frame:
    """A posed frame with its pixels. Both pictures are upright and show all of it."""

    posed: PosedFrame
    scaled: Image
    """At the detector's scale."""
    sharp: Image
    """For crops: up to twice as fine as `scaled`, where the camera has the pixels."""
    sightings: Sightings | None = None
    """None until the detector has seen it."""
    imagery: "Imagery | None" = None
    """Of an aerial keyframe."""

    @property
    def size(self) -> Size:
        """The camera's own, in whose pixels the sightings' boxes are."""
        assert self.posed.camera
        return self.posed.camera.width, self.posed.camera.height


@dataclass(frozen=True)
class SearchedWindow:
    """A window of an orthomosaic, as the rectangles of it that have data, each with its trees."""

    parts: Sequence["RatedFrame"]
    patches: Sequence["Patch"]
    """Its picture, for the log's own mosaic."""


Item: TypeAlias = Frame | SearchedWindow | Skipped | None
"""What a source yields. None means that nothing has happened for a while."""


@dataclass(frozen=True)
class SourceInfo:
    """What the log and the summary say of a source."""

    key: str
    """Made from the content, so that a renamed or copied recording is still recognised."""
    name: Path | str
    sensor: str
    total: int = 0
    """What the frames and the counts of the skipped add up to. 0 for a live source."""
    live: bool = False
    duration_s: float | None = None
    sidecars: Sequence[Path] = ()
    """The telemetry and camera files in use, whether given or found."""
    notes: Sequence[str] = ()
    faults: Sequence[str] = ()
    unrated: str | None = None
    """Why its colours say nothing of health, as a note for the user."""
    pitch_from_pictures: bool = False
    """Its frames' pitch was not logged, and is only roughly known."""


class FrameSource(Protocol):
    """A recording, live cameras or an orthomosaic."""

    @property
    def view(self) -> View:
        """Decides which model is loaded."""
        ...

    @property
    def detects(self) -> bool:
        """Whether it runs the detector itself, so that its frames come with their sightings."""
        ...

    @property
    def queue_length(self) -> int:
        """How many of its items may wait for the mapper."""
        ...

    def start(self, predictor: "Predictor") -> AbstractContextManager[SourceInfo]:
        """Entered before the log is opened, so this is the last place to refuse the source."""
        ...

    def frames(self, predictor: "Predictor", logged: "LoggedFrames") -> Generator[Item, None, None]:
        """Keyframes in time order, posed and scaled. Those that are `logged` are skipped undecoded."""
        ...
