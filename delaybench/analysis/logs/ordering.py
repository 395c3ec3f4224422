"""Keeps rows in the order in which they were recorded, and repairs the stamps that cannot be right.

Rows are sorted only where both the clock and the motion show that the rows, not the stamps, are out of order.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from delaybench.analysis.logs.log import Columns
from delaybench.errors import DelaybenchError

_SHUFFLED_SHARE = 0.1  # of steps that go backwards
_RESTART_TICKS = 5
_MAX_WRONG_RUN = 30  # of stamps in a row, after which the clock goes on where it should
_MAX_WRONG_SHARE = 0.05

_NOTES = {
    "sorted": "Rows were out of order in {count} place{s}; they were sorted by {key}.",
    "repeated": "Left out, for repeating another exactly: {count} row{s}.",
    "untimed": "Left out, for having no {key} and no place in the order: {count} row{s}.",
    "repaired": "The {key} of {count} row{s} is missing or impossible, and was replaced from the rows around it.",
    "shifted": "The {key} steps back in {count} place{s} while the motion goes on. The rows keep their order, and "
    "later stamps were moved forward.",
    "restarted": "The {key} starts again in {count} place{s}, where a new episode begins.",
}


def order_rows(columns: Columns, episode: np.ndarray, key: str, source: object, notes: list[str]) -> np.ndarray:
    """Makes the column `key` rise within each episode, changing `columns`. Returns each episode's first row."""
    if (np.diff(episode) < 0).any():
        rows = np.argsort(episode, kind="stable")
        episode = episode[rows]
        take(columns, rows)
    is_start = np.r_[True, np.diff(episode) != 0]
    keep, order = np.ones(len(episode), bool), np.arange(len(episode))
    counts: Counter[str] = Counter()
    for start, stop in pairwise([*np.flatnonzero(is_start), len(episode)]):
        time = columns[key][start:stop]
        if not (np.diff(time) > 0).all() or np.isnan(time[0]) or _opens_with_unset_stamp(time):
            part = {name: values[start:stop] for name, values in columns.items() if values.dtype.kind == "f"}
            rows, restarts = _order_episode(part, key, counts)
            order[start : start + len(rows)], keep[start + len(rows) : stop] = start + rows, False
            is_start[start + restarts] = True
    if counts["faults"] > max(_MAX_WRONG_SHARE * len(episode), 2):
        raise DelaybenchError(
            f"{source}: {counts['faults']} of {len(episode)} rows have the same {key} as the row before, or an "
            "earlier one, but other values. If the clock is too coarse, pass --time-unit ignore and --fps. If "
            "episodes are mixed, add an episode column."
        )
    if counts["sorted"] or not keep.all():
        take(columns, order[keep])
    notes += [note.format(count=n, s="s" * (n > 1), key=key) for name, note in _NOTES.items() if (n := counts[name])]
    return np.flatnonzero(is_start[keep])


def take(columns: Columns, rows: np.ndarray) -> None:
    """One column at a time, so that the table is never in memory twice."""
    for name in columns:
        columns[name] = columns[name][rows]


def _order_episode(columns: Columns, key: str, counts: Counter[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, in order, and the places among them where the clock restarts. Repairs `key` in place."""
    time = columns[key]
    if _opens_with_unset_stamp(time):
        time[0] = np.nan
    timed = np.flatnonzero(~np.isnan(time))
    motion = [values for name, values in columns.items() if name.startswith(("action.", "state.", "capture."))]
    unique = _without_repeats(timed, time, motion)
    by_time = unique[np.argsort(time[unique], kind="stable")]
    steps_back = int((np.diff(time[unique]) < 0).sum())
    if steps_back and _is_misordered(unique, by_time, time, motion):
        rows = by_time
        counts["sorted"] += steps_back
    elif steps_back or len(unique) == len(timed):
        # Equal rows that lie apart are the openings of scripted episodes, and no repeats.
        rows = np.delete(np.arange(len(time)), timed[1:][_are_equal(timed[:-1], timed[1:], [time, *motion])])
        rows = rows[rows <= timed.max(initial=-1)]
    else:
        rows = unique
    kept_untimed = int(np.isnan(time[rows]).sum())
    counts["untimed"] += len(time) - len(timed) - kept_untimed
    counts["repeated"] += len(timed) - (len(rows) - kept_untimed)
    counts["repaired"] += kept_untimed
    if len(rows) - kept_untimed < 2:
        return rows[~np.isnan(time[rows])], np.zeros(0, int)
    time[rows], restarts, first_shifted = _repair(time[rows], rows, motion, counts)
    for stamps in (values for name, values in columns.items() if name.startswith("capture.")):
        stamps[rows[first_shifted:]] = np.nan  # whether they are on the clock that stepped is not known
    return rows, restarts


def _opens_with_unset_stamp(time: np.ndarray) -> bool:
    return len(time) > 3 and time[0] == 0 and time[1] > max(time[-1] - time[1], 1000 * abs(time[2] - time[1]))


def _are_equal(first: np.ndarray, second: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    equal = np.ones(len(first), bool)
    for values in columns:
        at = np.flatnonzero(equal)
        one, other = values[first[at]], values[second[at]]
        equal[at] = (one == other) | (np.isnan(one) & np.isnan(other))
    return equal


def _without_repeats(rows: np.ndarray, time: np.ndarray, motion: list[np.ndarray]) -> np.ndarray:
    by_time = rows[np.argsort(time[rows], kind="stable")]
    return np.setdiff1d(rows, by_time[1:][_are_equal(by_time[:-1], by_time[1:], [time, *motion])], True)


def _is_misordered(rows: np.ndarray, by_time: np.ndarray, time: np.ndarray, motion: list[np.ndarray]) -> bool:
    steps, sorted_steps = np.diff(time[rows]), np.diff(time[by_time])
    sample = sorted_steps if (steps < 0).mean() > _SHUFFLED_SHARE else steps
    usual = np.median(sample[sample > 0])
    uneven, uneven_if_sorted = ((np.abs(each - usual) > usual / 2).sum() for each in (steps, sorted_steps))
    if uneven_if_sorted > uneven:
        return False
    gain = 0.0  # in smoothness, by sorting
    for values in motion:
        rough, rough_if_sorted = (np.nansum(np.diff(values[each]) ** 2) for each in (rows, by_time))
        gain += (rough - rough_if_sorted) / (rough + rough_if_sorted or 1)
    return bool(gain > (-1e-9 if uneven_if_sorted < uneven else 1e-9))


def _repair(
    stamps: np.ndarray, rows: np.ndarray, motion: list[np.ndarray], counts: Counter[str]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Stamps that rise except where the clock restarts; those places; and the first row that was moved forward."""
    timed = np.flatnonzero(~np.isnan(stamps))
    time, rows = stamps[timed], rows[timed]
    paces = np.diff(time) / np.diff(timed)
    usual = float(np.median(paces[paces > 0])) if (paces > 0).any() else 1.0
    shifts, restarts = np.zeros(len(time)), [0]
    row = 0
    for fall in np.flatnonzero(np.diff(time) <= 0).tolist():
        row = max(row, fall)
        while row + 1 < len(time) and time[row + 1] <= time[row]:  # one repair can uncover the next
            if wrong := _wrong_run(time, row, restarts[-1], usual):
                counts["faults"] += len(wrong) if time[row + 1] == time[row] else 1
                counts["repaired"] += len(wrong)
                before, after = time[wrong.start - 1], time[wrong.stop]
                time[wrong] = before + min(usual, (after - before) / (len(wrong) + 1)) * np.arange(1, len(wrong) + 1)
            elif _restarts(time, row, time[restarts[-1]], usual, rows, motion):
                restarts.append(row + 1)
                counts["restarted"] += 1
            else:
                shifts[row + 1] = time[row] + usual - time[row + 1]
                counts.update(["faults", "shifted" if time[row + 1] < time[row] else "repaired"])
            row += 1
    edges = [0, *timed[restarts[1:]], len(stamps)]
    for (first, last), (start, stop) in zip(pairwise([*restarts, len(time)]), pairwise(edges), strict=True):
        places, known = np.arange(start, stop), timed[first:last]
        stamps[start:stop] = np.interp(places, known, time[first:last] + np.cumsum(shifts[first:last]))
        stamps[start:stop] += usual * (places - np.clip(places, known[0], known[-1]))
    return stamps, timed[restarts[1:]], int(timed[np.argmax(shifts > 0)]) if shifts.any() else len(stamps)


def _wrong_run(time: np.ndarray, row: int, first: int, usual: float) -> range | None:
    """The few rows, just after `row` or up to it, that the clock leaps into and back out of."""
    fall = time[row] - time[row + 1]
    leap = usual + (fall + usual) / 2 if fall else 0
    for count in range(1, _MAX_WRONG_RUN):
        after, before = row + count + 1, row - count
        if after < len(time) and time[after] > time[row] and time[after] - time[after - 1] > leap:
            return range(row + 1, after)
        if fall and before >= first and time[before] < time[row + 1] and time[before + 1] - time[before] > leap:
            return range(before + 1, row + 1)
    return None


def _restarts(
    time: np.ndarray, row: int, began: float, usual: float, rows: np.ndarray, motion: list[np.ndarray]
) -> bool:
    """Whether the clock falls far after `row` and runs on, either from where it began or with the arm elsewhere."""
    reach = _RESTART_TICKS * usual
    if time[row] - time[row + 1] <= reach or row + 2 >= len(time) or time[row + 2] <= time[row + 1]:
        return False
    if abs(time[row + 1] - began) < reach:
        return True
    first = max(row - 10, 0)
    moves = np.nansum([np.diff(values[rows[first : row + 12]]) ** 2 for values in motion], axis=0)
    return bool(motion) and bool(moves[row - first] > 100 * np.delete(moves, row - first).max())
