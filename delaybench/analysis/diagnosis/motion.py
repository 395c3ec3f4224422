"""A log at one rate, with everything that was found in it: boundaries, waits, lost rows, jumps and spikes."""

from dataclasses import dataclass, replace

import numpy as np

from delaybench.analysis.diagnosis.boundaries import Boundaries, Marks, chunk_of_each_row, place_boundaries
from delaybench.analysis.diagnosis.clock import Clock, Gaps, find_gaps, follow_clock, read_clock
from delaybench.analysis.diagnosis.events import Jumps, Spikes, find_jumps, find_spikes
from delaybench.analysis.diagnosis.finding import counted
from delaybench.analysis.diagnosis.rhythm import MIN_PERIOD, excess
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, as_given, dot, every_row, norm, thinned
from delaybench.analysis.diagnosis.units import find_gains, scaled
from delaybench.analysis.logs.log import Log, runs
from delaybench.control.plan import HELD
from delaybench.errors import DelaybenchError


@dataclass(frozen=True, kw_only=True)
class Motion:
    log: Log
    joints: list[str]
    gains: dict[str, float]  # by which the tracks multiply the joints that are in a smaller unit
    clock: Clock
    boundaries: Boundaries
    notes: list[str]

    # By the log's rows.
    rows: Track
    chunk: np.ndarray
    cut: np.ndarray  # whether a row does not follow on from the one before

    # By the policy's ticks.
    track: Track  # no step is measured across a spike, a first chunk's jump or lost rows
    gaps: Gaps
    jumps: Jumps
    spikes: Spikes
    splices: np.ndarray  # the boundaries that are far enough apart to be compared with the ticks between them
    pause_ticks: np.ndarray  # where the loop waited for a chunk; within a tick of a boundary
    first_jumps: np.ndarray  # where an episode's commands leave their opening pose with a jump

    @property
    def dt_s(self) -> float:
        """Δt of the metrics: an evaluation's own, else the log's usual step."""
        log = self.log
        return log.intended_dt_s if log.is_trace and log.intended_dt_s else log.dt_s

    @property
    def stall_s(self) -> float:
        return _stall_s(self.track)

    def commands(self, rows: slice) -> np.ndarray:
        """(rows, joints) in the log's own units."""
        return np.array([self.log.columns[f"action.{joint}"][rows] for joint in self.joints]).T

    def pieces(self, rows: slice) -> list[slice]:
        """The unbroken stretches of commands in `rows`."""
        known = ~np.isnan(sum((column[rows] for column in self.rows.columns), self.chunk[rows]))
        return [slice(rows.start + run.start, rows.start + run.stop) for run in runs(known, self.cut[rows])]


def examine(log: Log, execution_horizon: int | None = None, first_boundary: int | None = None) -> Motion:
    commands, notes = log.joints("action"), []
    if not commands:
        raise DelaybenchError(
            f"{log.source}: has no commands of arm joints, only {', '.join(log.group('action')) or 'empty columns'}. "
            "Map them, such as --column 'action.*=cmd_*'."
        )
    given = log.columns.get("chunk", np.zeros(len(log)))
    if unknown := int(np.isnan(sum(commands.values(), given)).sum()):
        notes.append(f"A command or the chunk is missing in {counted(unknown, 'row')}; nothing is measured there.")
        if unknown == len(log):
            raise DelaybenchError(f"{log.source}: no row has every command. Write all joints in one row a tick.")
    gains, about_units = ({}, []) if log.is_trace else find_gains(commands, log.dt_s)
    notes += about_units
    rows = every_row(scaled(commands, gains), log.starts, log.dt_s)
    clock = read_clock(log, rows)
    track = follow_clock(as_given(rows, held=given == HELD), clock)
    if (fewer := thinned(track)) is not None:
        fewer = follow_clock(fewer, clock)
        track = fewer if find_jumps(fewer).clear.sum() > 2 * find_jumps(track).clear.sum() + 1 else track
    gaps = find_gaps(log, track, clock)
    starts = np.unique(np.minimum(np.searchsorted(track.rows, log.starts), len(track) - 1))

    first_jumps = _first_jumps(track, starts)
    track = track.without(track.marks(first_jumps))
    unfollowed = gaps.moved_on if track.stretch is None else gaps.moved_on & (track.stretch == 1)
    jumps = find_jumps(track.without(unfollowed), any_stride=clock.waits_for_moves)
    spikes = find_spikes(track.without(unfollowed), jumps)
    if len(spikes.ticks):
        track = track.without(spikes.steps(len(track)))
        jumps = find_jumps(track.without(unfollowed), any_stride=clock.waits_for_moves)

    marks = Marks(log=log, track=track, starts=starts, clock=clock, gaps=gaps, jumps=jumps)
    boundaries = place_boundaries(marks, execution_horizon, first_boundary)
    splices = boundaries.ticks
    if len(splices) * (MIN_PERIOD - 0.5) > len(track):
        notes.append("Chunks change at nearly every tick, so jumps at boundaries cannot be told from noise.")
        splices = splices[:0]
    pause_ticks = _pause_ticks(marks, splices)
    if boundaries.source == "jumps" and len(pause_ticks) < 3:  # so few may fall there by chance
        pause_ticks = pause_ticks[:0]

    # A gap at which the loop waited for a chunk has lost no rows, whatever the commands did meanwhile.
    unfollowed[pause_ticks] = gaps.lost_ticks[pause_ticks] = 0
    if track.stretch is not None:  # and commands that catch up after it do jump
        track = replace(track, stretch=np.where(track.marks(pause_ticks), 1, track.stretch))
    cut = np.zeros(len(log), bool)
    for tick in np.flatnonzero(gaps.lost_ticks):
        first, last = track.rows[tick - 1] + 1, track.rows[tick]
        cut[first + clock.extra_s[first : last + 1].argmax()] = True
    if cut.any():
        notes.append(f"Rows are missing in {counted(int(cut.sum()), 'place')}; nothing is measured across them.")
    cut[log.starts] = True
    return Motion(
        log=log,
        joints=list(commands),
        gains=gains,
        clock=clock,
        boundaries=boundaries,
        notes=[*boundaries.notes, *notes],
        rows=rows,
        chunk=chunk_of_each_row(boundaries, log, track),
        cut=cut,
        track=track.without(unfollowed),
        gaps=replace(gaps, moved_on=unfollowed),
        jumps=jumps,
        spikes=spikes,
        splices=splices,
        pause_ticks=pause_ticks,
        first_jumps=first_jumps,
    )


def _stall_s(track: Track) -> float:
    return max(THRESHOLDS.stall_s, THRESHOLDS.stall_ticks * track.dt_s)


def _first_jumps(track: Track, starts: np.ndarray) -> np.ndarray:
    """Each episode's first move, if it is far longer than those that follow."""
    moves = np.flatnonzero(track.sizes)
    first = np.unique(moves[np.minimum(np.searchsorted(moves, starts), len(moves) - 1)]) if len(moves) else moves
    following = np.median([norm(track.steps(first + i)) for i in (1, 2, 3)], axis=0)
    jump = norm(track.steps(first) - track.steps(first + 1))
    # Where the arm was moving already, a late tick or two would give as long a step.
    ahead = np.isin(first - 1, starts) & (
        dot(track.steps(first), track.steps(first + 1)) > 0.95 * track.sizes[first] * norm(track.steps(first + 1))
    )
    return first[
        (jump > np.maximum(following * np.where(ahead, 4, 1.5), track.scale)) & (track.sizes[first] > 1.5 * following)
    ]


def _pause_ticks(marks: Marks, boundaries: np.ndarray) -> np.ndarray:
    if not len(boundaries):
        return boundaries
    waits, wait_s = marks.waits(1, 0.25), marks.gaps.wait_s
    around = [np.clip(boundaries + offset, 0, len(waits) - 1) for offset in (0, 1, -1)]
    at = max(around, key=lambda ticks: np.sqrt(wait_s[ticks] * waits[ticks]).sum())
    # More of them, or longer ones, than the loop has elsewhere.
    for least in (waits, waits & (wait_s >= np.median(wait_s[at])), marks.waits(5, 0.3)):
        hits = int(least[at].sum())
        elsewhere = (least.sum() - hits + 0.5) / max(len(waits) - len(at), 1)
        if hits >= max(0.1 * len(at), 2) and excess(hits, len(at), elsewhere) > 6:
            return at[waits[at]]
    is_long = (wait_s[at] > _stall_s(marks.track)) & ~marks.gaps.moved_on[at]
    return at[is_long | (marks.gaps.logged_s[at] > 0)]
