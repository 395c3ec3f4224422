"""Whether findings carry over between tracks: one target for each, and the rank correlation of each pair."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from delaybench.bench.leaderboard.entry import SCORE
from delaybench.bench.leaderboard.ranking import JERK, Sample, contrast

METHOD, BASELINE = "smooth", "naive"
MOST_JERK_SHARE = 1 / 3
LEAST_SHARED = 5  # entries; with fewer, even the same order may well be chance


def is_whole(view: Mapping[str, Any], level: bool) -> bool:
    """Whether it pools all that may be pooled."""
    return view["task"] is None and view["delays"] is None and (level or view["execution_horizon"] is None)


def target(view: Mapping[str, Any], samples: Mapping[str, Sample]) -> dict[str, Any] | None:
    """It is met by at most a third of the baseline's jerk, at no lower a score, on the Pareto front."""
    if not (METHOD in samples and BASELINE in samples):
        return None
    paired = contrast(samples[METHOD], samples[BASELINE])
    if (less := paired[f"{JERK}_reduction"]) is None:
        return None
    lines = [line for line in view["standings"] if line[JERK] is not None]
    own = next(line for line in lines if line["entry"] == samples[METHOD].name)
    pareto = own["pareto"]
    ahead = [line["entry"] for line in lines if line[SCORE] >= own[SCORE] and line[JERK] < own[JERK]]
    return {
        "execution_horizon": view["execution_horizon"],
        "jerk_share": 1 - less,
        "jerk_share_interval": [1 - end for end in reversed(paired[f"{JERK}_reduction_interval"])],
        "score_change": paired["score_change"],
        "score_change_interval": paired["score_change_interval"],
        "pareto": pareto,
        "dominated_by": ahead,
        "met": pareto and 1 - less <= MOST_JERK_SHARE and paired["score_change"] >= 0,
    }


def correlations(tracks: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Spearman's, over the entries that two tracks share by name, on the first whole view of each."""
    lines = {}
    for track in (track for track in tracks if not track["release"]):
        whole = next(view for view in track["views"] if is_whole(view, bool(track["level"])))
        lines[track["name"]] = {line["entry"].lower(): line for line in whole["standings"] if line[JERK] is not None}
    found = []
    for pair in itertools.combinations(lines, 2):
        if len(shared := sorted(lines[pair[0]].keys() & lines[pair[1]].keys())) >= LEAST_SHARED:
            score, jerk = (
                _spearman(*([lines[track][entry][key] for entry in shared] for track in pair)) for key in (SCORE, JERK)
            )
            found.append({"tracks": pair, "entries": shared, "score": score, "jerk": jerk})
    return found


def _spearman(first: Sequence[float], second: Sequence[float]) -> float | None:
    from scipy import stats

    return float(stats.spearmanr(first, second).statistic) if min(len(set(first)), len(set(second))) > 1 else None
