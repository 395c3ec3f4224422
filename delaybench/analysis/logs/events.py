"""What a log says of whole episodes and whole chunks, and not of each tick: outcomes and replies."""

import re

import numpy as np

from delaybench.analysis.logs.log import Reply, group
from delaybench.analysis.logs.timeline import Timed
from delaybench.experiment.outcomes import SUCCESS, TIMEOUT, UNMARKED

FAILURE = "failure"
REPLY_COLUMNS = ("reply", "request_s", "arrival_s")

_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f]")  # colour codes and padding
_TRUE, _FALSE = ("true", "1", "1.0", "yes", "y"), ("false", "0", "0.0", "no", "n")
_WORDS = {
    **dict.fromkeys((*_TRUE, SUCCESS, "succeeded", "successful", "pass", "passed"), SUCCESS),
    **dict.fromkeys((*_FALSE, FAILURE, "fail", "failed"), FAILURE),
    TIMEOUT: TIMEOUT,
}


def take_outcomes(timed: Timed, *, is_trace: bool) -> list[str] | None:
    """Each episode's last word. A flag that is true on any row is a success."""
    if (column := timed.columns.pop("outcome", None)) is None:
        return None
    words = []
    for span in timed.spans():
        cells = dict.fromkeys(column[span][::-1].tolist())
        said = [
            w
            for cell in cells
            if (w := _UNSEEN.sub("", str(cell)).strip().lower()) not in ("", "none", "nan", "n/a", "null")
        ]
        words.append(next((word for word in said if word in _TRUE), said[0]) if said else UNMARKED)
    # Other numbers are codes or scores, and in a log with no known word the words may mean anything.
    is_coded = any(word[0].isdigit() and word not in _WORDS for word in words)
    if not is_trace and (is_coded or not set(words) & set(_WORDS)):
        return None
    return [_WORDS.get(word, word) for word in words]


def take_replies(timed: Timed) -> list[Reply]:
    columns = {name: timed.columns.pop(name) for name in REPLY_COLUMNS if name in timed.columns}
    if not {"reply", "arrival_s"} & set(columns):
        return []
    time_s, unknown = timed.columns["timestamp"], np.full(len(timed), np.nan)
    whole = columns.get("reply", np.full(len(timed), None))
    rows = np.flatnonzero(np.array([cell is not None for cell in whole]) | ~np.isnan(columns.get("arrival_s", unknown)))
    arrival_s = time_s[rows] + np.nan_to_num(columns.get("arrival_s", unknown)[rows])
    request_s = time_s[rows] + columns.get("request_s", unknown)[rows]
    request_s = np.where(
        np.isnan(request_s), arrival_s - timed.columns.get("latency_ms", unknown)[rows] / 1000, request_s
    )
    width = len(group(timed.columns, "action"))
    return [
        Reply(
            episode=int(episode) - 1,
            request_s=float(request_s[i]),
            arrival_s=float(arrival_s[i]),
            commands=whole[row].reshape(-1, width) if np.shape(whole[row])[-1:] == (width,) else None,
        )
        for i, (row, episode) in enumerate(zip(rows, np.searchsorted(timed.starts, rows, "right"), strict=True))
    ]
