"""Causes in the loop's timing: pauses, stalls, late ticks and uneven ones."""

import numpy as np

from delaybench.analysis.diagnosis.causes import grippers
from delaybench.analysis.diagnosis.finding import Diagnosis, counted, duration, places, times
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import dot, widen
from delaybench.analysis.logs.log import runs
from delaybench.control.plan import HELD

_STOPS = 100.0  # the weight of an arm that stops dead, which nobody overlooks
LOOP_ADVICE = (
    "Run inference in a process of its own, not in a thread. Read cameras without waiting for a frame, and keep video "
    "encoding, plots and disk writes out of the loop."
)


def _duration_s(motion: Motion) -> float:
    return float(motion.clock.steps_s[~motion.cut].sum()) or motion.log.dt_s


def pauses(motion: Motion) -> Diagnosis | None:
    log, track, gaps, at = motion.log, motion.track, motion.gaps, motion.pause_ticks
    # A hold that opens an episode is the wait for the first chunk, and one that ends it is a stop.
    opening = {*log.starts.tolist(), len(log)}
    holds = [run for run in runs(motion.chunk == HELD, motion.cut) if not opening & {run.start, run.stop}]
    at = at[motion.chunk[track.rows[at] - 1] != HELD]
    ways = {
        "no chunk was ready, and the last command was held": np.array([run.stop - run.start for run in holds])
        * log.dt_s,
        "no command was sent while the loop waited": gaps.silent_s[at] * (gaps.logged_s[at] == 0),
        "the last command was repeated": gaps.logged_s[at],
    }
    held_s, waited_s, repeated_s = ways.values()
    lengths_s = np.r_[held_s, waited_s + repeated_s]
    share = min(float(lengths_s.sum()) / _duration_s(motion), 1.0)
    if not len(lengths_s) or (share < THRESHOLDS.pause_share and lengths_s.max() < THRESHOLDS.pause_s):
        return None
    rows = np.r_[[run.start for run in holds], track.rows[at - 1]].astype(int)
    speeds = track.sizes[np.searchsorted(track.rows, rows, side="right") - 1]
    stops = int((speeds > 0.3 * track.speed).sum())
    mean_s, slow_s = float(lengths_s.mean()), float(np.quantile(lengths_s, 0.95))
    evidence = (
        f"{counted(len(lengths_s), 'pause')} of {duration(mean_s)} on average, {share:.1%} of the time: "
        f"{max(ways, key=lambda way: ways[way].sum())}."
    )
    figures = {"count": len(lengths_s), "mean_ms": 1000 * mean_s, "share": share}
    if len(splices := motion.splices[track.measurable[motion.splices]]):
        figures["reversing_share"] = float((dot(track.steps(splices - 1), track.steps(splices)) < 0).mean())
        if figures["reversing_share"] > 0.3:
            evidence += f" The motion reverses at {figures['reversing_share']:.0%} of the boundaries."
    ticks = int(np.ceil(slow_s / track.dt_s - 0.01))
    advice = (
        f"Ask for the next chunk at least {counted(ticks, 'tick')} sooner, and keep executing while the policy thinks."
    )
    if ticks >= (chunk_ticks := len(track) / (len(motion.boundaries.ticks) + len(log.starts))):
        advice = (
            f"The wait lasts {ticks} ticks, and only {chunk_ticks:.0f} are executed from each chunk. Make inference "
            "faster or execute more of each chunk, and then ask for the next while the arm still moves."
        )
    return Diagnosis(
        cause="pauses",
        title="The arm pauses between chunks",
        size=f"{times(len(lengths_s))}, for {duration(mean_s)}",
        evidence=evidence,
        advice=advice,
        figures=figures,
        where=places(log, rows, lengths_s),
        weight=_STOPS if stops >= 3 else track.felt(speeds),
    )


def other_waits(motion: Motion) -> np.ndarray:
    """(ticks,) in s: waits that are neither pauses for a chunk nor lost rows."""
    track, gaps = motion.track, motion.gaps
    # Commands may repeat because the arm has stopped. In a stall, they go on as they were going.
    at = np.flatnonzero(gaps.logged_s)
    before, across = track.steps(at - 1), track.steps(at)
    goes_on = (dot(before, across) > 0.3 * dot(before, before)) & (track.sizes[at - 1] > 0.15 * track.speed)
    wait_s = gaps.silent_s * (gaps.lost_ticks == 0)
    wait_s[at] += gaps.logged_s[at] * (goes_on & (motion.chunk[track.rows[at] - 1] != HELD))
    wait_s[motion.pause_ticks] = 0
    return wait_s


def stalls(motion: Motion) -> Diagnosis | None:
    wait_s = other_waits(motion)
    if not len(at := np.flatnonzero(wait_s > motion.stall_s)):
        return None
    lengths_s = wait_s[at]
    share = min(float(lengths_s.sum()) / _duration_s(motion), 1.0)
    span = " to ".join(dict.fromkeys(map(duration, (lengths_s.min(), lengths_s.max()))))
    where = "inside chunks" if len(motion.splices) else "at no regular interval"
    evidence = f"{counted(len(at), 'stall')} of {span} {where}, {share:.0%} of the time. No new command was sent."
    advice = (
        "Time each call in the loop, to find the one that blocks: a camera or bus that times out, a gripper, a disk "
        "write, garbage collection, or a move that waits to arrive."
    )
    with_gripper = widen(grippers.changes(motion.log), 1, 1)
    if len(at) > 1 and with_gripper[motion.track.rows[at]].mean() > 0.7 > 2 * with_gripper.mean():
        evidence += " They come when the gripper's command changes."
        advice = "The gripper's call blocks. Use its non-blocking form, or make it from another thread."
    return Diagnosis(
        cause="stalls",
        title="The loop stalls",
        size=f"{times(len(at))}, for up to {duration(lengths_s.max())}",
        evidence=evidence,
        advice=advice,
        figures={"count": len(at), "share": share, "longest_ms": float(1000 * lengths_s.max())},
        where=places(motion.log, motion.track.rows[at - 1], lengths_s),
        weight=_STOPS,
    )


def ordinary_rows(motion: Motion) -> np.ndarray:
    """The rows whose timing tells of the loop's pace; none if the clock is synthetic."""
    track, clock, keep = motion.track, motion.clock, ~motion.cut
    keep &= (clock.extra_s <= motion.stall_s) & (motion.log.clock != "synthetic")
    for back in range(int(np.ceil(track.held_rows * track.interpolated_rows))):
        keep[track.rows[motion.pause_ticks] - back] = False
    return np.flatnonzero(keep)


def slow_loop(motion: Motion) -> Diagnosis | None:
    log, clock, rows = motion.log, motion.clock, ordinary_rows(motion)
    if len(rows) < THRESHOLDS.least_ticks:
        return None
    steps_s, extra_s = clock.steps_s[rows], clock.extra_s[rows]
    late = extra_s > max(THRESHOLDS.late_periods * log.dt_s, 3 * clock.spread_s, 0.004)
    is_slow = log.intended_dt_s is not None and steps_s.mean() > (1 + THRESHOLDS.slowdown) * log.intended_dt_s
    if not is_slow and (late.mean() < THRESHOLDS.late_share or late.sum() < 3):
        return None
    rate_hz, longest_s = float(1 / steps_s.mean()), float(steps_s.max())
    evidence = (
        f"{late.mean():.1%} of ticks were late, by half a period or more; the longest took {duration(longest_s)}."
    )
    if is_slow and log.intended_dt_s:
        evidence = f"It ran at {rate_hz:.1f} Hz, not at the {1 / log.intended_dt_s:.4g} Hz that it aimed at. {evidence}"
    return Diagnosis(
        cause="slow_loop",
        title="The control loop is slow" if is_slow else "The control loop runs late",
        size=f"{rate_hz:.1f} Hz" if is_slow else f"on {late.mean():.1%} of ticks",
        evidence=evidence,
        advice=LOOP_ADVICE,
        figures={"rate_hz": rate_hz, "late_share": float(late.mean()), "longest_ms": 1000 * longest_s},
        where=places(log, rows[late], steps_s[late]),
    )


def uneven_intervals(motion: Motion) -> Diagnosis | None:
    log, rows = motion.log, ordinary_rows(motion)
    if len(rows) < THRESHOLDS.least_ticks:
        return None
    steps_s = motion.clock.steps_s[rows]
    low_s, usual_s, high_s = np.quantile(steps_s, [0.1, 0.5, 0.9]).tolist()
    # The short side, since late ticks are another cause.
    spread_s = (usual_s - low_s) / 1.28
    if (
        spread_s < max(THRESHOLDS.interval_spread * usual_s, THRESHOLDS.interval_spread_s)
        and not motion.clock.waits_for_moves
    ):
        return None
    span = f"{duration(low_s)} to {duration(high_s)}"
    evidence = f"Four in five commands follow the one before by {span}."
    advice = (
        "Send commands from a timer that sleeps until the next deadline, with no other work in that loop. If the "
        "rows were stamped on receipt, and not on sending, the unevenness may be the logger's."
    )
    if motion.clock.waits_for_moves:
        evidence += " Each tick lasts as long as its move, so the arm starts and stops at every command."
        advice = "Stream the commands at a fixed rate with the driver's non-blocking (servo) call."
    return Diagnosis(
        cause="uneven_intervals",
        title="Commands are sent at uneven intervals",
        size=span,
        evidence=evidence,
        advice=advice,
        figures={"spread": spread_s / usual_s, "short_ms": 1000 * low_s, "long_ms": 1000 * high_s},
        where=places(log, rows, steps_s),
    )
