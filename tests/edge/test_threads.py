import itertools
import time
from contextlib import closing
from itertools import islice

import pytest

from edge.threads import map_in_order, read_ahead


def test_items_come_in_order_and_then_the_fault():
    def items():
        yield from range(20)
        raise OSError("card pulled")

    got = []
    with read_ahead(items(), 2) as arriving, pytest.raises(OSError, match="card pulled"):
        got.extend(item for item in arriving if item is not None)
    assert got == list(range(20))


def test_leaving_early_closes_an_endless_source():
    closed = []

    def items():
        try:
            yield from itertools.count(1)
        finally:
            closed.append(True)

    with read_ahead(items(), 1) as arriving:
        next(filter(None, arriving))
    assert closed


def test_work_on_several_threads_comes_back_in_order_and_closes_its_source():
    def slowly(number):
        time.sleep(0.01 * (number % 3))
        return -number

    numbers = (number for number in range(1000))
    with closing(map_in_order(slowly, numbers)) as results:
        assert list(islice(results, 20)) == list(range(0, -20, -1))
    assert list(numbers) == []
