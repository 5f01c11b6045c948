"""Any frame of a video, decoding as little else as the codec allows."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import VideoReformatter

from edge.arrays import Image
from edge.errors import InputError
from edge.frames.picture import Picture, Size
from edge.frames.tags import LENIENT_TAGS
from edge.telemetry import cells

SELF_CONTAINED_CODECS = ("h264", "hevc")  # a new decoder needs only their extradata
REORDER_PROBE_PACKETS = 20  # a stream that reorders its frames does so within this many
MOST_THREADS = 4  # each decodes one frame beyond the one that is wanted
MISSING_END_S = 1.0  # a container's duration may include this much more sound than picture


class VideoPicture:
    """A Picture. Conversion and scaling are one pass over the decoder's own planes."""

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
    """Frames are numbered in the order in which they are shown."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._container: InputContainer | None = None
        self._scaler = VideoReformatter()
        self._workers = threading.local()
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._reached = -1
        """The frame that `_frames` gave last."""
        self._wanted_pts = 0
        self._damaged_key = -1
        self._opening: av.VideoFrame | None = None
        self._probed = False
        try:
            self._read_index()
            self._opening = self._first_frame()
        finally:
            self.close()  # nothing stays open if it is refused or never read
        self._probed = True
        self.quarter_turns = round(-self._opening.rotation / 90) % 4
        size = self._opening.width, self._opening.height
        self.size: Size = size[::-1] if self.quarter_turns % 2 else size

    def __len__(self) -> int:
        return len(self.times_s)

    def close(self) -> None:
        """Reading opens it again."""
        self._frames, self._reached = iter(()), -1
        if self._container:
            self._container.close()
            self._container = None

    def release(self) -> None:
        """Closes it, and frees its decoders and pictures too."""
        self.close()
        self._opening, self._workers, self._scaler = None, threading.local(), VideoReformatter()

    def read(self, index: int) -> Picture:
        if index == 0 and self._opening:
            return self._picture(self._opening)
        return self._picture(self._decode(index))

    def read_elsewhere(self, index: int) -> Callable[[], Picture] | None:
        """For a key frame, a job that another thread can do with a decoder of its own."""
        codec = self._stream.codec_context
        if index == 0 or not self.is_key[index] or codec.name not in SELF_CONTAINED_CODECS:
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
        stream = self._stream
        rows, hidden = self._listed_frames()
        if not any(key for _, key in rows) or stream.time_base is None:
            raise InputError(self.path, "not a readable video: it has no whole frame with a timestamp")
        pts, first = np.unique([pts for pts, _ in rows], return_index=True)
        is_key = np.array([key for _, key in rows])[first]
        self._key_pts = pts[is_key]
        shown = (pts >= self._key_pts[0]) & ~np.isin(pts, hidden)
        if not shown.any():
            raise InputError(self.path, "not a readable video: its edit list hides every frame")
        self._pts, self.is_key = pts[shown], is_key[shown]
        self.times_s = (self._pts - self._pts[0]) * float(stream.time_base)
        interval_s = float(np.median(np.diff(self.times_s))) if len(self) > 1 else 0.0
        self.duration_s = float(self.times_s[-1]) + interval_s
        self.lost = self._lost_frames(len(rows), interval_s)
        """How many frames the header promises beyond the end of the file."""
        self.created_s = created_s(self.container.metadata)

    def _listed_frames(self) -> tuple[list[tuple[int, bool]], list[int]]:
        """Each whole frame's timestamp and whether it is a key frame; and those that an edit list hides."""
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
        return [(pts, key) for pts, key, _ in listed], [pts for pts, _, hidden in listed if hidden]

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
        """Only a decoded frame tells the rotation. If the first is damaged, a later key frame does."""
        for index in dict.fromkeys([0, *np.flatnonzero(self.is_key)[:3].tolist()]):
            with suppress(InputError):
                frame = self._decode(index)
                if index:
                    self.lost += index
                    self._pts, self.is_key, self.times_s = (
                        self._pts[index:],
                        self.is_key[index:],
                        self.times_s[index:],
                    )
                    self._reached = -1
                return frame
        raise InputError(self.path, "not a readable video: its frames cannot be decoded")

    def _key_of(self, index: int) -> int:
        return int(np.searchsorted(self._key_pts, self._pts[index], "right")) - 1

    def _packets_from(self, index: int) -> Iterator[Any]:
        """From the key frame that this frame depends on."""
        self._reached = -1
        key = self._key_of(index)
        key_pts = int(self._key_pts[key])
        # Some containers land late, so aim earlier each time; at worst, start again.
        for earlier in (key, key - 1, key - 4, -1):
            if earlier < 0:
                self.close()
            else:
                self.container.seek(int(self._key_pts[earlier]), stream=self._stream)
            packets = self._whole_packets()
            packet = next((each for each in packets if each.is_keyframe and each.pts >= key_pts), None)
            if packet is not None and packet.pts == key_pts:
                return chain([packet], packets)
        return iter(())

    def _decode(self, index: int) -> av.VideoFrame:
        key = self._key_of(index)
        if key == self._damaged_key:
            raise self._damage(index)
        self._wanted_pts = int(self._pts[index])
        with suppress(av.FFmpegError):
            on_the_way = 0 <= self._reached < index and (
                self._reached == index - 1 or self._key_of(self._reached) == key
            )
            if not on_the_way:
                self._frames = self._decoded(self._packets_from(index))
            for frame in self._frames:
                if frame.is_corrupt:
                    break
                if frame.pts is not None and frame.pts >= self._wanted_pts:
                    self._reached = index if frame.pts == self._wanted_pts else -1
                    if self._reached < 0:
                        raise self._damage(index)
                    return frame
        # All that follows, up to the next key frame, depends on it.
        self._damaged_key, self._reached = key, -1
        raise self._damage(index)

    def _decoded(self, packets: Iterator[Any]) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        codec.flush_buffers()
        for packet in packets:
            codec.skip_frame = "NONREF" if packet.pts < self._wanted_pts else "DEFAULT"
            yield from codec.decode(packet)
        yield from codec.decode(None)

    def _picture(self, frame: av.VideoFrame) -> Picture:
        return VideoPicture(frame, self.quarter_turns, self._scaler)

    def _damage(self, index: int) -> InputError:
        start = int(np.searchsorted(self._pts, self._key_pts[self._key_of(index)]))
        return InputError(self.path, f"damaged frames after {self.times_s[start]:.1f} s")


def _pts(packet: Any) -> int:
    """AVI has only decoding times."""
    return int(packet.dts if packet.pts is None else packet.pts)


def created_s(metadata: Mapping[str, str]) -> float | None:
    """As if UTC, which is what the standard asks for."""
    with suppress(ValueError):
        seconds, _ = cells.moment(metadata.get("creation_time", ""))
        return seconds if seconds >= cells.EARLIEST_DATE_S else None
    return None
