"""The rivals that need only chunks, against SciPy and against values worked by hand."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from support import profile, run_loop

from delaybench import Method, Runtime
from delaybench.control.schedules import Schedule
from delaybench.errors import DelaybenchError
from delaybench.methods.gaussian import gaussian_blur
from delaybench.methods.pace import MovingPace, Pace
from delaybench.methods.upsampling import Upsampling

JOINT = "action.left_joint_0"
LATENCY = profile(inference={"latency_ms": 100})


class Noisy:
    """Its chunks are rough, and disagree."""

    def chunk(self, tick):
        return np.random.default_rng(tick).normal(0, 0.01, 50).cumsum()

    def predict(self, request):
        return np.array([self.chunk(tick) for tick in request.step])[:, :, None] * np.ones(14)


def requests_of(trace):
    return np.flatnonzero(np.isfinite(trace["request_s"]))


def test_the_blur_is_scipys_and_keeps_a_chunks_speed_to_its_ends():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    np.testing.assert_allclose(gaussian_blur(rows, 3)[12:-12], gaussian_filter1d(rows, 3, axis=0)[12:-12])
    for length in (1, 2, 50):
        ramp = 5 + np.arange(length)[:, None] * [0.1, -2]
        np.testing.assert_allclose(gaussian_blur(ramp, 3), ramp, atol=1e-12)
    assert np.array_equal(gaussian_blur(rows, 0), rows)


def test_gaussian_fades_with_the_least_jerk_from_one_blurred_chunk_to_the_next():
    (trace,) = run_loop(Noisy(), "gaussian", LATENCY, s=25, episodes=[0], ticks=60)
    asked = requests_of(trace)[0]
    old, new = (gaussian_blur(Noisy().chunk(tick)[:, None], 3)[:, 0] for tick in (0, asked))
    x = np.arange(1, 21).clip(max=19) / 19  # 18 commands lie inside the fade
    share = 10 * x**3 - 15 * x**4 + 6 * x**5
    np.testing.assert_allclose(trace[JOINT][asked + 3 :][:20], (1 - share) * old[asked + 3 :][:20] + share * new[3:23])


def hermite_path(times, points, first_velocity):
    """As the controller does it: velocities that make the acceleration continuous, then a cubic for each span."""
    spans, slopes = np.diff(times), np.diff(points) / np.diff(times)
    system, right = np.eye(len(times)), np.r_[first_velocity, np.zeros(len(spans))]
    for i in range(1, len(spans)):
        system[i, i - 1 : i + 2] = spans[i], 2 * (spans[i - 1] + spans[i]), spans[i - 1]
        right[i] = 3 * (spans[i] * slopes[i - 1] + spans[i - 1] * slopes[i])
    velocities = np.linalg.solve(system, right)

    def at(time):
        i = np.searchsorted(times, time) - 1
        x = (time - times[i]) / spans[i]
        bend = (1 - x) * (velocities[i] - slopes[i]) - x * (velocities[i + 1] - slopes[i])
        return points[i] + spans[i] * x * (slopes[i] + (1 - x) * bend)

    return at


@pytest.mark.parametrize(("lead_in", "stride"), [(1, 1), (6, 4)])
def test_upsampling_carries_the_commanded_velocity_into_a_spline_through_the_next_chunk(lead_in, stride):
    chunks = [Noisy().chunk(seed) for seed in (1, 2)]
    replies = iter(chunks)
    splice = Upsampling(lead_in_s=lead_in / 30, waypoint_s=stride / 30)
    method = Method(schedule=Schedule(interval_s=1), splice=splice)
    keywords = {"method": method, "actions": "positions", "control_hz": 120, "latency_ms": 0}
    sent, labels = [], []
    with Runtime(lambda _: next(replies, chunks[1])[:, None], 30, **keywords) as runtime:
        for _ in range(240):
            sent.append(runtime.step({}, np.zeros(1))[0])
            labels.append(runtime.chunk)
    arrival = labels.index(1) // 4
    rows = np.r_[lead_in - 1 : 49 : stride, 49]
    first = hermite_path(np.r_[-1, rows], np.r_[0, chunks[0][rows]], 0)
    left = arrival - 0.25  # the last command of the first chunk
    velocity = (first(left + 1e-6) - first(left - 1e-6)) / 2e-6
    rows = np.r_[lead_in:49:stride, 49]
    second = hermite_path(np.r_[left, arrival + rows], np.r_[first(left), chunks[1][rows]], velocity)
    times = np.arange(4 * (arrival + 25)) / 4
    np.testing.assert_allclose(sent[: len(times)], np.r_[first(times[times <= left]), second(times[times > left])])


def test_upsampling_at_the_policys_own_rate_sends_what_naive_sends():
    ros, naive = (run_loop(Noisy(), name, LATENCY, s=15, episodes=[0])[0] for name in ("ros2-upsampling", "naive"))
    np.testing.assert_allclose(ros[JOINT], naive[JOINT], atol=1e-12)


def strokes(period, count=49, low=0.1, high=0.5):
    """Positions at 30 Hz, whose speed goes from `low` to `high` and back in every `period` rows."""
    speeds = low + (high - low) * np.sin(np.pi * np.arange(count) / period) ** 2
    return np.r_[0, speeds.cumsum() / 30]


class Stroking:
    """Each of the given channels makes the same strokes in every chunk."""

    def __init__(self, paths):
        self.paths = paths

    def predict(self, request):
        chunks = np.zeros(request.prefix.shape)
        for channel, path in self.paths.items():
            chunks[:, :, channel] = path
        return chunks


@pytest.mark.parametrize(
    ("paths", "settings", "horizon"),
    [
        ({0: strokes(20)}, {}, 20),
        ({0: strokes(20), 8: strokes(14)}, {}, 14),  # the sooner of the two arms, and not their joint speed
        ({0: strokes(20), 6: strokes(14)}, {}, 20),  # a gripper has no say
        ({0: strokes(20)}, {"min_contrast": 0.38}, 20),  # the contrast is 0.4 rad/s
        ({0: strokes(20)}, {"min_contrast": 0.42}, 50),
        ({0: np.r_[strokes(14, 14, high=0.11), strokes(14, 14, high=0.11)[-1] + strokes(20, 35)[1:]]}, {}, 34),
        ({0: strokes(20)}, {"max_horizon_s": 0.4}, 12),
        ({}, {}, 50),
    ],
)
def test_pace_runs_each_chunk_to_its_first_clear_slow_point_and_waits_there(paths, settings, horizon):
    method = Method(schedule=Pace(**settings))
    (trace,) = run_loop(Stroking(paths), method, LATENCY, s=3, episodes=[0], ticks=110)
    assert requests_of(trace)[:2].tolist() == [horizon, 2 * horizon + 3]
    assert trace["entry"][horizon - 1 : horizon + 4].tolist() == [horizon - 1, -1, -1, -1, 0]


def test_moving_pace_asks_at_the_slow_point_and_does_not_wait():
    (trace,) = run_loop(Stroking({0: strokes(20)}), Method(schedule=MovingPace()), LATENCY, episodes=[0], ticks=70)
    assert (requests_of(trace).tolist(), trace["entry"][:70].min()) == ([20, 40, 60], 0)


def test_pace_calibrates_to_the_fifth_percentile_of_the_busier_arms_contrasts():
    episodes = [np.c_[strokes(30, 61, high=0.1 + rise), strokes(12, 61, 0, 9), strokes(12, 61, 0, 0.05)]
                for rise in np.linspace(0.1, 2.1, 21)]  # fmt: skip
    assert Pace().calibrated(episodes, 30, grippers=[1]) == pytest.approx(0.2, rel=0.01)
    with pytest.raises(DelaybenchError, match="Give whole episodes"):
        Pace().calibrated([np.zeros((40, 3))], 30)
