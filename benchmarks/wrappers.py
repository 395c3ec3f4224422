"""CPU time that each Gymnasium wrapper adds to a step, beside the bare runtime's: python benchmarks/wrappers.py"""

import time
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from delaybench import Runtime
from delaybench.envs import delayed
from delaybench.envs.chunked import ChunkedEnv

JOINTS, HORIZON, TICKS, BATCH = 14, 50, 1500, 256


class Still(gym.Env):
    """It takes no time of its own."""

    metadata = {"render_modes": [], "render_fps": 30}  # noqa: RUF012

    def __init__(self, side):
        self.action_space = spaces.Box(-9, 9, (JOINTS,), np.float64)
        seen = spaces.Box(0, 255, (side, side, 3), np.uint8) if side else spaces.Box(-9, 9, (16,), np.float64)
        self.observation_space = spaces.Dict({"agent_pos": self.action_space, "scene": seen})
        self.scene = seen.sample()

    def reset(self, *, seed=None, options=None):
        return self.step(np.zeros(JOINTS))[0], {}

    def step(self, action):
        return {"agent_pos": action, "scene": self.scene}, 0.0, False, False, {}


def policy(observation):
    return observation["agent_pos"] + 0.001 * np.arange(HORIZON)[:, None]


def with_runtime(env):
    observation, _ = env.reset(seed=0)
    with Runtime(policy, 30, delays="trossen") as runtime:
        for _ in range(TICKS):
            observation = env.step(runtime.step(observation, observation["agent_pos"]))[0]


def with_chunks(env):
    observation, info = env.reset(seed=0)
    while "metrics" not in info:
        observation, *_, info = env.step(policy(observation))


def stepped(env):
    action = env.reset(seed=0)[0]["agent_pos"]
    for _ in range(TICKS):
        env.step(action)


def least_s(run, *arguments):
    times = []
    for _ in range(5):
        start = time.process_time()
        run(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main():
    for label, side in (("state", 0), ("480 × 480 pixels", 480)):
        env = Still(side)
        costs = {"Runtime": least_s(with_runtime, env)}
        costs["ChunkedEnv"] = least_s(with_chunks, ChunkedEnv(gym.wrappers.TimeLimit(env, TICKS), "smooth"))
        for name in ("MechanicalDelay", "CameraDelay", "InferenceDelay"):
            costs[name] = least_s(stepped, getattr(delayed, name)(env))
            if not side:
                envs = gym.vector.SyncVectorEnv([partial(Still, side)] * BATCH)
                first = envs.reset()[0]
                idle = (first, np.zeros(BATCH), *np.zeros((2, BATCH), bool), {})
                envs.step = lambda _, idle=idle: idle
                wrapped = getattr(delayed, f"Vector{name}")(envs)
                costs[f"Vector{name}, for each of {BATCH}"] = least_s(stepped, wrapped) / BATCH
        print(f"\n{label}")
        for name, cost in costs.items():
            print(f"  {name:40} {1e6 * cost / TICKS:7.1f} µs a tick {cost / costs['Runtime']:6.2f} × the runtime")


if __name__ == "__main__":
    main()
