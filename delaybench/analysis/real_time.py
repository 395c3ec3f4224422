"""Puts an episode on real arms, whose ticks may be late or dropped, on an even clock for scoring."""

import numpy as np

from delaybench.analysis.trace import Trace
from delaybench.control.plan import HELD


def on_even_clock(trace: Trace, dt_s: float) -> Trace:
    """`chunk`, `action.*` and `state.*` with a row for every deadline, the dropped ones included.

    At a dropped deadline the arms held their last command. States are interpolated from when they were read.
    """
    from scipy.interpolate import CubicSpline

    # A tick runs in the period before the next deadline that was kept.
    last = (trace["deadline_s"][-1] + trace["late_ms"][-1] / 1000) / dt_s
    slots = np.append(np.rint(trace["deadline_s"][1:] / dt_s) - 1, np.floor(last + 1e-6)).astype(int)
    every = np.arange(slots[0], slots[-1] + 1)
    newest = np.searchsorted(slots, every, side="right") - 1
    even = {"chunk": np.where(slots[newest] == every, trace["chunk"][newest], HELD)}
    even |= {name: values[newest] for name, values in trace.items() if name.startswith(("action.", "state."))}

    # Between two readings in quick succession, sensor noise would pass for a steep slope.
    time_s = trace["timestamp"]
    apart = np.append(np.diff(time_s) > dt_s / 2, True)
    if apart.sum() > 1:
        read_s = every * dt_s + np.median(time_s - slots * dt_s)
        for name in (name for name in trace if name.startswith("state.")):
            even[name] = CubicSpline(time_s[apart], trace[name][apart])(read_s)
    return even
