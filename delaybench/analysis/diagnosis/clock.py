"""What the time between rows means: the loop's pace, a wait, or rows that were lost."""

from dataclasses import dataclass, replace

import numpy as np

from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, dot, norm, sample
from delaybench.analysis.logs.log import Log

_BREAK_TICKS = 4.5  # across a longer gap, the commands' course cannot be followed


@dataclass(frozen=True, kw_only=True)
class Clock:
    steps_s: np.ndarray  # (rows,) from the row before; the usual step at an episode's first
    extra_s: np.ndarray  # (rows,) beyond what such a row usually takes
    spread_s: float  # of `extra_s`: a standard deviation that ignores gaps
    waits_for_moves: bool  # whether each row lasts as long as its move


@dataclass(frozen=True, kw_only=True)
class Gaps:
    """Each is (ticks,), for the step into a tick of a track."""

    silent_s: np.ndarray  # the longest wait in which no row was written
    logged_s: np.ndarray  # the time for which rows repeated or held the last command
    moved_on: np.ndarray  # a gap across which the commands went on, as when rows are lost
    lost_ticks: np.ndarray  # how many ticks went unlogged there; 0 if the loop was only late

    @property
    def wait_s(self) -> np.ndarray:
        return self.silent_s + self.logged_s


def read_clock(log: Log, rows: Track) -> Clock:
    steps_s = np.diff(log.columns["timestamp"], prepend=0)
    steps_s[log.starts] = log.dt_s
    extra_s, at = steps_s - log.dt_s, sample(np.flatnonzero(rows.joined))
    spread_s, waits_for_moves = _spread(extra_s[at]), False
    if spread_s > 0.05 * log.dt_s and len(at) >= 20 and rows.speed:
        move = np.zeros(len(rows))
        for steps in rows.each_joint():
            np.maximum(move, np.abs(steps), out=move)
        for shift in (0, 1):  # a row is stamped after its move, or before it
            left_s = (steps_s - _time_of_moves(np.roll(move, shift), steps_s, at)) * rows.joined
            if (spread := _spread(left_s[at])) < min(0.6 * _spread(steps_s[at]), spread_s):
                extra_s, spread_s, waits_for_moves = left_s, spread, True
    return Clock(steps_s=steps_s, extra_s=extra_s, spread_s=spread_s, waits_for_moves=waits_for_moves)


def _spread(values: np.ndarray) -> float:
    """From the lower half, because gaps only lengthen steps."""
    return float(np.diff(np.quantile(values, [0.1, 0.5]))[0] / 1.28) if len(values) else 0.0


def _time_of_moves(move: np.ndarray, steps_s: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A move takes time in proportion to its length at a speed limit, and to its root at a limit of acceleration."""
    terms = np.column_stack([np.ones(len(at)), np.sqrt(move[at]), move[at]])
    misfit = np.abs(steps_s[at] - np.median(steps_s[at]))
    for _ in range(4):  # fitted to the best seven tenths, so that waits are left over
        best = misfit <= np.quantile(misfit, 0.7)
        weights = np.linalg.lstsq(terms[best], steps_s[at][best])[0]
        misfit = np.abs(steps_s[at] - terms @ weights)
    return weights[0] + weights[1] * np.sqrt(move) + weights[2] * move


def follow_clock(track: Track, clock: Clock) -> Track:
    """Where a command depends on the time at which it is sent, judge its speed and not its step."""
    if clock.waits_for_moves or track.held_rows > 1:
        return track
    periods = np.diff(np.cumsum(clock.steps_s)[track.rows], prepend=0) / track.dt_s
    periods[(periods > _BREAK_TICKS) | (periods < 0.2) | (_logged_rows(track) > 0) | ~track.joined] = 1
    uneven = np.convolve(periods - 1, [-0.5, 1, -0.5])[1:-1]
    moving = track.measurable & (track.sizes > 0.3 * track.speed)

    def slopes(at: np.ndarray) -> np.ndarray:
        """The jumps at those ticks, over what the clock would give them."""
        jump, travel = track.jumps(at)
        expected = travel * (2 * uneven[at] / (periods[at - 1] + periods[(at + 1) % len(track)]))[:, None]
        return dot(jump, expected) / np.maximum(dot(expected, expected), 1e-300)

    at = sample(np.flatnonzero(moving & (np.abs(uneven) > 0.1)))
    if len(at) >= 12 and 0.85 < np.median(slopes(at)) < 1.4:
        return replace(track, stretch=periods)
    # A loop may follow the clock only when a tick is well off time, as the runtime does.
    at = np.flatnonzero(moving & (np.abs(periods - 1) > 0.2) & (uneven * (periods - 1) > 0.5 * (periods - 1) ** 2))
    shares = slopes(at)
    follows = (shares > 0.3) & (shares < 1.4)
    if not follows.sum() > 0.6 * len(at):
        return track
    stretch = np.ones(len(track))
    stretch[at[follows]] = np.maximum(1 + (shares * uneven[at])[follows], 0.2)
    return replace(track, stretch=stretch)


def _logged_rows(track: Track) -> np.ndarray:
    extra = np.diff(track.rows, prepend=track.rows[0]) - track.held_rows * track.interpolated_rows
    return np.where(extra >= (1 if track.held_rows == 1 else max(track.held_rows / 2, 1.5)), extra, 0)


def find_gaps(log: Log, track: Track, clock: Clock) -> Gaps:
    def over_ticks(values: np.ndarray) -> np.ndarray:
        return np.r_[0, np.maximum.reduceat(values[: track.rows[-1] + 1], track.rows[:-1] + 1)]

    opens = np.diff(np.searchsorted(log.starts, track.rows, side="right"), prepend=0) > 0
    silent_s = over_ticks(np.maximum(clock.extra_s, 0)) * ~opens
    at = np.flatnonzero(silent_s > THRESHOLDS.late_periods * log.dt_s)
    ticks = silent_s[at] / track.dt_s
    moved_on, lost_ticks = np.zeros(len(track), bool), np.zeros(len(track), int)
    lost = np.zeros(len(at), bool)
    if log.clock == "synthetic":
        moved_on[at] = lost[:] = True
    elif not (log.is_trace or clock.waits_for_moves):
        moved_on[at] = _moved_on(track, at, ticks)
        # A loop that keeps time and loses rows leaves whole ticks. One that is late leaves any length.
        rows = silent_s[at] / log.dt_s
        whole = (np.abs(rows - rows.round()) < 0.15)[moved_on[at] & (ticks < _BREAK_TICKS)]
        lost = moved_on[at] & ((ticks >= _BREAK_TICKS) | (whole.sum() >= 0.7 * len(whole)))
        if "frame" in log.columns:
            skips = over_ticks(np.diff(log.columns["frame"], prepend=0) > 1)[at] > 0
            lost = skips & (moved_on[at] | (log.clock == "measured"))
    lost_ticks[at] = np.where(lost, np.maximum(ticks.round(), 1), 0)
    logged_s = _logged_rows(track) * log.dt_s * (track.joined & ~opens)
    return Gaps(silent_s=silent_s, logged_s=logged_s, moved_on=moved_on | (lost_ticks > 0), lost_ticks=lost_ticks)


def _moved_on(track: Track, at: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    before, across, after = (track.steps(at + i) for i in (-1, 0, 1))
    travel = (before + after) / 2
    if_waited, if_lost = norm(across - travel), norm(across - travel * (1 + ticks[:, None]))
    # After a long gap the pose is anywhere, and neither guess is near.
    anywhere = if_waited > norm(travel) + 2 * norm(after - before) + 0.5 * track.speed
    anywhere &= (ticks >= _BREAK_TICKS) | (if_lost < if_waited)
    moved = (anywhere | (if_lost < 0.5 * if_waited) & (if_waited > 0.2 * track.speed)) & track.measurable[at]
    return moved if track.stretch is None else moved | (track.stretch[at] != 1)
