import numpy as np
import pandas as pd
import pytest
from identification.recordings import REAL, as_log, needs_real

from delaybench.analysis.identification import timing
from delaybench.analysis.identification.cameras import measure_cameras
from delaybench.analysis.identification.distribution import discrete
from delaybench.analysis.logs.reader import read_log
from delaybench.control.policy import PolicySpec
from delaybench.delays.quantity import mean_ms, quantile_ms
from delaybench.errors import DelaybenchError

RNG = np.random.default_rng(0)
TIME_S = np.cumsum(RNG.normal(1 / 30, 1e-4, 6000))
AGES_S = RNG.uniform(0.005, 0.03, 6000)


def cameras(folder, time_s=TIME_S, **stamps):
    table = pd.DataFrame({"timestamp": time_s} | {f"capture.{name}": values for name, values in stamps.items()})
    return measure_cameras(as_log(table, folder))


def test_each_camera_has_its_own_age_in_any_unit(tmp_path):
    found = cameras(tmp_path, near=TIME_S - AGES_S, far=1000 * (TIME_S - AGES_S - 0.11))
    assert found["near"].ages_ms == pytest.approx(1000 * AGES_S)
    assert found["far"].ages_ms == pytest.approx(1000 * AGES_S + 110)


def test_dropped_frames_are_counted_apart(tmp_path):
    stamps = pd.Series(TIME_S - AGES_S).mask(np.random.default_rng(1).random(6000) < 0.3).ffill()
    found = cameras(tmp_path, cam=stamps)["cam"]
    assert (found.drop_rate, found.ages_ms.mean()) == (pytest.approx(0.3, abs=0.02), pytest.approx(17.5, abs=0.5))


def test_a_camera_slower_than_the_loop_is_older_but_drops_nothing(tmp_path):
    found = cameras(tmp_path, cam=np.floor((TIME_S - 0.01) * 9.7) / 9.7)["cam"]
    assert (found.drop_rate, found.ages_ms.mean()) == (0, pytest.approx(10 + 500 / 9.7, abs=1))


def test_another_clock_that_settles_and_drifts_gives_ages_above_the_freshest(tmp_path):
    clock_s = 1.7e9 + TIME_S * (1 + 3e-5) + 0.07 * np.clip(1 - TIME_S / 1.5, 0, 1)
    found = cameras(tmp_path, cam=1000 * (clock_s - AGES_S))["cam"]
    assert (found.absolute, found.ages_ms.mean()) == (False, pytest.approx(12.5, abs=1))


def test_stamps_that_say_nothing_are_not_an_age_of_zero(tmp_path):
    found = cameras(tmp_path, copy=TIME_S, count=np.arange(6000), frozen=np.ones(6000))
    assert [camera.ages_ms for camera in found.values()] == [None] * 3
    table = pd.DataFrame({"capture.cam": TIME_S})
    assert "synthetic" in measure_cameras(as_log(table, tmp_path, fps=30))["cam"].reason


@needs_real
def test_a_real_camera():
    found = measure_cameras(read_log(REAL / "realsense-frame-timing/frame_data.csv"))["color"]
    assert not found.absolute
    assert np.percentile(found.ages_ms, [5, 50, 95]) == pytest.approx([2, 15, 29], abs=1)


@pytest.mark.parametrize("seed", range(5))
def test_the_distribution_keeps_mean_and_tail(seed):
    samples = np.random.default_rng(seed).lognormal(5, 0.4, 30 * 4**seed)
    quantity = discrete(samples)
    assert mean_ms(quantity) == pytest.approx(samples.mean(), abs=0.1)
    assert quantile_ms(quantity, 0.97) >= np.quantile(samples, 0.93)


def test_two_modes_stay_apart():
    assert discrete(np.array([55.0] * 2 + [71.0] * 8)).model_dump() == {"values": (55, 71), "weights": (0.2, 0.8)}
    values = np.array(discrete(np.r_[np.linspace(54, 56, 25), np.linspace(70, 72, 75)]).values)
    assert not ((values > 57) & (values < 69)).any()


class Clocked:
    """A policy that moves a stand-in clock by the given times."""

    def __init__(self, times_ms, monkeypatch):
        self._times_ms, self._now_s = iter(times_ms), 0.0
        monkeypatch.setattr(timing, "time", self)

    def perf_counter(self):
        return self._now_s

    def predict(self, request):
        self._now_s += next(self._times_ms) / 1000
        return request.prefix


def timed(policy, calls=20):
    spec = PolicySpec(obs="pixels")
    return timing.time_policy(policy, spec, timing.blank_observation(spec), calls).latency


@pytest.mark.parametrize("cold_ms", [[60], [900], [900, 500]])
def test_the_cold_start_is_kept_apart(monkeypatch, cold_ms):
    found = timed(Clocked(cold_ms + [55, 71] * 10, monkeypatch))
    assert (found.cold_start_ms, found.cold_calls) == (np.mean(cold_ms), len(cold_ms))
    assert set(found.warm_ms.round()) == {55, 71}


def test_a_slow_policy_is_called_fewer_times(monkeypatch):
    assert len(timed(Clocked([7000] * 51, monkeypatch), calls=50).warm_ms) == 9


def test_a_failing_policy_gives_no_latency(monkeypatch):
    with pytest.raises(DelaybenchError, match="Call 3 of the timing failed"):
        timed(Clocked([50, 50], monkeypatch))
