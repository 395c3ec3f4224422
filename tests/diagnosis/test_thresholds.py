"""A log just short of each threshold in docs/reference/score.md, and one just past it."""

import numpy as np
import pytest
from diagnosis.planted import DT_S, at_boundaries, chunks, path, table

from delaybench import score

ROWS = np.arange(1200)
CHUNK = chunks([30] * 40)
TIME_S = ROWS * DT_S
MOVE = 0.02
# A circle, so that every tick moves by the same distance; and two joints that stand still.
ALONG, ACROSS = np.eye(4)[0], np.eye(4)[3]


def circle(ticks):
    return np.outer(np.cos(MOVE * ticks), ALONG) + np.outer(np.sin(MOVE * ticks), np.eye(4)[1]) + 1


def at(rows, size):
    return size * np.isin(ROWS, rows)


def sine(hz, share):
    """With that share of the circle's speed."""
    return np.outer(np.sin(2 * np.pi * hz * TIME_S), ACROSS) * share * MOVE / np.sqrt(2) / np.sin(np.pi * hz * DT_S)


def gripping(blips, ticks, apart):
    return table(
        path(ROWS),
        **{"action.gripper": 1.0 * ((ROWS - 90) % apart < ticks) * (ROWS >= 90) * (90 + blips * apart > ROWS)},
    )


def repeating(share):
    again = np.random.default_rng(0).choice(ROWS[5:-5:5], round(share * len(ROWS)), replace=False)
    return table(circle(ROWS - at(again, 1)))


RANDOM = np.random.default_rng(0).permutation(ROWS[5:])
NOISE = np.random.default_rng(0).normal(0, MOVE / 2, (len(ROWS), 4))
SMOOTH = circle(ROWS)
CASES = {
    "pause_share": (
        "pauses",
        lambda s: table(SMOOTH, at_boundaries(CHUNK, 0.03) * (s * 40 / 0.03 >= CHUNK), chunk=CHUNK),
        0.004,
        0.0065,
    ),
    "pause_s": ("pauses", lambda ticks: table(SMOOTH, chunk=CHUNK - at(300 + ROWS[:ticks], 11)), 2, 3),
    "stall_s": ("stalls", lambda s: table(SMOOTH, at([315], s)), 0.14, 0.16),
    "stall_ticks": ("stalls", lambda ticks: table(SMOOTH, at([315], ticks / 10), dt_s=0.1), 3.3, 3.7),
    "late_periods": ("slow_loop", lambda periods: table(SMOOTH, at(RANDOM[:40], periods * DT_S)), 0.45, 0.55),
    "late_share": (
        "slow_loop",
        lambda share: table(SMOOTH, at(RANDOM[: round(1200 * share)], 0.7 * DT_S)),
        0.008,
        0.012,
    ),
    "slowdown": ("slow_loop", lambda share: (table(SMOOTH, dt_s=DT_S * (1 + share)), 30), 0.07, 0.09),
    "interval_spread": (
        "uneven_intervals",
        lambda share: table(SMOOTH, NOISE[:, 0] * 2 / MOVE * share * DT_S),
        0.1,
        0.14,
    ),
    "repeated_share": ("held_commands", repeating, 0.025, 0.04),
    "step_ticks": ("step_back", lambda ticks: table(circle(ROWS - ticks * CHUNK), chunk=CHUNK), 0.45, 0.55),
    "seam_size": (
        "chunks_disagree",
        lambda size: table(SMOOTH + np.outer(CHUNK % 2 * size * MOVE, ACROSS), chunk=CHUNK),
        0.09,
        0.11,
    ),
    "lone_jump_size": (
        "unexplained",
        lambda size: table(SMOOTH + np.outer((ROWS > 99) * size * MOVE, ACROSS)),
        0.9,
        1.1,
    ),
    "spike_size": ("spikes", lambda size: table(SMOOTH + np.outer(at([99], size * MOVE), ACROSS)), 1.8, 2.2),
    "spike_ticks": ("spikes", lambda ticks: table(SMOOTH + np.outer(at(99 + ROWS[:ticks], 0.2), ACROSS)), 4, 3),
    "noise_size": ("noise_inside_chunks", lambda size: table(SMOOTH + size * NOISE), 0.03, 0.04),
    "ringing_share": ("ringing", lambda share: table(SMOOTH, states=SMOOTH + sine(6, share)), 0.085, 0.115),
    "wobble_share": ("wobble", lambda share: table(SMOOTH + sine(3, share)), 0.13, 0.17),
    "oscillation_hz": ("wobble", lambda hz: table(SMOOTH + sine(hz, 0.4)), 2, 2.5),
    "blips": ("gripper_chatter", lambda count: gripping(count, 3, 30), 2, 3),
    "blip_s": ("gripper_chatter", lambda ticks: gripping(5, ticks, 30), 8, 7),
    "blips_apart_s": ("gripper_chatter", lambda ticks: gripping(5, 6, ticks), 44, 40),
    "stuck_share": ("stuck", lambda share: table(path(np.minimum(ROWS, 1200 * (1 - share)))), 0.35, 0.45),
    "stuck_s": ("stuck", lambda s: table(circle(np.minimum(ROWS[: round(30 * (4 + s))], 120))), 4, 6),
    "rest_range": (
        "noise_inside_chunks",
        lambda size: table(1 + NOISE * size / np.ptp(NOISE, axis=0).max()),
        0.9e-4,
        1.1e-4,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_either_side(name):
    cause, make, *values = CASES[name]
    named = []
    for made in map(make, values):
        frame, fps = made if isinstance(made, tuple) else (made, None)
        named.append(cause in score(frame, fps=fps).causes)
    assert named == [False, True]


def test_an_episode_that_succeeded_is_not_stuck_and_one_that_only_trembles_is():
    frame = table(path(np.minimum(ROWS, 300)))
    assert "stuck" not in score(frame.assign(outcome="success")).causes
    assert score(frame.assign(outcome="timeout")).diagnoses[0].figures["longest_s"] == pytest.approx(30, abs=1)
    assert "stuck" in score(table(1 + path(ROWS) / 100)).causes
    assert "stuck" not in score(table(path(np.minimum(ROWS, 300)) + 0.15 * np.sin(4 * np.pi * TIME_S)[:, None])).causes
