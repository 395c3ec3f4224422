"""Commands and states that were recorded apart, each on its own timestamps."""

from dataclasses import replace

import numpy as np

from delaybench.analysis.logs import channels
from delaybench.analysis.logs.tables import UNMATCHED, Table
from delaybench.analysis.logs.timeline import Timed, usual_step
from delaybench.errors import DelaybenchError

_MAX_BRIDGED_STEPS = 3.5  # a longer gap in a stream is not interpolated


def separate(table: Table) -> list[Table]:
    """The table; or its commands and its states, if they do not share their rows."""
    if not (table.has("action") and table.has("state") and "timestamp" in table.columns):
        return [table]
    commanded, measured = (_rows_with(table, group) for group in ("action.", "state."))
    if min(len(commanded), len(measured)) < 2 or all(np.median(np.diff(rows)) == 1 for rows in (commanded, measured)):
        return [table]
    states = {name: table.columns.pop(name)[measured] for name in list(table.columns) if name.startswith("state.")}
    states |= {name: table.columns[name][measured] for name in ("timestamp", "episode") if name in table.columns}
    commands = {name: table.columns.pop(name)[commanded] for name in list(table.columns)}
    return [replace(table, columns=commands), replace(table, columns=states)]


def _rows_with(table: Table, prefix: str) -> np.ndarray:
    known = np.zeros(len(table), bool)
    for values in (values for name, values in table.columns.items() if name.startswith(prefix)):
        known |= ~np.isnan(values)
    return np.flatnonzero(known)


def holds_only_states(table: Table) -> bool:
    return table.has("state") and not table.has("action") and not table.has(UNMATCHED)


def attach(commands: Timed, states: Timed, source: object, notes: list[str]) -> Timed:
    """Gives each row of `commands` the states at its time. Returns the states, in the commands' episodes."""
    channels.unwrap(states, notes)
    time_s, state_time_s = commands.columns["timestamp"], states.columns["timestamp"]
    if len(states.starts) not in (1, len(commands.starts)):
        raise DelaybenchError(
            f"{source}: the commands have {len(commands.starts)} episodes and the states {len(states.starts)}. "
            "Give both the same episode column."
        )
    sources = states.spans() * (len(commands.starts) // len(states.starts))
    parts = []
    for span, rows in zip(commands.spans(), sources, strict=True):
        first, last = rows.start + np.searchsorted(state_time_s[rows], time_s[span][[0, -1]])
        parts.append(np.arange(max(first - 1, rows.start), min(last + 1, rows.stop)))
    if max(map(len, parts)) < 3:
        raise DelaybenchError(
            f"{source}: the commands (from {time_s[0]:.1f} s) and the states (from {state_time_s[0]:.1f} s) do not "
            "overlap in time. Stamp both with one clock."
        )
    columns = {"timestamp": state_time_s[np.concatenate(parts)]}
    for name in [name for name in states.columns if name.startswith("state.")]:
        values = states.columns.pop(name)
        pieces = zip(commands.spans(), parts, strict=True)
        commands.columns[name] = np.concatenate([resample(time_s[a], state_time_s[b], values[b]) for a, b in pieces])
        columns[name] = values[np.concatenate(parts)]
    lengths = np.array([len(part) for part in parts])
    return Timed(columns=columns, starts=np.cumsum(lengths) - lengths, clock=states.clock)


def resample(at_s: np.ndarray, time_s: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Linearly interpolated; NaN outside `time_s` and in its gaps."""
    known = ~np.isnan(values)
    time_s, values = time_s[known], values[known]
    if len(time_s) < 2:
        return np.full(len(at_s), np.nan)
    steps_s = np.diff(time_s)
    gaps = np.flatnonzero(steps_s > _MAX_BRIDGED_STEPS * usual_step(steps_s)) + 1
    time_s = np.insert(time_s, gaps, time_s[gaps] - steps_s[gaps - 1] / 2)
    return np.interp(at_s, time_s, np.insert(values, gaps, np.nan), left=np.nan, right=np.nan)
