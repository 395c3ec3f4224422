"""Causes in the commands between boundaries: spikes, held commands, noise, and jumps that are left unexplained."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from delaybench.analysis.diagnosis.boundaries import first_rows
from delaybench.analysis.diagnosis.causes.splices import inside_chunks
from delaybench.analysis.diagnosis.finding import Diagnosis, counted, places, times
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.rhythm import regularity
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, dot, norm, rms, sample, widen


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
        weight=track.felt(1.8 * norm(offsets)),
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
        if len(at) < 5 or share < THRESHOLDS.repeated_share:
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


def noise(motion: Motion, *, pace_explained: bool) -> Diagnosis | None:
    """With `pace_explained`, the loop's timing accounts for uneven steps along the path."""
    track, at = motion.track, inside_chunks(motion)
    at = at[(track.sizes[at] > 0) & track.measurable[(at + 1) % len(track)]]
    if len(at) < THRESHOLDS.least_ticks:
        return None
    steps = np.array([track.steps(at + i) for i in (-1, 0, 1, 2)])
    first, second = np.diff(steps, 2, axis=0) / np.sqrt(20)  # third differences, which have 20σ² of white noise
    way = steps.sum(axis=0) / np.maximum(norm(steps.sum(axis=0)), 1e-300)[:, None]
    if pace_explained:
        first, second = (each - way * dot(each, way)[:, None] for each in (first, second))
    # White noise zigzags (r = −3/4) at most ticks. Smooth motion has r near 1, and a corner is over at once.
    least, power = THRESHOLDS.noise_size * track.scale, (dot(first, first) + dot(second, second)) / 2
    r = dot(first, second) / np.maximum(power, 1e-300)
    is_rough = (power > least**2) & (r < 0)
    window = max(round(THRESHOLDS.noise_window_s / track.dt_s), THRESHOLDS.least_ticks)
    in_bursts = widen(uniform_filter1d(1.0 * is_rough, window, mode="constant") > 0.85, window // 2, window // 2)
    noisy = np.ones(len(at), bool) if (throughout := np.quantile(norm(first), 0.6) > least) else in_bursts
    if not noisy.any() or np.median(r[noisy]) > -0.55:
        return None
    at, first = at[noisy], first[noisy]
    usual = np.quantile(norm(first), 0.6)
    if (is_rounding := usual < 1.5 * norm(track.resolutions) / np.sqrt(12)) and usual < 6 * least:
        return None
    size, inside = rms(norm(first)), " inside chunks" * bool(len(motion.splices))
    advice = (
        "Smooth each chunk before it is sent. At the source: take more denoising steps, or check the demonstrations."
        if inside
        else "Low-pass the commands. If they are demonstrations, a policy that is trained on them learns the noise."
    )
    if not inside:
        advice += " Chunks that are mixed at nearly every tick look the same: log whole chunks to tell."
    if is_rounding:
        advice = f"The commands are rounded to steps of {track.resolutions.max():.3g}. Send them with more digits."
    return Diagnosis(
        cause="noise_inside_chunks",
        title=f"Commands are noisy{inside}",
        size=f"{size / track.speed:.0%} of a usual tick's move" + ("" if throughout else f", {_span(motion, at)}"),
        evidence=(
            f"They zigzag from tick to tick (correlation {np.median(r[noisy]):.2f}; smooth motion gives nearly 1). The "
            f"noise is {size:.3g} over all joints (RMS), and a usual tick moves the command by {track.speed:.3g}."
        ),
        advice=advice,
        figures={"noise": size, "correlation": float(np.median(r[noisy])), "travel_per_tick": track.speed},
        where=places(motion.log, track.rows[at], first, motion.joints),
        weight=track.felt(np.median(norm(first)) * np.sqrt(20 / 6 * noisy.mean() * len(track))),
    )


def _span(motion: Motion, at: np.ndarray) -> str:
    """Of bursts at those ticks."""
    time_s = motion.log.columns["timestamp"]
    times_s = time_s[motion.track.rows[at]] - time_s[0]
    if len(motion.log.starts) > 1 or np.diff(times_s).max() > THRESHOLDS.noise_window_s:
        return "in bursts"
    return f"from {times_s[0]:.0f} to {times_s[-1]:.0f} s"


def unexplained_jumps(motion: Motion, found: list[Diagnosis], *, pace_explained: bool) -> Diagnosis | None:
    """Clear jumps that add more jerk than any of the causes `found` in the commands."""
    track, jumps = motion.track, motion.jumps
    explained = _repeats(motion) | (motion.gaps.wait_s > motion.stall_s) | track.marks(motion.splices)
    at = np.flatnonzero(
        jumps.glaring & ~widen(explained, 2, 2) & (jumps.size > THRESHOLDS.lone_jump_size * track.scale)
    )
    if track.felt(jumps.size[at]) < 2 * max((each.weight for each in found), default=0):
        return None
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
        weight=track.felt(norm(jump)),
    )
