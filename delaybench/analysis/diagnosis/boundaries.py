"""Where one chunk gives way to the next: as the log says, if its data agree, or else as its data show."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from delaybench.analysis.diagnosis.clock import Clock, Gaps
from delaybench.analysis.diagnosis.events import Jumps
from delaybench.analysis.diagnosis.rhythm import MIN_PERIOD, Rhythm, Signal, find_rhythm, regularity
from delaybench.analysis.diagnosis.track import Track, dot, norm, widen
from delaybench.analysis.logs.log import Log
from delaybench.control.plan import HELD

Source = Literal["chunk_column", "counter", "execution_horizon", "gaps_in_time", "jumps", "none"]
Confidence = Literal["given", "high", "medium"]

_SURE_EVIDENCE = 15.0  # nats
_STALLS_PRIOR = -2.5  # waits have other causes too, and blocking inference spaces them exactly
_CLEAN_CONTRAST = 8.0
_CHUNK_WORDS = re.compile(r"chunk|queue|qsize|entry|point|remain|buffer|action|infer|plan", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Boundaries:
    ticks: np.ndarray  # of the track: the first of each chunk that follows another
    source: Source
    confidence: Confidence | None
    how: str  # completes "29 chunk boundaries, …"
    notes: tuple[str, ...] = ()
    as_logged: bool = False  # whether they are just where the chunk column changes


@dataclass(frozen=True, kw_only=True)
class Marks:
    """What boundaries leave in a log. Arrays are (ticks,)."""

    log: Log
    track: Track
    starts: np.ndarray  # (episodes,) the first tick of each
    clock: Clock
    gaps: Gaps
    jumps: Jumps

    def waits(self, spreads: float, ticks: float) -> np.ndarray:
        """Waits that are longer than so many of the clock's spreads, and than so many rows."""
        least_s = max(spreads * self.clock.spread_s, ticks * self.log.dt_s, 0.004)
        return (self.gaps.silent_s > least_s) | (self.gaps.logged_s > 0)

    def shown(self, ticks: np.ndarray) -> float:
        """The share of `ticks` with a jump or a wait within a tick."""
        return float(widen(self.jumps.clear | self.waits(5, 0.3), 1, 1)[ticks].mean()) if len(ticks) else 0.0


def place_boundaries(marks: Marks, execution_horizon: int | None, first_boundary: int | None) -> Boundaries:
    log, given = marks.log, None
    if "chunk" in log.columns:
        given = _from_chunk_column(marks)
        if execution_horizon is not None and not log.is_unrolled:
            given = _noting(given, "The log has a chunk column, so --execution-horizon was not used.")
        if log.is_trace or "entry" in log.counters or log.is_unrolled:  # written by delaybench itself
            return given
    elif counted := max(_from_counters(marks), key=lambda each: marks.shown(each.ticks), default=None):
        given = counted
    elif execution_horizon is not None:
        given = _from_horizon(marks, execution_horizon, first_boundary)
    if given is not None:
        given = _aligned(given, marks)
        if _is_borne_out(given, marks):
            return given
    found = _from_data(marks)
    if given is None:
        return found or Boundaries(ticks=np.zeros(0, int), source="none", confidence=None, how="")
    if found is None or _share_near(found.ticks, given.ticks, len(marks.track), 1) > 0.8:
        return given
    if not len(given.ticks) and given.as_logged:
        note = "The chunk column never changes, but the data show boundaries. Remove the column to have them found."
        return _noting(given, note)
    if found.confidence != "high" and given.source != "execution_horizon":
        return given
    wrong = f"Boundaries {given.how} would miss most of those that the data show, so the latter were used."
    return _noting(found, wrong)


def _noting(boundaries: Boundaries, note: str) -> Boundaries:
    return replace(boundaries, notes=(*boundaries.notes, note))


def _share_near(ticks: np.ndarray, others: np.ndarray, count: int, reach: int) -> float:
    near = np.zeros(count, bool)
    near[others] = True
    return float(widen(near, reach, reach)[ticks].mean()) if len(ticks) else 1.0


def _is_borne_out(given: Boundaries, marks: Marks) -> bool:
    """Whether most of the clear marks lie at them, which spares the search."""
    clear = np.flatnonzero(marks.jumps.clear | marks.waits(5, 0.3))
    return _share_near(clear, given.ticks, len(marks.track), 1) > 0.9 and marks.shown(given.ticks) > 0.5


def _changes(values: np.ndarray, marks: Marks) -> np.ndarray:
    """(ticks,) from each tick to the next, within episodes."""
    changes = np.nan_to_num(np.diff(values[marks.track.rows], prepend=0))
    changes[marks.starts] = 0
    return changes


def _resets(changes: np.ndarray) -> np.ndarray | None:
    """Where a count that goes up, or down, by one at most ticks turns back; None if it is no such count."""
    for way in (1, -1):
        back = np.flatnonzero(way * changes < 0)
        if (counts := (changes == way).sum()) >= max(0.4 * len(changes), 2 * len(back)) and counts and len(back):
            return back
    return None


def _from_chunk_column(marks: Marks) -> Boundaries:
    changes = _changes(marks.log.columns["chunk"], marks)
    if (resets := _resets(changes)) is not None:
        how = "where the chunk column, which counts within each chunk, starts again"
        return Boundaries(ticks=resets, source="chunk_column", confidence="given", how=how)
    ticks = np.flatnonzero(changes)
    return Boundaries(
        ticks=ticks, source="chunk_column", confidence="given", how="from the chunk column", as_logged=True
    )


def _from_counters(marks: Marks) -> Iterator[Boundaries]:
    """Columns such as a queue's size, an index within the chunk, a number for each call, or a flag."""
    for name, values in marks.log.counters.items():
        changes, is_named = _changes(values, marks), bool(_CHUNK_WORDS.search(name))
        if (ticks := _resets(changes)) is not None:
            how = f"where {name} {'rises' if changes[ticks[0]] > 0 else 'falls'}"
            is_likely = is_named or regularity(ticks, marks.starts)[0] > 4
        else:
            ticks, how = np.flatnonzero(changes > 0), f"where {name} rises"
            is_likely = is_named and np.nanmin(values) >= 0 and bool((np.abs(changes) <= 1).all())
            is_likely = is_likely and regularity(ticks, marks.starts)[0] > 4
        shown = marks.shown(ticks)
        if 0 < len(ticks) * MIN_PERIOD <= len(changes) and (is_likely or (shown > 0.7 and len(ticks) > 3)):
            yield Boundaries(ticks=ticks, source="counter", confidence="high" if shown > 0.5 else "medium", how=how)


def _from_horizon(marks: Marks, horizon: int, first: int | None) -> Boundaries:
    """The horizon counts ticks of the policy, lost ones too, unless the gaps are the waits between chunks."""

    def every(lost: np.ndarray) -> np.ndarray:
        tick = np.cumsum(1 + lost)
        tick -= np.repeat(tick[marks.starts], np.diff([*marks.starts, len(tick)]))
        changes = np.diff(np.maximum((tick - (horizon if first is None else first)) // horizon + 1, 0), prepend=0)
        changes[marks.starts] = 0
        return np.flatnonzero(changes)

    ticks = max(every(marks.gaps.lost_ticks), every(0 * marks.gaps.lost_ticks), key=marks.shown)
    how = f"from --execution-horizon {horizon}"
    return Boundaries(ticks=ticks, source="execution_horizon", confidence="given", how=how)


def _offset_of_jumps(ticks: np.ndarray, marks: Marks) -> int:
    """By how many ticks the jumps lie off `ticks`, if most of them do so alike."""
    jumps, offsets = marks.jumps, np.arange(-2, 3)
    around = np.clip(ticks[:, None] + offsets, 0, len(marks.track) - 1)
    hits = (jumps.peak & (jumps.contrast > 2))[around].sum(axis=0)
    level = np.median(jumps.contrast[around], axis=0)
    best = int(hits.argmax())
    # A corner shows equally at two ticks; a jump is twice its neighbours.
    return int(offsets[best]) if hits[best] >= max(0.5 * len(ticks), 3) and level[best] > 1.4 * level[2] else 0


def _moved(ticks: np.ndarray, offset: int, marks: Marks) -> np.ndarray:
    return np.setdiff1d(np.clip(ticks + offset, 0, len(marks.track) - 1), marks.starts)


def _aligned(given: Boundaries, marks: Marks) -> Boundaries:
    if not len(given.ticks) or not (offset := _offset_of_jumps(given.ticks, marks)):
        return given
    way = f"{'one tick' if abs(offset) == 1 else 'two ticks'} {'after' if offset > 0 else 'before'}"
    note = f"The commands jump {way} the boundaries {given.how}, so the boundaries were moved there."
    return _noting(replace(given, ticks=_moved(given.ticks, offset, marks), as_logged=False), note)


def _from_data(marks: Marks) -> Boundaries | None:
    track, gaps, jumps = marks.track, marks.gaps, marks.jumps
    idle = widen(track.sizes < 0.1 * track.speed, 1, 1)
    waits = marks.waits(1, 0.25)
    resting = idle & gaps.logged_s.any()  # there, a repeated command need be no wait
    strength = gaps.wait_s * waits * np.where(resting, 0.5, 1)
    signal = Signal(
        strength=strength, notable=waits, clear=marks.waits(5, 0.3) & ~resting, idle=resting, prior=_STALLS_PRIOR
    )
    by_time = find_rhythm(signal, marks.starts)
    if by_time is None or by_time.marked < 0.8 * len(by_time.ticks):
        # A loop that only sometimes runs out of commands waits at some boundaries, and jumps at the others.
        strength = jumps.contrast * np.where(jumps.peak, 1, 0.5)
        signal = Signal(strength=strength, notable=jumps.notable, clear=jumps.clear, idle=idle, prior=_look(marks))
        by_jumps = find_rhythm(signal, marks.starts)
        if by_jumps is not None and (by_time is None or by_jumps.marked > by_time.marked):
            return _found(by_jumps, "jumps", "jumps in the commands")
    if by_time is None:
        return _from_clean_jumps(marks)
    # A row that is stamped before inference has its gap in time one row late.
    ticks = _moved(by_time.ticks, _offset_of_jumps(by_time.ticks, marks), marks)
    return _found(replace(by_time, ticks=ticks), "gaps_in_time", "waits that recur")


def _from_clean_jumps(marks: Marks) -> Boundaries | None:
    """Mixed chunks jump where one arrives and where one ends, to no rhythm. No hand jumps in many joints so often."""
    at = np.flatnonzero(marks.jumps.clear)
    jump, travel = marks.track.jumps(at)
    is_sharp = np.minimum(*(norm(marks.track.jumps(at + i)[0]) for i in (-2, 2))) < 0.3 * norm(jump)
    is_off_path = dot(jump, travel) < 0.8 * norm(jump) * norm(travel)
    is_wide = (np.abs(jump) > 0.15 * norm(jump)[:, None]).sum(axis=1) >= 3
    if (is_sharp & is_off_path & is_wide).sum() < max(5, len(at) / 3, len(marks.track) * marks.track.dt_s / 5):
        return None
    return Boundaries(ticks=at, source="jumps", confidence="medium", how="found from jumps that are unevenly spaced")


def _look(marks: Marks) -> float:
    """No hand makes clean jumps, and a late tick makes only forward ones. So others are evidence in themselves."""
    at = np.flatnonzero(marks.jumps.clear)
    jump, travel = marks.track.jumps(at)
    clean, enough = marks.jumps.contrast[at] > _CLEAN_CONTRAST, max(0.4 * len(at), 3)
    if (clean & (dot(jump, travel) < 0.8 * norm(jump) * norm(travel))).sum() >= max(enough, 4):
        return 3.0
    return 0.0 if clean.sum() >= enough else -3.0


def _found(rhythm: Rhythm, source: Source, marks: str) -> Boundaries:
    is_sure = rhythm.evidence >= _SURE_EVIDENCE and rhythm.marked >= 0.7 * len(rhythm.ticks)
    how = f"found from {marks}"
    if unmarked := len(rhythm.ticks) - rhythm.marked:
        how += f" ({unmarked} of them from the spacing alone)"
    return Boundaries(ticks=rhythm.ticks, source=source, confidence="high" if is_sure else "medium", how=how)


def first_rows(ticks: np.ndarray, track: Track) -> np.ndarray:
    """The log's first row of each tick. Interpolation sets off for a command some rows before it gets there."""
    first = np.maximum(track.rows[ticks] - track.interpolated_rows + 1, track.rows[ticks - 1] + 1)
    if track.interpolated_rows == 1 or not len(ticks):
        return first
    # A loop that interpolates only within each chunk makes the whole jump in one of those rows.
    rows = np.minimum(first[:, None] + np.arange(track.interpolated_rows), track.rows[ticks, None])
    sizes = norm(replace(track, rows=np.arange(len(track.columns[0])), stretch=None).jumps(rows.ravel())[0])
    sizes = np.nan_to_num(sizes).reshape(rows.shape)
    is_sharp = sizes.max(axis=1) > 0.6 * norm(track.jumps(ticks)[0])
    return np.where(is_sharp, rows[np.arange(len(rows)), sizes.argmax(axis=1)], first)


def chunk_of_each_row(boundaries: Boundaries, log: Log, track: Track) -> np.ndarray:
    given = log.columns.get("chunk")
    if given is not None and boundaries.as_logged:
        return given
    begins = np.zeros(len(log))
    begins[first_rows(boundaries.ticks, track)] = 1
    chunk = np.cumsum(begins)
    return chunk if given is None else np.where(given == HELD, HELD, chunk)
