"""Deltas on the measured pose, with rotations, in a simulator that is not ours: robosuite's Lift, on a Panda at 20 Hz.

pip install ./runtime robosuite==1.5.2 mujoco==3.3.0   # in an environment of its own
python benchmarks/robosuite_deltas.py [EPISODES] [FIRST_SEED]

The policy is a script, with errors as a learnt one has: each chunk misjudges the cube's pose, and its rows are noisy.
"""

import logging
import sys

import numpy as np
import robosuite
from scipy.spatial.transform import Rotation

from delaybench import Runtime

RATE_HZ, ROWS, TICKS = 20, 16, 160
STEP_M, STEP_RAD = 0.05, 0.5  # of an action of 1
COVERED = 0.23  # of a delta, in one tick
DOWN = Rotation.from_rotvec([np.pi, 0, 0])


class Lifter:
    """It turns the hand to the cube above it, descends, closes and lifts."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def __call__(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        place, hand = seen["robot0_eef_pos"], Rotation.from_quat(seen["robot0_eef_quat"])
        cube = seen["cube_pos"] + self._rng.normal(0, 0.002, 3)
        yaw = Rotation.from_quat(seen["cube_quat"]).as_euler("xyz")[2] + self._rng.normal(0, 0.02)
        goal = Rotation.from_rotvec([0, 0, (yaw + np.pi / 4) % (np.pi / 2) - np.pi / 4]) * DOWN
        width, rows = np.ptp(seen["robot0_gripper_qpos"]), []
        for _ in range(ROWS):
            way, turn = cube - place, (goal * hand.inv()).as_rotvec()
            astray = np.linalg.norm(way[:2]) + 0.03 * np.linalg.norm(turn)
            closes = np.linalg.norm(way) < (0.012 if width > 0.07 else 0.025)
            holds = closes and width < 0.05
            way = [0, 0, 0.05] if holds else way + np.array([0, 0, min(2 * max(astray - 0.01, 0), 0.08)])
            move, spin = 0.8 * np.tanh(np.multiply(way, 14)), 0.3 * np.tanh(4 * turn) * (not holds)
            rows.append([*move, *spin, 1 if closes else -1])
            place = place + COVERED * STEP_M * move
            cube = cube + COVERED * STEP_M * move * holds
            hand = Rotation.from_rotvec(COVERED * STEP_RAD * spin) * hand
            width = np.clip(width + (-0.006 if closes else 0.006), 0.04, 0.08)
        return np.array(rows) + self._rng.normal(0, [0.02] * 3 + [0.005] * 3 + [0], (ROWS, 7))


def episode(env: robosuite.environments.MujocoEnv, method: str, latency_ms: float, seed: int) -> list[float]:
    """Success, its time in seconds, and the RMS jerk of the hand's position in m/s³ and of its rotation in rad/s³."""
    env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
    seen, places, turns = env.reset(), [], []
    with Runtime(Lifter(seed), RATE_HZ, actions="libero", method=method, latency_ms=latency_ms, seed=seed) as runtime:
        while len(places) < TICKS and not env._check_success():
            seen, *_ = env.step(runtime.step(seen, seen["robot0_eef_pos"]))
            places.append(seen["robot0_eef_pos"])
            turns.append(seen["robot0_eef_quat"])
    hand = Rotation.from_quat(turns)
    speeds = np.diff(places, axis=0), (hand[1:] * hand[:-1].inv()).as_rotvec()
    jerks = [np.sqrt(np.square(np.diff(speed, 2, axis=0)).sum(axis=1).mean()) * RATE_HZ**3 for speed in speeds]
    return [100.0 * env._check_success(), len(places) / RATE_HZ, *jerks]


def main(episodes: int = 25, first_seed: int = 1000) -> None:
    logging.disable()
    env = robosuite.make("Lift", "Panda", use_camera_obs=False, has_offscreen_renderer=False, hard_reset=False)
    print("latency, method: success in %, seconds, jerk in m/s³ and in rad/s³")
    for latency_ms in (100, 300):
        for method in ("naive", "sync", "ensemble", "smooth"):
            scores = [episode(env, method, latency_ms, seed) for seed in range(first_seed, first_seed + episodes)]
            print(f"{latency_ms} ms, {method}:", *np.mean(scores, axis=0).round(1), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
