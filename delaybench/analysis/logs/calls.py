"""A log with a record for each policy call, laid out as the commands that a plain loop would have sent."""

from dataclasses import replace

import numpy as np

from delaybench.analysis.logs import actions, ordering
from delaybench.analysis.logs.log import Columns, LogOptions, group
from delaybench.analysis.logs.tables import Table
from delaybench.analysis.logs.timeline import SECONDS_PER
from delaybench.errors import DelaybenchError

_LONGEST_PERIOD_S = 30.0  # between calls, which tells the unit of their times


def unroll(table: Table, options: LogOptions, notes: list[str]) -> Table:
    """The log does not say which rows were executed. A note gives what was assumed."""
    columns, path, names = table.columns, table.path, table.chunk_channels
    is_call = np.array([cell is not None for cell in columns["reply"]])
    blank = np.nan * columns["reply"][is_call.argmax()]  # a gap, for a reply that is missing or has holes
    ordering.take(columns, is_call | (is_call.mean() > 0.8))
    chunks = [each if each is not None and np.isfinite(each).all() else blank for each in columns["reply"]]
    count, given = len(chunks), None
    states = actions.take_states(columns, names, count)
    if options.actions:
        chunks, given = actions.as_sent(chunks, states, actions.described(options.actions, names))
        names = names if len(names) == chunks[0].shape[1] else [f"joint_{i}" for i in range(chunks[0].shape[1])]
    lengths, episode = np.array(list(map(len, chunks))), columns.get("episode", np.zeros(count))
    latency_s, rate_hz = np.nan_to_num(columns.get("latency_ms", np.zeros(count))) / 1000, options.fps or table.rate_hz
    gaps_s = _gaps_s(table, options)
    follows = np.r_[episode[1:] == episode[:-1], False] & ~(gaps_s <= 0)
    period_s, waited_s = (
        np.median(known) if len(known := gaps_s[follows & (gaps_s > 0)]) else np.nan,
        np.median(latency_s),
    )
    if not rate_hz and np.isnan(period_s):
        raise DelaybenchError(
            f"{path}: holds whole chunks, but no times. Pass --fps with the rate of a chunk's rows, or name the time "
            "of each call with --column timestamp=NAME."
        )
    if (executed := options.execution_horizon or _counted(columns, lengths.max())) and executed > lengths.max():
        raise DelaybenchError(f"{path}: its chunks have {lengths.max()} rows. Give no larger --execution-horizon.")
    is_told, executed = bool(executed), executed or _rows_between(chunks, follows)
    moving_s = period_s - np.array([0, min(waited_s, 0.99 * period_s)])  # the loop went on during each reply, or waited
    if not rate_hz:  # a round rate is the likelier
        rates_hz = executed / moving_s
        misfit = np.abs(rates_hz / np.maximum(5 * np.round(rates_hz / 5), 1) - 1)
        rate_hz = float(rates_hz[int(misfit[1] < 0.03 < misfit[0])])
    elif period_s > 0 and not is_told:
        either = np.clip(np.round(rate_hz * moving_s), 1, lengths.max())
        executed = int(either[np.abs(either - executed).argmin()])
    dt_s = 1 / rate_hz
    blocks = bool(period_s - executed * dt_s > max(waited_s, dt_s) / 2)
    skipped = np.clip(np.round(latency_s / dt_s), 0, np.maximum(lengths - executed, 0) * (not blocks)).astype(int)
    skipped[np.r_[True, ~follows[:-1]]] = 0
    ticks = np.where(follows, gaps_s / dt_s + np.diff(skipped, append=0), np.nan)  # until the next chunk takes over
    wanted = executed if blocks or is_told else np.nan_to_num(np.round(ticks), nan=executed)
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
        f"{executed} rows of each chunk, at {1 / dt_s:.3g} Hz, from row {np.median(skipped):.0f} on, with "
        f"{'a' if blocks else 'no'} wait for each reply. If that is wrong, pass --execution-horizon and --fps."
    )
    kind = None if options.actions or states.shape[1] < len(names) else _kind(chunks, states[:, : len(names)])
    return replace(table, looks_like=kind, columns=rows, time_unit="s", rate_hz=1 / dt_s, described=given)


def _counted(columns: Columns, most: int) -> int | None:
    """The executed rows, where a column gives their number, or the loop's step at each call."""
    for name, values in group(columns, "counter").items():
        rows = np.nanmedian(values if "exec" in name else np.diff(values)) if len(values) > 1 else 0
        if 1 < rows <= most and ("exec" in name or "step" in name):
            return int(rows)
    return None


def _kind(chunks: list[np.ndarray], states: np.ndarray) -> str | None:
    """Chunks of positions start near the state. Offsets start near zero, and so do deltas, which stay there."""
    firsts, lasts = (np.array([chunk[row] for chunk in chunks]) for row in (0, -1))
    first, last, apart = (np.nan_to_num(np.abs(each)).mean(axis=0) for each in (firsts, lasts, firsts - states))
    spread = np.nan_to_num(np.abs(states - np.nanmean(states, axis=0))).mean(axis=0)
    if (
        len(chunks) < 8
        or not (moves := spread > 0.2 * np.median(spread)).any()
        or np.median((apart / (spread + 1e-300))[moves]) < 0.9
    ):
        return None
    return "offsets" if np.median(first / (last + 1e-300)) < 0.3 else "deltas"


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
    shares = misfit.mean(axis=0) / (np.nanstd(old, axis=(0, 1)) + 1e-12)
    return 1 + int(np.log(shares + 0.01).sum(axis=1).argmin())  # a channel that fits nowhere has little say
