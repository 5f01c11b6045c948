"""Looking for the board in a folder of photos or through a video."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from calibration.board import BoardView, find_board
from edge.arrays import Image
from edge.errors import InputError
from edge.frames.files import is_photos
from edge.frames.photo_file import Photo
from edge.frames.picture import Size
from edge.frames.stills import Still, list_stills
from edge.frames.video_file import Video
from edge.survey.ahead import in_order
from edge.survey.summary import Progress

VIDEO_FRAMES = 80  # evenly spread; with some blurred and some alike, this leaves ample views


@dataclass
class BoardSearch:
    size: Size
    views: list[BoardView] = field(default_factory=list)
    boardless: list[str] = field(default_factory=list)
    """The names of the pictures in which no board was found."""
    faults: list[str] = field(default_factory=list)
    """A line for each picture that could not be used, with the cause."""


def search_boards(source: Path, progress: Progress | None = None) -> BoardSearch:
    search = _search_photos(source, progress) if is_photos(source) else _search_video(source, progress)
    if not search.views:
        cause = search.faults[0] if search.faults and not search.boardless else "no board found"
        raise InputError(source, f"{cause}; it needs sharp views of a chessboard or ChArUco board")
    return search


def _search_photos(source: Path, progress: Progress | None) -> BoardSearch:
    stills, lost = list_stills(source)
    [((size, turns), _)] = Counter((still.size, still.quarter_turns) for still in stills).most_common(1)
    search = BoardSearch(size, faults=[skipped.fault for skipped in lost if skipped.fault])
    _search(search, {still.name: partial(_photo, still, size, turns) for still in stills}, progress)
    return search


def _photo(still: Still, size: Size, quarter_turns: int) -> Image:
    """Turned like most of the others: a camera that is aimed at the floor tags each photo differently."""
    upright = Photo(still.path, still.size, 2 * still.size[0]).grey(still.size)
    picture = np.ascontiguousarray(np.rot90(upright, still.quarter_turns - quarter_turns))
    if picture.shape[1::-1] != size:
        sizes = "{}×{}, unlike the other photos' {}×{}".format(*still.size, *size)
        raise InputError(still.path, f"it is {sizes}")
    return picture


def _search_video(source: Path, progress: Progress | None) -> BoardSearch:
    with closing(Video(source)) as video:
        search = BoardSearch(video.size)
        if video.lost:
            search.faults.append(f"{source}: {video.lost} frames are missing")
        frames = np.flatnonzero(video.is_key) if video.is_key.sum() >= VIDEO_FRAMES else np.arange(len(video))
        chosen = frames[np.linspace(0, len(frames) - 1, VIDEO_FRAMES).astype(int)].tolist()
        _search(search, {f"{video.times_s[i]:.3f} s": partial(_frame, video, i) for i in chosen}, progress)
    return search


def _frame(video: Video, index: int) -> Image:
    return video.read(index).grey(video.size)


def _search(search: BoardSearch, pictures: dict[str, Callable[[], Image]], progress: Progress | None) -> None:
    """Pictures are read in turn, as a video's must be, and searched on every core."""

    def readable() -> Generator[tuple[str, Image], None, None]:
        for name, read in pictures.items():
            try:
                yield name, read()
            except InputError as error:
                if str(error) not in search.faults:
                    search.faults.append(str(error))

    with closing(in_order(lambda each: find_board(*each) or each[0], readable())) as results:
        for done, found in enumerate(results, 1):
            if isinstance(found, BoardView):
                search.views.append(found)
            else:
                search.boardless.append(found)
            if progress:
                progress(done, len(pictures))
