"""Runs episodes of an evaluation in simulation, and says under which conditions."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from threading import Event
from typing import Any

from delaybench import content
from delaybench.analysis.trace import Trace
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import checkpoint_path, load_policy, policy_code
from delaybench.bench.storage import Conditions, Manifest
from delaybench.bench.watch import WatchedPolicy
from delaybench.control.loop import ControlLoop
from delaybench.control.policy import Policy, PolicySpec, spec_of, with_horizon
from delaybench.delays.profile import load_profile
from delaybench.delays.replies import SimulatedReplies
from delaybench.errors import DelaybenchError
from delaybench.files import file_digest
from delaybench.methods.fitting import fit, timing_table
from delaybench.methods.loading import load_method
from delaybench.provenance import code_behind
from delaybench.remote.options import RemoteOptions, is_server
from delaybench.rig import DT_S, IS_ARM, JOINTS
from delaybench.seeding import EpisodeId
from delaybench.sim.robot import SimulatedRobot
from delaybench.tasks.definition import load_task

BATCH = 200  # episodes that run together, and share a trace file
BATCH_TICKS = 100_000  # long episodes come in smaller batches, to bound memory


class Evaluator:
    """An evaluation with all its names resolved and checked. `policy` stands in for the one that it names."""

    def __init__(self, evaluation: Evaluation, policy: Policy | None = None, threads: int = 1) -> None:
        self.evaluation, self._threads = evaluation, threads
        self.task = load_task(evaluation.task)
        self.method = load_method(evaluation.method)
        self.profile = load_profile(evaluation.delays, simulated=True)
        self.checkpoint = None if policy else checkpoint_path(evaluation.policy)
        self.policy = policy or load_policy(evaluation.policy, evaluation.remote, timed=evaluation.measured_latency)
        self.spec = self._fitting(spec_of(self.policy))
        self.setup = fit(self.method, self.profile, self.spec, evaluation.execution_horizon, evaluation.delay_ticks)
        self._corrector = self.method.parts.corrector(self.policy)
        ours = self.spec.flow is not None
        timeouts = None if ours or is_server(evaluation.policy) else evaluation.remote or RemoteOptions()
        self.watched = WatchedPolicy(self.policy, evaluation.policy, ours=ours, timeouts=timeouts)
        if evaluation.prompt is not None:
            self.robot(1).reset(evaluation.episode_ids(0, 1))  # refuses a prompt that the task cannot judge
        limit_s = evaluation.time_limit_s
        self.max_ticks = self.task.max_ticks if limit_s is None else round(limit_s / DT_S)

    def batches(self) -> list[range]:
        size = max(min(BATCH, BATCH_TICKS // self.max_ticks), 1)
        episodes = range(self.evaluation.episodes)
        return [episodes[start : start + size] for start in episodes[::size]]

    def robot(self, size: int) -> SimulatedRobot:
        return SimulatedRobot(
            self.task,
            self.profile,
            size,
            obs=self.spec.obs or "state",
            cameras=self.spec.cameras,
            image_size=self.spec.image_size,
            prompt=self.evaluation.prompt,
            threads=self._threads,
        )

    def run(
        self, episodes: Sequence[EpisodeId], robot: SimulatedRobot | None = None, stop: Event | None = None
    ) -> list[Trace]:
        robot = robot or self.robot(len(episodes))
        robot.reset(episodes)
        replies = SimulatedReplies(
            self.watched,
            episodes,
            self.profile,
            DT_S,
            latency_factor=self.method.recipe.latency_factor,
            measured=self.evaluation.measured_latency,
            arm=IS_ARM,
        )
        try:
            traces = ControlLoop(robot, replies, self.setup, episodes, self.max_ticks, self._corrector).run(stop)
        finally:
            robot.close()
        self.watched.require_alive()
        return traces

    def manifest(self) -> Manifest:
        evaluation = self.evaluation
        conditions = Conditions(
            task=self.task.name,
            task_digest=self.task.digest(),
            method=self.method.name,
            recipe=self.method.recipe.model_dump(mode="json", exclude={"description"}),
            policy_digest=file_digest(self.checkpoint) if self.checkpoint else None,
            delays=Path(evaluation.delays).stem,
            profile=self.profile.as_table(),
            latency="measured" if evaluation.measured_latency else "profile",
            timing=timing_table(self.setup),
            dt_s=DT_S,
            max_ticks=self.max_ticks,
            obs=self.spec.obs or "state",
            prompt=evaluation.prompt,
            episodes=evaluation.episodes,
            seed=evaluation.seed,
            split=evaluation.split,
        )
        details: dict[str, Any] = {}
        if self.checkpoint:
            details["trained"] = getattr(self.policy, "record", None)
        if self._corrector:
            details["corrects"] = True
        if evaluation.remote and is_server(evaluation.policy):
            details["server"] = {
                "identity": getattr(self.policy, "identity", ""),
                **asdict(evaluation.remote),
            }
        if not content.TASKS.holds(self.task.path):
            details["task_file"] = str(self.task.path.resolve())
        code = (
            code_behind(Evaluator, *self.method.classes)
            | self.task.code()
            | policy_code(evaluation.policy, self.policy)
        )
        return Manifest(conditions=conditions, policy=evaluation.policy, details=details, code=code)

    def _fitting(self, spec: PolicySpec) -> PolicySpec:
        evaluation, name = self.evaluation, f"The policy '{self.evaluation.policy}'"
        if spec.joints != JOINTS:
            raise DelaybenchError(f"{name} drives the joints {', '.join(spec.joints)}, which are not the rig's 14.")
        if abs(spec.dt_s - DT_S) > 1e-4:
            raise DelaybenchError(f"{name} is for {1 / spec.dt_s:g} Hz; the simulated rig runs at {1 / DT_S:g} Hz.")
        if spec.task not in (None, self.task.name):
            raise DelaybenchError(
                f"{name} reads the objects of {spec.task}. Give --task {spec.task}, or another policy. "
                "With `run`, {task} in --policy stands for each task."
            )
        if spec.obs and evaluation.obs not in (None, spec.obs):
            raise DelaybenchError(
                f"{name} takes {spec.obs} observations, not {evaluation.obs}. "
                "Leave --obs out; with `run`, choose a suite that observes the same."
            )
        return with_horizon(replace(spec, obs=spec.obs or evaluation.obs), evaluation.horizon, evaluation.policy)
