"""A video or a folder of photos as a source of frames.

All its poses are known before a picture is decoded. So it is checked as a whole when it is opened, and then
only its keyframes are decoded.
"""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge.arrays import Floats, Ints, Mask
from edge.errors import InputError
from edge.geometry.camera import Mount, Rig, read_rig
from edge.geometry.keyframes import KeyframeSearch
from edge.geometry.pose import ImageMotion, PosedFrame, View
from edge.inference.scaling import scaled_size
from edge.log.summary import ALREADY_LOGGED, TOO_CLOSE, UNREADABLE, Skipped
from edge.log.writer import LoggedFrames
from edge.reconstruction.motion import LevelFeatures
from edge.settings import Settings
from edge.sources.card import RecordingFiles, settings_for
from edge.sources.frame import Frame, Picture, SourceInfo
from edge.sources.media import is_camera_file, lone_sidecar
from edge.sources.motion_checks import is_time_lapse, with_checked_pitch
from edge.sources.preparation import (
    DROP_RANGE_M,
    NOT_LOOKING_DOWN,
    USUAL_DROP_M,
    Odometer,
    Scaler,
    ViewGeometry,
)
from edge.sources.reader import NO_LENS, TRY_DETECT, FrameReader
from edge.sources.street_poses import is_walk, walked_track, with_street_angles, with_timed_corners
from edge.telemetry.attitude import AERIAL_PITCH_DEG, NO_PITCH, view_of, with_missing_angles
from edge.telemetry.clocks import in_utc
from edge.telemetry.track import Track

NO_YAW = "no yaw is recorded, and the camera does not travel"
TIME_LAPSE = (
    "its picture moves far faster than its track. If it is a time-lapse, give how many times faster than "
    "life it plays as --time-lapse. If not, check its clock, and give --time-lapse 1"
)
DECODERS = 2  # decoding takes about twice as long as everything else that is done with a frame
OPENING_FRAMES = 6  # how many are tried for a first measurement of the drop to the canopy
SEARCH_SIDE_PX = 2000  # enough of a picture's pixels to find its scale


@dataclass(frozen=True)
class Recording:
    """A `FrameSource`. Its track has a row for each usable frame, in time order, with a full pose."""

    info: SourceInfo
    view: View
    reader: FrameReader
    track: Track
    indices: Ints
    """The reader's number for each row."""
    unusable: list[Skipped]
    every_frame: bool

    detects = False
    queue_length = 4  # enough to ride out an adjustment, and few enough for 20 MP photos

    def start(self, predictor: Scaler) -> AbstractContextManager[SourceInfo]:
        return nullcontext(self.info)

    def frames(self, predictor: Scaler, logged: LoggedFrames) -> Generator[Frame | Skipped, None, None]:
        """The frames that cannot be used at all are counted first."""
        yield from self.unusable
        if len(self.indices):
            with closing(_Decoder(self.reader)) as decoder:
                recording = self
                if is_walk(self.reader, self.track):
                    track = yield from walked_track(self.reader, self.track, self.indices)
                    recording = replace(self, track=track)
                yield from _Playback(recording, decoder, predictor, logged).frames()


def open_recording(files: RecordingFiles, settings: Settings) -> Recording:
    """Raises an InputError if no frame can be used. Damage that shows later only skips frames."""
    settings, notes = _for_kept_frames(files, settings_for(files, settings))
    reader, rig = _open_reader(files, settings)
    # On an airframe, --pitch and --facing are already in the camera's mount.
    in_mount = {"pitch": None, "facing": None} if reader.joined.airframe else {}
    track = with_missing_angles(
        in_utc(reader.track, settings.time_zone), settings.model_copy(update=in_mount)
    )
    track, pitch_notes, pitch_measured = with_checked_pitch(files.shown, reader, track, settings)
    track, street_notes = with_street_angles(reader, track, settings)
    clock_is_given = settings.clock_offset is not None or bool(rig and rig.camera().mount.clock_offset)
    if reader.sidecars and not (reader.stills or clock_is_given):
        track, clock_notes = with_timed_corners(reader, track)
        street_notes += clock_notes
    view, usable, unusable = _usable_frames(files.shown, reader, track)
    if reader.speed_in_doubt and is_time_lapse(reader, track, view == "aerial"):
        raise InputError(files.shown, TIME_LAPSE)
    unrated = None
    if reader.odd_colour:
        unrated = (
            f"{files.shown} is {reader.odd_colour}, which misleads a health model: its trees are unrated"
        )
    info = SourceInfo(
        reader.key,
        files.path,
        sensor=view,
        total=len(track) + sum(skipped.count for skipped in reader.lost),
        duration_s=reader.duration_s,
        sidecars=reader.sidecars + ([rig.path] if rig else []),
        notes=reader.joined.notes + notes + pitch_notes + street_notes,
        faults=reader.joined.faults,
        unrated=unrated,
        pitch_from_pictures=pitch_measured,
    )
    return Recording(
        info,
        view,
        reader,
        track.take(usable),
        np.flatnonzero(usable),
        unusable,
        settings.every_frame,
    )


def _for_kept_frames(files: RecordingFiles, settings: Settings) -> tuple[Settings, tuple[str, ...]]:
    """Drops --pitch for frames that a live survey kept, with a note. It would be applied a second time."""
    if settings.pitch is None or settings.camera or not files.photos:
        return settings, ()
    from edge.sources.kept_frames import is_kept

    if not is_kept(files.path):
        return settings, ()
    note = "kept frames have their own angles, so --pitch was not used. It counts with --camera"
    return settings.model_copy(update={"pitch": None}), (note,)


def _open_reader(files: RecordingFiles, settings: Settings) -> tuple[FrameReader, Rig | None]:
    """Each kind imports its own decoder, which takes a noticeable part of a short survey's time."""
    for given in (settings.telemetry, settings.camera):
        if given and not given.is_file():
            raise InputError(given, "no such file")
    camera_file = settings.camera
    if camera_file is None and settings.fov is None:
        camera_file = lone_sidecar(files.path, is_camera_file, files.root)
    rig = read_rig(camera_file) if camera_file else None
    if files.photos:
        from edge.sources.photo_reader import PhotoReader

        return PhotoReader(files, rig, settings), rig
    from edge.sources.video_reader import VideoReader

    return VideoReader(files, rig, settings), rig


def _usable_frames(path: Path, reader: FrameReader, track: Track) -> tuple[View, Mask, list[Skipped]]:
    """Which way the camera looks, which frames have all that a survey needs, and why the others do not."""
    if not track.placed.any():
        raise InputError(path, f"no frame has a position in {(reader.sidecars or [path])[0]}. {TRY_DETECT}")
    cameras = [reader.camera(index) for index in range(len(track))]
    mount = next((camera.mount for camera in cameras if camera), Mount())
    pitch_deg = mount.axis_pitch_deg(track.pitch_deg, track.roll_deg)
    has_pitch, has_lens = np.isfinite(pitch_deg), np.array([camera is not None for camera in cameras])
    needed = (NO_PITCH, has_pitch), (NO_LENS, has_lens)
    if lacking := [cause for cause, has in needed if not (has & track.placed).any()]:
        raise InputError(path, "; and ".join(lacking))

    usable, unusable = np.ones(len(track), bool), list(reader.lost)
    for reason, has, cause in (
        ("no position", track.placed, "no position"),
        ("no pitch", has_pitch, NO_PITCH),
        ("no lens", has_lens, NO_LENS),
        ("no heading", np.isfinite(track.yaw_deg), NO_YAW),
    ):
        if (usable & ~has).any():
            unusable += [Skipped(reason, count, fault) for count, fault in reader.fault(usable & ~has, cause)]
        usable &= has
    if not usable.any():
        raise InputError(path, f"{NO_YAW}. {TRY_DETECT}")

    view = view_of(pitch_deg[track.placed])
    looks_ahead = usable & (pitch_deg >= AERIAL_PITCH_DEG)
    if view == "aerial" and looks_ahead.any():
        unusable.append(Skipped(NOT_LOOKING_DOWN, int(looks_ahead.sum())))
        usable &= ~looks_ahead
    return view, usable, unusable


class _Decoder:
    """Decodes the next few frames on other cores while one is in use. Closing it closes the reader."""

    def __init__(self, reader: FrameReader) -> None:
        self._reader = reader
        self._workers = ThreadPoolExecutor(DECODERS, "decode")
        self._pictures: dict[int, Future[Picture]] = {}

    def prefetch(self, index: int, width: int) -> None:
        if index not in self._pictures and (job := self._reader.read_elsewhere(index, width)):
            self._pictures[index] = self._workers.submit(job)

    def read(self, index: int, width: int) -> Picture:
        """Raises an InputError for damage. The picture is kept until it is forgotten."""
        if index not in self._pictures:
            picture = self._reader.read(index, width)
            self._pictures[index] = Future()
            self._pictures[index].set_result(picture)
        return self._pictures[index].result()

    def forget_before(self, index: int) -> None:
        for passed in [each for each in self._pictures if each < index]:
            self._pictures.pop(passed).cancel()

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._reader.close()


class _Playback:
    """One pass over a recording: choose a keyframe, decode it, measure its motion, scale it.

    A frame that is already in the log is not decoded, but its logged motion is used. A resumed pass
    therefore chooses the same keyframes as an unbroken one.
    """

    def __init__(self, recording: Recording, decoder: _Decoder, scaler: Scaler, logged: LoggedFrames) -> None:
        self._reader, self._track, self._indices = recording.reader, recording.track, recording.indices
        self._aerial, self._every_frame = recording.view == "aerial", recording.every_frame
        self._decoder, self._scaler, self._logged = decoder, scaler, logged
        self._rows = len(self._indices)
        self._path_m, self._up_m = self._track.path_m(), _up_m(self._track)
        angles_deg = np.column_stack([self._track.yaw_deg, self._track.pitch_deg])
        intra = None if self._reader.stills else self._reader.is_intra[self._indices]
        self._search = KeyframeSearch(self._path_m, angles_deg, intra)
        self._odometer = Odometer(self._up_m[0] - USUAL_DROP_M)
        self._features: dict[int, LevelFeatures] = {}
        self._last_keyframe: int | None = None
        self._last_fault = ""

    def frames(self) -> Iterator[Frame | Skipped]:
        if self._aerial:
            self._find_canopy()
        row = 0
        while row < self._rows:
            keyframe = self._next_keyframe(self._last_keyframe, row)
            if self._every_frame:
                yield from (self._frame(between, keyframe=False) for between in range(row, keyframe))
            elif keyframe > row:
                yield Skipped(TOO_CLOSE, keyframe - row)
            if keyframe < self._rows:
                yield self._frame(keyframe, keyframe=True)
            row = keyframe + 1

    def _frame(self, row: int, keyframe: bool) -> Frame | Skipped:
        index, last = self._indices[row], self._last_keyframe
        self._decoder.forget_before(index)
        key = self._reader.frame_key(index)
        if logged := self._logged(key):
            if keyframe:
                if last is not None:
                    self._odometer.update(logged.motion, self._travel_m(last, row), self._up_m[row])
                self._set_keyframe(row)
            return Skipped(ALREADY_LOGGED)
        view = self._view(row)
        try:
            self._prefetch_after(row, self._every_frame)
            picture = self._picture(row)
            motion = self._measure_motion(last, row) if keyframe and self._aerial else None
            if keyframe:
                self._set_keyframe(row)
            scaled, sharp = view.scaled(picture, self._scaler, self._drop_m(row), keyframe)
        except InputError as error:
            repeated, self._last_fault = str(error) == self._last_fault, str(error)
            return Skipped(UNREADABLE, fault=None if repeated else str(error))
        drop_m = self._drop_m(row) if self._odometer.known else None
        name, pose = self._reader.name(index), self._track.pose(row)
        posed = PosedFrame(key, name, pose, view.camera, motion=motion, drop_m=drop_m, keyframe=keyframe)
        if not (keyframe and self._aerial):
            return Frame(posed, scaled, sharp)
        imagery = view.imagery(self._features[row], sharp, self._drop_m(row), self._reader.stills)
        return Frame(posed, scaled, sharp, imagery=imagery)

    # What the poses say.

    def _view(self, row: int) -> ViewGeometry:
        camera = self._reader.camera(self._indices[row])
        assert camera
        return ViewGeometry(camera, self._track.pitch_deg[row], self._track.roll_deg[row], self._aerial)

    def _drop_m(self, row: int) -> float:
        return self._odometer.drop_m(self._up_m[row])

    def _travel_m(self, before: int, after: int) -> Floats:
        travel_m: Floats = self._path_m[after] - self._path_m[before]
        return travel_m

    def _next_keyframe(self, last: int | None, start: int) -> int:
        """The number of rows if there is none."""
        if last is None:
            return start
        rule = self._view(last).keyframe_rule(self._drop_m(last), self._reader.stills)
        return self._search.next_keyframe(rule, last, start)

    def _set_keyframe(self, row: int) -> None:
        self._last_keyframe = row
        self._features = {each: found for each, found in self._features.items() if each >= row}

    def _logged_frame(self, row: int) -> PosedFrame | None:
        return self._logged(self._reader.frame_key(self._indices[row]))

    # What the pictures say.

    def _picture(self, row: int) -> Picture:
        return self._decoder.read(self._indices[row], self._width_px(row))

    def _width_px(self, row: int) -> int:
        return self._view(row).needed_width_px(self._scaler, self._drop_m(row), self._reader.stills)

    def _prefetch_after(self, row: int, every_frame: bool) -> None:
        """Starts to decode the likely next frames, as long as they are photos or intra frames.

        The last intra frame before others is left to the reader, which decodes those from it.
        """
        if not self._reader.is_intra[self._indices[row]]:
            self._picture(row)  # first, since looking ahead loses the reader's place in the group of pictures
        rows = [row]
        while len(rows) < DECODERS + 2 and rows[-1] < self._rows:
            following = rows[-1] + 1 if every_frame else self._next_keyframe(rows[-1], rows[-1] + 1)
            if following < self._rows and not self._reader.is_intra[self._indices[following]]:
                break
            rows.append(following)
        for coming in rows[1:-1]:
            if not self._logged_frame(coming):
                self._decoder.prefetch(self._indices[coming], self._width_px(coming))

    def _measure_motion(self, before: int | None, after: int) -> ImageMotion | None:
        """If `before` was in the log, it is decoded now. Damage to it only loses the motion."""
        features = self._features_of(after)
        if before is None:
            return None
        try:
            earlier = self._features_of(before)
        except InputError:
            return None
        return self._odometer.measure(earlier, features, self._travel_m(before, after), self._up_m[after])

    def _features_of(self, row: int) -> LevelFeatures:
        if row not in self._features:
            view, stills = self._view(row), self._reader.stills
            self._features[row] = view.features(view.grey(self._picture(row), stills), stills)
        return self._features[row]

    # The drop to the canopy, which the first frame needs before any motion has been measured.

    def _find_canopy(self) -> None:
        """Takes it from the log, from parallax, from the logged height or from the size of the crowns."""
        for row in range(min(OPENING_FRAMES, self._rows)):
            if logged := self._logged_frame(row):
                self._assume_drop(row, logged.drop_m)
                return
        heights_m = self._track.height_m
        has_height = bool((heights_m > DROP_RANGE_M[0]).any())
        first = int(np.isfinite(heights_m).argmax())
        if has_height and heights_m[first] < USUAL_DROP_M:  # so that the opening keyframes overlap
            self._odometer = Odometer(self._up_m[first] - heights_m[first])
        self._measure_opening()
        if self._odometer.known:
            self._assume_drop(0, self._drop_m(0))
        elif has_height:
            self._assume_drop(first, float(heights_m[first]))
        else:
            self._assume_drop(0, self._drop_from_crowns_m())

    def _assume_drop(self, row: int, drop_m: float | None) -> None:
        """Starts afresh from one number, which is all that the log will keep for a resumed pass."""
        if drop_m is not None:
            self._odometer = Odometer(self._up_m[row] - np.clip(drop_m, *DROP_RANGE_M), known=True)

    def _measure_opening(self) -> None:
        """Goes through the first keyframes until the odometer has a measurement."""
        last, row = None, 0
        for _ in range(OPENING_FRAMES):
            row = self._next_keyframe(last, row)
            if row == self._rows or self._odometer.known:
                return
            with suppress(InputError):  # it is reported when its turn comes
                self._prefetch_after(row, every_frame=False)
                self._measure_motion(last, row)
                last = row
            row += 1

    def _drop_from_crowns_m(self) -> float | None:
        """From the scale at which the detector is surest, in the first picture that can be read."""
        for row in range(min(OPENING_FRAMES, self._rows)):
            view = self._view(row)
            size = scaled_size(view.size, min(SEARCH_SIDE_PX / max(view.size), 1))
            with suppress(InputError):
                image = self._picture(row).colour(size)
                guess_m = view.gsd_m(USUAL_DROP_M) * view.camera.width / image.shape[1]
                return float(USUAL_DROP_M * self._scaler.estimate_gsd_m(image, guess_m) / guess_m)
        return None


def _up_m(track: Track) -> Floats:
    """Height or altitude, whichever more rows have, with its gaps filled. Zeros if there is neither."""
    values = max(track.height_m, track.altitude_m, key=lambda column: int(np.isfinite(column).sum()))
    known = np.isfinite(values)
    if not known.any():
        return np.zeros(len(track))
    filled: Floats = np.interp(np.arange(len(track)), np.flatnonzero(known), values[known])
    return filled
