import numpy as np
import pytest
from diagnosis.planted import DT_S, at_boundaries, chunks, figures, path, planned, table
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

from delaybench import score

CHUNK = chunks([30] * 20)
ROWS = np.arange(len(CHUNK))
SMOOTH = path(ROWS)
with_or_without_chunks = pytest.mark.parametrize("columns", [{}, {"chunk": CHUNK}], ids=["found", "given"])


@with_or_without_chunks
@pytest.mark.parametrize("joints", [1, 14])
@pytest.mark.parametrize(
    ("faults", "causes"),
    [
        ({}, []),
        ({"shift": -1}, ["step_back"]),
        ({"shift": 3}, ["step_forward"]),
        ({"offset": 0.01}, ["chunks_disagree"]),
        ({"noise": 0.001}, ["noise_inside_chunks"]),
        ({"noise": 0.03}, ["noise_inside_chunks"]),
        ({"shift": -4, "noise": 0.001}, ["step_back", "noise_inside_chunks"]),
        ({"shift": -4, "offset": 0.02}, ["step_back", "chunks_disagree"]),
    ],
    ids=str,
)
def test_names_the_planted_causes_and_no_other(faults, causes, joints, columns):
    assert score(table(planned(CHUNK, joints=joints, **faults), **columns)).causes == causes


@pytest.mark.parametrize("shift", [-8, -3, -1, 1, 2, 5])
def test_measures_the_step_in_ticks_in_any_units(shift):
    (found,) = figures(table(651.9 * planned(CHUNK, shift))).values()
    assert found["ticks"] == pytest.approx(shift, abs=0.3)


@with_or_without_chunks
def test_chunks_that_meet_at_an_angle(columns):
    bends = np.random.default_rng(0).normal(0, 0.1, (20, 6))[CHUNK] * np.sin(np.pi * (ROWS % 30) / 30)[:, None]
    assert score(table(SMOOTH + bends, **columns)).causes == ["chunks_disagree"]


@pytest.mark.parametrize("given", [False, True])
def test_a_step_back_that_interpolation_spreads_is_still_back(given):
    ticks = np.arange(3 * 599) / 3
    commands = np.column_stack([np.interp(ticks, ROWS, column) for column in planned(CHUNK, shift=-4).T])
    found = figures(table(commands, dt_s=DT_S / 3, **{"chunk": CHUNK[np.ceil(ticks).astype(int)]} if given else {}))
    assert list(found) == ["step_back"]
    assert found["step_back"]["ms"] == pytest.approx(-133, abs=5)


def test_a_jump_between_interpolated_chunks_is_scored_in_its_own_row():
    ticks = np.arange(4 * 599) / 4
    commands = np.column_stack([np.interp(ticks, ROWS, column) for column in path(ROWS).T])
    commands += np.random.default_rng(0).normal(0, 0.05, (30, commands.shape[1]))[np.arange(len(ticks)) // 80]
    scored = score(table(commands, dt_s=DT_S / 4))
    assert scored["boundary_rows"] == list(range(80, len(ticks), 80))
    assert scored["position_jump_worst"] == pytest.approx(np.linalg.norm(np.diff(commands, axis=0), axis=1).max(), 0.1)


@pytest.mark.parametrize("spread", ["blend", "spline at 500 Hz"])
def test_a_step_back_that_is_smeared_otherwise(spread):
    if spread == "blend":
        frame = table(path(ROWS - 6 * lfilter(np.ones(4) / 4, 1, CHUNK)))
    else:
        frame = table(CubicSpline(ROWS * DT_S, planned(CHUNK, shift=-6))(np.arange(0, 19, 0.002)), dt_s=0.002)
    assert figures(frame)["step_back"]["ms"] == pytest.approx(-200, abs=30)


def test_a_pause_is_found_however_it_was_logged():
    rows = np.repeat(ROWS, 1 + 3 * (ROWS % 30 == 29) * (ROWS < 599))
    repeating = table(SMOOTH[rows], chunk=CHUNK[rows])
    held = repeating.assign(chunk=np.where(np.diff(rows, prepend=-1), CHUNK[rows], -1))
    for frame in (held, held[held.chunk >= 0], repeating, repeating.drop(columns="chunk")):
        found = figures(frame)
        assert list(found) == ["pauses"]
        assert (found["pauses"]["count"], found["pauses"]["mean_ms"]) == (19, pytest.approx(100, abs=3))


@with_or_without_chunks
def test_stalls_inside_chunks(columns):
    extra_s = np.zeros(600)
    extra_s[[73, 160, 222, 345, 431, 555]] = [3, 8, 25, 4, 12, 20]
    scored = score(table(SMOOTH, extra_s, **columns))
    (stalls,) = scored.diagnoses
    assert (stalls.cause, stalls.figures["count"]) == ("stalls", 6)
    assert stalls.figures["share"] == pytest.approx(72 / 92, abs=0.005)
    assert stalls.where[0].time_s == pytest.approx(11 + 221 * DT_S, abs=0.02)
    assert not any("missing" in note for note in scored.notes)


def test_a_spike_towards_zero_after_every_boundary():
    commands = (SMOOTH + 1) * np.where((ROWS % 30 == 4) & (CHUNK > 0), 0.7, 1)[:, None]
    (spikes,) = score(table(commands, chunk=CHUNK)).diagnoses
    assert (spikes.cause, spikes.figures["count"], spikes.figures["ticks_after_boundary"]) == ("spikes", 19, 4)
    assert "towards zero" in spikes.evidence
    assert score(table(commands)).causes == ["spikes"]


def test_a_ringing_servo_under_smooth_commands():
    states = path(ROWS - 3)
    assert not score(table(SMOOTH, states=states)).causes
    states[:, 2] += 0.01 * np.sin(2 * np.pi * 8 * ROWS * DT_S)
    (ringing,) = score(table(SMOOTH, states=states)).diagnoses
    assert (ringing.cause, ringing.where[0].joint) == ("ringing", "j2")
    assert [ringing.figures["hz"], ringing.figures["amplitude"]] == pytest.approx([8, 0.01], rel=0.05)


@pytest.mark.parametrize(("rate_hz", "policy_hz"), [(30, 10), (100, 30), (30, 25)])
def test_held_commands_are_not_noise(rate_hz, policy_hz):
    found = figures(table(path(30 * (ROWS * policy_hz // rate_hz) / policy_hz), dt_s=1 / rate_hz))
    assert "held_commands" in found or (policy_hz == 25 and "step_back" in found)
    assert "noise_inside_chunks" not in found
    assert policy_hz == 25 or found["held_commands"]["rate_hz"] == pytest.approx(policy_hz, rel=0.03)


def test_late_ticks_are_told_with_no_rate_that_the_user_never_gave():
    extra_s = np.zeros(600)
    extra_s[np.random.default_rng(0).choice(ROWS[1:], 16, replace=False)] = 0.022
    (late,) = score(table(SMOOTH, extra_s, chunk=CHUNK)).diagnoses
    assert late.cause == "slow_loop"
    assert late.evidence.startswith("2.7% of ticks")
    assert "Hz" not in late.evidence


def test_a_loop_that_is_slow_throughout_needs_the_intended_rate():
    frame = table(SMOOTH, dt_s=1 / 22)
    assert not figures(frame)
    assert figures(frame, fps=30)["slow_loop"]["rate_hz"] == pytest.approx(22, rel=0.002)


def test_a_slow_loop_behind_frame_timestamps_is_not_called_smooth():
    periods = 1 + (np.random.default_rng(0).random(600) < 0.25) * np.random.default_rng(1).uniform(0.7, 2, 600)
    scored = score(table(path(np.cumsum(periods))).drop(columns="timestamp"), fps=30)
    assert (bool(scored.causes), "slow_loop" in scored.untested) == (True, True)


@pytest.mark.parametrize("follows_clock", [False, True])
def test_intervals_that_jitter(follows_clock):
    jitter = np.random.default_rng(0).uniform(-0.4, 0.4, 600)
    commands = path(ROWS + follows_clock * np.cumsum(jitter))
    assert score(table(commands, DT_S * jitter)).causes == ["uneven_intervals"]


@pytest.mark.parametrize("given", [False, True])
def test_a_first_chunk_that_starts_ahead_is_no_pause(given):
    commands = np.r_[np.tile(SMOOTH[0], (21, 1)), SMOOTH[21:]]
    found = figures(table(commands, **{"chunk": np.where(ROWS < 21, -1, CHUNK)} if given else {}))
    assert list(found) == ["first_chunk_jump"]
    assert found["first_chunk_jump"]["jump"] == pytest.approx(np.linalg.norm(SMOOTH[21] - SMOOTH[0]))
    assert found["first_chunk_jump"]["waited_ticks"] == 21


def test_one_jump_is_told_as_one_with_its_time_and_joint():
    commands = SMOOTH + np.outer(ROWS >= 300, [0, 0, 0, 0.2, 0, 0])
    (alone,), (given,) = (score(table(commands, **columns)).diagnoses for columns in ({}, {"chunk": CHUNK}))
    assert (alone.cause, given.cause) == ("unexplained", "chunks_disagree")
    assert given.evidence.startswith("At 1 of 19 boundaries the command jumps by 0.2,")
    for found in (alone, given):
        assert [(round(place.time_s, 1), place.joint) for place in found.where] == [(10, "j3")]


def test_other_roughness_is_never_called_smooth():
    tremor = sum(0.008 * np.sin(2 * np.pi * hz * ROWS * DT_S + 9 * hz) for hz in np.arange(3.3, 7, 0.37))[:, None]
    knock = np.outer(ROWS >= 200, [0.1, 0, 0, 0, 0, 0])
    rattle = np.random.default_rng(0).normal(0, 0.005, SMOOTH.shape)
    for frame in (table(SMOOTH + tremor), table(SMOOTH, states=SMOOTH + knock), table(SMOOTH, states=SMOOTH + rattle)):
        scored = score(frame)
        assert scored.causes == ["unexplained"]
        assert scored.diagnoses[0].where[0].joint


def test_an_encoders_step_is_a_note_and_no_cause():
    scored = score(table(SMOOTH, states=np.round(path(ROWS - 3) / 0.0015) * 0.0015))
    assert not scored.causes
    assert any("steps of 0.0015" in note for note in scored.notes)


def test_lost_rows_are_neither_jerk_nor_a_slow_loop():
    scored = score(table(SMOOTH, chunk=CHUNK)[np.random.default_rng(0).random(600) > 0.05])
    assert not scored.causes
    assert "gaps in the log" in scored.verdict


def test_no_all_clear_where_there_is_nothing_to_judge():
    assert "never change" in score(table(0 * SMOOTH, at_boundaries(CHUNK, 0))).verdict
    for rows in range(2, 14):
        assert not score(table(SMOOTH[:rows], states=SMOOTH[:rows])).verdict.startswith("No cause")


def test_commands_that_catch_up_after_a_pause_step_forward():
    found = figures(table(planned(CHUNK, shift=3), at_boundaries(CHUNK, 3 * DT_S)))
    assert list(found) == ["pauses", "step_forward"]
    assert found["step_forward"]["ticks"] == pytest.approx(3, abs=0.2)


def test_one_late_tick_in_a_loop_that_follows_the_clock_is_no_jump():
    late = 1.0 * (ROWS == 300)
    assert not figures(table(path(ROWS + 0.35 * np.cumsum(late)), 0.48 * DT_S * late, chunk=CHUNK))


def test_slow_ringing_beside_brisk_motion():
    def motion(rows):
        return path(rows) + 0.03 * np.sin(2 * np.pi * 1.8 * rows * DT_S)[:, None]

    ringing = 0.012 * np.sin(2 * np.pi * 3.2 * ROWS * DT_S)[:, None]
    assert figures(table(motion(ROWS), states=motion(ROWS - 3) + ringing))["ringing"]["hz"] == pytest.approx(
        3.2, abs=0.2
    )


def test_stalls_that_come_with_the_gripper_are_put_down_to_it():
    gripper = np.searchsorted([70, 130, 300, 345, 520], ROWS) % 2
    (stalls,) = score(table(SMOOTH, 0.6 * (np.diff(gripper, prepend=0) != 0), **{"action.gripper": gripper})).diagnoses
    assert "gripper's call blocks" in stalls.advice


def test_a_burst_of_noise_is_told_with_its_time():
    commands = np.where((ROWS // 60 == 5)[:, None], planned(CHUNK, noise=0.005), SMOOTH)
    (noise,) = score(table(commands, chunk=CHUNK)).diagnoses
    assert (noise.cause, noise.size.endswith("from 10 to 12 s")) == ("noise_inside_chunks", True)


def test_regular_waits_among_irregular_stalls():
    rng, chunk = np.random.default_rng(0), chunks([100] * 12)
    waits_s = at_boundaries(chunk, 0.4) * rng.uniform(0.9, 1.1, 1200)
    stalls_s = (rng.random(1200) < 0.06) * rng.uniform(0.1, 0.25, 1200)
    scored = score(table(planned(chunk), np.where(waits_s, waits_s, stalls_s)))
    assert scored["boundary_rows"] == list(range(100, 1200, 100))


def test_the_cause_with_the_most_jerk_comes_first():
    for noise, first in ((0.001, "chunks_disagree"), (0.006, "noise_inside_chunks")):
        scored = score(table(planned(CHUNK, offset=0.02, noise=noise), chunk=CHUNK))
        assert (scored.causes[0], len(scored.causes)) == (first, 2)
