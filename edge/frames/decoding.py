"""Decoding the next few frames on other cores while this one is used."""

from concurrent.futures import Future, ThreadPoolExecutor

from edge.frames.picture import Picture
from edge.frames.reel import Reel

AHEAD = 2  # decoding takes about twice as long as everything else that is done with a frame


class Decoding:
    """Frames are numbered as in the reel. It closes the reel when it is closed."""

    def __init__(self, reel: Reel) -> None:
        self._reel = reel
        self._workers = ThreadPoolExecutor(AHEAD, "decode")
        self._coming: dict[int, Future[Picture]] = {}

    def expect(self, index: int, width: int) -> None:
        if index not in self._coming and (job := self._reel.read_elsewhere(index, width)):
            self._coming[index] = self._workers.submit(job)

    def read(self, index: int, width: int) -> Picture:
        """Raises an InputError for damage. The picture is kept until it is forgotten."""
        if index not in self._coming:
            picture = self._reel.read(index, width)
            self._coming[index] = Future()
            self._coming[index].set_result(picture)
        return self._coming[index].result()

    def forget_before(self, index: int) -> None:
        for passed in [each for each in self._coming if each < index]:
            self._coming.pop(passed).cancel()

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._reel.close()
