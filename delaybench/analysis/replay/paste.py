"""The `Runtime(...)` line for a log's robot."""

import re
from collections.abc import Mapping
from pprint import pformat
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.chunks import Stretch
from delaybench.analysis.logs.log import Log
from delaybench.analysis.replay.settings import Choice
from delaybench.control.limits import KEYS

_HEADROOM = 1.5
_SUGGESTED = f"    # {_HEADROOM} times the fastest in these chunks. Put in your robot's own limits, with low and high."


def code(log: Log, stretches: list[Stretch], choice: Choice, grippers: list[int], limits: Mapping[str, Any]) -> str:
    rate_hz, names = 1 / stretches[0].dt_s, list(log.group("action"))
    near_hz = 5 * round(rate_hz / 5)  # a loop that sleeps for its period runs a little slow
    given: dict[str, Any] = {"rate_hz": near_hz if abs(rate_hz - near_hz) < 0.03 * rate_hz else round(rate_hz, 1)}
    given |= {"actions": log.actions or "positions", **choice.keywords}
    if log.has_robots_channels:
        given |= {"joints": names, "grippers": [names[i] for i in grippers]}
        given |= {
            key: listed for key in ("wrapping", "quaternions", "relative") if (listed := getattr(log.layout, key))
        }
        steps = np.vstack([np.diff(answer.rows, axis=0) for each in stretches for answer in each.answers])
        fastest = _HEADROOM * rate_hz * np.quantile(np.abs(steps), 0.999, axis=0)
        fastest = np.maximum(fastest, 0.1 * np.median(fastest[stretches[0].arm & (fastest > 0)]))
        given["max_speed"] = [np.inf if i in grippers else float(f"{each:.2g}") for i, each in enumerate(fastest)]
    given |= {key: np.asarray(value).tolist() for key, value in limits.items()}
    written = {key: pformat(value, width=90, compact=True) for key, value in given.items()}
    written |= {key: re.sub(r"\binf\b", "math.inf", written[key]) for key in KEYS if key in written}
    lines = ["import math"] * any("inf" in written.get(key, "") for key in KEYS)
    lines += [*sorted(["from delaybench import Runtime", *choice.imports]), "", "runtime = Runtime(", "    policy,"]
    for key, text in (written | ({"method": choice.code} if choice.code else {})).items():
        lines += [_SUGGESTED] * (key == "max_speed" and key not in limits)
        lines.append(f"    {key}={text},".replace("\n", "\n" + " " * (5 + len(key))))
    return "\n".join([*lines, ")"])
