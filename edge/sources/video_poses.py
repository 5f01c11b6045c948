"""A pose for each frame of a video: from what its own camera logged, or from another device's telemetry."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from edge.arrays import Floats
from edge.errors import InputError
from edge.files.cells import EARLIEST_DATE_S
from edge.geometry.camera import Camera
from edge.sources.card import RecordingFiles
from edge.sources.media import VIDEO_SUFFIXES, lone_telemetry, sibling, siblings
from edge.sources.reader import TRY_DETECT
from edge.sources.video import SEAM_S, Video, gopro_lead_s
from edge.telemetry import exiftool
from edge.telemetry.dji_srt import parse_subtitles, read_srt
from edge.telemetry.formats import (
    MAYBE_NMEA_SUFFIXES,
    SECOND_SUFFIXES,
    TABLE_SUFFIXES,
    TRACK_SUFFIXES,
    is_telemetry,
    read_telemetry,
)
from edge.telemetry.gopro import GpmfItems, gopro_lens, gpmf_streams, read_gopro
from edge.telemetry.sync import CameraHints, SyncedPoses, VideoTiming, video_poses
from edge.telemetry.track import NO_FIX, Cues, Track

MAX_SAMPLE_BYTES = 1_000_000  # a GoPro's second of metadata, or its settings, take 30 kB
GOPRO_HANDLER = "GoPro MET"
DJI_HANDLERS = ("DJI meta", "CAM meta")  # the names of a `djmd` track
MAX_BOXES = 1000  # that are passed over at one level of an MP4, in search of another
CUE_REACH_S = (0.1, 2.0)  # a chapter's first and last frames may lie up to two samples outside them
THUMBNAIL_SIZE = (64, 36)  # coarse enough that leaves in the wind and the engine's shaking do not count
SAMPLE_STEP_S, MOST_SAMPLES = 0.9, 300  # five minutes hold a few stops in any town


@dataclass(frozen=True)
class VideoTelemetry:
    """What a video's own camera logged."""

    cues: Cues | None
    """Its telemetry by the video's time, which may lack positions."""
    lens: Camera | None


Chapters: TypeAlias = list[tuple[Video, VideoTelemetry]]


def video_telemetry(video: Video, subtitles: Path | None = None, has_table: bool = False) -> VideoTelemetry:
    """Reads subtitles beside the video, or a track inside it.

    Starting ExifTool takes as long as a few seconds of surveying. So where another device logged the
    positions (`has_table`), it is not asked about what a phone or FFmpeg wrote.
    """
    path, clock = video.path, video.clock
    try:
        logged = _known_telemetry(video, subtitles or sibling(path, ".srt"))
        # Without a lock a GoPro repeats an old position, which ExifTool would pass on.
        is_gopro = any(GOPRO_HANDLER in _handler(stream) for stream in video.container.streams)
    except OSError as error:
        raise InputError(error.filename or path, f"cannot be read: {error.strerror}") from error
    finally:
        video.close()
    placed = logged.cues is not None and logged.cues.cues.placed.any()
    if placed or subtitles or is_gopro or (has_table and clock.utc) or not exiftool.is_installed():
        return logged
    try:
        cues = exiftool.read_embedded(path, video.duration_s, clock.start_s, clock.utc)
    except InputError:
        if not has_table:
            raise
        cues = None
    return replace(logged, cues=cues or logged.cues)


def _known_telemetry(video: Video, subtitles: Path | None) -> VideoTelemetry:
    """From the formats that need no ExifTool. DJI's subtitles come before its track: they name the colour."""
    path, container, start_s = video.path, video.container, video.clock.start_s
    if subtitles:
        return VideoTelemetry(read_srt(subtitles, start_s), None)
    for stream in sorted(container.streams, key=lambda stream: stream.type != "subtitle"):
        if GOPRO_HANDLER in _handler(stream):
            settings = _gopro_settings(path)
            cues = read_gopro(path, _samples(path, stream), settings)
            return VideoTelemetry(cues, gopro_lens(settings, video.size))
        if stream.type == "subtitle" and "mp4" in container.format.name:
            cues = parse_subtitles(path, ["".join(_as_srt(_samples(path, stream)))], start_s)
            return VideoTelemetry(cues, None)
        if stream.type == "data" and _handler(stream).endswith(DJI_HANDLERS):
            from edge.telemetry.dji_djmd import read_djmd

            return VideoTelemetry(read_djmd(path, _samples(path, stream), start_s), None)
    return VideoTelemetry(None, None)


def _handler(stream: Any) -> str:
    return str(stream.metadata.get("handler_name", "")).strip()


def _samples(path: Path, stream: Any) -> Iterator[tuple[float, float, bytes]]:
    """Each sample's start, length and bytes, found by the index: demuxing would read the whole video."""
    entries = [(entry.timestamp, entry.pos, entry.size) for entry in stream.index_entries]
    ends = [start for start, _, _ in entries[1:]] + [stream.duration or 0]
    tick_s = float(stream.time_base or 0)
    with path.open("rb") as file:
        for (start, at, size), end in zip(entries, ends, strict=False):
            if at >= 0 and size <= MAX_SAMPLE_BYTES:
                file.seek(at)
                yield start * tick_s, max(end - start, 0) * tick_s, file.read(size)


def _as_srt(samples: Iterator[tuple[float, float, bytes]]) -> Iterator[str]:
    """MP4 subtitles as SRT cues. Each sample is two bytes of length, and then the text."""
    for start_s, _, sample in samples:
        if text := sample[2 : 2 + int.from_bytes(sample[:2], "big")].decode("ascii", "ignore"):
            minutes, seconds = divmod(round(start_s, 3), 60)
            yield f"1\n{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f} -->\n{text}\n\n"


def _gopro_settings(path: Path) -> GpmfItems:
    """The camera's settings from the MP4 box moov/udta/GPMF, which FFmpeg does not show."""
    with path.open("rb") as file:
        end = path.stat().st_size
        for name in (b"moov", b"udta", b"GPMF"):
            end = _enter_box(file, name, end)
        payload = file.read(min(max(end - file.tell(), 0), MAX_SAMPLE_BYTES))
    return {key: item for items in reversed(list(gpmf_streams(payload))) for key, item in items.items()}


def _enter_box(file: BinaryIO, wanted: bytes, end: int) -> int:
    """Seeks to the content of the wanted box and returns its end, or returns 0 if there is no such box."""
    for _ in range(MAX_BOXES):
        start = file.tell()
        if start + 16 > end:
            break
        size, name, long_size = struct.unpack(">I4sQ", file.read(16))
        header, size = (16, long_size) if size == 1 else (8, size or end - start)
        if size < header or start + size > end:
            break
        file.seek(start + (header if name == wanted else size))
        if name == wanted:
            return int(start + size)
    return 0


def find_telemetry(video: Path, root: Path | None = None) -> Path | None:
    """Another device's telemetry file: one with the video's name, or else the only one nearby."""
    named = siblings(video, (*TABLE_SUFFIXES, *TRACK_SUFFIXES, *MAYBE_NMEA_SUFFIXES, *SECOND_SUFFIXES))
    return next(filter(is_telemetry, named), None) or lone_telemetry(video, root)


def no_positions(video: Path) -> str:
    cause = f"no positions: there is no {video.stem}.SRT beside it, nor a single telemetry file"
    return f"{cause}: give --telemetry" + ("" if exiftool.is_installed() else f". {exiftool.INSTALL}")


def is_named_for(table: Path, video: Path) -> bool:
    return table.stem.casefold() == video.stem.casefold()


def chapter_poses(
    recording: RecordingFiles, chapters: Chapters, given: Path | None, hints: CameraHints
) -> tuple[SyncedPoses, list[Path]]:
    """A pose for each frame, and the sidecars that were read.

    The camera's own positions are used if it has any, unless a telemetry file is given.
    """
    cues = [logged.cues for _, logged in chapters if logged.cues]
    table = None if given in [each.path for each in cues] else given
    if table is None and any(each.cues.placed.any() for each in cues):
        subtitles = [each.path for each in cues if each.path not in recording.files]
        return SyncedPoses(_own_track(chapters, hints.offset_s)), subtitles
    if given is None:
        table = find_telemetry(recording.path, recording.root)
        if table and len(chapters) > 1 and is_named_for(table, recording.path):
            return _join_each_chapter(recording, chapters, hints)
    if table is None:
        if cues:
            raise InputError(cues[0].path, f"{NO_FIX}: give --telemetry. {TRY_DETECT}")
        raise InputError(recording.path, f"{no_positions(recording.path)}. {TRY_DETECT}")
    return _join_table(recording, chapters, table, given is not None, hints), [table]


def _join_table(
    recording: RecordingFiles, chapters: Chapters, table: Path, given: bool, hints: CameraHints
) -> SyncedPoses:
    footage = _footage(chapters)
    if not is_named_for(table, chapters[0][0].path):
        rivals = recording.rivals(table, given)
        named_for_another = not given and bool(siblings(table, VIDEO_SUFFIXES))
        footage = replace(footage, sole=not (rivals or named_for_another))
        hints = replace(hints, others_s=recording.times_on_same_clock(rivals))
    return video_poses(table, read_telemetry(table), footage, hints)


def _join_each_chapter(
    recording: RecordingFiles, chapters: Chapters, hints: CameraHints
) -> tuple[SyncedPoses, list[Path]]:
    """Joins each chapter to its own telemetry file, as a dashcam writes them."""
    parts, tables, refusals = [], [], []
    for video, logged in chapters:
        try:
            table = find_telemetry(video.path)
            if table is None:
                raise InputError(video.path, "no telemetry file of its name is beside it")
            parts.append(_join_table(recording, [(video, logged)], table, False, hints))
            tables.append(table)
        except InputError as error:
            refusals.append(error)
            parts.append(SyncedPoses(_empty_track(video), faults=(str(error),)))
    if not tables:
        raise refusals[0]
    track = Track.chained([part.track for part in parts])
    notes = tuple(note for part in parts for note in part.notes)
    faults = tuple(fault for part in parts for fault in part.faults)
    airframe, unverified = any(part.airframe for part in parts), any(part.unverified for part in parts)
    return SyncedPoses(track, airframe, notes, faults, unverified), tables


def _footage(chapters: Chapters) -> VideoTiming:
    """The chapters on one timeline. There is a gap only where creation times show a missing one."""
    videos = [video for video, _ in chapters]
    clock = videos[0].clock
    speed = clock.speed or 1.0
    starts_s, stamps_s = [0.0], [_start_s(video) for video in videos]
    for before, stamp_s in zip(videos, stamps_s[1:], strict=False):
        following_s, stamped_s = starts_s[-1] + before.duration_s * speed, stamp_s - stamps_s[0]
        seamless = np.isnan(stamps_s[0]) or abs(stamped_s - following_s) <= SEAM_S
        starts_s.append(following_s if seamless else stamped_s)
    video_s = np.concatenate([start + v.times_s * speed for start, v in zip(starts_s, videos, strict=True)])
    own = _own_track(chapters, 0.0)
    dated = own.time_s >= EARLIEST_DATE_S
    exact = bool(dated.any() and own.placed.any())  # the camera's clock was set by its GPS
    if exact:
        own = replace(own, time_s=np.where(dated, own.time_s, video_s + (own.time_s - video_s)[dated][0]))
    else:
        own = replace(own, time_s=video_s + stamps_s[0], utc=clock.utc)
    changes = partial(_picture_changes, videos[0])
    return VideoTiming(video_s, own, exact, changes, speed=speed, interrupted=clock.stamp_s is not None)


def _own_track(chapters: Chapters, offset_s: float) -> Track:
    """The camera's own pose for each frame of all the chapters."""
    tracks = []
    for video, logged in chapters:
        if logged.cues:
            reach_s = _reach_s(logged.cues) if logged.cues.path == video.path else 0.0
            tracks.append(logged.cues.at(video.times_s + offset_s, reach_s))
        else:
            tracks.append(_empty_track(video))
    return Track.chained(tracks)


def _reach_s(cues: Cues) -> float:
    steps_s = np.diff(cues.cues.time_s)
    return float(np.clip(2 * np.median(steps_s) if len(steps_s) else 0, *CUE_REACH_S))


def _empty_track(video: Video) -> Track:
    return Track.from_columns(np.full(len(video), np.nan), True)


def _start_s(video: Video) -> float:
    start_s = video.clock.start_s
    lead_s = gopro_lead_s(video.path, start_s)
    return np.nan if start_s is None or lead_s is None else start_s + lead_s


def _picture_changes(video: Video) -> tuple[Floats, Floats]:
    """How much the picture changes from second to second, which shows when the vehicle stood still.

    Only intra frames are decoded. Taking the median over the pixels ignores traffic that crosses the picture.
    """
    times_s: list[float] = []
    thumbnails = []
    real_s = video.times_s * (video.clock.speed or 1)
    for index in np.flatnonzero(video.is_intra).tolist():
        if len(times_s) == MOST_SAMPLES:
            break
        if times_s and real_s[index] - times_s[-1] < SAMPLE_STEP_S:
            continue
        with suppress(InputError):  # the survey reports a damaged frame when it gets there
            decode = video.read_elsewhere(index)
            decoded = decode() if decode else video.read(index)
            thumbnails.append(decoded.grey(THUMBNAIL_SIZE).ravel())
            times_s.append(real_s[index])
    video.close()
    greys = np.array(thumbnails, float).reshape(len(thumbnails), THUMBNAIL_SIZE[0] * THUMBNAIL_SIZE[1])
    return np.array(times_s), np.median(np.abs(np.diff(greys, axis=0)), axis=1)
