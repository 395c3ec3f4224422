"""Puts an episode on real arms, whose ticks may be late or dropped, on an even clock for scoring."""

import numpy as np

from delaybench.analysis.trace import Trace
from delaybench.control.plan import HELD


def on_even_clock(trace: Trace, dt_s: float) -> Trace:
    """`chunk`, `action.*` and `state.*` with a row for every deadline, the dropped ones included.

    At a dropped deadline the arms held their last command. States are interpolated from when they were measured.
    """
    from scipy.interpolate import CubicSpline

    begun_s = trace["deadline_s"] + trace["late_ms"] / 1000
    # A tick runs in the period before the next deadline that was kept.
    slots = np.append(np.rint(trace["deadline_s"][1:] / dt_s) - 1, np.floor(begun_s[-1] / dt_s + 1e-6)).astype(int)
    every = np.arange(slots[0], slots[-1] + 1)
    newest = np.searchsorted(slots, every, side="right") - 1
    even = {"chunk": np.where(slots[newest] == every, trace["chunk"][newest], HELD)}
    even |= {name: values[newest] for name, values in trace.items() if name.startswith(("action.", "state."))}
    for name in (name for name in trace if name.startswith("state.")):
        # The driver gives its newest copy of the state, so only the arm's controller knows when it was measured.
        arm = name.removeprefix("state.").split("_")[0]
        time_s = trace.get(f"controller_s.{arm}", begun_s)
        # Between two readings in quick succession, sensor noise would pass for a steep slope.
        apart = np.append(np.diff(time_s) > dt_s / 2, True)
        if apart.sum() > 1 and (np.diff(time_s) >= 0).all():
            spline = CubicSpline(time_s[apart], trace[name][apart])
            even[name] = spline(every * dt_s + np.median(time_s - slots * dt_s))
    return even
