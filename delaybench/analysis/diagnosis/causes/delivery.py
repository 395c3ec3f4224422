"""What whole chunks show: how rough the policy's own answers are, and what became of them on the way to the arm."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from delaybench.analysis.diagnosis.chunks import Stretch, noise_of, pooled_fidelity, replies_of, stretch_of, unbroken
from delaybench.analysis.diagnosis.finding import Diagnosis, places, row_at
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import norm, rms
from delaybench.experiment.fidelity import fidelity

_STRETCH_S, _MAX_STRETCHES = 30.0, 20  # of a longer log, an even sample is measured
_BLAMED_ON_THE_POLICY = ("chunks_disagree", "noise_inside_chunks", "spikes", "unexplained")


@dataclass(frozen=True, kw_only=True)
class WholeChunks:
    """In the log's units, over the arm's joints."""

    calls: int
    rows: int  # of a chunk
    disagreement: float | None  # RMS
    noise: float | None
    fidelity: float | None
    worst_departure: float | None


def measure(motion: Motion) -> tuple[WholeChunks | None, Diagnosis | None]:
    """With the cause, if motion was lost."""
    log, ticks = motion.log, round(_STRETCH_S / motion.track.dt_s)
    parts = [part for each in unbroken(motion) for part in np.array_split(each, len(each) // ticks + 1)]
    parts = [part for part in parts if replies_of(motion, part)] if log.whole_replies else []
    stretches = [stretch_of(motion, part) for part in parts[:: len(parts) // _MAX_STRETCHES + 1]]
    if not stretches:
        return None, None
    apart = np.concatenate([each.disagreements for each in stretches])
    sent = [
        (each, fidelity(each.arm_answers, each.commands[:, each.arm], each.dt_s))
        for each in stretches
        if log.shows_fidelity and each.keeps_up
    ]
    sent = [(each, found) for each, found in sent if found.share >= 0]
    found = WholeChunks(
        calls=sum(map(len, log.whole_replies.values())),
        rows=len(stretches[0].answers[-1].rows),
        disagreement=rms(apart) if len(apart) else None,
        noise=noise_of(stretches),
        fidelity=pooled_fidelity(sent, motion),
        worst_departure=max((each.worst_departure for _, each in sent), default=None),
    )
    if found.fidelity is None or found.fidelity >= THRESHOLDS.fidelity:
        return found, None
    rows, sizes = (
        np.array([(each.rows[tick], size) for each, f in sent for tick, size in f.worst_places]).reshape(-1, 2).T
    )
    # Where the chunks hold next to no fine motion, a low share of it is no loss.
    if sizes.max(initial=0) < max(
        THRESHOLDS.clear_size * motion.track.scale, 2 * (found.disagreement or 0), 4 * (found.noise or 0)
    ):
        return found, None
    return found, Diagnosis(
        cause="motion_lost",
        title="Fine motion is lost on its way to the arm",
        size=f"{found.fidelity:.0%} arrives",
        evidence=(
            f"The commands deliver {found.fidelity:.0%} of the fine motion on which successive chunks agree, such as "
            f"taps and corners, and pass it by up to {sizes.max():.3g}."
        ),
        advice="Filter less, or raise the limit that binds. To compare other methods, run delaybench replay.",
        figures={"fidelity": found.fidelity, "worst_departure": float(sizes.max())},
        where=places(log, rows.astype(int), sizes),
    )


def blamed(diagnosis: Diagnosis, motion: Motion) -> Diagnosis:
    """The same, unless the policy's own chunks are far smoother at its worst place than the commands are."""
    log, track = motion.log, motion.track
    if not (log.shows_fidelity and diagnosis.cause in _BLAMED_ON_THE_POLICY):
        return diagnosis
    tick = np.searchsorted(track.rows, row_at(log, diagnosis.where[0].episode, diagnosis.where[0].time_s))
    near = [each[np.abs(each - tick) * track.dt_s < 1] for each in unbroken(motion) if each[0] <= tick <= each[-1]]
    if not near or len(near[0]) < 5 or not (stretch := stretch_of(motion, near[0])).is_whole:
        return diagnosis
    jump, own = _largest_jump(stretch), max(_largest_switch(stretch), stretch.roughness.max(initial=0) / 3)
    least = THRESHOLDS.lone_jump_size * track.scale * (diagnosis.cause != "noise_inside_chunks")
    if jump < max(THRESHOLDS.beyond_chunks * own, least):
        return diagnosis
    return replace(
        diagnosis,
        cause="not_from_chunks",
        title="The commands jump where the policy's chunks do not",
        evidence=f"At the worst place the command jumps by {jump:.3g}, and the chunks around it by at most {own:.3g}.",
        advice="The policy is not to blame. Look at the code that joins, filters, limits and sends its chunks.",
        figures={"jump": jump, "in_chunks": float(own)},
    )


def _largest_jump(stretch: Stretch) -> float:
    """A jump's fourth difference peaks at 3."""
    return float(norm(np.diff(stretch.commands[:, stretch.arm], 4, axis=0)).max(initial=0) / 3)


def _largest_switch(stretch: Stretch) -> float:
    """Between two chunks' rows for the tick at which one takes over, so that a disagreement in timing counts too."""
    gaps = [0.0]
    for old, new in pairwise(stretch.arm_answers):
        tick = min(new.arrival, old.origin + len(old.rows) - 1)
        before, after = (each.rows[np.clip(tick - each.origin, 0, len(each.rows) - 1)] for each in (old, new))
        gaps.append(float(np.linalg.norm(after - before)))
    return max(gaps)
