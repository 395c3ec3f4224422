"""Channels in a much smaller unit than the others, such as radians beside millimetres, whose faults would not show."""

from collections.abc import Mapping

import numpy as np

from delaybench.analysis.diagnosis.track import sample

_FAR_RANGE, _FAR_VALUES = 20, 10  # times smaller than those of the widest channel
_IDLE_RANGE = 0.02  # is little even in metres or radians; and as a share of the channel's own values
_MIN_ARM, _PARKED = 5, 4  # channels; and how many times less a parked arm moves than the other
_PADDED_WIDTH = 32  # of the actions of π0 and SmolVLA, whatever the robot
_DRIFT_S, _MIN_DRIFT_TICKS = 0.3, 4


def find_gains(commands: Mapping[str, np.ndarray], dt_s: float) -> tuple[dict[str, float], list[str]]:
    """The power of ten that brings each such channel to the others' scale; and notes that say so.

    An idle joint is small too, and must stay so. It rests at a value like the others', hardly moves in any unit,
    belongs to a parked arm, or only dithers.
    """
    names, columns = list(commands), list(commands.values())
    rows = sample(np.flatnonzero(~np.isnan(sum(columns))))
    # Quantiles, so that a wild value in one channel does not make all others small.
    ends = np.array([np.quantile(column[rows], [0.02, 0.98]) for column in columns])
    widest = np.ptp(ends, axis=1).max()
    lows, highs = np.array([(np.nanmin(column), np.nanmax(column)) for column in columns]).T
    ranges, values = highs - lows, np.maximum(highs, -lows)
    is_small = _FAR_RANGE * ranges < widest
    if (arm := len(names) // 2) >= _MIN_ARM:  # of an odd number, the middle channel may be of either arm
        for own, with_middle in ((slice(arm), slice(-arm)), (slice(-arm, None), slice(arm, None))):
            is_small[with_middle] &= _PARKED * np.ptp(ends[own], axis=1).max() >= widest
    is_small &= (_FAR_VALUES * values < np.abs(ends).max()) & (ranges > _IDLE_RANGE * np.maximum(values, 1))
    idle = [names[i] for i in np.flatnonzero(is_small) if _dithers(columns[i], dt_s)]
    gains = {
        names[i]: 10.0 ** round(np.log10(widest / ranges[i])) for i in np.flatnonzero(is_small) if names[i] not in idle
    }
    notes = []
    if gains:
        factors = ", ".join(f"{name} × {gain:,.0f}" for name, gain in gains.items())
        notes.append(
            f"The channels seem to differ in unit, so causes were sought, and their sizes are given, with {factors}. "
            "The metrics are in the log's own units, in which the larger channels outweigh the rest."
        )
    if idle:
        notes.append(f"Taken to be idle, with only a dither far below the other channels' motion: {', '.join(idle)}.")
    if len(names) == _PADDED_WIDTH:
        used = next((i + 1 for i in reversed(range(len(names))) if not _dithers(columns[i], dt_s)), 0)
        if 0 < used < len(names):
            notes.append(
                f"The last {len(names) - used} of the {len(names)} channels hold only noise. If they are the model's "
                f"padding, leave them out with --actions 'positions:{used}, unused:{len(names) - used}'."
            )
    return gains, notes


def scaled(columns: Mapping[str, np.ndarray], gains: Mapping[str, float]) -> list[np.ndarray]:
    return [values * gains[name] if name in gains else values for name, values in columns.items()]


def _dithers(values: np.ndarray, dt_s: float) -> bool:
    """Whether a channel gets little further in several steps than in one. Repeated values are no steps."""
    values = values[~np.isnan(values)]
    changes = values[np.diff(values, prepend=np.inf) != 0]
    if len(changes) < 0.1 * len(values):  # rare jumps, unless it flickers between neighbouring counts
        return len(changes) > 3 and len(np.unique(changes)) <= 3
    lag = min(max(round(_DRIFT_S / dt_s * len(changes) / len(values)), _MIN_DRIFT_TICKS), len(changes) - 1)
    near, far = (np.median(np.abs(changes[each:] - changes[:-each])) for each in (1, lag))
    return bool(far < 1.2 * np.sqrt(lag) * near)  # a random walk gets √lag times as far
