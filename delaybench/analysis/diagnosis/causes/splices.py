"""Causes where chunks meet: steps along the path, disagreement, and the first chunk's jump."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from delaybench.analysis.diagnosis.boundaries import first_rows
from delaybench.analysis.diagnosis.finding import Diagnosis, counted, duration, places
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, dot, norm, rms, sample, widen
from delaybench.analysis.diagnosis.units import scaled

MIN_SPLICES = 2
_MAX_REACH = 6  # ticks


def inside_chunks(motion: Motion) -> np.ndarray:
    """A sample of the ticks whose jump is touched by no boundary, and by no other clear jump."""
    touched = motion.jumps.clear.copy()
    touched[motion.splices] = True
    for reach in (2, 1):  # short chunks have no tick that is two from both ends
        if (inside := motion.track.measurable & ~widen(touched, reach, reach)).sum() > 0.1 * len(touched):
            break
    return sample(np.flatnonzero(inside))


def testable_splices(motion: Motion) -> np.ndarray:
    return motion.splices[motion.track.measurable[motion.splices]]


def _kinks(track: Track, at: np.ndarray) -> np.ndarray:
    """The change of velocity, less what the acceleration on both sides accounts for."""
    earlier, before, after, later = (track.steps(at + i) for i in (-2, -1, 1, 2))
    wide = (track.measurable[at - 1] & track.measurable[(at + 1) % len(track)])[:, None]
    return (after - before - (before - earlier) - (later - after)) * wide


class _Step(NamedTuple):
    """A shift along the path that the splices share."""

    ticks: float
    agreeing: int  # splices, in sign
    moving: int
    reach: int  # the ticks to each side over which a blend or a filter spreads it


def at_splices(motion: Motion) -> list[Diagnosis]:
    track, at, inside = motion.track, testable_splices(motion), inside_chunks(motion)
    if not len(at):
        return []
    jump_floor, kink_floor = rms(norm(track.jumps(inside)[0])), rms(norm(_kinks(track, inside)))

    def stands_out(sizes: np.ndarray, floor: float) -> bool:
        return rms(norm(sizes)) > max(THRESHOLDS.seam_contrast * floor, THRESHOLDS.seam_size * track.scale)

    step = _shared_step(motion, at, inside, 0)
    is_paused = 2 * len(motion.pause_ticks) > len(motion.splices)  # a start from rest is no spread jump
    for reach in range(1, 1 if is_paused else min(_MAX_REACH, len(track) // len(motion.splices) // 3)):
        wider = _shared_step(motion, at[~widen(~track.joined, reach + 1, reach + 1)[at]], inside, reach)
        if wider and (not step or not 0 < wider.ticks / step.ticks < 1.2):
            step = wider
    jump, travel, turn = _jumps(motion, at, 0)
    kink = _kinks(track, at) * ~widen(track.marks(motion.pause_ticks), 1, 1)[at, None]
    if step:
        # What is left once each splice may slide along the path, as far as a varying latency would take it.
        along = dot(jump, travel) / np.maximum(dot(travel, travel), 1e-300)
        slide = (
            np.clip(along, min(3 * step.ticks, 0), max(3 * step.ticks, 0))[:, None]
            if jump.shape[1] > 1
            else np.median(along)
        )
        left = jump - slide * travel
        # The longer the step, the more the path bends within it.
        left *= np.clip(1 - norm(turn) * abs(step.ticks) / 2 / np.maximum(norm(left), 1e-300), 0, 1)[:, None]
        found = [_step(motion, at, jump, step)] if abs(step.ticks) >= THRESHOLDS.step_ticks else []
        if rms(norm(left)) > 0.3 * rms(norm(jump)) and stands_out(left, jump_floor):
            found.append(_disagreement(motion, at, left, jump_floor, "command jumps off its path"))
        return found
    # Noise grows with speed, so each jump is also set against the roughness around it.
    clear = widen(motion.jumps.glaring, 1, 1)[at] & (norm(jump) > THRESHOLDS.lone_jump_size * track.scale)
    usual_contrast = np.median(motion.jumps.contrast[inside]) if len(inside) else 0.0
    is_rough = np.median(motion.jumps.contrast[at]) > 1.6 * max(usual_contrast, 1)
    if stands_out(kink, kink_floor) and (rms(norm(jump)) < 0.6 * rms(norm(kink)) or not stands_out(jump, jump_floor)):
        return [_disagreement(motion, at, kink, kink_floor, "step per tick changes")]
    if stands_out(jump, 0 if is_rough else jump_floor) or clear.any():
        return [_disagreement(motion, at, jump, jump_floor, "command jumps")]
    return []


def _jumps(motion: Motion, at: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The jump at each splice, the travel around it, and the change in that; each (splices, joints)."""
    track = motion.track
    (jump, travel), turn = track.jumps(at, reach), track.steps(at + 1 + reach) - track.steps(at - 1 - reach)
    # After a pause the arm starts from rest anyway, so a change of velocity adds nothing to the jump.
    paused = widen(track.marks(motion.pause_ticks), 1, 1)[at]
    share = np.clip(dot(jump, turn) / np.maximum(dot(turn, turn), 1e-300), -0.5, 0.5) * paused
    return jump - share[:, None] * turn, travel, turn


def _shared_step(motion: Motion, at: np.ndarray, inside: np.ndarray, reach: int) -> _Step | None:
    track = motion.track
    inside = inside[~widen(track.marks(motion.splices) | ~track.joined, reach + 1, reach + 1)[inside]][:2000]
    (jump, travel, _), (inside_jump, inside_travel) = _jumps(motion, at, reach), track.jumps(inside, reach)
    floor, pace, inside_pace = rms(norm(inside_jump)), dot(travel, travel), dot(inside_travel, inside_travel)
    moving, alike = (each > max(0.2 * track.speed, 0.5 * floor) ** 2 for each in (pace, inside_pace))
    if (count := int(moving.sum())) < MIN_SPLICES:
        return None
    # Noise alone looks like a step back, as it enters both the jump and the travel.
    bias = dot(inside_jump, inside_travel)[alike].sum() / inside_pace[alike].sum() if alike.any() else 0.0
    pace = pace[moving]
    each = dot(jump, travel)[moving] / pace - bias
    ticks = float(np.average(each, weights=pace))
    error = np.sqrt(np.square(pace * (each - ticks)).sum() * count / (count - 1)) / pace.sum()
    agrees = each * ticks > 0
    least = max(THRESHOLDS.seam_size * track.scale / track.speed, stdtrit(count - 1, 0.998) * error)
    if abs(ticks) < least or np.average(agrees, weights=pace) < 0.7 or abs(ticks) * np.sqrt(pace.mean()) < 0.5 * floor:
        return None
    # Less than a tick is no entry to skip, so it counts only where it is most of the jump.
    if abs(ticks) < 0.8 and (each**2 * pace)[agrees].sum() < 0.6 * dot(jump, jump)[moving].sum():
        return None
    return _Step(ticks, int(agrees.sum()), count, reach)


def _step(motion: Motion, at: np.ndarray, jump: np.ndarray, step: _Step) -> Diagnosis:
    track, (ticks, agreeing, moving, _) = motion.track, step
    way, step_s = "back" if ticks < 0 else "forward", abs(ticks) * track.dt_s
    action_s = motion.log.chunk_dt_s or track.dt_s
    whole, rate = max(round(step_s / action_s), 1), f"at {1 / action_s:.3g} Hz"
    evidence = (
        f"The command jumps {way} along its path by {abs(ticks):.1f} ticks ({duration(step_s)}); "
        f"{agreeing} of {moving} boundaries in motion go that way."
    )
    if ticks < 0:
        advice = (
            f"Each chunk starts from where the arm was, not from where the commands are. Skip {whole} more of its "
            f"actions ({rate}). Count the ticks that have passed since the observation, and add the arm's own lag."
        )
    else:
        advice = (
            f"Each chunk starts ahead of the commands. Skip {whole} fewer of its actions ({rate}). Count the ticks "
            "that have really passed and in which the arm moved. An estimated latency can be inflated by one slow call."
        )
    return Diagnosis(
        cause="step_back" if ticks < 0 else "step_forward",
        title=f"The arm steps {way} at chunk boundaries",
        size=f"by {duration(step_s)}",
        evidence=evidence,
        advice=advice,
        figures={"ticks": ticks, "ms": 1000 * ticks * track.dt_s, "agreeing": agreeing, "splices": moving},
        where=places(motion.log, first_rows(at, track), jump, motion.joints),
        weight=track.felt(np.minimum(norm(jump), 2 * abs(ticks) * norm(track.jumps(at)[1]))),
    )


def _disagreement(motion: Motion, at: np.ndarray, vectors: np.ndarray, floor: float, what: str) -> Diagnosis:
    track, sizes = motion.track, norm(vectors)
    # Say how many boundaries it is, so that one large jump is not taken for a habit.
    least = max(THRESHOLDS.seam_size * track.scale, 0.05 * sizes.max())
    large = (sizes > least) & ((sizes > 1.5 * floor) | widen(motion.jumps.clear, 1, 1)[at]) | (sizes == sizes.max())
    count, size = int(large.sum()), rms(sizes[large])
    how_many = f"{count:,} of {counted(len(at), 'boundary', 'boundaries')}"
    amount = f"{size:.3g}" + f" (RMS; at most {sizes.max():.3g})" * (count > 1)
    others = len(motion.boundaries.ticks) - len(at)
    return Diagnosis(
        cause="chunks_disagree",
        title="Successive chunks disagree",
        size=f"at {how_many}",
        evidence=(
            f"At {how_many} the {what} by {amount}, against {floor:.3g} inside chunks and a usual move of "
            f"{track.speed:.3g} a tick. No shift in time explains it."
            + f" {counted(others, 'more boundary is', 'more boundaries are')} too near a hold, a gap, another fault or "
            "an episode's end to be measured." * bool(others)
        ),
        advice="Each chunk is a plan of its own. Blend it with the one before, or condition it on what was sent.",
        figures={"rms": size, "count": count, "rms_inside_chunks": floor, "travel_per_tick": track.speed},
        where=places(motion.log, first_rows(at[large], track), vectors[large], motion.joints),
        weight=track.felt(np.sqrt(np.maximum(sizes**2 - floor**2, 0))),
    )


def first_chunk_jump(motion: Motion) -> Diagnosis | None:
    log, track = motion.log, motion.track
    rows, jumps = first_rows(motion.first_jumps, track), track.steps(motion.first_jumps)
    for more_rows, more_jumps in (_after_opening_holds(motion), _from_measured_pose(motion)):
        new = ~np.isin(np.searchsorted(log.starts, more_rows, "right"), np.searchsorted(log.starts, rows, "right"))
        rows, jumps = np.r_[rows, more_rows[new]], np.r_[jumps, more_jumps[new]]
    if not len(rows):
        return None
    where, size = places(log, rows, jumps, motion.joints), float(norm(jumps).max())
    worst = norm(jumps).argmax()
    waited, onward = int(rows[worst] - log.starts[where[0].episode]), motion.rows.steps(rows[[worst]] + 1)[0]
    evidence = f"The first move ends {size:.3g} away from the arm's pose, and a usual tick moves {track.speed:.3g}"
    evidence += f", after a wait of {counted(waited, 'tick')}." if waited > 1 else "."
    if waited > 1 and dot(jumps[worst], onward) > 0.7 * size * norm(onward):
        evidence += " It jumps ahead along its path, as when the entries for those ticks are skipped."
    if len(log.starts) > 1:
        evidence += f" That is the worst; it happens in {len(rows)} of {len(log.starts)} episodes."
    return Diagnosis(
        cause="first_chunk_jump",
        title=f"The {'first chunk starts' if len(motion.splices) or waited > 1 else 'commands start'} with a jump",
        size=f"of {size:.3g}",
        evidence=evidence,
        advice=(
            "Ramp from the arm's pose to the first command. With a policy, warm it up before the episode, and play the "
            "first chunk from its first entry: the arm did not move while it waited, so no entry is stale."
        ),
        figures={"jump": size, "count": len(rows), "waited_ticks": waited},
        where=where,
        weight=track.felt(norm(jumps)),
    )


def _after_opening_holds(motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """Rows that are marked as held are no part of the track, so the step out of them is read from the log."""
    log, track = motion.log, motion.track
    first = track.rows[np.minimum(np.searchsorted(track.rows, log.starts), len(track) - 1)]
    first = first[motion.rows.joined[first] & (motion.chunk[first - 1] < 0)]
    jumps, following = motion.rows.steps(first), norm(motion.rows.steps(first + 1))
    is_jump = norm(jumps) > np.maximum(2.5 * following, track.scale)
    return first[is_jump], jumps[is_jump]


def _from_measured_pose(motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """First commands that are much further from the measured pose than any later ones are."""
    log, states = motion.log, motion.log.joints("state")
    if not set(motion.joints) <= set(states):
        return np.zeros(0, int), np.zeros((0, len(motion.joints)))

    def errors(rows: np.ndarray) -> np.ndarray:
        apart = {name: log.columns[f"action.{name}"][rows] - states[name][rows] for name in motion.joints}
        return np.array(scaled(apart, motion.gains)).T

    usual = np.nan_to_num(errors(sample(np.arange(len(log)))))
    first = errors(log.starts) - (offset := np.median(usual, axis=0))
    is_far = norm(first) > max(2 * np.quantile(norm(usual - offset), 0.9), 3 * motion.track.scale)
    return log.starts[is_far], first[is_far]
