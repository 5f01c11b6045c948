"""Sorts the files of a card, or of any folder, into recordings.

A recording is one video with all its chapters, or the photos of one flight or drive. The video modules are
imported only where there is a video, because importing the decoder is a large part of a short survey's time.
"""

import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.errors import InputError
from edge.files.rasters import is_georeferenced, tiles_of
from edge.geometry.camera import read_rig
from edge.inference.scaling import Size
from edge.log.summary import UNREADABLE, Skipped
from edge.settings import Settings
from edge.sources import media
from edge.sources.photos import BAND, THERMAL, PhotoHeader, read_headers
from edge.telemetry.formats import is_telemetry
from edge.telemetry.photos import photos_track
from edge.telemetry.track import Track

PAUSE_S = 600.0  # longer than a change of battery: the next photos are another flight or drive
# A drone with several cameras saves a file from each. They share a number, though their times may differ.
DJI_NAME = re.compile(r"DJI_(?:\d{14}_)?(\d{4})_(W|V|D|Z|S|F|T|R|MS_[A-Z]+)(?:_.*)?", re.IGNORECASE)
WIDE_LENSES = ("W", "V", "D")
# A date and a time, and at the end a letter for the front, rear or inside camera: 2026_0621_150000_F.
DASHCAM_NAME = re.compile(r"\d{6}[\d_-]*[NEPM]?([FRI])[HL]?$", re.IGNORECASE)
REAR = "a dashcam's rear or cabin camera: run its files by themselves, with --facing 180"
OTHER_LENS = "another lens's twin"
NOT_READ = "in a format that is not read"
NAME_THE_MOSAIC = "is an orthomosaic: name the file itself, or use `treescout batch`"


class TimeSpan(NamedTuple):
    """When a recording was made, by its camera's clock."""

    first_file: Path
    camera: object
    """Equal for recordings that come from one camera, and so from one clock."""
    seconds: tuple[float, float]
    """The start and the end, or NaN if they are unknown."""


@dataclass(frozen=True)
class RecordingFiles:
    """The files of one recording, before it is opened."""

    name: str
    """The path on the card of its first chapter or photo."""
    path: Path
    """Its first chapter, or the folder of its photos."""
    files: tuple[Path, ...]
    root: Path
    """The card. Sidecars are looked for from the recording's folder up to here."""
    frames: int
    """How many frames it has, according to the headers."""
    photos: tuple[PhotoHeader, ...] = ()
    """Empty for a video."""
    other_photos: tuple[str, ...] = ()
    """The names of other recordings' photos that share its sidecars, which a table of poses may also list."""
    beside_videos: bool = False
    """Whether it is photos on a card that also has videos."""
    spans: tuple[TimeSpan, ...] = ()
    """Of all the card's videos, or of all the flights that share its sidecars, including itself."""

    @property
    def shown(self) -> Path:
        """Its name in messages. Where several flights share a folder, that is its first photo."""
        return self.files[0] if self.other_photos else self.path

    def rivals(self, table: Path, given: bool) -> list[TimeSpan]:
        """The other recordings that a telemetry file may be meant for.

        That is all of them if the user gave the file, and otherwise those in or below its folder.
        """
        folder = table.parent.resolve()
        others = [span for span in self.spans if span.first_file != self.files[0]]
        return [span for span in others if given or span.first_file.parent.resolve().is_relative_to(folder)]

    def times_on_same_clock(self, rivals: list[TimeSpan]) -> tuple[tuple[float, float], ...]:
        """The start and end of each rival that was made by this recording's camera."""
        cameras = [span.camera for span in self.spans if span.first_file == self.files[0]]
        return tuple(span.seconds for span in rivals if span.camera in cameras)


@dataclass(frozen=True)
class Card:
    recordings: list[RecordingFiles]
    """In the order of their names. There is at least one, unless maps were set apart."""
    left_out: list[Skipped]
    mosaics: list[Path] = field(default_factory=list)
    """The rasters that lie on a map, whatever they show."""


def find_recordings(source: Path, with_mosaics: bool = False) -> Card:
    """The recordings of a folder, a photo or a video.

    `with_mosaics` sets apart the rasters that lie on a map. Otherwise GeoTIFFs count as photos, and GDAL is
    not loaded.
    """
    if not media.is_photos(source) and source.suffix.lower() not in media.MAP_SUFFIXES:
        if source.suffix.lower() == ".srt" or is_telemetry(source):
            raise InputError(source, "has no pictures: give the video or photos, and this as --telemetry")
        return Card([RecordingFiles(media.printable(source.name), source, (source,), source, 0)], [])
    listing = media.find_media(source)
    found, errors, maps = listing.media, list(listing.faults), set[Path]()
    if with_mosaics:
        maps = {*listing.maps, *_georeferenced(list(found.values()))}
    else:
        errors += [InputError(path, NAME_THE_MOSAIC) for path in listing.maps]
    twins = _twins(list(found.values()))
    wanted = {name: path for name, path in found.items() if path not in twins and path not in maps}
    videos = {path: name for name, path in wanted.items() if not media.is_photo(path)}
    photos, unreadable = read_headers({name: path for name, path in wanted.items() if path not in videos})
    errors += unreadable

    left_out = Counter(twins.values())
    if any(photo.band is None for photo in photos):
        left_out += Counter(photo.band for photo in photos if photo.band)
        photos = [photo for photo in photos if photo.band is None]
    recordings = _photo_recordings(source, photos, bool(videos)) + _video_recordings(source, videos)
    if not recordings and not maps:
        suffixes = ", ".join(media.PHOTO_SUFFIXES + media.VIDEO_SUFFIXES)
        errors += [error for _, error in listing.unread]
        raise errors[0] if errors else InputError(source, f"no photos or videos ({suffixes}) in it")

    recordings.sort(key=lambda recording: media.natural_order(recording.name))
    skipped = [Skipped(kind, count) for kind, count in left_out.items()]
    skipped += [Skipped(UNREADABLE, fault=str(error)) for error in errors]
    skipped += [Skipped(NOT_READ, count, str(error)) for count, error in listing.unread]
    return Card(recordings, skipped, sorted(maps - _joined_tiles(listing.maps)))


def _georeferenced(paths: list[Path]) -> list[Path]:
    """Those that are placed on a map. A damaged one is left to be reported as an unreadable photo."""
    placed = []
    for path in {
        *(path for path in paths if path.suffix.lower() in (".tif", ".tiff")),
        *media.world_placed(paths),
    }:
        with suppress(InputError):
            if is_georeferenced(path):
                placed.append(path)
    return placed


def _joined_tiles(maps: list[Path]) -> set[Path]:
    """The tiles of the VRTs among these, which would otherwise be surveyed twice."""
    tiles: set[Path] = set()
    for path in maps:
        with suppress(InputError, OSError):  # it is reported when its turn comes
            tiles.update(tiles_of(path))
    return tiles


def is_thermal_video(path: Path) -> bool:
    named = DJI_NAME.fullmatch(path.stem)
    return bool(named and named[2].upper() == "T")


def _twins(paths: list[Path]) -> dict[Path, str]:
    """The files of a drone's or dashcam's other cameras, beside its main one's, each with what it is."""
    named = {path: (name[1], name[2].upper()) for path in paths if (name := DJI_NAME.fullmatch(path.stem))}
    wide = {(path.parent, number) for path, (number, lens) in named.items() if lens in WIDE_LENSES}
    twins = {}
    for path, (number, lens) in named.items():
        if lens in WIDE_LENSES or (path.parent, number) not in wide:
            continue
        if lens in ("T", "R"):
            twins[path] = THERMAL
        else:
            twins[path] = BAND if lens.startswith("MS_") else OTHER_LENS
    # Some models number their thermal videos separately, so any colour video is taken as their twin.
    videos = [path for path in paths if not media.is_photo(path)]
    if not all(map(is_thermal_video, videos)):
        twins |= dict.fromkeys(filter(is_thermal_video, videos), THERMAL)
    # All of a dashcam's videos hold the same track, and would be taken to face the way that it leads.
    facing = {
        path: channel[1].upper()
        for path in videos
        if path not in named and (channel := DASHCAM_NAME.search(path.stem))
    }
    if "F" in facing.values():
        twins |= {path: REAR for path, letter in facing.items() if letter != "F"}
    return twins


def _video_recordings(root: Path, names: dict[Path, str]) -> list[RecordingFiles]:
    if not names:
        return []
    from edge.sources.video import group_chapters

    recordings, spans = [], []
    for chapters in group_chapters(list(names)):
        first, paths = chapters[0], tuple(chapter.path for chapter in chapters)
        frames = sum(chapter.frames for chapter in chapters)
        recordings.append(RecordingFiles(names[first.path], first.path, paths, root, frames))
        start_s = first.start_s or math.nan
        end_s = start_s + sum(chapter.duration_s for chapter in chapters)
        spans.append(TimeSpan(first.path, first.size, (start_s, end_s)))
    all_spans = tuple(spans)
    return [replace(recording, spans=all_spans) for recording in recordings]


def _photo_recordings(root: Path, photos: list[PhotoHeader], beside_videos: bool) -> list[RecordingFiles]:
    """Photos belong together if they share their sidecars and their camera, and there is no long pause."""

    @cache
    def sidecar_folder(folder: Path) -> Path:
        if folder == root or not root.is_dir():
            return root
        return folder if media.has_sidecar(folder) else sidecar_folder(folder.parent)

    by_folder = defaultdict(list)
    for photo in photos:
        by_folder[sidecar_folder(photo.path.parent)].append(photo)
    recordings = []
    for folder, sharing in by_folder.items():
        flights = _split_into_flights(sharing)
        spans = tuple(map(_time_span, flights))
        for flight in flights:
            names = {photo.name for photo in flight}
            recording = RecordingFiles(
                name=flight[0].name,
                path=folder,
                files=tuple(photo.path for photo in flight),
                root=root,
                frames=len(flight),
                photos=tuple(flight),
                other_photos=tuple(photo.name for photo in sharing if photo.name not in names),
                beside_videos=beside_videos,
                spans=spans,
            )
            recordings.append(recording)
    return recordings


def _time_span(flight: list[PhotoHeader]) -> TimeSpan:
    time_s = photos_track([photo.pose for photo in flight]).time_s
    return TimeSpan(flight[0].path, flight[0].device, (np.fmin.reduce(time_s), np.fmax.reduce(time_s)))


def _split_into_flights(photos: list[PhotoHeader]) -> list[list[PhotoHeader]]:
    """Each flight keeps the given order. A photo with no time goes with its camera's first flight."""
    timed = [photo for photo in photos if math.isfinite(photo.pose.clock_s)]
    flight_number: dict[str, int] = {}
    pauses: Counter[str] = Counter()
    previous_s: dict[str, float] = {}
    for photo in sorted(timed, key=lambda photo: photo.pose.clock_s):
        if photo.pose.clock_s - previous_s.get(photo.device, math.inf) > PAUSE_S:
            pauses[photo.device] += 1
        previous_s[photo.device] = photo.pose.clock_s
        flight_number[photo.name] = pauses[photo.device]
    flights = defaultdict(list)
    for photo in photos:
        flights[photo.device, flight_number.get(photo.name, 0)].append(photo)
    return list(flights.values())


def settings_for(recording: RecordingFiles, settings: Settings) -> Settings:
    """The settings for one recording of a card that several cameras filled.

    The lens and pitch that the user gave are meant for the cameras that record none. So photos beside
    videos keep what they recorded, and so does a GoPro beside another camera's videos.
    """
    if recording.beside_videos:
        sizes = [photo.size for photo in recording.photos if photo.lens]
        return _prefer_recorded(settings, sizes, photos_track([photo.pose for photo in recording.photos]))
    if recording.photos or len(recording.spans) < 2:
        return settings
    from edge.sources.video import Video, gopro_number
    from edge.sources.video_poses import video_telemetry

    if not gopro_number(recording.path) or all(gopro_number(span.first_file) for span in recording.spans):
        return settings
    try:
        logged = video_telemetry(Video(recording.path), has_table=True)
    except InputError:  # its other chapters may still be read
        return settings
    sizes = [(logged.lens.width, logged.lens.height)] if logged.lens else []
    return _prefer_recorded(settings, sizes, logged.cues.cues) if logged.cues else settings


def _prefer_recorded(settings: Settings, lens_sizes: list[Size], recorded: Track) -> Settings:
    """Drops each setting that the recording has for itself. A camera.toml of its size still counts."""
    dropped: dict[str, None] = {}
    if lens_sizes:
        dropped["fov"] = None
        if settings.camera and settings.camera.is_file():
            stated = read_rig(settings.camera).camera()
            if all(sorted(size) != sorted((stated.width, stated.height)) for size in lens_sizes):
                dropped["camera"] = None
    if np.isfinite(recorded.pitch_deg).any():
        dropped["pitch"] = None
    return settings.model_copy(update=dropped)
