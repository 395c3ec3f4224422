"""What a log shows at its boundaries, inside its chunks and on its clock. Lengths are in the log's own units."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from delaybench.analysis.diagnosis.pieces import LATE_TICKS, Motion
from delaybench.control.plan import HELD


@dataclass(frozen=True, kw_only=True)
class Windows:
    """The five steps between a[b−3] and a[b+2], each (windows, joints), as the seam metrics read them."""

    earlier: np.ndarray
    before: np.ndarray
    across: np.ndarray
    after: np.ndarray
    later: np.ndarray

    def __len__(self) -> int:
        return len(self.across)

    @property
    def travel(self) -> np.ndarray:
        return (self.before + self.after) / 2

    @property
    def jump(self) -> np.ndarray:
        return self.across - self.travel

    @property
    def kink(self) -> np.ndarray:
        """The change of velocity, less what the acceleration on both sides accounts for."""
        return self.after - self.before - (self.before - self.earlier) - (self.later - self.after)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    dt_s: float
    intended_dt_s: float | None
    duration_s: float
    speed: float  # RMS travel in a tick
    splices: Windows  # where one chunk follows another with no pause
    inside: Windows  # where all six ticks are of one chunk
    handovers: int  # from one chunk to the next, with or without a pause
    pauses_s: dict[str, np.ndarray]  # the length of each pause, by how it shows
    steps_s: np.ndarray  # the times between rows, pauses aside; empty if the clock is synthetic


_MAX_INSIDE = 200_000  # windows; a long log is sampled evenly


def gather(motion: Motion) -> Evidence:
    log, chunk, rows = motion.log, motion.chunk, len(motion.chunk)
    steps = np.diff(motion.commands, axis=0, prepend=motion.commands[:1])  # row b holds a[b] − a[b−1]
    known = ~np.isnan(motion.commands.sum(axis=1) + chunk)
    joined = known & np.roll(known, 1) & ~motion.cut
    held = chunk == HELD
    changes = joined & (chunk != np.roll(chunk, 1))
    handovers = changes & ~held
    steps_s = np.diff(log.columns["timestamp"], prepend=0)
    late = joined & (steps_s > LATE_TICKS * log.dt_s)

    waited = late & handovers & ~np.roll(held, 1) & _mostly_at(late, handovers, joined)
    repeats = _repeats_before(handovers & ~np.roll(held, 1), steps, joined)
    plain = joined & ~changes & ~held
    splices = handovers & ~np.roll(held, 1) & (repeats == 0)

    # Short chunks leave no six ticks in a row; then the outer steps are mirrored from the inner ones.
    flags = np.pad(plain, 2)
    _, before, _, after, _ = sliding_window_view(flags, 5).T
    wide = flags[:-4] & flags[4:]

    def windows(at: np.ndarray) -> Windows:
        inner = [steps[at + i] for i in (-1, 0, 1)]
        earlier = np.where(wide[at, None], steps[np.maximum(at - 2, 0)], inner[0])
        later = np.where(wide[at, None], steps[np.minimum(at + 2, rows - 1)], inner[2])
        return Windows(earlier=earlier, before=inner[0], across=inner[1], after=inner[2], later=later)

    inside = plain & before & after
    inside = np.flatnonzero(inside & wide if (inside & wide).any() else inside)
    holds = np.diff(np.r_[0, held & known, 0].astype(int))
    return Evidence(
        dt_s=log.dt_s,
        intended_dt_s=log.intended_dt_s,
        duration_s=float(steps_s[joined].sum()),
        speed=float(np.sqrt(np.square(steps[plain]).sum(axis=1).mean())) if plain.any() else 0.0,
        splices=windows(np.flatnonzero(splices & before & after)),
        inside=windows(inside[:: len(inside) // _MAX_INSIDE + 1]),
        handovers=int(handovers.sum()),
        pauses_s={
            "held": (np.flatnonzero(holds < 0) - np.flatnonzero(holds > 0)) * log.dt_s,
            "waited": steps_s[waited] - log.dt_s,
            "repeated": repeats[repeats > 0] * log.dt_s,
        },
        steps_s=np.zeros(0) if log.clock == "synthetic" else steps_s[joined & ~waited],
    )


def _mostly_at(late: np.ndarray, handovers: np.ndarray, joined: np.ndarray) -> bool:
    """Whether late ticks are far more common at handovers than elsewhere."""
    elsewhere = joined & ~handovers
    return bool(handovers.any() and late[handovers].mean() > 3 * late[elsewhere].sum() / max(elsewhere.sum(), 1))


def _repeats_before(handovers: np.ndarray, steps: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """(rows,): for how many ticks a moving command was repeated around each handover, in a log with no −1."""
    still = joined & ~steps.any(axis=1)
    ticks = np.arange(len(still))
    last_move = np.maximum.accumulate(np.where(still, 0, ticks))
    next_move = np.minimum.accumulate(np.where(still, len(still) - 1, ticks)[::-1])[::-1]
    at = np.flatnonzero(handovers)
    start, stop = last_move[at - 1], next_move[at]
    size = np.linalg.norm(steps, axis=1)
    usual = np.median(size[joined & ~still]) if (joined & ~still).any() else np.inf
    # A joint that comes to rest slows down first; a pause cuts in at speed.
    abrupt = joined[start] & (size[start] > np.maximum(0.7 * size[start - 1], 0.2 * usual))
    # One repeat at the handover itself is a step back of one tick, not a pause.
    count = stop - start - 1
    is_pause = abrupt & ((count > 1) | (start < at - 1)) & (np.diff(start, prepend=-1) != 0)
    repeats = np.zeros(len(still), int)
    if is_pause.sum() > 3 * len(at) * (still & ~np.roll(still, 1)).mean():  # more than chance would put there
        repeats[at[is_pause]] = count[is_pause]
    return repeats
