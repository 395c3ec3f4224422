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
_SUGGESTED = f"    # {_HEADROOM} times the fastest in these chunks. Put in your robot's own limits."
_RATE = "    # The rate of this log. It must be that of your policy's training data, which a faster loop hides."
_POSITIONS = (
    "    # With no actions=, it runs only positions, and checks that the first chunk starts where the robot is."
)
_MIXED = "    # Some channels are no positions. Say what each is with actions=, and add your limits."


def code(log: Log, stretches: list[Stretch], choice: Choice, grippers: list[int], limits: Mapping[str, Any]) -> str:
    rate_hz, names = 1 / stretches[0].dt_s, list(log.group("action"))
    near_hz = 5 * round(rate_hz / 5)  # a loop that sleeps for its period runs a little slow
    given: dict[str, Any] = {
        "rate_hz": near_hz if abs(rate_hz - near_hz) < 0.03 * rate_hz else round(float(rate_hz), 1)
    }
    given |= ({"actions": log.actions} if log.actions else {}) | choice.keywords
    is_known = bool(log.actions) or all(log.roles[name] in ("joint", "gripper", "finger") for name in names)
    if log.has_robots_channels and is_known:
        given |= {"joints": names, "grippers": [names[i] for i in grippers]}
        given |= {
            key: listed for key in ("wrapping", "quaternions", "relative") if (listed := getattr(log.layout, key))
        }
        steps = np.vstack([np.diff(answer.rows, axis=0) for each in stretches for answer in each.answers])
        fastest = _HEADROOM * rate_hz * np.quantile(np.abs(steps), 0.999, axis=0)
        fastest = np.maximum(fastest, 0.1 * fastest[stretches[0].arm].max() or np.inf)
        given["max_speed"] = [np.inf if i in grippers else float(f"{each:.2g}") for i, each in enumerate(fastest)]
    given |= {key: np.asarray(value).tolist() for key, value in limits.items()}
    written = {key: pformat(value, width=90, compact=True) for key, value in given.items()}
    written |= {key: re.sub(r"\binf\b", "math.inf", written[key]) for key in KEYS if key in written}
    lines = ["import math"] * any("inf" in written.get(key, "") for key in KEYS)
    lines += [*sorted(["from delaybench import Runtime", *choice.imports]), "", "runtime = Runtime(", "    policy,"]
    lines += [] if log.actions else [_POSITIONS if is_known else _MIXED]
    for key, text in (written | ({"method": choice.code} if choice.code else {})).items():
        lines += [_RATE] * (key == "rate_hz" and (log.is_unrolled or not stretches[0].is_whole))
        lines += [_SUGGESTED] * (key == "max_speed" and key not in limits)
        lines.append(f"    {key}={text},".replace("\n", "\n" + " " * (5 + len(key))))
    return "\n".join([*lines, ")"])
