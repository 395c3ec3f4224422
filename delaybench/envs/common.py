"""What the single and the vector environment share: a simulated robot, its spaces and its seeds."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from gymnasium import spaces

from delaybench.control.policy import Observation, PolicySpec
from delaybench.delays.profile import Delays, load_profile
from delaybench.envs.episodes import next_episode
from delaybench.errors import DelaybenchError, choices
from delaybench.experiment.outcomes import SUCCESS
from delaybench.rig import CAMERAS, JOINT_HIGH, JOINT_LOW, JOINTS, RATE_HZ
from delaybench.seeding import EpisodeId, Split
from delaybench.sim.model import RIG_POSITIONS
from delaybench.sim.renderer import SPECTATOR, Renderer
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot

METADATA = {"render_modes": ["rgb_array"], "render_fps": RATE_HZ}
_BOUND = 100.0  # of positions, in rad or m; only an object that has fallen off the table reaches it


class Simulation:
    """Its keywords are those of `gym.make` and `gym.make_vec`."""

    def __init__(
        self,
        size: int,
        task: str,
        *,
        obs: str = "state",
        delays: Delays = "trossen",
        cameras: Sequence[str] = CAMERAS,
        image_size: tuple[int, int] = PolicySpec.image_size,
        split: Split = "train",
        render_mode: str | None = None,
        threads: int = 1,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise DelaybenchError(f"Unknown render_mode '{render_mode}'. {choices(render_mode, ['rgb_array'])}")
        if split not in get_args(Split):
            raise DelaybenchError(f"Unknown split '{split}'. {choices(split, get_args(Split))}")
        self.definition, self.profile = load_task(task), load_profile(delays, simulated=True)
        self.robot = SimulatedRobot(
            self.definition,
            self.profile,
            size,
            obs=obs,
            cameras=cameras,
            image_size=image_size,
            threads=threads,
        )
        self.render_mode, self._split = render_mode, split
        self.episodes: dict[int, EpisodeId] = {}
        self._spectator: Renderer | None = None

    def action_space(self) -> spaces.Box:
        return spaces.Box(JOINT_LOW.astype(np.float32), JOINT_HIGH.astype(np.float32))

    def observation_space(self) -> spaces.Dict:
        robot = self.robot
        space: dict[str, spaces.Space[Any]] = {"agent_pos": spaces.Box(-_BOUND, _BOUND, (len(JOINTS),), np.float64)}
        if robot.obs == "state":
            space["environment_state"] = spaces.Box(-_BOUND, _BOUND, (robot.model.nq - RIG_POSITIONS,), np.float64)
        if robot.obs == "pixels":
            shape = (*robot.image_size, 3)
            space["pixels"] = spaces.Dict({name: spaces.Box(0, 255, shape, np.uint8) for name in robot.drawn_cameras})
        return spaces.Dict(space)

    def reset(self, row: int, seed: int | None, rng: np.random.Generator) -> None:
        self.episodes[row] = episode = next_episode(self.episodes.get(row), seed, rng, self._split)
        self.robot.reset([episode], np.array([row]))

    def step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns (rows,) rewards: 1 on the step that succeeds."""
        was_running = self.robot.outcome[rows] == ""
        self.robot.send(rows, actions)
        return (was_running & (self.robot.outcome[rows] == SUCCESS)).astype(float)

    def observe(self, rows: np.ndarray) -> Observation:
        observation = self.robot.observe(rows)
        return {key: value if key == "pixels" else value.clip(-_BOUND, _BOUND) for key, value in observation.items()}

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        reading, outcome = self.robot.read(rows), self.robot.outcome[rows]
        return {
            "is_success": outcome == SUCCESS,
            "outcome": outcome,
            "prompt": np.array([self.robot.prompt(row) for row in rows], object),
            "camera_age_s": reading.time_s[:, None] - reading.capture_s,
        }

    def render(self, row: int) -> np.ndarray:
        if self._spectator is None:
            self._spectator = Renderer(self.robot.model, (360, 560), pretty=True)
        return self._spectator.draw(self.robot.world.qpos[row], SPECTATOR)

    def close(self) -> None:
        self.robot.close()
        if self._spectator is not None:
            self._spectator.close()
            self._spectator = None
