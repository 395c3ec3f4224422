"""A task on the simulated rig, as something that an experiment runs on."""

from dataclasses import replace
from typing import Any

from delaybench import content
from delaybench.control.policy import Policy, PolicySpec, Request
from delaybench.delays.profile import Profile
from delaybench.errors import DelaybenchError
from delaybench.experiment.requests import row_of
from delaybench.provenance import Code
from delaybench.rig import TROSSEN
from delaybench.seeding import EpisodeId
from delaybench.sim import opengl
from delaybench.tasks.definition import TaskDefinition
from delaybench.tasks.robot import SimulatedRobot


class TaskTestbed:
    embodiment, simulated = TROSSEN, True
    most_rows = 10_000

    def __init__(self, definition: TaskDefinition, profile: Profile, prompt: str | None) -> None:
        profile.require_simulable()
        self.definition = definition
        self.profile = profile
        self.task = definition.name
        self.max_ticks = definition.max_ticks
        self._prompt = prompt
        if prompt is not None:  # refuses one that the task cannot judge
            self.robot(1, PolicySpec(obs="state"), 1).reset([EpisodeId(0, 0)])

    def suited(self, spec: PolicySpec, source: str) -> PolicySpec:
        if spec.task not in (None, self.task):
            raise DelaybenchError(
                f"The policy '{source}' reads the objects of {spec.task}. Give --task {spec.task}, or another policy. "
                "With `run`, {task} in --policy stands for each task."
            )
        return replace(spec, obs=spec.obs or "state")

    def robot(self, size: int, spec: PolicySpec, threads: int) -> SimulatedRobot:
        return SimulatedRobot(
            self.definition,
            self.profile,
            size,
            obs=spec.obs or "state",
            cameras=TROSSEN.cameras if spec.cameras is None else spec.cameras,
            image_size=spec.image_size,
            prompt=self._prompt,
            threads=threads,
        )

    def converted(self, policy: Policy) -> Policy:
        return policy

    def own_observation(self, request: Request, row: int) -> Any:
        return row_of(request.observation, row) | {"prompt": request.prompt[row]}

    def runs_in_threads(self, spec: PolicySpec) -> bool:
        return spec.obs != "pixels" or opengl.backend() in opengl.HEADLESS

    def conditions(self) -> dict[str, Any]:
        return {"task_digest": self.definition.digest()}

    def details(self) -> dict[str, Any]:
        path = self.definition.path
        return {} if content.TASKS.holds(path) else {"task_file": str(path.resolve())}

    def code(self) -> Code:
        return self.definition.code()
