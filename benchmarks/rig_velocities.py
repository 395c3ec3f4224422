"""Velocities on our own rig: the shipped policies' chunks as joint velocities, on arms that add them to their targets.

python benchmarks/rig_velocities.py [EPISODES] [FIRST_SEED]

`naive` asks twice a second. The grippers take positions.
"""

import logging
import sys

import gymnasium as gym
import numpy as np

import delaybench
from delaybench.analysis.smoothness import rms_jerk
from delaybench.control.method import Method
from delaybench.control.policy import ChunkRequest
from delaybench.control.schedules import Schedule
from delaybench.rig import IS_ARM, JOINTS, RATE_HZ

TASKS = ["ConveyorPick", "Handover", "TrayFill", "TrayCarry"]
METHODS = {"naive": Method(schedule=Schedule(interval_s=0.5)), "smooth": "smooth"}


def episode(env: gym.Env, policy: object, actions: str, method: object, seed: int) -> tuple[float, float]:
    """Success in %, and the arms' RMS jerk in rad/s³."""
    (seen, info), rng, over = env.reset(seed=seed), np.random.default_rng(seed), False
    target, states, summed = seen["agent_pos"], [], IS_ARM & (actions == "velocities")

    def chunk(observation: dict[str, np.ndarray]) -> np.ndarray:
        request = ChunkRequest().for_predict(observation, 50, len(states), rng.integers(2**62))
        positions = np.asarray(policy.predict(request))[0]
        return np.where(summed, np.diff(positions, axis=0, prepend=target[None]) * RATE_HZ, positions)

    options = {"joints": JOINTS, "grippers": np.flatnonzero(~IS_ARM), "delays": "trossen", "seed": seed}
    with delaybench.Runtime(chunk, RATE_HZ, actions=actions, method=method, **options) as runtime:
        while not over:
            command = runtime.step(seen | {"prompt": env.unwrapped.task_description}, seen["agent_pos"])
            target = np.where(summed, target + command / RATE_HZ, command)
            seen, _, terminated, truncated, info = env.step(target)
            states.append(seen["agent_pos"][IS_ARM])
            over = terminated or truncated
    return 100.0 * info["is_success"], rms_jerk(np.array(states), 1 / RATE_HZ)


def main(episodes: int = 25, first_seed: int = 1000) -> None:
    logging.disable()
    print("task, actions, method: success in %, jerk in rad/s³")
    for task in TASKS:
        env, policy = gym.make(f"delaybench/{task}-v0", delays="trossen"), delaybench.load_policy(f"{task}-base")
        for actions in ("positions", "velocities"):
            for name, method in METHODS.items():
                scores = [episode(env, policy, actions, method, first_seed + seed) for seed in range(episodes)]
                print(f"{task}, {actions}, {name}:", *np.mean(scores, axis=0).round(1), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
