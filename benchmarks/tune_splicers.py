"""Tunes the splicers that need only chunks, on validation seeds, at two calls a second and with noisy chunks.

pip install action-lipo ruckig
python -m benchmarks.tune_splicers > benchmarks/tuning-splicers.txt

They get the schedule, the brake and the lag lead of `smooth`, so only the splice differs. Halving the jerk is taken to
be worth ten points of success.
"""

import itertools
import math

from benchmarks.runtime_targets import measure, noisy, summary
from delaybench.control.method import as_method
from delaybench.control.splices import Fade
from delaybench.methods.peers import LiPo, Ruckig

TRIED = {
    "lipo": [
        LiPo(blend_s=blend_s, epsilon_blending=blending, epsilon_path=path)
        for blend_s, (blending, path) in itertools.product(
            (0.2, 0.333, 0.5), ((0.02, 0.003), (0.02, 0.006), (0.05, 0.006), (0.05, 0.012))
        )
    ],
    "ruckig": [
        Ruckig(max_jerk=jerk, gain_hz=gain_hz, ahead_s=ahead_s)
        for jerk, gain_hz, ahead_s in itertools.product((60, 120, 240), (2, 5), (0.033, 0.067))
    ],
    "linear fade": [Fade(shape="linear", fade_s=ticks / 30) for ticks in range(4, 28, 2)],
}


if __name__ == "__main__":
    for name, splices in TRIED.items():
        methods = {f"{name} {number}": as_method(splice) for number, splice in enumerate(splices)}
        frame = measure(methods, {"noisy": noisy("trossen")}, 25, split="validation", execution_horizon=15)
        table = summary(frame, ["method"])
        worth = (table["success"] - 10 * table["measured_rms_jerk"].map(math.log2)).to_numpy()
        print(table.set_axis(list(map(repr, splices))).to_string())
        print(f"Best: {splices[worth.argmax()]!r}\n", flush=True)
