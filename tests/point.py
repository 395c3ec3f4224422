"""An environment that is not the rig: a point that goes where it is told, at 20 Hz, beside a clock."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ID = "tests/Point-v0"


class Point(gym.Env):
    """It observes [x, y, z, steps so far], and is rewarded for nearing x = 1."""

    metadata = {"render_modes": [], "render_fps": 20}  # noqa: RUF012

    def __init__(self, keyed=False, goal=None):
        self.keyed, self.goal = keyed, goal
        self.action_space = spaces.Box(-100, 100, (3,), np.float64)
        self.observation_space = spaces.Box(-1e4, 1e4, (4,), np.float64)
        if keyed:
            pixels = spaces.Dict({name: spaces.Box(0, 255, (4, 4, 3), np.uint8) for name in ("top", "wrist")})
            self.observation_space = spaces.Dict({"agent_pos": self.action_space, "pixels": pixels})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-0.1, 0.1, 3), 0
        return self.observe(), {}

    def step(self, action):
        self.position, self.steps = np.array(action, float), self.steps + 1
        arrived = self.goal is not None and bool(self.position[0] > self.goal)
        info = {} if self.goal is None else {"is_success": arrived}
        info["nearness"] = 1 / (1 + abs(1 - self.position[0]))
        return self.observe(), float(1 - abs(1 - self.position[0])), arrived, False, info

    def observe(self):
        if self.keyed:
            frame = np.full((4, 4, 3), self.steps % 256, np.uint8)
            return {"agent_pos": self.position.copy(), "pixels": {"top": frame, "wrist": frame.copy()}}
        return np.append(self.position, self.steps)


def creep(observation):
    """Twelve steps towards x = 1, swerving to a side that depends on the step."""
    ahead = np.arange(1, 13)[:, None]
    return observation[:3] + ahead * [0.02, 0.01 * np.sign(np.sin(7.0 * observation[3] + 1)), 0]


def make_creep():
    return creep


class Pushed(Point):
    """It takes three deltas in units of 2 cm, and a level that it shows in its `info`."""

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.action_space = spaces.Box(-1, 1, (4,), np.float64)

    def step(self, action):
        assert self.action_space.contains(action)
        *others, info = super().step(self.position + 0.02 * action[:3])
        return *others, info | {"level": action[3]}


def push(observation):
    """`creep` as deltas."""
    return np.c_[np.diff(creep(observation), axis=0, prepend=observation[None, :3]) / 0.02, np.ones(12)]


def make_push():
    return push


if ID not in gym.registry:
    gym.register("tests/Pushed-v0", Pushed, max_episode_steps=60)
    gym.register(ID, Point, max_episode_steps=60)
