"""A gripper that chatters. Grippers may snap open and shut, so no other test looks at them."""

import numpy as np

from delaybench.analysis.diagnosis.finding import Diagnosis, counted, duration, places, times
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import widen
from delaybench.analysis.logs.log import Columns, Log, runs
from delaybench.analysis.logs.roles import role_by_name

_MIN_STROKE, _MIN_STROKE_SHARE = 0.005, 0.2  # is little even in metres; and of the channel's values


def _commands(log: Log) -> Columns:
    return {name: values for name, values in log.group("action").items() if log.roles[name] == "gripper"}


def changes(log: Log) -> np.ndarray:
    """(rows,) where a gripper's command moves by a tenth of its stroke."""
    moves = [np.abs(np.diff(v, prepend=v[0])) > 0.1 * (np.nanmax(v) - np.nanmin(v)) for v in _commands(log).values()]
    return np.any([np.zeros(len(log), bool), *moves], axis=0)


def chatter(motion: Motion) -> Diagnosis | None:
    log = motion.log
    grippers = {name: values for name, values in _commands(log).items() if not _is_idle_joint(name, values, motion)}
    bursts = [(name, flips) for name, values in grippers.items() for flips in _bursts(values, log)]
    if not bursts:
        return None
    names, time_s = list(dict.fromkeys(name for name, _ in bursts)), log.columns["timestamp"]
    sizes = np.array([[len(flips) * (name == each) for each in names] for name, flips in bursts])
    count, total_s = int(sizes.sum()), float(sum(time_s[flips[-1]] - time_s[flips[0]] for _, flips in bursts))
    return Diagnosis(
        cause="gripper_chatter",
        title="The gripper chatters",
        size=f"{count:,} flips in {duration(total_s)}",
        evidence=(
            f"The command of {' and '.join(names)} flips between open and shut {times(count)}, in "
            f"{counted(len(bursts), 'burst')}, with {duration(total_s / (count - len(bursts)))} between flips."
        ),
        advice="If the command comes from a threshold, use two: one to open, and one to shut. Or hold each longer.",
        figures={"count": count, "duration_s": total_s},
        where=places(log, np.array([flips[0] for _, flips in bursts]), sizes, names),
    )


def _is_idle_joint(name: str, values: np.ndarray, motion: Motion) -> bool:
    """A joint that flickers near zero is taken for a gripper, as it moves like one. But its stroke is tiny."""
    if role_by_name(name) == "gripper":
        return False
    stroke, *ranges = (np.nanmax(column) - np.nanmin(column) for column in (values, *motion.rows.columns))
    return bool(stroke < min(1, 0.01 * max(ranges)))


def _bursts(values: np.ndarray, log: Log) -> list[np.ndarray]:
    """The rows of each run of quick flips from one end of the gripper's range to the other."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not high - low >= max(_MIN_STROKE, _MIN_STROKE_SHARE * max(high, -low)):
        return []
    height = (values - low) / (high - low)
    end = (height > 0.7).astype(np.int8) - (height < 0.3)
    is_flip = end != 0
    is_flip[is_flip] = np.r_[False, np.diff(end[is_flip]) != 0]
    if not len(flips := np.flatnonzero(is_flip)):
        return []
    stays_s = np.diff(log.columns["timestamp"][flips], prepend=-np.inf)
    is_brief = (stays_s <= THRESHOLDS.blip_s) & (np.diff(np.searchsorted(log.starts, flips, "right"), prepend=0) == 0)
    flips = flips[widen(is_brief, 1, 0)]
    apart = np.diff(log.columns["timestamp"][flips], prepend=-np.inf) > THRESHOLDS.blips_apart_s
    bursts = [
        flips[run] for run in runs(np.ones(len(flips), bool), apart) if run.stop - run.start >= 2 * THRESHOLDS.blips
    ]
    # The whole range of an idle gripper is its dither, which seldom lies at both ends.
    shares = (np.bincount(1 + end[each[0] : each[-1]], minlength=3) / (each[-1] - each[0]) for each in bursts)
    return [
        each
        for each, (shut, between, wide) in zip(bursts, shares, strict=True)
        if between < 0.35 and min(shut, wide) > 0.08 and _holds_its_ends(height[each[0] : each[-1]])
    ]


def _holds_its_ends(height: np.ndarray) -> bool:
    """Noise passes through the ends of its range, each time to another value."""
    return max(height[height > 0.7].std(), height[height < 0.3].std()) < 0.06
