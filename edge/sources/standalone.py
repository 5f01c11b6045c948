"""Pictures that are looked at one by one, outside a survey, as `detect` and `evaluate` do.

They need no position. The model and the scale for each come from the options, or else from the file's tags,
or else from its pixels.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from edge.arrays import Floats, Image, Mask
from edge.errors import InputError, TreeScoutError
from edge.geometry.pose import Pose, View
from edge.inference.predictor import Predictor
from edge.inference.scaling import Size, guess_view, scaled_size
from edge.inference.session import Provider
from edge.sources.frame import Picture
from edge.sources.media import is_photos, printable, sibling
from edge.sources.photos import DecodedPhoto, list_photos
from edge.sources.preparation import slant_m
from edge.sources.video import Video
from edge.sources.video_reader import lost_frames
from edge.telemetry.attitude import view_of
from edge.telemetry.dji_srt import read_srt
from edge.telemetry.photos import photos_track
from edge.telemetry.track import Track

SAMPLE_S = 1.0  # between a video's pictures
LEAST_HEIGHT_M = 15.0  # lower, the take-off point says nothing of the range to the crowns
USUAL_RANGE_M = 60.0  # from a drone to the crowns, where its height is not recorded
USUAL_FOCAL_WIDTHS = 0.75  # 67° across, between a drone's photo and its video
GUESS_RANGE_M = (0.03, 0.1)  # a pixel of a picture with no tags: a whole photo, or a tile of a mosaic

AGREEING = 1.2  # a height whose scale is within this factor of the crowns' is believed
TRIAL_PICTURES = 4  # are tried from each group, since any one may show only a lawn
TRIAL_SIDE_PX = 2560  # enough for the finest scale that is tried


@dataclass(frozen=True)
class StandalonePicture:
    """A photo or a video frame, with whatever its file says about its view and scale."""

    name: str
    stem: PurePosixPath
    """Its path inside the source, without a suffix. Its annotated copy is named after this."""
    size: Size
    pitch_deg: float
    """NaN if unknown."""
    gsd_m: float
    gsd_known: bool
    """False if `gsd_m` is only a guess, for the scale search to start from."""
    read: Callable[[int], Picture]
    """Decodes it, given the width at which it is likely to be wanted."""
    shares_decoder: bool = False
    """True of a video's frames, which must therefore be read in order and by one thread."""
    pose: Pose | None = None
    """Where and when it was taken, which tells the season."""
    by_height_m: float | None = None
    """The metres a pixel that its lens and height above take-off give. On a slope they are far out."""

    @property
    def group(self) -> Hashable:
        """Equal for pictures that were probably taken the same way."""
        return self.stem.parent, self.size, self.gsd_known

    def read_once(self) -> "StandalonePicture":
        """A copy that keeps its pixels, so that it is decoded once for its scale and its trees."""
        decoded: list[Picture] = []

        def read(width: int) -> Picture:
            if not decoded:
                decoded.append(self.read(width))
            return decoded[0]

        return replace(self, read=read)


@contextmanager
def open_pictures(source: Path) -> Iterator[tuple[list[StandalonePicture], list[str]]]:
    """The pictures of a photo, folder or video, and a line for each fault that shows without decoding."""
    if is_photos(source):
        yield _photos(source)
    else:
        with closing(Video(source)) as video:
            yield _video_samples(video), [lost.fault for lost in lost_frames(video) if lost.fault]


def _photos(source: Path) -> tuple[list[StandalonePicture], list[str]]:
    stills, lost = list_photos(source)
    track = photos_track([still.pose for still in stills])
    pictures = []
    for still, pitch_deg, height_m, pose in zip(
        stills, track.pitch_deg, track.height_m, _poses(track), strict=True
    ):
        focal_px = still.lens.fx if still.lens else None
        gsd_m, by_height_m = _gsd_m(still.size, focal_px, pitch_deg, height_m), None
        if still.map_gsd_m:
            pitch_deg, gsd_m = -90.0, still.map_gsd_m
        elif focal_px and height_m > 0:
            gsd_m = _gsd_m(still.size, focal_px, pitch_deg, USUAL_RANGE_M)
            by_height_m = gsd_m * height_m / USUAL_RANGE_M
        stem, read = PurePosixPath(still.name).with_suffix(""), partial(DecodedPhoto, still.path, still.size)
        known = bool(still.map_gsd_m)
        pictures.append(
            StandalonePicture(
                still.name,
                stem,
                still.size,
                pitch_deg,
                gsd_m,
                known,
                read,
                pose=pose,
                by_height_m=by_height_m,
            )
        )
    return pictures, [skipped.fault for skipped in lost if skipped.fault]


def _video_samples(video: Video) -> list[StandalonePicture]:
    pitch_deg = height_m = np.full(len(video), np.nan)
    chosen = _one_frame_a_second(video.times_s, video.is_intra)
    poses: dict[int, Pose | None] = {}
    if subtitles := sibling(video.path, ".srt"):
        with suppress(InputError):  # they are only a hint here
            track = read_srt(subtitles).at(video.times_s)
            pitch_deg, height_m = track.pitch_deg, track.height_m
            poses = dict(zip(chosen, _poses(track.take(np.array(chosen, int))), strict=True))

    def read(n: int, width: int) -> Picture:
        alone = video.read_elsewhere(n)
        return alone() if alone else video.read(n)

    def sample(n: int) -> StandalonePicture:
        name, stem, time_s = printable(video.path.name), printable(video.path.stem), video.times_s[n]
        gsd_m = _gsd_m(video.size, None, pitch_deg[n], height_m[n])
        drawn = PurePosixPath(f"{stem}-{time_s:07.2f}s")
        return StandalonePicture(
            f"{name}@{time_s:.3f}",
            drawn,
            video.size,
            pitch_deg[n],
            gsd_m,
            False,
            partial(read, n),
            True,
            poses.get(n),
        )

    return [sample(n) for n in chosen]


def _poses(track: Track) -> list[Pose | None]:
    return [track.pose(row) if placed else None for row, placed in enumerate(track.placed)]


def _one_frame_a_second(times_s: Floats, is_intra: Mask) -> list[int]:
    """The frame nearest to each second. Intra frames are preferred, since each is decoded by itself."""
    seconds = np.round(times_s / SAMPLE_S)
    best_first = np.lexsort((np.abs(times_s / SAMPLE_S - seconds), ~is_intra, seconds))
    chosen: list[int] = best_first[np.unique(seconds[best_first], return_index=True)[1]].tolist()
    return chosen


def _gsd_m(size: Size, focal_px: float | None, pitch_deg: float, height_m: float) -> float:
    """A picture's metres a pixel over level ground, with usual values for whatever is not known."""
    has_height = bool(height_m >= LEAST_HEIGHT_M)
    range_m = slant_m(height_m if has_height else USUAL_RANGE_M, -90 if math.isnan(pitch_deg) else pitch_deg)
    gsd_m = range_m / (focal_px or USUAL_FOCAL_WIDTHS * max(size))
    if not focal_px and not has_height:
        return min(max(gsd_m, GUESS_RANGE_M[0]), GUESS_RANGE_M[1])
    return gsd_m


@dataclass(frozen=True)
class ModelChoice:
    """The model and the scale for one picture, with the reasons that the user is told."""

    predictor: Predictor
    factor: float
    """By how much to scale the picture."""
    why_model: str
    why_scale: str = ""
    gsd_m: float | None = None
    """Only for aerial models."""


class ModelChooser:
    """Chooses each picture's model and scale. `given` and `gsd_m` are the user's own choices, if any.

    What their tags do not say is estimated once for all the pictures of one folder and size. Threads may
    share a chooser.
    """

    def __init__(
        self,
        pictures: list[StandalonePicture],
        given: Predictor | None,
        gsd_m: float | None = None,
        provider: Provider = "auto",
    ) -> None:
        if gsd_m and given and not given.spec.gsd_m:
            raise TreeScoutError(f"--gsd is for aerial models, and {given.name} scales pictures whole")
        self._given, self._gsd_m, self._provider = given, gsd_m, provider
        self._bundled: dict[View, Predictor] = {}
        self._groups: dict[Hashable, list[StandalonePicture]] = defaultdict(list)
        for picture in pictures:
            self._groups[picture.group].append(picture)
        self._group_views: dict[Hashable, View] = {}
        self._group_corrections: dict[Hashable, float | None] = {}
        self._lock = threading.Lock()

    def choose(self, picture: StandalonePicture) -> ModelChoice:
        with self._lock:
            predictor, why_model = self._choose_model(picture)
        if not predictor.spec.gsd_m:
            return ModelChoice(predictor, predictor.scale_factor(picture.size, None), why_model)
        gsd_m, why_scale = self._choose_gsd_m(picture, predictor)
        return ModelChoice(
            predictor, predictor.scale_factor(picture.size, gsd_m), why_model, why_scale, gsd_m
        )

    def _choose_model(self, picture: StandalonePicture) -> tuple[Predictor, str]:
        if self._given:
            return self._given, "from --model"
        if self._gsd_m:
            return self._bundled_for("aerial"), "since --gsd is given"
        if math.isfinite(picture.pitch_deg):
            return self._bundled_for(view_of(picture.pitch_deg)), "from the camera's pitch"
        if picture.group not in self._group_views:
            self._group_views[picture.group] = guess_view(
                [image for image, _ in _trials(self._groups[picture.group])]
            )
        view = self._group_views[picture.group]
        return self._bundled_for(view), "from the look of the picture; --model sets it"

    def _choose_gsd_m(self, picture: StandalonePicture, predictor: Predictor) -> tuple[float, str]:
        if self._gsd_m:
            return self._gsd_m, "from --gsd"
        if picture.gsd_known:
            return picture.gsd_m, "from the file's tags"
        group = self._groups[picture.group]
        with self._lock:
            if picture.group not in self._group_corrections:
                self._group_corrections[picture.group] = predictor.search_scale(_trials(group))
        correction = self._group_corrections[picture.group]
        if picture.by_height_m:
            # The ground may rise from one photo to the next, but one with few trees says little by itself.
            own = predictor.search_scale(_trials([picture])) if len(group) > 1 else None
            correction = math.sqrt(own * correction) if own and correction else own or correction
            apart = picture.gsd_m * correction / picture.by_height_m if correction else 1
            if 1 / AGREEING < apart < AGREEING:
                return picture.by_height_m, "from the file's tags"
        return picture.gsd_m * (correction or 1), "estimated from the crowns; --gsd sets it"

    def _bundled_for(self, view: View) -> Predictor:
        if view not in self._bundled:
            self._bundled[view] = Predictor(None, view, self._provider)
        return self._bundled[view]


def _trials(group: list[StandalonePicture]) -> list[tuple[Image, float]]:
    """A few images spread through a group of one size, each with the guess at its metres a pixel."""
    count = min(TRIAL_PICTURES, len(group))
    size = scaled_size(group[0].size, min(TRIAL_SIDE_PX / max(group[0].size), 1))
    trials = []
    for number in range(count):
        trial = group[(2 * number + 1) * len(group) // (2 * count)]
        with suppress(InputError):  # a damaged file is reported when its own turn comes
            trials.append((trial.read(size[0]).colour(size), trial.gsd_m * trial.size[0] / size[0]))
    return trials
