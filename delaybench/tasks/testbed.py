"""A task on the simulated rig, as something that an experiment runs on."""

from dataclasses import replace
from typing import Any

from delaybench import content
from delaybench.control.policy import PolicySpec, Request, map_arrays
from delaybench.delays.profile import Profile, load_profile
from delaybench.errors import DelaybenchError
from delaybench.provenance import Code, code_behind
from delaybench.rig import TROSSEN
from delaybench.seeding import EpisodeId
from delaybench.sim import opengl
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot


class TaskTestbed:
    embodiment, simulated = TROSSEN, True
    most_rows = 10_000

    def __init__(self, task: str, delays: str | Profile, prompt: str | None) -> None:
        self.definition, self._prompt = load_task(task), prompt
        self.task, self.max_ticks = self.definition.name, self.definition.max_ticks
        self.profile = load_profile(delays, simulated=True)
        self.profile.require_simulable()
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

    def own_observation(self, request: Request, row: int) -> Any:
        return map_arrays(lambda array: array[row], request.observation) | {"prompt": request.prompt[row]}

    def runs_in_threads(self, spec: PolicySpec) -> bool:
        return spec.obs != "pixels" or opengl.backend() in opengl.HEADLESS

    def conditions(self) -> dict[str, Any]:
        return {"task_digest": self.definition.digest()}

    def details(self) -> dict[str, Any]:
        path = self.definition.path
        return {} if content.TASKS.holds(path) else {"task_file": str(path.resolve())}

    def code(self) -> Code:
        return code_behind(TaskTestbed) | self.definition.code()
