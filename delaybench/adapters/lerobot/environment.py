"""Our tasks as `--env.type=delaybench`, for `lerobot-eval` and `--robot.type=sim`."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium
from lerobot.envs.configs import EnvConfig

from delaybench.errors import DelaybenchError, choices
from delaybench.learning.datasets.joints import plugin_names
from delaybench.rig import CAMERAS, JOINTS, RATE_HZ


@EnvConfig.register_subclass("delaybench")
@dataclass
class DelaybenchEnvConfig(EnvConfig):
    """A delaybench task, with the arms' lag and the cameras' delay. The keys are those of its Gymnasium environment."""

    task: str | None = "Handover"
    fps: int = RATE_HZ
    obs: str = "pixels"
    delays: str = "trossen"
    cameras: list[str] = field(default_factory=lambda: list(CAMERAS))
    image_size: tuple[int, int] = (96, 96)
    split: str = "test"
    # In steps; by default, the task's own time limit.
    episode_length: int | None = None

    @property
    def gym_id(self) -> str:
        tasks = {spec.name: spec.id for spec in gymnasium.registry.values() if spec.namespace == "delaybench"}
        if self.task not in tasks:
            raise DelaybenchError(f"--env.task: there is no task '{self.task}'. {choices(str(self.task), tasks)}")
        return tasks[self.task]

    @property
    def gym_kwargs(self) -> dict[str, Any]:
        keys = {key: getattr(self, key) for key in ("obs", "delays", "cameras", "image_size", "split")}
        return keys | {"max_episode_steps": self.episode_length}

    def sim_settings(self) -> dict[str, Any]:
        if self.fps != RATE_HZ:
            raise DelaybenchError(f"--env.fps: the tasks run at {RATE_HZ} Hz. Leave it out.")
        names = dict.fromkeys(("state_names", "action_names"), plugin_names(JOINTS))
        control = {"control_mode": "position", "semantics": "delaybench-position-v1"}
        return super().sim_settings() | names | control | {"robot_type": "delaybench_simulated_rig"}
