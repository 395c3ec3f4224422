"""Finds the unit and the rate of a table's timestamps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from delaybench.analysis.logs import ordering
from delaybench.analysis.logs.log import Clock, Columns, LogOptions
from delaybench.analysis.logs.tables import Table
from delaybench.errors import DelaybenchError

SECONDS_PER = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
MIN_RATE_HZ, MAX_RATE_HZ = 1.0, 2500.0

_SAME_RATE = 0.1  # episodes whose rates differ by a smaller share have one rate
_MIN_STEPS = 10  # in an episode, to have a rate of its own


@dataclass(kw_only=True)
class Timed:
    """Rows in order, with a `timestamp` in seconds."""

    columns: Columns
    starts: np.ndarray
    clock: Clock

    def __len__(self) -> int:
        return len(self.columns["timestamp"])

    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise([*self.starts, len(self)])]


def arrange(table: Table, options: LogOptions, notes: list[str], *, is_dataset: bool = False) -> Timed:
    """Takes the table's columns."""
    path, columns = table.path, table.columns
    episode = _episodes(columns.pop("episode", np.zeros(len(table))), notes)
    time_unit, fps = options.time_unit or table.time_unit, options.fps or table.rate_hz
    for name in ("timestamp", "frame"):
        if name in columns and np.isnan(columns[name]).all():
            del columns[name]
    for name in ("request_s", "arrival_s"):  # from its row's stamp, so that it follows a repair of that
        if name in columns:
            columns[name] -= columns.get("timestamp", np.nan) * SECONDS_PER.get(time_unit or "s", np.nan)
    if time_unit == "ignore" or (is_dataset and _counts_frames(columns)):
        columns.pop("timestamp", None)
    key = "timestamp" if "timestamp" in columns else "frame"
    if key == "frame" and fps is None:
        example = " (ALOHA records at 50)" * (path.suffix.lower() in (".h5", ".hdf5"))
        raise DelaybenchError(
            f"{path}: has no timestamps. Pass --fps with the rate of its rows{example}, or name the column with "
            "--column timestamp=NAME."
        )
    if key not in columns:
        columns[key] = np.empty(len(episode))
        columns[key][np.argsort(episode, kind="stable")] = np.arange(len(episode))
    starts = ordering.order_rows(columns, episode, key, path, notes)
    steps = np.delete(np.diff(columns[key]), starts[1:] - 1)
    if not len(steps):
        raise DelaybenchError(f"{path}: no episode has two rows. Check the episode and {key} columns.")

    step = usual_step(steps)
    if key == "frame":
        assert fps is not None
        columns["timestamp"] = columns["frame"] / step / fps
        return Timed(columns=columns, starts=starts, clock="synthetic")
    if time_unit in SECONDS_PER:
        scale = SECONDS_PER[time_unit]
    elif step == 1 and fps is not None and (steps % 1 == 0).all():
        scale = 1 / fps  # a count of rows
    else:
        scale = _seconds_per_unit(step, float(columns[key][0]), fps, path)
    if scale != 1 and time_unit is None:
        notes.append(f"Timestamps that are {step:.3g} apart were read in units of {scale:g} s.")
    columns["timestamp"] *= scale
    if not MIN_RATE_HZ <= 1 / (step * scale) <= MAX_RATE_HZ:
        raise DelaybenchError(
            f"{path}: its timestamps give {1 / (step * scale):.3g} rows a second; 1 to 2,500 are read. "
            "If that is wrong, pass --time-unit."
        )
    is_regular = _is_regular(columns["timestamp"], steps * scale, step * scale)
    return Timed(columns=columns, starts=starts, clock="regular" if is_regular else "measured")


def usual_step(steps: np.ndarray) -> float:
    """The mean of the steps near the median: finer than a rounded clock, and blind to gaps."""
    median = np.quantile(steps, 0.5, method="lower")
    return float(steps[np.abs(steps - median) <= 0.5 * median].mean())


def episode_steps_s(timed: Timed) -> np.ndarray:
    """(episodes,) the usual time between rows. Episodes share one unless their rates clearly differ."""
    steps = [np.diff(timed.columns["timestamp"][span]) for span in timed.spans()]
    medians: list[float] = []  # of each rate
    which = np.zeros(len(steps), int)
    for episode in sorted(range(len(steps)), key=lambda episode: -len(steps[episode])):
        if count := len(steps[episode]):
            low, median, high = np.sort(steps[episode])[[count // 4, (count - 1) // 2, 3 * count // 4]]
            apart = np.abs(np.log(median / np.array(medians)))
            doubt = 4 * (high - low) / median / np.sqrt(count)
            if not medians or (count >= _MIN_STEPS and apart.min() > _SAME_RATE + doubt):
                which[episode] = len(medians)
                medians.append(median)
            else:
                which[episode] = apart.argmin()
    steps_s = np.zeros(len(steps))
    for rate in range(len(medians)):
        dt_s = usual_step(np.concatenate([steps[episode] for episode in np.flatnonzero(which == rate)]))
        is_round = timed.clock != "measured" and abs(1 / dt_s - round(1 / dt_s)) < 1e-5 / dt_s
        steps_s[which == rate] = 1 / round(1 / dt_s) if is_round else dt_s
    return steps_s


def _episodes(label: np.ndarray, notes: list[str]) -> np.ndarray:
    unknown = np.isnan(label)
    if unknown.any() and not unknown.all():
        notes.append(f"{unknown.sum()} rows name no episode; each was put in that of the row above.")
        label = label[np.maximum.accumulate(np.where(unknown, np.argmin(unknown), np.arange(len(label))))]
    return np.nan_to_num(label)


def _counts_frames(columns: Columns) -> bool:
    """Whether the timestamps are only the frame index over a rate, as LeRobot computes them."""
    if "timestamp" not in columns or "frame" not in columns:
        return False
    time, frame = columns["timestamp"], columns["frame"]
    last = np.nanargmax(frame)
    return bool(np.allclose(time * frame[last], frame * time[last], rtol=1e-5, atol=1e-5 * frame[last]))


def _seconds_per_unit(step: float, typical_time: float, fps: float | None, source: object) -> float:
    """The unit of timestamps that are `step` apart. Robots log at 2 to 1,500 Hz, less than a factor 1,000."""
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if 1e9 < typical_time * scale < 4e9 and MIN_RATE_HZ <= 1 / (step * scale) <= MAX_RATE_HZ:
            return scale  # dates since 2001
    if fps is not None:
        return min(1000.0 ** round(np.log(1 / (fps * step)) / np.log(1000)), 1.0)
    scale = min(1000.0 ** np.floor(np.log(0.55 / step) / np.log(1000)), 1.0)
    if scale == 1e-3 and step < 1.5:
        raise DelaybenchError(
            f"{source}: timestamps are {step:g} apart, which could be seconds, milliseconds or a count of "
            "rows. Pass --time-unit s or ms, or --time-unit ignore with --fps."
        )
    return float(scale)


def _is_regular(time_s: np.ndarray, steps_s: np.ndarray, dt_s: float) -> bool:
    """Whether the steps are whole ticks, to the precision of float32 or of six decimals."""
    tolerance_s = min(1.1e-6 + 2.5e-7 * np.abs(time_s).max(), 1e-4 if np.abs(time_s).max() < 1e6 else 2e-6)
    return bool((np.abs(steps_s - dt_s * np.round(steps_s / dt_s)) <= tolerance_s).all())
