"""Live video from an RTSP camera, a V4L2 device or a GStreamer pipeline.

One thread reads and timestamps the packets, and another decodes them, so that a slow decoder cannot make
the timestamps late.
"""

import errno
import json
import math
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from edge.arrays import Image
from edge.inference.scaling import Size
from edge.sources import gst_child
from edge.sources.connection import SILENCE_S, CameraFeed, ClockSync, FrameInfo, SourceError
from edge.sources.live_config import CameraConfig
from edge.sources.video import LENIENT_TAGS, DecodedVideoFrame

SETTLING_S = 0.2  # a new connection opens with a burst of older frames, whose times cannot yet be told
BEHIND_S = 0.1  # a decoder that is further behind than this skips to each intra frame as it comes
HOPELESS_S = 2.0  # one that is this far behind drops everything until the next intra frame
OVERTAKING_S = 0.15  # a frame is dropped if a newer one is waiting, but frames come at least this often
NO_PICTURE_S = 20.0  # longer than any camera waits between intra frames
DRIVER_DELAY_S = 2.0  # a driver's stamp further than this from now is on some other clock
POLL_S = 0.003  # between reads of a device that has no frame yet
OPEN_S = 5.0  # the longest wait for a camera to open
PIPELINE_START_S = 20.0  # a Jetson's camera daemon takes several seconds, and a first start lists its plugins
# The decoder learns the size from the first intra frame; probing for it would only queue frames.
NO_PROBING = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
NON_BLOCKING = {"fflags": "4"}  # AVFMT_FLAG_NONBLOCK, which has no name. No timeout ends a blocked V4L2 read
# Matroska carries each frame's size and timestamp. The queue drops frames rather than hold them.
GST_TAIL = (
    "! queue leaky=downstream max-size-buffers=2 max-size-bytes=0 ! videoconvert ! video/x-raw,format=I420"
    " ! matroskamux streamable=true ! fdsink"
)
PIPE_BYTES = 2**20  # the most that Linux allows by default; at its usual 64 kB, 1080p stutters


@dataclass(frozen=True, slots=True)
class _Arrival:
    packet: Any
    arrived_s: float


class _Scalers(threading.local):
    """A scaler is not thread-safe and is slow to change its output, so each thread has one per format."""

    def __init__(self) -> None:
        self.colour, self.grey = VideoReformatter(), VideoReformatter()


@dataclass(frozen=True, slots=True)
class _DecodedLiveFrame:
    frame: av.VideoFrame
    scalers: _Scalers

    def colour(self, size: Size) -> Image:
        return DecodedVideoFrame(self.frame, 0, self.scalers.colour).colour(size)

    def grey(self, size: Size) -> Image:
        return DecodedVideoFrame(self.frame, 0, self.scalers.grey).grey(size)


class Stream(CameraFeed):
    """The reading and decoding that all kinds of stream share. A subclass opens the container."""

    HELD_CODECS: tuple[str, ...] = ()
    """The codecs whose frames FFmpeg hands over only when the next frame begins to arrive."""

    def __init__(self, name: str, frame_arrived: threading.Event) -> None:
        super().__init__(name, frame_arrived)
        self._scalers = _Scalers()
        self._arrivals: deque[_Arrival | None] = deque()
        self._changed = threading.Condition()
        self._clock, self._opened_s, self._tick_s = ClockSync(), 0.0, 0.0

    @property
    def failure(self) -> str | None:
        return super().failure or ("no picture" if (self.age_s or 0) > SILENCE_S else None)

    @abstractmethod
    def _open(self) -> AbstractContextManager[InputContainer]: ...

    def _read(self) -> None:
        try:
            with self._open() as container:
                if not container.streams.video or not container.streams.video[0].codec_context:
                    raise SourceError("it has no pictures in a known codec")
                self._demux(container, container.streams.video[0])
        except av.ExitError:
            raise TimeoutError from None
        except av.FFmpegError as error:  # its text has the whole address, with any password
            raise SourceError(error.strerror or "it cannot be read") from None

    def _demux(self, container: InputContainer, stream: av.VideoStream) -> None:
        """Reads packets and queues them for a decoding thread, until the stream ends."""
        self._clock, self._tick_s = ClockSync(), float(stream.time_base or 0)
        stream.codec_context.thread_type = "SLICE"  # each frame thread would hold a frame back
        decoder = threading.Thread(target=self._decode, args=(stream.codec_context,), daemon=True)
        decoder.start()
        try:
            needs_intra, arrived_s = True, time.monotonic()
            held = stream.codec_context.name in self.HELD_CODECS
            for count, packet in enumerate(self._packets(container, stream)):
                before_s, arrived_s = arrived_s, time.monotonic()
                if count == 0:
                    self._opened_s = arrived_s
                no_picture_s = min(arrived_s - self._opened_s, self.age_s or math.inf)
                if no_picture_s > NO_PICTURE_S:
                    raise SourceError("its frames cannot be decoded")
                if count and packet.pts is not None:
                    self._clock.update(packet.pts * self._tick_s, before_s if held else arrived_s)
                needs_intra = self._queue_packet(_Arrival(packet, arrived_s), needs_intra)
        finally:
            with self._changed:
                self._arrivals.clear()
                self._arrivals.append(None)
                self._changed.notify()
            decoder.join()

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[Any]:
        heard_s = time.monotonic()
        while not self._closing.is_set():
            with suppress(BlockingIOError):  # a device that has no frame yet
                for packet in container.demux(stream):
                    if self._closing.is_set():
                        return
                    if packet.size:
                        heard_s = time.monotonic()
                        yield _detached(packet) if self.DRIVER_STAMPS else packet
                return
            if time.monotonic() - heard_s > SILENCE_S:
                raise TimeoutError
            time.sleep(POLL_S)

    def _queue_packet(self, arrival: _Arrival, needs_intra: bool) -> bool:
        """Queues a packet, dropping any backlog. Returns whether the decoder now needs an intra frame."""
        intra = bool(arrival.packet.is_keyframe)
        with self._changed:
            oldest = self._arrivals[0] if self._arrivals else None
            if oldest and arrival.arrived_s - oldest.arrived_s > (BEHIND_S if intra else HOPELESS_S):
                self._count_dropped(len(self._arrivals))
                self._arrivals.clear()
                needs_intra = True
            if needs_intra and not intra:
                self._count_dropped(1)
                return True
            self._arrivals.append(arrival)
            self._changed.notify()
        return False

    def _decode(self, codec: Any) -> None:
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._arrivals)
                    arrival = self._arrivals.popleft()
                if arrival is None:
                    return
                with suppress(av.FFmpegError):  # the picture recovers at the next intra frame
                    for frame in codec.decode(arrival.packet):
                        self._publish(frame, arrival.arrived_s)
        except Exception as error:  # noqa: BLE001 - raised again in the run's thread
            self.crash = error

    def _publish(self, frame: av.VideoFrame, arrived_s: float) -> None:
        """Timestamps a decoded frame and offers it to the survey, unless it is stale or corrupt."""
        overtaken = self._arrivals and (self.age_s or math.inf) < OVERTAKING_S
        if overtaken or frame.is_corrupt or arrived_s - self._opened_s < SETTLING_S:
            self._count_dropped(1)
            return
        moment_s = arrived_s
        if frame.pts is not None:
            stamp_s = frame.pts * self._tick_s
            from_kernel = self.DRIVER_STAMPS and 0 <= arrived_s - stamp_s < DRIVER_DELAY_S
            moment_s = stamp_s if from_kernel else min(self._clock.moment_s(stamp_s), arrived_s)
        picture = _DecodedLiveFrame(frame, self._scalers)
        self._enqueue(FrameInfo((frame.width, frame.height), moment_s, arrived_s), picture)


def _detached(packet: Any) -> Any:
    """A copy. A V4L2 packet, and a raw frame made from it, lie in driver memory that closing unmaps."""
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.pts, copy.dts, copy.is_keyframe = packet.pts, packet.dts, packet.is_keyframe
    return copy


class RtspStream(Stream):
    HELD_CODECS = ("h264", "hevc", "mpeg4")

    def __init__(self, config: CameraConfig, frame_arrived: threading.Event) -> None:
        super().__init__(str(config.source), frame_arrived)
        self._url = config.source.target

    def _open(self) -> InputContainer:
        """TCP is preferred: over UDP, a lost packet smears the picture until the next intra frame."""
        options = NO_PROBING | {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
        container: InputContainer = av.open(
            self._url,
            "r",
            "rtsp",
            container_options=options,
            timeout=(OPEN_S, SILENCE_S),
            **LENIENT_TAGS,
        )
        return container


class V4l2Stream(Stream):
    DRIVER_STAMPS = True

    def __init__(self, config: CameraConfig, frame_arrived: threading.Event, calibrated: Size | None) -> None:
        """`calibrated` is the size in the camera.toml, which is requested unless the config has another."""
        super().__init__(str(config.source), frame_arrived)
        self._format, self._options = config.format, NO_PROBING | NON_BLOCKING
        if size := config.size or calibrated:
            self._options["video_size"] = "{}x{}".format(*size)
        if config.rate:
            self._options["framerate"] = f"{config.rate:g}"

    def _open(self) -> InputContainer:
        """Prefers MJPEG, because USB 2 carries only five raw 1080p frames a second."""
        if self._format is None:
            with suppress(av.ArgumentError):
                return self._open_as({"input_format": "mjpeg"})
        return self._open_as({"input_format": self._format} if self._format else {})

    def _open_as(self, wanted: dict[str, str]) -> InputContainer:
        options = self._options | wanted
        try:
            return av.open(self.name, "r", "v4l2", container_options=options, timeout=(OPEN_S, SILENCE_S))
        except av.FFmpegError as error:
            if error.errno in (errno.ENOTTY, errno.ENODEV):
                raise SourceError("not a V4L2 camera") from None
            raise


class GstreamerStream(Stream):
    """Neither PyAV's nor OpenCV's wheels have GStreamer, so it runs in a child process, without a shell."""

    def __init__(self, config: CameraConfig, frame_arrived: threading.Event) -> None:
        super().__init__(str(config.source), frame_arrived)
        self._pipeline = re.sub(r"!\s*appsink\b[^!]*$", "", config.source.target)  # as written for OpenCV
        self._child: subprocess.Popen[str] | None = None

    def close(self) -> None:
        super().close()
        if (child := self._child) and child.stdin:
            child.stdin.close()

    def join(self) -> None:
        """Waits until the camera is free, since systemd kills whatever outlives the survey."""
        if child := self._child:
            _stop(child)
        super().join()

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        faults: deque[str] = deque(maxlen=1)
        try:
            with self._run_child(faults) as pipe:
                timeout = PIPELINE_START_S, SILENCE_S
                with av.open(
                    f"pipe:{pipe}", "r", "matroska", container_options=NO_PROBING, timeout=timeout
                ) as container:
                    yield container
        except av.FFmpegError:
            if not faults:
                raise
        if faults:
            raise SourceError(self._without_secrets(faults[0]))

    @contextmanager
    def _run_child(self, faults: deque[str]) -> Iterator[int]:
        """Starts the child, and yields a pipe of its frames. Camera plugins print to standard output."""
        if sys.platform != "linux":
            raise SourceError("GStreamer pipelines run on Linux only")
        import fcntl

        ours, theirs = os.pipe()
        with os.fdopen(ours, "rb"):
            with os.fdopen(theirs, "wb"):
                os.set_blocking(ours, False)  # so that FFmpeg's timeout can end a read
                with suppress(PermissionError):
                    fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
                child = self._child = self._spawn(theirs)
            listener = threading.Thread(target=_keep_fault, args=(child, faults), daemon=True)
            listener.start()
            try:
                yield ours
            finally:
                with child:  # which closes its pipes
                    _stop(child)
                    listener.join(SILENCE_S)

    def _spawn(self, pipe: int) -> "subprocess.Popen[str]":
        try:
            words = shlex.split(f"{self._pipeline} {GST_TAIL} fd={pipe}")
        except ValueError:
            raise SourceError("the pipeline has a quotation mark that is not closed") from None
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", gst_child.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[pipe],
            env=os.environ | {"LC_ALL": "C.UTF-8"},
            errors="replace",
            start_new_session=True,  # so that Ctrl-C reaches only the survey
        )
        print(json.dumps(words), file=child.stdin, flush=True)
        return child

    def _without_secrets(self, line: str) -> str:
        for word in shlex.split(self._pipeline):
            key, _, value = word.partition("=")
            if "://" in word or (value and re.search("pw|pass|key|token", key)):
                line = line.replace(value or word, "…")
        return re.sub(r"\S+://\S+", "…", line)


def _stop(child: "subprocess.Popen[str]") -> None:
    """Has the child stop its pipeline, which frees the camera. Only a child that hangs is killed."""
    assert child.stdin
    child.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        child.wait(gst_child.STOP_S)
    child.kill()


def _keep_fault(child: "subprocess.Popen[str]", faults: deque[str]) -> None:
    assert child.stderr
    for line in child.stderr:
        if line.startswith(gst_child.FAULT):
            faults.append(line.removeprefix(gst_child.FAULT).strip())
