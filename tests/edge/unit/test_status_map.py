import pytest

from edge.log.database import reading
from edge.unit import status_map as module
from edge.unit.status_map import FootprintCache


def test_a_log_is_read_a_little_at_a_time_and_each_frame_once(flown, monkeypatch):
    with reading(flown) as database:
        whole, _ = FootprintCache().read(database)
        monkeypatch.setattr(module, "FRAMES_AT_ONCE", 4)
        outlines = FootprintCache()
        reads, complete = zip(*(outlines.read(database) for _ in range(4)), strict=True)
    assert complete == (False, False, True, True)
    assert len(reads[0]) < len(reads[1]) < len(reads[-1]) == len(whole) == 26
    assert reads[-1] == pytest.approx(whole, abs=1e-4)
