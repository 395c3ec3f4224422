"""`smooth` on plain checkpoints against `naive` and the black-box peers, at two calls a second over the four tasks.

pip install action-lipo ruckig
python benchmarks/runtime_targets.py tune   # on validation seeds; prints what PEERS below is set to
python benchmarks/runtime_targets.py        # on test seeds

The peers get the schedule, the brake and the lag lead of `smooth`, so only the splice differs. A last argument
replaces the shipped weights, with {task} for each task's name.
"""

import itertools
import math
import sys
import tempfile
from pathlib import Path

import pandas as pd

import delaybench
from delaybench import content
from delaybench.control.method import CHUNK_METHODS
from delaybench.control.splices import Fade
from delaybench.delays.profile import Profile, load_profile
from delaybench.methods.peers import LiPo, Ruckig

TASKS = ["ConveyorPick", "Handover", "TrayFill", "TrayCarry"]
PROFILES = ["trossen", "drift", "remote"]
PEERS = {
    "lipo": LiPo(blend_s=0.5, epsilon_blending=0.02, epsilon_path=0.006),
    "ruckig": Ruckig(max_jerk=240, ahead_s=0.033, gain_hz=5),
    "linear fade": Fade(shape="linear", fade_s=0.533),
}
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


def noisy(name: str) -> Profile:
    profile = load_profile(name)
    return profile.model_copy(update={"inference": profile.inference.model_copy(update={"noise_mrad": 2.3})})


def measure(policy: str, methods: dict[str, object], delays: object, episodes: int, **options: object) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        return delaybench.evaluate(
            TASKS, policy, methods, delays, episodes, execution_horizon=15, out=out, workers=1, **options
        )


def summary(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    frame = frame.assign(success=100 * frame["success"].astype(float), calls=30 * frame["requests"] / frame["ticks"])
    return frame.groupby(by, sort=False)[["success", "measured_rms_jerk", "command_rms_jerk", "calls"]].mean().round(1)


def tune(policy: str) -> None:
    """Halving the jerk is taken to be worth ten points of success."""
    smooth = CHUNK_METHODS["smooth"]()
    for name, splices in TRIED.items():
        methods = {f"{name} {number}": smooth.with_parts(splice) for number, splice in enumerate(splices)}
        table = summary(measure(policy, methods, {"noisy": noisy("trossen")}, 25, split="validation"), ["method"])
        worth = (table["success"] - 10 * table["measured_rms_jerk"].map(math.log2)).to_numpy()
        print(
            table.set_axis(list(map(repr, splices))).to_string(), f"\nBest: {splices[worth.argmax()]!r}\n", flush=True
        )


def test(policy: str) -> None:
    ours, smooth = {"naive": "naive", "smooth": "smooth"}, CHUNK_METHODS["smooth"]()
    peers = {name: smooth.with_parts(splice) for name, splice in PEERS.items()}
    sweep = [content.ROOT / "hardware/profiles/sweep" / f"{name}-400.toml" for name in ("lag", "camera")]
    for title, methods, delays, episodes, by in (
        ("trossen, drift and remote", ours, PROFILES, 100, ["method"]),
        ("The same with noise", ours | peers, {name: noisy(name) for name in PROFILES}, 50, ["method"]),
        ("400 ms of one delay", ours, list(map(Path, sweep)), 100, ["delays", "method"]),
    ):
        frame = measure(policy, methods, delays, episodes)
        print(f"{title}, {episodes} episodes a task and profile:\n{summary(frame, by).to_string()}")
        print(summary(frame, [*by, "task"])["success"].unstack().to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word != "tune"]
    (tune if "tune" in sys.argv else test)(words[0] if words else "{task}-base")
