"""Video files: random access to their frames, and which files are chapters of one recording.

An "intra frame" can be decoded by itself. FFmpeg calls it a key frame; in this project that word means a
frame that was chosen for mapping.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import VideoReformatter

from edge.arrays import Image
from edge.errors import InputError
from edge.inference.scaling import Size
from edge.sources.frame import Picture
from edge.sources.video_clock import read_clock

SELF_CONTAINED_CODECS = ("h264", "hevc")  # a new decoder needs only their extradata
HARDWARE = ("cuda", "videotoolbox", "d3d11va", "vaapi")  # NVIDIA's, and those of macOS, Windows and Linux
TRIAL_SIZE, SAME_LEVELS = (160, 90), 2.0  # decoders agree exactly, but their planes are scaled differently
REORDER_PROBE_PACKETS = 20  # a stream that reorders its frames does so within this many
MOST_THREADS = 4  # each decodes one frame beyond the one that is wanted
MISSING_END_S = 1.0  # a container's duration may include this much more sound than picture
# Options for `av.open`, since recorders write tags in any encoding. PyAV 19, which needs Python 3.12, is
# lenient by itself and refuses the option.
LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# GX020123 follows GX010123. Before the HERO6, GP010123 followed GOPR0123.
GOPRO_NAME = re.compile(r"(GOPR|GP\d\d|G[HX]\d\d)(\d{4})", re.IGNORECASE)
SEAM_S = 2.0  # other cameras stamp each chapter with its own start, in whole seconds


class DecodedVideoFrame:
    """A frame's upright pixels. Colour conversion and scaling are one pass over the decoder's own planes."""

    def __init__(self, frame: av.VideoFrame, quarter_turns: int, scaler: VideoReformatter) -> None:
        self._frame, self._quarter_turns, self._scaler = frame, quarter_turns, scaler

    def colour(self, size: Size) -> Image:
        return self._converted(size, "bgr24")

    def grey(self, size: Size) -> Image:
        return self._converted(size, "gray")

    def _converted(self, size: Size, pixels: str) -> Image:
        width, height = size[::-1] if self._quarter_turns % 2 else size
        scaled = self._scaler.reformat(
            self._frame, width, height, pixels, interpolation="BILINEAR", threads=1
        )
        return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), -self._quarter_turns))


class Video:
    """Reads any frame of a video file, decoding as little else as the codec allows.

    Frames are numbered in the order in which they are shown.
    """

    def __init__(self, path: Path, hardware: bool = False) -> None:
        """With `hardware`, runs of frames go through the machine's own decoder, if it has one."""
        self.path = path
        self._wants_hardware = False
        self._hardware: VideoCodecContext | None = None
        self._container: InputContainer | None = None
        self._scaler = VideoReformatter()
        self._workers = threading.local()
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._reached = -1
        """The frame that `_frames` yielded last, or -1 if decoding must start from an intra frame."""
        self._wanted_pts = 0
        self._damaged_group = -1
        self._first: av.VideoFrame | None = None
        self._probed = False
        try:
            self._read_index()
            self._first = self._first_frame()
        finally:
            self.close()  # nothing stays open if it is refused or never read
        self._probed, self._wants_hardware = True, hardware
        self.quarter_turns = round(-self._first.rotation / 90) % 4
        size = self._first.width, self._first.height
        self.size: Size = size[::-1] if self.quarter_turns % 2 else size

    def __len__(self) -> int:
        return len(self.times_s)

    def close(self) -> None:
        """Closes the file. Reading opens it again."""
        self._frames, self._reached = iter(()), -1
        if self._container:
            self._container.close()
            self._container = None

    def release(self) -> None:
        """Closes the file, and also frees the decoders and the cached frame."""
        self.close()
        self._first, self._workers, self._scaler = None, threading.local(), VideoReformatter()
        self._hardware = None

    def read(self, index: int) -> Picture:
        if index == 0 and self._first:
            return self._picture(self._first)
        if self._wants_hardware and not (self._hardware or self.is_intra[index]):
            self._hardware, self._reached = self._hardware_decoder(), -1
            self._wants_hardware = self._hardware is not None
        if self._hardware:
            with suppress(InputError):
                return self._picture(self._decode(index))
            # Only FFmpeg's own decoder can say that the file is at fault.
            self._hardware, self._wants_hardware, self._damaged_group = None, False, -1
        return self._picture(self._decode(index))

    def _hardware_decoder(self) -> VideoCodecContext | None:
        """The first that opens, and gives the same first frame as FFmpeg's own."""
        own = self._stream.codec_context
        if own.name not in SELF_CONTAINED_CODECS:
            return None
        for decoder in hardware_decoders(own.name):
            with suppress(av.FFmpegError, InputError, StopIteration, IndexError):
                decoder.extradata = own.extradata
                first = (decoder.decode(next(self._packets_from(0))) or decoder.decode(None))[0]
                pair = (
                    self._picture(each).colour(TRIAL_SIZE) for each in (first, self._first or self._decode(0))
                )
                if abs(np.subtract(*pair, dtype=float)).mean() < SAME_LEVELS:
                    return decoder
        return None

    def read_elsewhere(self, index: int) -> Callable[[], Picture] | None:
        """For an intra frame, a job that another thread can run with a decoder of its own. Otherwise None."""
        codec = self._stream.codec_context
        if index == 0 or not self.is_intra[index] or codec.name not in SELF_CONTAINED_CODECS:
            return None
        try:
            packet = next(self._packets_from(index))
        except (av.FFmpegError, StopIteration):
            return None  # reading it in turn reports the damage
        name, extradata, workers = codec.name, codec.extradata, self._workers

        def decode() -> Picture:
            if not hasattr(workers, "decoder"):
                workers.decoder = av.CodecContext.create(name, "r")
                workers.decoder.extradata, workers.decoder.thread_count = extradata, 1
            decoder: VideoCodecContext = workers.decoder
            decoder.flush_buffers()
            with suppress(av.FFmpegError):
                for frame in decoder.decode(packet) or decoder.decode(None):
                    if not frame.is_corrupt:
                        return self._picture(frame)
            raise self._damage(index)

        return decode

    @property
    def container(self) -> InputContainer:
        if self._container is None:
            try:
                # An absolute path cannot be taken for a URL. The option saves decoding a frame to probe it.
                options = {"skip_frame": "all"}
                self._container = av.open(str(self.path.absolute()), options=options, **LENIENT_TAGS)
            except av.FFmpegError as error:
                cause = f"{error.strerror}; a recording that was cut off lacks its index"
                raise InputError(self.path, f"not a readable video: {cause}") from error
            streams = self._container.streams.video
            if not streams or not streams[0].codec_context:
                raise InputError(self.path, "not a readable video: it has no pictures in a known codec")
            codec = streams[0].codec_context
            codec.options = {}
            if self._probed:  # threads would decode past the one frame that opening needs
                codec.thread_type, codec.thread_count = "AUTO", min(os.cpu_count() or 1, MOST_THREADS)
        return self._container

    @property
    def _stream(self) -> av.VideoStream:
        return self.container.streams.video[0]

    def _read_index(self) -> None:
        """Finds each frame's time and whether it is an intra frame, without decoding any."""
        stream = self._stream
        rows, hidden = self._listed_frames()
        if not any(intra for _, intra in rows) or stream.time_base is None:
            raise InputError(self.path, "not a readable video: it has no whole frame with a timestamp")
        pts, first = np.unique([pts for pts, _ in rows], return_index=True)
        is_intra = np.array([intra for _, intra in rows])[first]
        self._intra_pts = pts[is_intra]
        shown = (pts >= self._intra_pts[0]) & ~np.isin(pts, hidden)
        if not shown.any():
            raise InputError(self.path, "not a readable video: its edit list hides every frame")
        self._pts, self.is_intra = pts[shown], is_intra[shown]
        self.times_s = (self._pts - self._pts[0]) * float(stream.time_base)
        interval_s = float(np.median(np.diff(self.times_s))) if len(self) > 1 else 0.0
        self.duration_s = float(self.times_s[-1]) + interval_s
        self.lost = self._lost_frames(len(rows), interval_s)
        """How many frames the header promises beyond the end of the file."""
        self.clock = read_clock(self.path, self.container)

    def _listed_frames(self) -> tuple[list[tuple[int, bool]], list[int]]:
        """Each whole frame's timestamp and whether it is intra; and those that an edit list hides."""
        stream, packets = self._stream, self._whole_packets()
        opening = list(islice(packets, REORDER_PROBE_PACKETS))
        entries = stream.index_entries
        # The index saves reading gigabytes, but it has decoding times, which B-frames make different.
        if (
            "mp4" in self.container.format.name
            and len(entries) == stream.frames
            and all(p.pts == p.dts for p in opening)
        ):
            file_bytes = self.path.stat().st_size
            whole = [entry for entry in entries if entry.pos + entry.size <= file_bytes]
            listed = [(entry.timestamp, entry.is_keyframe, entry.is_discard) for entry in whole]
        else:
            listed = [(_pts(p), p.is_keyframe, p.is_discard) for p in chain(opening, packets)]
        return [(pts, intra) for pts, intra, _ in listed], [pts for pts, _, hidden in listed if hidden]

    def _lost_frames(self, found: int, interval_s: float) -> int:
        stream = self._stream
        if "mp4" in self.container.format.name and len(stream.index_entries) > found:
            return len(stream.index_entries) - found
        promised_s = stream.frames * interval_s if "avi" in self.container.format.name else 0.0
        if "matroska" in self.container.format.name:
            promised_s = (self.container.duration or 0) / av.time_base
        missing_s = promised_s - self.duration_s
        return round(missing_s / interval_s) if interval_s and missing_s > MISSING_END_S else 0

    def _whole_packets(self) -> Iterator[Any]:
        with suppress(av.FFmpegError):  # a truncated file ends with one
            for packet in self.container.demux(self._stream):
                if packet.size and not packet.is_corrupt and (packet.pts, packet.dts) != (None, None):
                    packet.pts = _pts(packet)
                    yield packet

    def _first_frame(self) -> av.VideoFrame:
        """Only a decoded frame tells the rotation. If the first is damaged, a later one is the start."""
        for index in dict.fromkeys([0, *np.flatnonzero(self.is_intra)[:3].tolist()]):
            with suppress(InputError):
                frame = self._decode(index)
                if index:
                    self.lost += index
                    self._pts, self.times_s = self._pts[index:], self.times_s[index:]
                    self.is_intra = self.is_intra[index:]
                    self._reached = -1
                return frame
        raise InputError(self.path, "not a readable video: its frames cannot be decoded")

    def _group_of(self, index: int) -> int:
        """The number of the group of pictures that holds a frame. Each group starts with an intra frame."""
        return int(np.searchsorted(self._intra_pts, self._pts[index], "right")) - 1

    def _packets_from(self, index: int) -> Iterator[Any]:
        """The packets from the intra frame that this frame depends on."""
        self._reached = -1
        group = self._group_of(index)
        intra_pts = int(self._intra_pts[group])
        # Some containers land late, so aim earlier each time; at worst, start again.
        for earlier in (group, group - 1, group - 4, -1):
            if earlier < 0:
                self.close()
            else:
                self.container.seek(int(self._intra_pts[earlier]), stream=self._stream)
            packets = self._whole_packets()
            packet = next((each for each in packets if each.is_keyframe and each.pts >= intra_pts), None)
            if packet is not None and packet.pts == intra_pts:
                return chain([packet], packets)
        return iter(())

    def _decode(self, index: int) -> av.VideoFrame:
        group = self._group_of(index)
        if group == self._damaged_group:
            raise self._damage(index)
        self._wanted_pts = int(self._pts[index])
        with suppress(av.FFmpegError):
            on_the_way = 0 <= self._reached < index and (
                self._reached == index - 1 or self._group_of(self._reached) == group
            )
            if not on_the_way:
                self._frames = self._decode_packets(self._packets_from(index))
            for frame in self._frames:
                if frame.is_corrupt:
                    break
                if frame.pts is not None and frame.pts >= self._wanted_pts:
                    self._reached = index if frame.pts == self._wanted_pts else -1
                    if self._reached < 0:
                        raise self._damage(index)
                    return frame
        # Every frame from here to the next intra frame depends on the damaged one.
        self._damaged_group, self._reached = group, -1
        raise self._damage(index)

    def _decode_packets(self, packets: Iterator[Any]) -> Iterator[av.VideoFrame]:
        """Frames before the wanted one are skipped if no other frame refers to them."""
        codec = self._hardware or self._stream.codec_context
        codec.flush_buffers()
        for packet in packets:
            codec.skip_frame = "NONREF" if packet.pts < self._wanted_pts else "DEFAULT"
            yield from codec.decode(packet)
        yield from codec.decode(None)

    def _picture(self, frame: av.VideoFrame) -> Picture:
        return DecodedVideoFrame(frame, self.quarter_turns, self._scaler)

    def _damage(self, index: int) -> InputError:
        start = int(np.searchsorted(self._pts, self._intra_pts[self._group_of(index)]))
        return InputError(self.path, f"damaged frames after {self.times_s[start]:.1f} s")


def hardware_decoders(codec: str) -> Iterator[VideoCodecContext]:
    for device in HARDWARE:
        with suppress(av.FFmpegError, ValueError, RuntimeError):  # this FFmpeg or this machine lacks it
            decoder = av.CodecContext.create(codec, "r", HWAccel(device, allow_software_fallback=False))
            if isinstance(decoder, VideoCodecContext) and decoder.is_hwaccel:
                yield decoder


def _pts(packet: Any) -> int:
    """AVI has only decoding times."""
    return int(packet.dts if packet.pts is None else packet.pts)


@dataclass(frozen=True)
class Chapter:
    """What a video file's header says. An unreadable file gets the defaults, and is reported later."""

    path: Path
    start_s: float | None = None
    duration_s: float = 0.0
    """How long it took to record."""
    size: tuple[int, int] = (0, 0)
    frames: int = 0


def read_chapter(path: Path) -> Chapter:
    try:
        with av.open(str(path.absolute()), options={"skip_frame": "all"}, **LENIENT_TAGS) as video:
            stream, clock = video.streams.video[0], read_clock(path, video)
            frames = stream.frames or round(clock.played_s * float(stream.average_rate or 0))
            size = (codec.width, codec.height) if (codec := stream.codec_context) else (0, 0)
            return Chapter(path, clock.start_s, clock.length_s, size, frames)
    except (av.FFmpegError, OSError, IndexError):
        return Chapter(path)


def group_chapters(videos: Sequence[Path]) -> list[list[Chapter]]:
    """Groups videos, given in natural order, into recordings that a camera cut into chapters."""
    series = defaultdict(list)
    for path in videos:
        name_pattern = gopro_number(path) or re.sub(r"\d+", "0", path.name.casefold())
        series[path.parent, name_pattern].append(read_chapter(path))
    recordings = []
    for chapters in series.values():
        if gopro_number(chapters[0].path):
            recordings.append(sorted(chapters, key=lambda chapter: gopro_chapter(chapter.path)))
            continue
        recordings.append(chapters[:1])
        for before, chapter in pairwise(chapters):
            if _follows(before, chapter):
                recordings[-1].append(chapter)
            else:
                recordings.append([chapter])
    return recordings


def _follows(before: Chapter, chapter: Chapter) -> bool:
    if before.start_s is None or chapter.start_s is None or before.size != chapter.size:
        return False
    after_s = chapter.start_s - before.start_s
    return after_s > 0 and abs(after_s - before.duration_s) <= SEAM_S


def gopro_number(path: Path) -> str | None:
    """The part of a GoPro file's name that all chapters of its recording share. None for any other file."""
    named = GOPRO_NAME.fullmatch(path.stem)
    return named and named[1][:2].upper().replace("GO", "GP") + named[2] + path.suffix.upper()


def gopro_chapter(path: Path) -> int:
    """A GoPro file's place in its recording, counted from 1."""
    start = path.stem[:4].upper()
    if start == "GOPR":
        return 1
    return int(start[2:]) + 1 if start.startswith("GP") else int(start[2:])


def gopro_lead_s(path: Path, created: float | None) -> float | None:
    """How long after its creation time a chapter starts. Most GoPros give all chapters the first one's time.

    None if an earlier chapter, which would tell, is missing.
    """
    number = gopro_number(path)
    if not number or gopro_chapter(path) <= 1:
        return 0.0
    others = [each for each in path.parent.iterdir() if gopro_number(each) == number]
    earlier = [read_chapter(each) for each in others if gopro_chapter(each) < gopro_chapter(path)]
    if any(chapter.start_s not in (None, created) for chapter in earlier):
        return 0.0
    lengths_s = [chapter.duration_s for chapter in earlier if chapter.duration_s]
    return sum(lengths_s) if len(lengths_s) == gopro_chapter(path) - 1 else None
