"""The commands as the policy gave them: without the rows that only repeat or interpolate them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from delaybench.analysis.diagnosis.thresholds import THRESHOLDS

_SAMPLE = 20_000  # rows; a statistic of a longer log is taken from an even sample
_MIN_POLICY_HZ = 4.0


def sample(at: np.ndarray) -> np.ndarray:
    """A bounded, seeded sample. A stride could fall in step with the chunks."""
    return at if len(at) <= _SAMPLE else np.sort(np.random.default_rng(0).choice(at, _SAMPLE, replace=False))


def norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(vectors, vectors))


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...j,...j->...", first, second)


def rms(sizes: np.ndarray) -> float:
    return float(np.sqrt(np.square(sizes).mean())) if len(sizes) else 0.0


def widen(marks: np.ndarray, before: int, after: int) -> np.ndarray:
    """Marks also so many entries before and after each mark."""
    return np.convolve(marks, np.ones(before + after + 1, bool))[before : before + len(marks)]


def resolution(values: np.ndarray) -> float:
    """The step of the grid on which the values lie, such as an encoder's; 0 if they lie on none."""
    values = values[:: len(values) // _SAMPLE + 1]
    gaps = np.diff(np.unique(values[np.isfinite(values)]))
    if len(gaps) < 3:
        return 0.0
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    near = gaps[gaps < 8.5 * step] / step
    # A ramp has even gaps too, but it never bends by a single step.
    bends = np.abs(np.diff(values, 2)) / step
    is_grid = len(near) >= 3 and np.abs(near - near.round()).max() < 0.2 and (np.abs(bends - 1) < 0.2).mean() > 0.02
    return float(step) if is_grid else 0.0


@dataclass(frozen=True, kw_only=True)
class Track:
    """Positions at some rows of a log, called ticks here. Step t leads from tick t − 1 to tick t."""

    columns: Sequence[np.ndarray]  # (rows,) for each joint
    rows: np.ndarray  # (ticks,)
    joined: np.ndarray  # (ticks,) whether the step into a tick can be measured
    dt_s: float  # the usual time between ticks
    resolutions: np.ndarray  # (joints,)
    held_rows: float = 1.0  # rows for which each command is held
    interpolated_rows: int = 1  # rows over which each step is spread
    is_thinned: bool = False  # whether those rows are an arbitrary choice, not found in the commands
    stretch: np.ndarray | None = None  # (ticks,) periods that each step took, where commands follow the clock

    def __len__(self) -> int:
        return len(self.rows)

    def steps(self, at: np.ndarray) -> np.ndarray:
        """(len(at), joints). Ticks beyond the ends count as the nearest one."""
        at = np.clip(at, 0, len(self) - 1)
        now, then = self.rows[at], self.rows[np.maximum(at - 1, 0)]
        steps = np.array([column[now] - column[then] for column in self.columns]).T
        return steps if self.stretch is None else steps / self.stretch[at, None]

    def jumps(self, at: np.ndarray, reach: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The position jump into each tick, and the travel in a tick around it; each (len(at), joints).

        With a `reach`, the jump is summed over so many more steps to each side.
        """
        travel = (self.steps(at - 1 - reach) + self.steps(at + 1 + reach)) / 2
        return sum(self.steps(at + i) for i in range(-reach, reach + 1)) - (2 * reach + 1) * travel, travel

    def each_joint(self) -> Iterator[np.ndarray]:
        """(ticks,) steps, zero where they cannot be measured. One joint at a time, to spare memory."""
        for column in self.columns:
            values = column if len(column) == len(self) else column[self.rows]
            steps = np.where(self.joined, np.diff(values, prepend=0), 0)
            yield steps if self.stretch is None else steps / self.stretch

    @cached_property
    def sizes(self) -> np.ndarray:
        """(ticks,) the length of each step."""
        return np.sqrt(sum(steps**2 for steps in self.each_joint()))

    @cached_property
    def speed(self) -> float:
        """The RMS travel in a tick while the commands move. A running median keeps jumps and spikes out of it."""
        at = sample(np.flatnonzero(self.sizes))
        return rms(np.median(self.sizes[np.clip(at[:, None] + np.arange(-2, 3), 0, len(self) - 1)], axis=1)) or (
            float(np.median(self.sizes[at])) if len(at) else 0.0
        )

    @property
    def scale(self) -> float:
        """The distance against which a jump is large or small."""
        return self.speed * max(1.0, THRESHOLDS.felt_s / self.dt_s)

    @cached_property
    def measurable(self) -> np.ndarray:
        """(ticks,) where a jump can be measured."""
        return self.joined & np.roll(self.joined, 1) & np.roll(self.joined, -1)

    def marks(self, ticks: np.ndarray) -> np.ndarray:
        """(ticks,) true at those `ticks`."""
        return np.bincount(ticks, minlength=len(self)) > 0

    def felt(self, sizes: np.ndarray) -> float:
        """The jerk that jumps of these `sizes` add, where 1 can be felt. A jump's third differences are 1, −2, 1."""
        return float(
            np.sqrt(6 * np.nansum(np.square(sizes)) / len(self)) / (THRESHOLDS.felt_jerk_size * self.scale or 1)
        )

    @property
    def is_whole(self) -> bool:
        """Whether no value is missing."""
        return not any(np.isnan(column).any() for column in self.columns)

    def without(self, steps: np.ndarray) -> "Track":
        return replace(self, joined=self.joined & ~steps) if (steps & self.joined).any() else self

    def keeping(self, keep: np.ndarray) -> "Track":
        breaks = np.cumsum(~self.joined)[keep]
        return replace(self, rows=self.rows[keep], joined=np.diff(breaks, prepend=-1) == 0, stretch=None)


def every_row(columns: Sequence[np.ndarray], starts: np.ndarray, dt_s: float) -> Track:
    known = ~np.isnan(sum(columns, np.zeros(1)))
    joined = known & np.roll(known, 1)
    joined[starts] = False
    resolutions = np.array([resolution(column) for column in columns])
    if np.median(resolutions):  # a joint that hardly moves cannot show its own
        resolutions[resolutions == 0] = resolutions[resolutions > 0].min()
    return Track(columns=columns, rows=np.arange(len(known)), joined=joined, dt_s=dt_s, resolutions=resolutions)


def as_given(track: Track, held: np.ndarray) -> Track:
    """Leaves out the rows marked as `held`, those of a command that is repeated in mid-motion, and interpolated ones.

    A wait then shows as a gap in time, however it was logged.
    """
    if held.any() and not held.all():
        track = track.without(held & (track.sizes > 0)).keeping(~held)
    return _knots(_fresh(track))


def thinned(track: Track) -> Track | None:
    """A fast track at about 30 Hz, where a jump that a spline or a filter has spread over many rows is sharp again."""
    rows = round(THRESHOLDS.felt_s / track.dt_s)
    if rows < 2 or track.held_rows * track.interpolated_rows > 1 or len(track) < 30 * rows:
        return None
    fewer = track.keeping(np.arange(len(track)) % rows == 0)
    return replace(fewer, dt_s=rows * track.dt_s, interpolated_rows=rows, is_thinned=True)


def _fresh(track: Track) -> Track:
    sizes, still = track.sizes, track.joined & (track.sizes == 0)
    edges = np.flatnonzero(np.diff(still, prepend=False, append=False))
    starts, lengths = edges[::2], edges[1::2] - edges[::2]
    real = sizes > norm(track.resolutions) + 1.5 * track.resolutions.max()
    large = real & (sizes > 0.5 * rms(sizes[sizes > 0]))
    if large[starts - 1].sum() >= max(0.3 * large.sum(), 10):  # a staircase
        period = 1 + lengths[large[starts - 1]]
        usual = np.median(period)
        share = min(large[starts - 1].sum() / large.sum(), 1)
        rows = float(1 + share * (period[period <= usual + 1].mean() - 1))
        if rows * track.dt_s <= 1.05:
            return _restore_rests(track, still, starts, lengths, rows)
    # A joint that comes to rest slows down first; a wait cuts in at speed. One repeat is a step back of a tick.
    abrupt = real[starts - 1] & (sizes[starts - 1] > 0.6 * sizes[starts - 2]) & (sizes[starts - 2] > 0) & (lengths > 1)
    abrupt &= np.append(track.joined, False)[starts + lengths]
    if abrupt.sum() >= 3:  # then repeats of the same length are waits too, where the arm was slow
        usual = np.median(lengths[abrupt])
        alike = np.abs(lengths - usual) <= 0.2 * usual
        abrupt |= alike & ((abrupt & alike).sum() >= max(0.4 * alike.sum(), 3))
    still[still] = np.repeat(abrupt, lengths)
    return track.keeping(~still) if still.any() else track


def _restore_rests(track: Track, still: np.ndarray, starts: np.ndarray, lengths: np.ndarray, rows: float) -> Track:
    """One tick for each step of a staircase, and as many as fit where the arm has come to rest."""
    rests = track.sizes[starts - 1] <= max(3 * track.resolutions.max(), 0.02 * rms(track.sizes[track.sizes > 0]))
    age = np.flatnonzero(still) - np.repeat(starts, lengths) + 1
    keep = ~still
    keep[still] = np.repeat(rests, lengths) & (age // rows > (age - 1) // rows)
    return replace(track.keeping(keep), dt_s=rows * track.dt_s, held_rows=rows)


def _knots(track: Track) -> Track:
    """Linear interpolation bends only at every n-th row."""
    if track.held_rows > 1 or not track.speed:
        return track
    bends = np.sqrt(sum(np.diff(steps, append=0) ** 2 for steps in track.each_joint()))
    usable = track.joined & np.roll(track.joined, -1) & (track.sizes > 0.3 * track.speed)
    straight = 1.5 * norm(track.resolutions) + 2e-3 * track.speed
    if usable.sum() < 40 or (bends[usable] <= straight).mean() < 0.35:
        return track
    piece = np.cumsum(~track.joined) - 1
    longest = np.flatnonzero(usable & (piece == np.bincount(piece[usable]).argmax()))[:3000]
    contrasts = {}
    for rows in range(2, min(int(1 / (_MIN_POLICY_HZ * track.dt_s)), len(longest) // 10, 100) + 1):
        # The mean of the lower three fifths: jumps are left out, and rounding averages out.
        phases = [np.sort(bends[longest[longest % rows == phase]]) for phase in range(rows)]
        *_, second, top = sorted(each[: 1 + len(each) * 3 // 5].mean() if len(each) else 0 for each in phases)
        error = np.minimum(bends[longest], 2 * top).std() * np.sqrt(rows / len(longest))
        if second <= straight and top - second > 4 * error:
            contrasts[rows] = top / (second + 1e-4 * track.speed)
    rows = max(contrasts, key=lambda each: contrasts[each], default=0)
    if not rows or contrasts[rows] < 1.6:
        return track
    phase = np.arange(len(track)) % rows
    votes = np.bincount(piece * rows + phase, np.minimum(bends, track.speed), (piece[-1] + 1) * rows)
    keep = phase == votes.reshape(-1, rows).argmax(axis=1)[piece]
    knots = longest[keep[longest]]
    if np.quantile(norm(track.steps(knots + rows) - track.steps(knots + 1)), 0.7) > straight:
        return track  # a gentle curve, with jumps that recur
    return replace(track.keeping(keep), dt_s=rows * track.dt_s, interpolated_rows=rows)
