import numpy as np
import pytest

from edge.sources.connection import ClockSync


def errors_s(true_s, source_s, arrived_s):
    link = ClockSync()
    return np.array([link.update(*pair) for pair in zip(source_s, arrived_s, strict=True)]) - true_s


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rate", [0.999, 1, 1.001])
def test_jitter_and_drift_leave_only_the_least_delay(seed, rate):
    true_s = np.arange(0, 600, 0.1)
    arrived_s = true_s + 0.05 + np.random.default_rng(seed).exponential(0.04, len(true_s))
    assert errors_s(true_s, 1e9 + true_s * rate, arrived_s)[100:] == pytest.approx(0.05, abs=0.025)


def test_what_was_held_up_keeps_its_own_moment():
    true_s = np.arange(60.0)
    arrived_s = np.where((true_s > 10) & (true_s < 40), 40, true_s)
    assert errors_s(true_s, true_s + 77, arrived_s) == pytest.approx(0, abs=0.07)


@pytest.mark.parametrize(("jump_s", "wrong"), [(1e8, 0), (-1e8, 0), (-3, 0), (-0.4, 55)])
def test_a_source_clock_may_jump(jump_s, wrong):
    true_s = np.arange(0, 30, 0.1)
    off = np.abs(errors_s(true_s, true_s + jump_s * (true_s > 10), true_s)) > 0.01
    assert off.sum() <= wrong
    assert not off[-100:].any()


def test_a_source_that_repeats_itself_stays_in_the_past():
    link = ClockSync()
    assert {link.update(5.0, arrived_s) for arrived_s in range(100, 130)} == {100}
