"""--keep-frames: saves a live survey's frames with their poses, as folders that `run` can survey again."""

import io
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2
import tomlkit

from edge.errors import InputError
from edge.geometry.camera import Camera
from edge.geometry.pose import PosedFrame
from edge.log.database import Disk
from edge.sources.frame import Picture
from edge.telemetry.pose_csv import write_pose_csv
from edge.telemetry.track import PoseTable, Track

HEADING = "# Kept by a live survey. The poses are those of the exposures.\n"
JPEG_QUALITY = 90
MOST_WAITING = 8  # a slower disk slows the survey, rather than losing frames that the log has


@dataclass
class _CameraFolder:
    path: Path
    camera: Camera
    count: int = 0


class FrameKeeper:
    """Writes in a thread of its own, to a new folder for each start and camera.

    The folders are numbered, because a unit may not know the date when it begins.
    """

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(folder, f"frames cannot be kept there: {error.strerror}") from error
        self._root, self._disk = folder, Disk(folder)
        self._folders: dict[str, _CameraFolder] = {}
        self._writer, self._room = ThreadPoolExecutor(1, "keep"), threading.Semaphore(MOST_WAITING)
        self.fault: str | None = None

    def keep(self, frame: PosedFrame, picture: Picture) -> None:
        self._room.acquire()
        self._writer.submit(self._write, frame, picture).add_done_callback(self._written)

    def close(self) -> None:
        self._writer.shutdown()

    def _written(self, job: "Future[None]") -> None:
        error = job.exception()
        cause = getattr(error, "strerror", None) or error
        self.fault = f"{self._root}: frames are not being kept: {cause}" if error else None
        self._room.release()

    def _write(self, frame: PosedFrame, picture: Picture) -> None:
        """The picture comes before its row, so that a cut leaves no row without one."""
        assert frame.camera
        self._disk.measure()
        if not self._disk.room_for_photos:
            raise OSError("the disk is nearly full")
        folder = self._folders.get(frame.camera_name)
        if folder is None or folder.camera != frame.camera:
            folder = self._folders[frame.camera_name] = self._new_folder(frame.camera_name, frame.camera)
        name, image = f"{folder.count + 1:07}.jpg", picture.colour((frame.camera.width, frame.camera.height))
        _, jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
        (folder.path / name).write_bytes(jpeg.tobytes())
        text = io.StringIO()
        write_pose_csv(PoseTable(Track.from_poses([frame.pose]), [name]), text)
        header, row = text.getvalue().splitlines(keepends=True)
        with (folder.path / "poses.csv").open("a", encoding="utf-8") as table:
            table.write(row if folder.count else header + row)
        folder.count += 1

    def _new_folder(self, name: str, camera: Camera) -> _CameraFolder:
        numbers = (each.name.partition("-")[0] for each in self._root.iterdir())
        number = max((int(each) for each in numbers if each.isdecimal()), default=0) + 1
        folder = self._root / f"{number:04}-{name}".removesuffix("-")
        folder.mkdir()
        lens = camera.model_dump(mode="json")
        del lens["mount"]["clock_offset"]  # the poses are already those of the exposures
        (folder / "camera.toml").write_text(HEADING + tomlkit.dumps(lens), encoding="utf-8")
        return _CameraFolder(folder, camera)


def is_kept(folder: Path) -> bool:
    """Whether a live survey kept frames in this folder, or in numbered folders inside it."""
    lenses = chain(folder.glob("camera.toml"), folder.glob("[0-9][0-9][0-9][0-9]*/camera.toml"))
    return folder.is_dir() and any(
        lens.read_text("utf-8-sig", "replace").startswith(HEADING) for lens in lenses
    )
