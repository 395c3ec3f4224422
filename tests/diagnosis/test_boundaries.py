import numpy as np
import pytest
from diagnosis.planted import at_boundaries, chunks, first_rows, path, planned, table
from scipy.ndimage import gaussian_filter1d

from delaybench import score

EVEN = chunks([16] * 30)
UNEVEN = chunks(np.random.default_rng(0).integers(18, 27, 20))


@pytest.mark.parametrize("options", [{}, {"execution_horizon": 16}])
def test_waits_are_boundaries_and_not_lost_rows(options):
    scored = score(table(planned(EVEN, shift=-3), at_boundaries(EVEN, 0.1)), **options)
    assert scored["boundary_rows"] == first_rows(EVEN)
    assert scored["boundaries"] == 29
    assert scored.causes == ["pauses", "step_back"]
    assert not any("miss" in note for note in scored.notes)


def test_long_waits_between_short_chunks():
    chunk = chunks([5] * 35)
    scored = score(table(planned(chunk, offset=0.02), at_boundaries(chunk, 7.25)))
    assert (scored["boundary_rows"], scored["boundary_source"]) == (first_rows(chunk), "gaps_in_time")
    assert scored.diagnoses[0].figures["mean_ms"] == pytest.approx(7250, abs=5)


def test_a_short_wait_is_found_among_ticks_that_last_as_long_as_their_moves():
    chunk, rng = chunks([25] * 18), np.random.default_rng(0)
    commands = path(np.cumsum(rng.lognormal(0, 0.6, len(chunk))))
    moves_s = 1.5 * np.sqrt(np.abs(np.diff(commands, axis=0, prepend=commands[:1])).max(axis=1))
    scored = score(table(commands, moves_s + at_boundaries(chunk, 0.094)))
    assert scored["boundary_rows"] == first_rows(chunk)
    assert scored.causes == ["pauses", "uneven_intervals"]
    assert scored.diagnoses[0].figures["mean_ms"] == pytest.approx(94, abs=3)
    assert "as long as its move" in scored.diagnoses[1].evidence


@pytest.mark.parametrize("columns", [{}, {"chunk": EVEN}])
def test_a_row_stamped_before_inference_has_its_gap_one_row_late(columns):
    scored = score(table(planned(EVEN, offset=0.02), np.roll(at_boundaries(EVEN, 0.22), 1), **columns))
    assert scored["boundary_rows"] == first_rows(EVEN)
    assert scored.causes == ["pauses", "chunks_disagree"]


@pytest.mark.parametrize("options", [{}, {"execution_horizon": 22}])
def test_uneven_boundaries_are_found_from_jumps_whatever_the_horizon_says(options):
    scored = score(table(planned(UNEVEN, offset=0.01)), **options)
    assert scored["boundary_rows"] == first_rows(UNEVEN)
    assert (scored["boundary_source"], scored["boundary_confidence"]) == ("jumps", "high")
    assert any("--execution-horizon 22" in note for note in scored.notes) == bool(options)


def test_jumps_that_are_lost_in_noise_one_by_one_are_found_by_their_spacing():
    chunk = chunks([40] * 30)
    assert score(table(planned(chunk, offset=0.004, noise=0.001)))["boundary_rows"] == first_rows(chunk)


@pytest.mark.parametrize(("name", "way"), [("qsize", -1), ("chunk_index", 1)])
def test_a_counter_gives_boundaries_that_leave_no_other_mark(name, way):
    entry = np.arange(len(UNEVEN)) - np.searchsorted(UNEVEN, UNEVEN)
    scored = score(table(planned(UNEVEN), **{name: 40 * (way < 0) + way * entry}))
    assert scored["boundary_rows"] == first_rows(UNEVEN)
    assert scored["boundaries"] == 19
    assert not scored.causes


def test_other_counters_are_no_boundaries():
    rows, rng = np.arange(600), np.random.default_rng(0)
    frame = table(path(rows), seconds=rows // 30, sequence=rows, temperature=40 + rng.integers(0, 2, 600))
    assert score(frame)["boundaries"] == 0


@pytest.mark.parametrize("late", [-6, -1, 1])
def test_a_chunk_column_that_is_off_is_corrected_by_the_data(late):
    given = EVEN[np.clip(np.arange(len(EVEN)) - late, 0, len(EVEN) - 1)]
    scored = score(table(planned(EVEN, shift=-3), chunk=given))
    assert scored["boundary_rows"] == first_rows(EVEN)
    assert scored.causes == ["step_back"]
    assert "chunk column" in scored.notes[0]


def test_lost_rows_count_in_the_spacing():
    frame = table(planned(EVEN, offset=0.01))
    kept = frame.drop([7, 8, 55, 120, 121, 122, 300]).reset_index()
    scored = score(kept.drop(columns="index"))
    assert kept["index"][scored["boundary_rows"]].tolist() == first_rows(EVEN)
    assert scored.causes == ["chunks_disagree"]


@pytest.mark.parametrize("noise", [0, 0.0005, 0.01])
@pytest.mark.parametrize("joints", [1, 2, 7])
def test_none_is_invented_in_teleoperation(noise, joints):
    rng = np.random.default_rng(joints)
    hand = 3 * gaussian_filter1d(rng.normal(size=(3000, joints)), 12, axis=0, truncate=7)
    scored = score(table(hand + noise * rng.standard_t(4, hand.shape)))
    assert (scored["boundaries"], scored["position_jump"], scored["boundary_source"]) == (0, None, "none")
    assert scored["command_rms_jerk"] > 0
    assert noise or not scored.causes


def test_none_is_invented_between_scripted_waypoints():
    waypoints = np.random.default_rng(0).uniform(-0.5, 0.5, (21, 5))
    share = ((1 - np.cos(np.pi * np.minimum(np.arange(90) / 50, 1))) / 2)[None, :, None]
    commands = waypoints[:-1, None] + share * np.diff(waypoints, axis=0)[:, None]
    scored = score(table(commands.reshape(-1, 5), dt_s=0.02))
    assert (scored["boundaries"], scored.causes) == (0, [])
