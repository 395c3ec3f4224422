import numpy as np
import pandas as pd
import pytest
from identification.recordings import REAL, lag_of, needs_real, recording, waves

from delaybench.analysis.identification.mechanical import measure_lag
from delaybench.analysis.identification.shift import correlations
from delaybench.analysis.logs.reader import read_log


@pytest.mark.parametrize("fps", [10, 30, 250])
@pytest.mark.parametrize("lag_ms", [12, 67, 151.5, 880, 2000])
def test_recovers_a_lag_finer_than_a_frame(tmp_path, fps, lag_ms):
    found = lag_of(recording(lag_ms / 1000, fps=fps), tmp_path)
    assert [found.lag_ms, *(joint.lag_ms for joint in found.joints.values())] == pytest.approx([lag_ms] * 3, abs=1)


@pytest.mark.parametrize("seed", range(8))
def test_any_units_sign_and_offset(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lag_s, table = (lag := rng.uniform(0.04, 1.9)), recording(lag, seed=seed)
    for name in table.columns[1:]:
        table[name] = table[name] * rng.choice([-1, 1]) * 10 ** rng.uniform(-3, 3) + rng.uniform(-2048, 2048)
    assert [joint.lag_ms for joint in lag_of(table, tmp_path).joints.values()] == pytest.approx(
        [1000 * lag_s] * 2, abs=1
    )


def test_correlations_are_pearsons_of_the_known_pairs():
    rng = np.random.default_rng(0)
    action, state = rng.normal(size=(2, 20_000)).cumsum(axis=1)
    action[rng.random(len(action)) < 0.1] = state[rng.random(len(state)) < 0.1] = np.nan
    expected = [pd.Series(state).corr(pd.Series(action).shift(k)) for k in range(-5, 6)]
    assert correlations(action, state, 5) == pytest.approx(expected)


def test_the_interval_covers_the_truth_under_slow_disturbances(tmp_path):
    names, rng = [f"j{i}" for i in range(40)], np.random.default_rng(1)
    table = recording(0.1, seconds=40, joints=names)
    for name in names:
        table[f"state.{name}"] += 0.002 * np.convolve(rng.normal(size=len(table)), np.ones(20), "same")
    lows, highs = np.array([joint.interval_ms for joint in lag_of(table, tmp_path).joints.values()]).T
    assert ((lows < 100) & (highs > 100)).mean() >= 0.88
    assert np.median(highs - lows) < 12


@pytest.mark.parametrize(("dead_ms", "lowpass_ms"), [(60, 80), (120, 0), (35, 150)])
def test_splits_dead_time_from_low_pass(tmp_path, dead_ms, lowpass_ms):
    found = lag_of(recording(dead_ms / 1000, lowpass_s=lowpass_ms / 1000, noise=1e-4), tmp_path)
    assert (found.dead_time_ms, found.lowpass_ms) == pytest.approx((dead_ms, lowpass_ms), abs=6)


def test_one_frequency_gives_the_shortest_lag_and_no_split(tmp_path):
    time_s = np.arange(600) / 30
    state = np.sin(2 * np.pi * (time_s - 0.12)) + np.random.default_rng(0).normal(0, 0.003, 600)
    table = pd.DataFrame({"timestamp": time_s, "action.a": np.sin(2 * np.pi * time_s), "state.a": state})
    joint = lag_of(table, tmp_path).joints["a"]
    assert joint.lag_ms == pytest.approx(120, abs=1)
    assert joint.lowpass_ms is None
    assert "1120 ms fits as well" in joint.notes[0]


def test_a_single_step_is_enough(tmp_path):
    time_s = np.arange(300) / 50
    action, state = (np.clip((time_s - start_s) / 0.2, 0, 1) for start_s in (2.4, 2.55))
    table = pd.DataFrame({"timestamp": time_s, "action.a": action, "state.a": state})
    assert lag_of(table, tmp_path).lag_ms == pytest.approx(150, abs=1)


def parked(table):
    """Trembles by under a degree, and sticks for half a second before it follows."""
    table["action.b"] = 0.006 * waves(table.timestamp, 5)
    table["state.b"] = np.round(0.006 * waves(table.timestamp - 0.55, 5) / 0.0015) * 0.0015


def unrelated(table):
    table["state.b"] = np.random.default_rng(0).normal(size=len(table))


REFUSED = {
    "constant command": (lambda t: t.update({"action.b": 0 * t.timestamp + 0.5}), "idle"),
    "constant state": (lambda t: t.update({"state.b": 0 * t.timestamp}), "idle"),
    "parked": (parked, "nearly_idle"),
    "state is the action": (lambda t: t.update({"state.b": t["action.b"]}), "copied"),
    "action is the next state": (lambda t: t.update({"action.b": t["state.b"].shift(-1)}), "copied"),
    "copied in degrees": (lambda t: t.update({"state.b": np.degrees(t["action.b"].shift(1))}), "copied"),
    "too slow": (lambda t: t.update({"state.b": waves(t.timestamp - 2.35, 1)}), "edge_of_window"),
    "swapped": (lambda t: t.update({"state.b": waves(t.timestamp + 0.1, 1)}), "state_leads"),
    "unrelated": (unrelated, "poor_fit"),
    "mostly missing": (lambda t: t.__setitem__("state.b", t["state.b"][:20]), "too_little_data"),
    "steady ramp": (lambda t: t.update({"action.b": t.timestamp, "state.b": t.timestamp - 0.1}), "too_little_data"),
    "no state": (lambda t: t.pop("state.b"), "unmatched"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_says_why_a_joint_cannot_be_known_and_measures_the_others(tmp_path, case):
    (spoil, status), table = REFUSED[case], recording()
    spoil(table)
    found = lag_of(table, tmp_path)
    assert (found.joints["b"].status, found.joints["b"].lag_ms) == (status, None)
    assert found.joints["b"].reason
    assert found.lag_ms == pytest.approx(100, abs=1)


def test_too_short_a_log_gives_no_number(tmp_path):
    found = lag_of(recording(seconds=0.6), tmp_path)
    assert (found.lag_ms, found.joints["a"].status) == (None, "too_little_data")


def test_episodes_are_never_joined(tmp_path):
    episodes = [recording(0.3, seconds=3, seed=seed).assign(episode=seed) for seed in range(6)]
    assert lag_of(pd.concat(episodes), tmp_path).lag_ms == pytest.approx(300, abs=1)


def test_jitter_gaps_and_nans(tmp_path):
    rng = np.random.default_rng(0)
    time_s = np.cumsum(rng.uniform(0.02, 0.045, 900))
    time_s[300:] += 0.4
    time_s[600:] += 3600
    table = recording(0.087, time_s=time_s)
    table.iloc[:, 1:] = table.iloc[:, 1:].mask(rng.random((900, 4)) < 0.1)
    assert lag_of(table, tmp_path).lag_ms == pytest.approx(87, abs=1)


def test_commands_and_states_on_rows_of_their_own(tmp_path):
    table = recording(fps=100)
    table.loc[table.index % 3 != 0, ["action.a", "action.b"]] = np.nan
    table.loc[table.index % 3 == 0, ["state.a", "state.b"]] = np.nan
    assert lag_of(table, tmp_path).lag_ms == pytest.approx(100, abs=1)


def test_a_follower_that_starts_far_from_its_leader(tmp_path):
    table = recording(seconds=10)
    table["state.a"] -= np.clip(1 - table.timestamp / 0.8, 0, 1)
    joint = lag_of(table, tmp_path).joints["a"]
    assert joint.lag_ms == pytest.approx(100, abs=2)
    assert "caught up" in joint.notes[0]


@pytest.mark.parametrize("stop", [-0.3, 0.0])
def test_a_joint_that_stalls_against_an_object(tmp_path, stop):
    table = recording(seconds=30)
    table["state.a"] = np.maximum(table["state.a"], stop)
    assert lag_of(table, tmp_path).joints["a"].lag_ms == pytest.approx(100, abs=3)


def test_jumps_in_the_commands_do_not_draw_the_lag_to_half_a_tick(tmp_path):
    table = recording(joints=["a"], seconds=400)
    table["action.a"] += 0.2 * (table.index % 45) / 45
    table["state.a"] = table["action.a"].rolling(13).mean().shift(9)  # a delay of 6 + 9 ticks
    assert lag_of(table, tmp_path).lag_ms == pytest.approx(500, abs=1)


def test_grippers_do_not_count_in_the_overall_lag(tmp_path):
    table = recording(0.08, joints=["arm"]).merge(recording(0.3, joints=["left_gripper", "right_gripper"]))
    found = lag_of(table, tmp_path)
    assert (found.lag_ms, found.joints["left_gripper"].lag_ms) == pytest.approx((80, 300), abs=1)


REFERENCE = {
    "koch-screwdriver-v21": {
        "shoulder_pan": 109,
        "shoulder_lift": 107,
        "elbow_flex": 86,
        "wrist_flex": 94,
        "wrist_roll": 90,
        "screwdriver.vel": None,
    },
    "so101-scripted/random_waypoints.csv": {
        "Rotation": 92,
        "Pitch": 148,
        "Elbow": 154,
        "Wrist_Pitch": 89,
        "Wrist_Roll": 82,
        "Jaw": None,
    },
    "so101-scripted/wave_motion.csv": {"Wrist_Roll": 91, "Rotation": None, "Wrist_Pitch": None, "Jaw": None},
}


@needs_real
@pytest.mark.parametrize("name", REFERENCE)
def test_real_arms_agree_with_a_separate_implementation(name):
    found = measure_lag(read_log(REAL / name))
    assert {joint: found.joints[joint].lag_ms for joint in REFERENCE[name]} == pytest.approx(REFERENCE[name], abs=15)
    assert 85 < found.lag_ms < 105
