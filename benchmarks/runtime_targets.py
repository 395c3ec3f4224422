"""The figures about `smooth` itself, on seeds that were not used to develop it.

pip install action-lipo ruckig gym-pusht
python -m benchmarks.runtime_targets [SECTION ...] [--pusht pusht.npz]

The sections are fidelity, tasks, delays, limits, mocks, pusht and cost. All of them take about half an hour.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import delaybench
from benchmarks import mock_robots, runtime_cost
from delaybench import Runtime, content
from delaybench.analysis.statistics import Estimate
from delaybench.control.easing import minimum_jerk
from delaybench.delays.profile import Profile, load_profile

TASKS = ["ConveyorPick", "Handover", "TrayFill", "TrayCarry"]
SEEDS = range(5000, 5020)
# The Panda's, from Franka's documentation of its control interface. In radians and seconds.
FRANKA = {
    "low": [-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973],
    "high": [2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973],
    "max_speed": [2.175] * 4 + [2.61] * 3,
    "max_acceleration": [15, 7.5, 10, 12.5, 15, 20, 20],
    "max_jerk": [7500, 3750, 5000, 6250, 7500, 10000, 10000],
}
PathMm = Callable[[np.ndarray], np.ndarray]


def sent_mm(path: PathMm, method: str, rows: int, errors_mm: tuple[float, float], seed: int) -> np.ndarray:
    """(300,) commands at 30 Hz, for chunks of `path` that have white noise and an offset, and come 100 ms late."""
    rng, state, commands = np.random.default_rng(seed), path(np.zeros(1)), []

    def policy(tick: int) -> np.ndarray:
        chunk = path((tick + np.arange(rows)) / 30) + rng.normal(0, errors_mm[0], rows) + rng.normal(0, errors_mm[1])
        return chunk[:, None]

    with Runtime(policy, 30, method=method, latency_ms=100, wrapping=[]) as runtime:
        for tick in range(300):
            commands.append(runtime.step(tick, state))
            state = (state + commands[-1]) / 2
    return np.ravel(commands)


def delivered_mm(method: str, rows: int, errors_mm: tuple[float, float], seed: int) -> dict[str, float]:
    """Each motion begins at a drawn time, and the descent takes 0.5 to 1 s."""
    start_s, descent_s = np.random.default_rng(seed).uniform([2, 0.5], [3, 1])
    tap_s = start_s + 1.5

    def tap(time_s: np.ndarray) -> np.ndarray:
        press = np.sin(np.pi * np.clip((time_s - tap_s) / 0.3, 0, 1)) ** 2
        return 200 * (1 - minimum_jerk(time_s - start_s)) - 10 * press

    paths: list[PathMm] = [
        lambda time_s: 200 * (1 - minimum_jerk((time_s - start_s) / descent_s)),
        tap,
        lambda time_s: 200 * np.sin(np.pi * time_s / 2) + 5 * np.sin(4 * np.pi * time_s),
    ]
    stop, tapped, scrubbed = (sent_mm(path, method, rows, errors_mm, seed) for path in paths)
    return {
        "overshoot of 200": max(-stop.min(), 0),
        "of a tap of 10": -tapped[round(30 * tap_s) :][:10].min(),
        "of a scrub of 5": 2 * abs((scrubbed[180:] * np.exp(4j * np.pi * np.arange(180, 300) / 30)).mean()),
    }


def fidelity() -> None:
    table = {
        (rows, errors_mm, method): pd.DataFrame(delivered_mm(method, rows, errors_mm, seed) for seed in SEEDS).mean()
        for rows in (50, 16)
        for errors_mm in ((0, 0), (0.3, 1), (1, 2))
        for method in ("naive", "smooth")
    }
    print(f"In mm, by rows, noise and offsets:\n{pd.DataFrame(table).T.round(2).to_string()}")


def noisy(name: str) -> Profile:
    """With the noise that a real ACT policy's chunks carry."""
    profile = load_profile(name)
    return profile.model_copy(update={"inference": profile.inference.model_copy(update={"noise_mrad": 2.3})})


def measure(methods: dict[str, object], delays: object, episodes: int, **options: object) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        return delaybench.evaluate(TASKS, "{task}-base", methods, delays, episodes, out=out, workers=1, **options)


def both(delays: object, episodes: int) -> pd.DataFrame:
    """`smooth` asks as it does by default. `naive` asks twice a second, as it does worse when it asks at once."""
    naive = measure({"naive": "naive"}, delays, episodes, execution_horizon=15)
    return pd.concat([naive, measure({"smooth": "smooth"}, delays, episodes)])


def summary(frame: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    frame = frame.assign(success=100 * frame["success"].astype(float), calls=30 * frame["requests"] / frame["ticks"])
    return frame.groupby(by, sort=False)[["success", "measured_rms_jerk", "command_rms_jerk", "calls"]].mean().round(1)


def tasks() -> None:
    for title, profile in ("Without noise", load_profile), ("With noise", noisy):
        frame = both({name: profile(name) for name in ("trossen", "remote")}, 150)
        print(f"{title}, {len(frame) // 2} episodes each:\n{summary(frame, ['method']).to_string()}")
        print(summary(frame, ["task", "delays", "method"])["success"].unstack().to_string())
        paired = frame.pivot(index=["task", "delays", "episode"], columns="method", values="success").astype(float)
        for task, gains in (100 * (paired["smooth"] - paired["naive"])).groupby("task"):
            low, high = Estimate.mean(gains.to_numpy()).interval()
            print(f"{task}: smooth gains {gains.mean():.1f} points [{low:.1f}, {high:.1f}]", flush=True)


def delays() -> None:
    sweep = [content.ROOT / "hardware/profiles/sweep" / f"{name}-400.toml" for name in ("lag", "camera")]
    frame = both(sweep, 100)
    print(summary(frame, ["delays", "method"]).to_string())
    print(summary(frame, ["delays", "method", "task"])["success"].unstack().to_string())


def franka_episode(seed: int, steps: int) -> np.ndarray:
    """(steps, 7) commands at 1 kHz. The policy asks for too much, and its chunks disagree and are noisy.

    Every episode but the first of four has a mishap: a stop, a policy that raises, or replies that take too long.
    """
    rng, (low, high) = np.random.default_rng(seed), np.array([FRANKA["low"], FRANKA["high"]])
    rate_hz, mishap, mishap_s = rng.choice([15, 30]), seed % 4, rng.uniform(0.5, 0.9) * steps / 1000
    turns_hz, reach = rng.uniform(0.05, 0.4, 7), rng.uniform(0.1, 0.55, 7) * (high - low)
    rows = rng.choice([16, 32, 50])

    def policy(time_s: float) -> np.ndarray:
        if mishap == 2 and time_s > mishap_s:
            raise RuntimeError("out of memory")
        path = (low + high) / 2 + reach * np.sin(2 * np.pi * turns_hz * (time_s + np.arange(rows)[:, None] / rate_hz))
        return path + rng.normal(0, 0.02, 7) + rng.normal(0, 0.0023, path.shape)

    commands = [(low + high) / 2] * 3
    latency_ms = 1100 * rows / rate_hz if mishap == 3 else rng.uniform(50, 300)
    with Runtime(policy, rate_hz, control_hz=1000, latency_ms=latency_ms, **FRANKA) as runtime:
        for step in range(steps - 3):
            if mishap == 1 and step > 1000 * mishap_s:
                runtime.stop()
            try:
                commands.append(runtime.step(step / 1000, commands[-1]))
            except delaybench.PolicyError:
                return np.array([*commands, *commands[-1:] * 3])
    return np.array(commands)


def limits() -> None:
    episodes: list[np.ndarray] = []
    while sum(map(len, episodes)) < 1_000_000:
        episodes.append(franka_episode(SEEDS[0] + len(episodes), 20_000))
    commands = np.vstack(episodes)
    outside = ((commands < FRANKA["low"]) | (commands > FRANKA["high"])).sum()
    print(f"{len(commands):,} steps in {len(episodes)} episodes; {outside} lie outside the limits of position.")
    for order, key in enumerate(("max_speed", "max_acceleration", "max_jerk"), 1):
        shares = np.vstack([np.abs(np.diff(each, order, axis=0)) * 1000.0**order / FRANKA[key] for each in episodes])
        print(f"{key}: at most {shares.max():.5f} of it, and passed {(shares > 1).sum()} times")


def pusht(demonstrations: Path | None) -> None:
    if demonstrations is None:
        print("Give the demonstrations as --pusht; benchmarks/README.md says how to get them.")
        return
    from benchmarks import pusht

    pusht.main([str(demonstrations)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--pusht", type=Path)
    given = parser.parse_args()
    sections = {function.__name__: function for function in (fidelity, tasks, delays, limits)}
    sections["mocks"] = lambda: mock_robots.main(300, 10_000)
    sections["pusht"] = lambda: pusht(given.pusht)
    sections["cost"] = runtime_cost.compare
    logging.disable()
    for name in given.sections or sections:
        print(f"\n== {name}", flush=True)
        sections[name]()
