"""The table that `delaybench.evaluate` returns, and what is made of it: comparisons, plots and the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from delaybench.analysis.statistics import Estimate, paired_success_interval, reduction
from delaybench.analysis.trace import Trace
from delaybench.bench.report.comparison import COMPARED
from delaybench.bench.storage import Result, read_result
from delaybench.errors import DelaybenchError, choices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AXES = ("task", "policy", "method", "delays", "execution_horizon")
EPISODE = ["split", "seed", "episode"]  # rows with the same task and these met the same scene and delays
METRICS = ("success", "best_reward", "time_to_success_s", "held_time_s", *COMPARED, "command_rms_jerk")
GAINS = ("success", "best_reward", "total_reward")  # more is better, so a reduction would mislead
MAX_PLOTTED = 12


def frame_of(result: Result, labels: Mapping[str, str]) -> pd.DataFrame:
    """A score that does not exist is NaN."""
    c = result.manifest.conditions
    first = {**labels, "execution_horizon": result.execution_horizon, "split": c.split, "seed": c.seed}
    frame = pd.DataFrame([first | row | {"out": str(result.folder.resolve())} for row in result.rows])
    return frame.astype({name: float for name in frame if name != "error" and frame[name].isna().any()})


def compare(
    frame: pd.DataFrame, baseline: Any = None, *, by: str = "method", metrics: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Each other value of the column `by` against `baseline`, by default the first, paired on episodes.

    A row for each metric: both means, their `difference` with its 95% interval from `low` to `high`, and the
    `reduction` as a share of the baseline, with its own.
    """
    names = [name for name in METRICS if name in frame] if metrics is None else list(np.atleast_1d(metrics))
    _require(frame, by, *names, *EPISODE, *AXES)
    values = {str(value): value for value in frame[by].unique()}
    if (baseline := next(iter(values)) if baseline is None else str(baseline)) not in values:
        raise DelaybenchError(f"No row has the {by} '{baseline}'. {choices(baseline, values)}")
    shared, rows = _conditions(frame, by), []
    for conditions, group in frame.groupby(shared, sort=False):
        sides = {str(value): side.set_index(EPISODE) for value, side in group.groupby(by, sort=False)}
        if not all(side.index.is_unique for side in sides.values()):
            raise DelaybenchError("The table holds an episode twice under the same names. Rename or drop one run.")
        for value in (value for value in sides if value != baseline and baseline in sides):
            labels = dict(zip(shared, conditions, strict=True)) | {by: values[value], "baseline": values[baseline]}
            rows += [labels | row for name in names if (row := _paired(sides[value][name], sides[baseline][name]))]
    if not rows:
        raise DelaybenchError(f"No other {by} shares two episodes with '{baseline}', so there is nothing to compare.")
    return pd.DataFrame(rows)


def _conditions(frame: pd.DataFrame, by: str) -> list[str]:
    """The columns that compared rows share. One that only follows `by`, as a method's own interval does, is none."""
    shared = [key for key in ("task", "delays") if key != by]
    for key in AXES:
        if key not in (by, *shared) and (frame.groupby([by, *shared])[key].nunique() > 1).any():
            shared.append(key)
    return shared


def _paired(ours: pd.Series, theirs: pd.Series) -> dict[str, Any] | None:
    pairs = pd.concat([ours, theirs], axis=1).dropna().to_numpy(float)
    if len(pairs) < 2:
        return None
    mean, base = map(Estimate.mean, pairs.T)
    low, high = paired_success_interval(*pairs.T) if ours.name == "success" else (mean - base).interval()
    share = None if ours.name in GAINS else reduction(mean, base)
    row = {"metric": ours.name, "mean": mean.value, "baseline_mean": base.value, "difference": mean.value - base.value}
    shares = {"reduction": "value", "reduction_low": "low", "reduction_high": "high"}
    row |= {"low": low, "high": high} | {key: getattr(share, own, np.nan) for key, own in shares.items()}
    return row | {"pairs": len(pairs)}


def plot(frame: pd.DataFrame, episode: int | None = None) -> "Figure":
    """The report's figure, with a row for each run in `frame`: of `episode`, or of its first."""
    from delaybench.bench.report.trajectories import trajectory_figure

    _require(frame, "out", "episode", *AXES)
    runs = (frame if episode is None else frame[frame["episode"] == episode]).drop_duplicates("out")
    if not 1 <= len(runs) <= MAX_PLOTTED:
        raise DelaybenchError(f"{len(runs)} runs have that episode. Choose the rows of 1 to {MAX_PLOTTED}.")
    results = _results(runs)
    if len({(result.manifest.conditions.dt_s, result.manifest.unit) for result in results}) > 1:
        raise DelaybenchError("These tasks differ in rate or units. Choose the rows of one.")
    differing = ["method", *(key for key in _conditions(runs, "method") if runs[key].nunique() > 1)]
    traces: dict[str, Trace] = {}
    for result, run in zip(results, runs.to_dict("records"), strict=True):
        label = "\n".join(str(run[key]) for key in differing)
        label += f"\n{len(traces) + 1}" * (label in traces)
        traces[label] = next(trace for trace in result.traces() if trace["episode"][0] == run["episode"])
    return trajectory_figure(traces, results[0].manifest.conditions.dt_s, results[0].manifest.unit)


def report(frame: pd.DataFrame, path: str | Path = "report.html", *, videos: bool = True) -> Path:
    """Write the page of `delaybench report`, for all the episodes of the runs in `frame`."""
    from delaybench.bench.report.page import write_report

    _require(frame, "out")
    write_report(_results(frame), Path(path), videos=videos)
    return Path(path)


def _results(frame: pd.DataFrame) -> list[Result]:
    return [read_result(Path(folder)) for folder in frame["out"].unique()]


def _require(frame: pd.DataFrame, *columns: str) -> None:
    for column in columns:
        if column not in frame:
            raise DelaybenchError(f"The table has no column '{column}'. {choices(column, map(str, frame.columns))}")
    if frame.empty:
        raise DelaybenchError("The table has no rows.")
