"""Causes in the commands between boundaries: spikes, held commands, noise, and whatever is left unexplained."""

import numpy as np

from delaybench.analysis.diagnosis.boundaries import first_rows
from delaybench.analysis.diagnosis.causes.splices import inside_chunks
from delaybench.analysis.diagnosis.causes.timing import LOOP_ADVICE, MIN_TICKS
from delaybench.analysis.diagnosis.finding import Diagnosis, counted, places, times
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.rhythm import regularity
from delaybench.analysis.diagnosis.track import Track, dot, norm, rms, sample, widen

_FELT_NOISE = 0.035  # of the track's scale
_MIN_REPEATED_SHARE = 0.03


def spikes(motion: Motion) -> Diagnosis | None:
    track, found = motion.track, motion.spikes
    # A command that is repeated once, and then catches up, is a held one.
    real = track.steps(found.ticks).any(axis=1)
    at, offsets, lengths = found.ticks[real], found.offsets[real], found.lengths[real]
    if not len(at):
        return None
    size, ticks = rms(norm(offsets)), int(np.median(lengths))
    evidence = (
        f"{times(len(at)).capitalize()}, the command leaves its path by {size:.3g} for {counted(ticks, 'tick')} "
        f"and comes back. A usual tick moves it by {track.speed:.3g}."
    )
    figures = {"count": len(at), "rms": size, "ticks": ticks}
    advice = "Look for a value that is corrupted or read while it is written, and clamp each command's step."
    if len(motion.splices) and len(at) > 2:
        since = at - motion.splices[np.maximum(np.searchsorted(motion.splices, at, side="right") - 1, 0)]
        if (since == (usual := int(np.median(since)))).mean() > 0.7:
            evidence += f" It comes {counted(usual, 'tick')} after a chunk boundary."
            figures["ticks_after_boundary"] = usual
            advice = "The same entry of each chunk is wrong. Check the indices where chunks are cut and joined."
    elif (rhythm := regularity(at, np.flatnonzero(~track.joined[:1])))[0] > 4:
        evidence += f" It recurs every {rhythm[1]} ticks, so probably once in each chunk."
    pose = np.array([column[track.rows[at - 1]] for column in track.columns]).T
    if (dot(offsets, pose) < -0.9 * norm(offsets) * norm(pose)).mean() > 0.8 and len(at) > 2:
        evidence += " It points towards zero."
        advice = (
            "Look for an entry that is padded with zeros, such as the end of a prefix that is shorter than expected."
        )
    return Diagnosis(
        cause="spikes",
        title="Commands have spikes",
        size=times(len(at)),
        evidence=evidence,
        advice=advice,
        figures=figures,
        where=places(motion.log, track.rows[at], offsets, motion.joints),
    )


def _repeats(motion: Motion) -> np.ndarray:
    """(ticks,) where a moving command is repeated for a moment, away from boundaries."""
    track, logged_s = motion.track, motion.gaps.logged_s
    at = np.flatnonzero(track.measurable & (track.sizes == 0) | (logged_s > 0) & (logged_s <= motion.stall_s))
    around = np.minimum(norm(track.steps(at - 1)), norm(track.steps(at + 1)))
    marks = np.zeros(len(track), bool)
    marks[at] = around > max(0.3 * track.speed, 2.5 * track.resolutions.max())
    marks[motion.splices] = marks[motion.pause_ticks] = False
    marks[motion.spikes.ticks] = ~track.steps(motion.spikes.ticks).any(axis=1)
    return marks


def held_commands(motion: Motion) -> Diagnosis | None:
    track = motion.track
    if track.held_rows > 1:
        at = sample(np.flatnonzero(track.joined))
        size = f"{1 / track.dt_s:.3g} new ones a second"
        evidence = (
            f"Each is held for {track.held_rows:.2g} rows, so the arm is driven in steps at {1 / track.dt_s:.3g} Hz."
        )
        advice = "Interpolate between the policy's commands at the loop's rate."
        share = 1 - 1 / track.held_rows
    else:
        at = np.flatnonzero(_repeats(motion))
        share = len(at) / max(int((track.sizes > 0.3 * track.speed).sum()), 1)
        if len(at) < 5 or share < _MIN_REPEATED_SHARE:
            return None
        size = f"on {share:.0%} of ticks"
        evidence = f"{times(len(at)).capitalize()}, a moving command is sent again unchanged."
        advice = "New commands come more slowly than the loop sends them. Run both at one rate, or interpolate."
    return Diagnosis(
        cause="held_commands",
        title="Commands are held",
        size=size,
        evidence=evidence,
        advice=advice,
        figures={"rows": track.held_rows, "share": share, "rate_hz": (1 - share) / motion.log.dt_s},
        where=places(motion.log, track.rows[at], track.steps(at - (track.held_rows == 1)), motion.joints),
    )


def hidden_slow_loop(motion: Motion) -> Diagnosis | None:
    """Where timestamps are only row numbers, a late tick shows as a longer step along the same path."""
    track = motion.track
    if motion.log.clock == "measured" or (track.resolutions.size < 2):
        return None
    between = track.measurable & ~widen(np.isin(np.arange(len(track)), motion.splices), 1, 1)
    at = sample(np.flatnonzero(between & (track.sizes > 0.3 * track.speed)))
    if len(at) < MIN_TICKS:
        return None
    # Against the slower steps nearby, since the neighbours may be late too.
    steps = track.steps(at)
    nearby = np.quantile([track.sizes[np.clip(at + i, 0, len(track) - 1)] for i in (-2, -1, 1, 2)], 0.35, axis=0)
    jump, travel = track.jumps(at)
    along = dot(jump, travel) / np.maximum(norm(travel), 1e-300)
    is_straight = along**2 > (0.9 if len(track.columns) > 3 else 0.985) * dot(
        jump, jump
    )  # few joints often agree by chance
    late = (norm(steps) > 1.45 * nearby) & (along > 0.25 * nearby)
    early = (norm(steps) < 0.6 * nearby) & (along < -0.25 * nearby)
    share = float((late & is_straight).mean())
    if (
        (late & is_straight).sum() < 6
        or share < 0.02
        or is_straight[late].mean() < 0.5
        or early.sum() > 0.3 * late.sum()
    ):
        return None
    late &= is_straight
    return Diagnosis(
        cause="slow_loop",
        title="The control loop seems to run late",
        size=f"on {share:.0%} of ticks",
        evidence=(
            f"On {share:.1%} of ticks all joints take a longer step along the same path, as when more time has passed. "
            "The timestamps are evenly spaced, so they are probably row numbers over a rate, which hide that."
        ),
        advice=f"Log the clock's own time to be sure. {LOOP_ADVICE}",
        figures={"late_share": share},
        where=places(motion.log, track.rows[at[late]], jump[late], motion.joints),
    )


def noise(motion: Motion, *, pace_explained: bool) -> Diagnosis | None:
    """With `pace_explained`, the loop's timing accounts for uneven steps along the path."""
    track, at = motion.track, inside_chunks(motion)
    at = at[track.sizes[at] > 0]
    if len(at) < MIN_TICKS:
        return None
    before, across, after, later = (track.steps(at + i) for i in (-1, 0, 1, 2))
    first, second, third = across - before, after - across, later - after
    if pace_explained:
        way = (before + across + after) / np.maximum(norm(before + across + after), 1e-300)[:, None]
        first, second, third = (each - way * dot(each, way)[:, None] for each in (first, second, third))
    # Smooth motion keeps its acceleration from one tick to the next (r near 1), and white noise gives r = −2/3.
    # Brisk motion hides that, but less so in the jerk, where white noise gives −3/4.
    whole = track.measurable[(at + 1) % len(track)]
    calm = whole & (norm(before + across + after) < np.quantile(norm(before + across + after), 0.4))
    if (r := _correlation(first, second)) > -0.1:
        r = min(_correlation((second - first)[each], (third - second)[each]) for each in (whole, calm))
        if r > -0.5:
            return None
        if _correlation((second - first)[whole], (third - second)[whole]) > -0.5:  # it shows only in calm stretches
            at, first, second = at[calm], first[calm], second[calm]
    # A quantile, so that a few corners in a smooth path do not count. A third difference has 20σ².
    rough = (second - first) / np.sqrt(20)
    size, rounding = float(np.quantile(norm(rough), 0.6)), float(norm(track.resolutions) / np.sqrt(12))
    is_rounding = size < 1.5 * rounding
    if size < _FELT_NOISE * track.scale * (6 if is_rounding else 1):
        return None
    size, inside = rms(norm(rough)), " inside chunks" * bool(len(motion.splices))
    advice = (
        "Smooth each chunk before it is sent. At the source: take more denoising steps, or check the demonstrations."
        if inside
        else "Low-pass the commands. If they are demonstrations, a policy that is trained on them learns the noise."
    )
    if is_rounding:
        advice = f"The commands are rounded to steps of {track.resolutions.max():.3g}. Send them with more digits."
    return Diagnosis(
        cause="noise_inside_chunks",
        title=f"Commands are noisy{inside}",
        size=f"{size / track.speed:.0%} of a usual tick's move",
        evidence=(
            f"They zigzag from tick to tick (correlation {r:.2f}; smooth motion gives nearly 1). The noise "
            f"is {size:.3g} over all joints (RMS), and a usual tick moves the command by {track.speed:.3g}."
        ),
        advice=advice,
        figures={"noise": size, "correlation": r, "travel_per_tick": track.speed},
        where=places(motion.log, track.rows[at], rough, motion.joints),
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of (ticks, joints) vectors. The largest are scaled down, so that a few fast moves do not decide."""
    power = (dot(first, first) + dot(second, second)) / 2
    if np.count_nonzero(power) < 10:
        return 1.0
    weights = 1 / np.maximum(power, np.quantile(power[power > 0], 0.7))
    return float(dot(first, second) @ weights / (power @ weights))


def unexplained_jumps(motion: Motion, named: set[str], *, pace_explained: bool) -> Diagnosis | None:
    """Clear jumps that none of the `named` causes accounts for."""
    track, jumps = motion.track, motion.jumps
    explained = _repeats(motion) if "held_commands" in named else np.zeros(len(track), bool)
    if named & {"step_back", "step_forward", "chunks_disagree", "pauses"}:
        explained[motion.splices] = True
    if "stalls" in named:
        explained |= motion.gaps.wait_s > motion.stall_s
    others = jumps.clear & ~widen(explained, 2, 2)
    left = others & jumps.glaring
    if not named:  # the bar is lower where the log would otherwise be called smooth
        is_habit = others.sum() >= max(4, 0.001 * len(track))
        left |= others & (is_habit | (jumps.size > 0.7 * track.scale))
    left = left | (_repeats(motion) & (motion.gaps.logged_s > 0) & ~explained)
    left[motion.spikes.ticks] |= ~track.steps(motion.spikes.ticks).any(axis=1) & ~explained[motion.spikes.ticks]
    at = np.flatnonzero(left)
    jump, travel = track.jumps(at)
    if pace_explained:
        keep = (dot(jump, travel) ** 2 < 0.7 * dot(jump, jump) * dot(travel, travel)) | (norm(jump) > 4 * norm(travel))
        at, jump = at[keep], jump[keep]
    return describe_jumps(motion, track, motion.joints, at, jump, "command")


def describe_jumps(
    motion: Motion, track: Track, joints: list[str], at: np.ndarray, jump: np.ndarray, what: str
) -> Diagnosis | None:
    if not len(at):
        return None
    log = motion.log if what == "command" else motion.log.measured or motion.log
    largest = float(norm(jump).max())
    return Diagnosis(
        cause="unexplained",
        title=f"The {what} jumps, and the cause is unexplained",
        size=f"{times(len(at))}, by up to {largest:.3g}",
        evidence=(
            f"{times(len(at)).capitalize()}, the {what} jumps or turns sharply, by up to {largest:.3g}, where a "
            f"usual tick moves it by {track.speed:.3g}. That fits no cause that is tested for."
        ),
        advice=(
            "See what the robot and the program did at those times: contact, a limit, a reset or a change of mode."
            + " If a policy ran, a chunk column would show whether they are chunk boundaries."
            * (not len(motion.splices))
        ),
        figures={"count": len(at), "largest": largest},
        where=places(log, first_rows(at, track), jump, joints),
    )
