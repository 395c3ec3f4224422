"""Limits, deadlines, watchdogs and the order of trials, with no device."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from delaybench.bench.arms import trial_order
from delaybench.control.limits import Limits
from delaybench.errors import DelaybenchError
from delaybench.real import ticker
from delaybench.real.excitation import excitation
from delaybench.real.faults import Stopped
from delaybench.real.station import Station
from delaybench.rig import DT_S, JOINT_HIGH, JOINT_LOW, STAGING_POSE

LIMITS = Limits.of(14, JOINT_LOW, JOINT_HIGH, np.tile([3] * 6 + [0.15], 2))


def limited(wanted, previous):
    return Station.limited(SimpleNamespace(limits=LIMITS, goal=previous), wanted)


def test_no_command_passes_the_limits():
    rng, previous = np.random.default_rng(0), STAGING_POSE
    for scale in rng.choice([1e-4, 0.1, 100], 2000):
        command = limited(previous + scale * rng.normal(size=14), previous)
        assert ((command >= JOINT_LOW) & (command <= JOINT_HIGH)).all()
        assert (np.abs(command - previous) <= LIMITS.max_speed * DT_S + 1e-12).all()
        previous = command
    np.testing.assert_array_equal(limited(STAGING_POSE + 1e-4, STAGING_POSE), STAGING_POSE + 1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_command_that_is_no_number_is_a_fault(value):
    with pytest.raises(Stopped, match="right_joint_1"):
        limited(np.where(np.arange(14) == 8, value, 0), STAGING_POSE)


class Clock:
    now_s = 100.0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds + 0.001


def test_deadlines_neither_drift_nor_burst(monkeypatch):
    monkeypatch.setattr(ticker, "time", clock := Clock())
    deadlines, slots = ticker.Deadlines(), []
    for work_s in [0.02] * 100 + [5.5 * DT_S] + [0.02] * 3:
        slots.append((deadlines.wait() - 100) / DT_S)
        clock.now_s += work_s
    np.testing.assert_allclose(slots, [*range(102), 106, 107], atol=1e-6)


def test_a_watchdog_fires_on_the_fifth_silent_tick():
    watchdog = ticker.Watchdog(0.15)
    counts = [1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3]
    assert [watchdog.expired(count, tick * DT_S) for tick, count in enumerate(counts)] == [False] * 10 + [True]


def test_a_late_control_process_is_not_a_frozen_device():
    watchdog = ticker.Watchdog(0.15)
    assert not any(watchdog.expired(count, now_s) for count, now_s in [(1, 0), (1, 5), (1, 5.001), (2, 5.03)])


@pytest.mark.parametrize("rest", [STAGING_POSE, JOINT_LOW, JOINT_HIGH])
@pytest.mark.parametrize("step", [0.1, 0.002])
def test_the_excitation_is_small_and_needs_no_clamp(rest, step):
    commands = excitation(rest, Limits.of(14, JOINT_LOW, JOINT_HIGH, np.full(14, step / DT_S)), 600)
    np.testing.assert_allclose(commands[[0, -1]], [rest, rest], atol=1e-12)
    assert ((commands >= JOINT_LOW) & (commands <= JOINT_HIGH)).all()
    assert np.abs(commands - rest).max() <= 0.1
    assert np.abs(np.diff(commands, axis=0)).max() <= min(step, 0.5 * DT_S)
    assert (np.ptp(commands, axis=0) > 0.01).tolist() == ([True] * 6 + [False]) * 2


def test_each_round_runs_every_method_and_every_order_is_as_likely():
    orders = Counter(map(tuple, trial_order.draw("abc", 3000, random.Random(0)).rounds))
    assert {"".join(sorted(order)) for order in orders} == {"abc"}
    assert len(orders) == 6
    assert all(420 < count < 580 for count in orders.values())


def test_an_order_is_new_each_time_and_kept_once_saved(tmp_path):
    first = trial_order.load_or_draw(tmp_path, ["a", "b"], 64)
    assert first != trial_order.load_or_draw(tmp_path, ["a", "b"], 64)
    trial_order.save(tmp_path, first)
    assert first == trial_order.load_or_draw(tmp_path, ["b", "a"], 64)
    with pytest.raises(DelaybenchError, match="64 episodes each of a, b"):
        trial_order.load_or_draw(tmp_path, ["a", "c"], 64)
