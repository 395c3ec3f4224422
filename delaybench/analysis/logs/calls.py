"""A log with a record for each policy call, laid out as the commands that a plain loop would have sent."""

from dataclasses import replace

import numpy as np

from delaybench.analysis.logs import actions, ordering
from delaybench.analysis.logs.log import LogOptions
from delaybench.analysis.logs.tables import Table
from delaybench.analysis.logs.timeline import SECONDS_PER
from delaybench.errors import DelaybenchError

_LONGEST_PERIOD_S = 30.0  # between calls, which tells the unit of their times


def unroll(table: Table, options: LogOptions, notes: list[str]) -> Table:
    """The log does not say which rows were executed. A note gives what was assumed."""
    columns, path, names = table.columns, table.path, table.chunk_channels
    ordering.take(columns, np.array([cell is not None for cell in columns["reply"]]))
    chunks, count, given = list(columns["reply"]), len(table), None
    states = actions.take_states(columns, names, count)
    if options.actions:
        chunks, given = actions.as_sent(chunks, states, actions.described(options.actions, names))
        names = names if len(names) == chunks[0].shape[1] else [f"joint_{i}" for i in range(chunks[0].shape[1])]
    lengths, episode = np.array(list(map(len, chunks))), columns.get("episode", np.zeros(count))
    latency_s, rate_hz = np.nan_to_num(columns.get("latency_ms", np.zeros(count))) / 1000, options.fps or table.rate_hz
    gaps_s = _gaps_s(table, options)
    follows = np.r_[episode[1:] == episode[:-1], False] & ~(gaps_s <= 0)
    period_s = np.median(gaps_s[follows]) if follows.any() else np.nan
    if not rate_hz and np.isnan(period_s):
        raise DelaybenchError(f"{path}: holds whole chunks, but no times. Pass --fps with the rate of a chunk's rows.")

    executed = options.execution_horizon or _rows_between(chunks, follows)
    if rate_hz and period_s > 0 and not options.execution_horizon:  # the loop either waited for each reply, or went on
        either = np.clip(np.round(rate_hz * (period_s - np.array([0, np.median(latency_s)]))), 1, lengths.max())
        executed = int(either[np.abs(either - executed).argmin()])
    dt_s = 1 / rate_hz if rate_hz else period_s / executed
    blocks = bool(period_s - executed * dt_s > max(np.median(latency_s) / 2, dt_s / 2))
    skipped = np.clip(np.round(latency_s / dt_s), 0, np.maximum(lengths - executed, 0) * (not blocks)).astype(int)
    skipped[np.r_[True, ~follows[:-1]]] = 0
    ticks = np.where(follows, gaps_s / dt_s + np.diff(skipped, append=0), np.nan)  # until the next chunk takes over
    wanted = executed if blocks or options.execution_horizon else np.nan_to_num(np.round(ticks), nan=executed)
    counts = np.clip(wanted, 1, lengths - skipped).astype(int)

    firsts, call = np.cumsum(counts) - counts, np.repeat(np.arange(count), counts)
    waits = np.r_[0, np.cumsum(np.where(ticks - counts > 0.75, ticks - counts, 0))]
    time_s = (np.arange(len(call)) + waits[call]) * dt_s
    sent = np.vstack([chunk[first : first + n] for chunk, first, n in zip(chunks, skipped, counts, strict=True)])
    rows = {"timestamp": time_s, "chunk": 1.0 * call, "episode": np.r_[0.0, np.cumsum(~follows)][call]}
    rows |= {f"action.{name}": sent[:, i].copy() for i, name in enumerate(names)}
    at_calls = {"reply": np.fromiter(chunks, object, count), "request_s": time_s[firsts] - skipped * dt_s}
    for name, values in (at_calls | {key: columns[key] for key in ("latency_ms", "outcome") if key in columns}).items():
        rows[name] = np.full(len(call), None, values.dtype)
        rows[name][firsts] = values
    notes.append(
        f"The log has a record for each call, and not the commands that were sent. Those were taken to be about "
        f"{executed} rows of each chunk, at {1 / dt_s:.3g} Hz, from row {np.median(skipped):.0f} on. If that is wrong, "
        "pass --execution-horizon and --fps."
    )
    return replace(table, columns=rows, time_unit="s", rate_hz=1 / dt_s, described=given)


def _gaps_s(table: Table, options: LogOptions) -> np.ndarray:
    """(calls,) until the next call, or NaN."""
    unit = options.time_unit or table.time_unit
    if "timestamp" not in table.columns or unit == "ignore":
        return np.full(len(table), np.nan)
    gaps = np.diff(table.columns["timestamp"], append=np.nan)
    usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1.0
    return gaps * (SECONDS_PER[unit] if unit else min(1000.0 ** np.floor(np.log10(_LONGEST_PERIOD_S / usual) / 3), 1))


def _rows_between(chunks: list[np.ndarray], follows: np.ndarray) -> int:
    """The row of a chunk at which the next one begins, going by where they fit best."""
    shortest = min(map(len, chunks))
    if not len(at := np.flatnonzero(follows)[:200]):
        return shortest
    old = np.array([chunks[i][:shortest] for i in at])
    old = np.concatenate([old, 2 * old[:, -1:] - old[:, -2:-1]], axis=1)
    misfit = np.nan_to_num(np.abs(old[:, 1:] - np.array([chunks[i + 1][:1] for i in at])))
    return 1 + int((misfit / (np.nanstd(old, axis=(0, 1)) + 1e-12)).mean(axis=(0, 2)).argmin())
