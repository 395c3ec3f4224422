"""The simulated batch as a robot: worlds, a task, and mechanical and camera delay."""

from collections.abc import Sequence

import numpy as np

from delaybench.control.policy import Observation, PolicySpec
from delaybench.delays.profile import Profile
from delaybench.errors import DelaybenchError, choices
from delaybench.experiment.outcomes import DIVERGED
from delaybench.experiment.robot import Reading, Sent
from delaybench.rig import CAMERAS, DT_S, JOINTS
from delaybench.seeding import EpisodeId
from delaybench.sim.cameras import Cameras
from delaybench.sim.follower import Follower
from delaybench.sim.model import RIG_POSITIONS
from delaybench.sim.renderer import Renderer
from delaybench.sim.world import World
from delaybench.tasks.definition import TaskDefinition

OBSERVATIONS = ("state", "pixels", "joints")
STATE_CAMERA = 0  # object poses are as old as the frames of `cam_high`


class SimulatedRobot:
    joints: tuple[str, ...] = JOINTS
    cameras: tuple[str, ...] = CAMERAS

    def __init__(
        self,
        definition: TaskDefinition,
        profile: Profile,
        size: int,
        *,
        obs: str = "state",
        cameras: Sequence[str] = CAMERAS,
        image_size: tuple[int, int] = PolicySpec.image_size,
        prompt: str | None = None,
        threads: int = 1,
    ) -> None:
        """`cameras` are those drawn when `obs` is "pixels". `prompt` replaces the task's own."""
        profile.require_simulable()
        if obs not in OBSERVATIONS:
            raise DelaybenchError(f"Unknown obs '{obs}'. {choices(obs, OBSERVATIONS)}")
        if obs == "pixels" and (unknown := [name for name in cameras if name not in CAMERAS]):
            raise DelaybenchError(f"The rig has no camera '{unknown[0]}'. {choices(unknown[0], CAMERAS)}")
        self.obs, self.drawn_cameras, self.image_size = obs, tuple(cameras), image_size
        self.model = definition.build_model()
        self.world = World(self.model, size, threads)
        self.task = definition.logic(definition.parameters, self.world)
        self.outcome = np.full(size, "", object)  # stays empty until an episode is over
        self._over = np.zeros(size, bool)
        self._follower = Follower(self.model, profile.mechanical, size)
        self._cameras = Cameras(profile, size, self.model.nq)
        self._prompts, self._fixed_prompt = [""] * size, prompt
        self._usual_prompt = definition.file.prompt or definition.file.description
        self._renderer: Renderer | None = None
        self._scene_columns = [f"scene.{i}" for i in range(self.model.nq - RIG_POSITIONS)]

    def reset(self, episodes: Sequence[EpisodeId], rows: np.ndarray | None = None) -> None:
        """Start `episodes` in `rows`, by default the first ones."""
        rows = np.arange(len(episodes)) if rows is None else rows
        for row, episode in zip(rows.tolist(), episodes, strict=True):
            start = self.task.reset(row, episode)
            self.world.reset(row, start.joints, start.poses)
            self._prompts[row] = start.prompt or self._usual_prompt
            if self._fixed_prompt is not None:
                self.task.obey(row, self._fixed_prompt)
        self.outcome[rows], self._over[rows] = "", False
        self._follower.reset(rows, episodes, self.world.joints(rows))
        self._cameras.reset(rows, episodes, self.world.qpos[rows])

    def prompt(self, row: int) -> str:
        return self._prompts[row] if self._fixed_prompt is None else self._fixed_prompt

    def read(self, rows: np.ndarray) -> Reading:
        scene = self.world.qpos[rows, RIG_POSITIONS:].astype(np.float32)
        return Reading(
            time_s=self.world.tick[rows] * DT_S,
            state=self.world.joints(rows),
            capture_s=self._cameras.capture_s(rows),
            ended={row: self.outcome[row] for row in rows[self._over[rows]].tolist()},
            extra=dict(zip(self._scene_columns, scene.T, strict=True)),
        )

    def observe(self, rows: np.ndarray) -> Observation:
        observation: Observation = {"agent_pos": self.world.joints(rows)}
        if self.obs == "state":
            observation["environment_state"] = self._cameras.qpos(rows, STATE_CAMERA)[:, RIG_POSITIONS:].copy()
        elif self.obs == "pixels":
            observation["pixels"] = {name: self._frames(rows, name) for name in self.drawn_cameras}
        return observation

    def send(self, rows: np.ndarray, commands: np.ndarray) -> Sent:
        """Commands past a joint's limit are traced as given and clipped by the follower, as on the real arm."""
        ticks = self.world.tick[rows]
        self.task.drive(rows)
        qpos, diverged = self.world.step(rows, self._follower.controls(rows, ticks, commands))
        self._cameras.advance(rows, ticks + 1, qpos)
        for outcome, reached in {DIVERGED: diverged, **self.task.judge(rows)}.items():
            if np.count_nonzero(reached):
                ending = rows[reached & ~self._over[rows]]
                self.outcome[ending], self._over[ending] = outcome, True
        return Sent(commands=commands)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def _frames(self, rows: np.ndarray, camera: str) -> np.ndarray:
        if self._renderer is None:
            self._renderer = Renderer(self.model, self.image_size)
        return self._renderer.draw(self._cameras.qpos(rows, CAMERAS.index(camera)), camera)
