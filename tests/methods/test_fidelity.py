"""The metric of fidelity, on commands whose answer is known by construction."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import delaybench
from delaybench.control.policy import PolicySpec
from delaybench.experiment.fidelity import Answer, fidelity


def scrub(time_s, stroke=5.0):
    return np.c_[60 * time_s, stroke * np.sin(4 * np.pi * time_s)]


def tap(time_s, depth=10.0):
    return -depth * np.sin(np.pi * np.clip((time_s[:, None] - 2) / 0.4, 0, 1)) ** 2


def measured(path, sent, *, rate_hz=30, every_s=0.2, error=lambda time_s: 0):
    """For chunks of `path` that last 5/3 s and come 0.1 s late. `sent` gives the commands from the time."""
    rows, late = np.arange(round(rate_hz * 5 / 3)), round(0.1 * rate_hz)
    origins = range(0, 6 * rate_hz, round(every_s * rate_hz))
    times_s = [(origin + rows) / rate_hz for origin in origins]
    answers = [Answer(o and o + late, o, path(t) + error(t)) for o, t in zip(origins, times_s, strict=True)]
    return fidelity(answers, sent(np.arange(6 * rate_hz) / rate_hz), 1 / rate_hz)


@pytest.mark.parametrize("rate_hz", [15, 30, 200])
@pytest.mark.parametrize("every_s", [0.2, 1.4])
@pytest.mark.parametrize("kept", [1, 0.4, 0])
def test_it_is_the_share_of_a_scrub_that_is_sent_however_seldom_the_policy_is_asked(rate_hz, every_s, kept):
    found = measured(scrub, lambda time_s: scrub(time_s, 5 * kept), rate_hz=rate_hz, every_s=every_s)
    assert found.share == pytest.approx(kept, abs=0.03)


@pytest.mark.parametrize("unit", [1, 0.001])
def test_a_tap_of_ten_that_reaches_four_departs_by_six(unit):
    found = measured(lambda time_s: tap(time_s, 10 * unit), lambda time_s: tap(time_s, 4 * unit))
    assert found[:2] == pytest.approx((0.4, 6 * unit), rel=0.05)


def test_lagging_or_exaggerating_wins_nothing():
    assert measured(tap, lambda time_s: tap(time_s - 0.1))[:2] == pytest.approx((1, 0), abs=0.01)
    assert measured(tap, lambda time_s: tap(time_s - 0.5)).share < 0.5
    assert measured(tap, lambda time_s: tap(time_s - 0.5)).worst_departure > 9
    assert measured(scrub, lambda time_s: scrub(time_s, 8)).share <= 1


def test_noise_need_not_be_delivered_and_does_not_stand_in_for_the_motion():
    rng = np.random.default_rng(0)

    def noise(time_s):
        return rng.normal(0, 0.5, (len(time_s), 2))

    assert measured(scrub, scrub, error=noise).share > 0.9
    assert measured(scrub, lambda time_s: scrub(time_s, 0) + noise(time_s)).share < 0.15


def test_a_gaussian_keeps_what_its_frequency_response_says():
    found = measured(scrub, lambda time_s: gaussian_filter1d(scrub(time_s), 3, axis=0))
    assert found.share == pytest.approx(np.exp(-0.5 * (4 * np.pi * 0.1) ** 2), abs=0.04)


def test_it_cannot_be_told_without_fine_motion_or_from_short_chunks():
    assert np.isnan(measured(lambda time_s: scrub(time_s, 0), lambda time_s: scrub(time_s, 0)).share)
    assert np.isnan(fidelity([Answer(0, 0, np.ones((4, 2)))], np.ones((50, 2)), 0.1).share)
    assert np.isnan(fidelity([Answer(0, 0, np.ones((50, 2)))], np.ones((3, 2)), 0.1)[:2]).all()


def test_an_evaluation_sees_that_a_filter_erases_strokes(tmp_path):
    class Strokes:
        spec = PolicySpec(horizon=50, obs="joints")

        def predict(self, request):
            chunks = np.repeat(request.observation["agent_pos"][:, None], 50, axis=1)
            chunks[..., 0] = 0.03 * np.sin(4 * np.pi * (request.step[:, None] + np.arange(50)) / 30)
            return chunks

    frame = delaybench.evaluate(
        "Handover", Strokes(), ["naive", "gaussian"], 100, 1, execution_horizon=15, time_limit_s=4, out=tmp_path
    )
    assert frame.set_index("method")["fidelity"].to_dict() == pytest.approx({"naive": 1, "gaussian": 0.45}, abs=0.1)
