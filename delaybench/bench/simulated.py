"""An experiment on a simulated testbed: batches of episodes, with every delay injected."""

from collections.abc import Sequence
from threading import Event
from typing import Any

from delaybench.analysis.trace import Trace
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.experiment import Experiment
from delaybench.bench.plain_policy import PlainPolicy
from delaybench.bench.policies import PolicyFacts, checkpoint_path, load_policy, policy_code
from delaybench.bench.testbeds import SimulatedRobot, SimulatedTestbed, simulated_testbed
from delaybench.bench.watch import WatchedPolicy
from delaybench.control.asking import Asker
from delaybench.control.loop import ControlLoop
from delaybench.control.policy import Policy
from delaybench.delays.replies import SimulatedReplies
from delaybench.methods.loading import load_method
from delaybench.provenance import Code, code_behind
from delaybench.remote.options import RemoteOptions, is_server
from delaybench.seeding import EpisodeId

BATCH = 200  # episodes that run together, and share a trace file
BATCH_TICKS = 100_000  # long episodes come in smaller batches, to bound memory


class SimulatedExperiment(Experiment):
    """`policy` stands in for the one that the evaluation names."""

    testbed: SimulatedTestbed

    def __init__(self, evaluation: Evaluation, policy: Any = None, threads: int = 1) -> None:
        testbed, method, source = simulated_testbed(evaluation), load_method(evaluation.method), evaluation.policy
        self.checkpoint, self._threads = checkpoint_path(source) if policy is None else None, threads
        if policy is None:
            timed, joints = evaluation.measured_latency, testbed.embodiment.joints
            policy = load_policy(
                source, evaluation.remote, timed=timed, joints=joints, plain=True, device=evaluation.device
            )
        self._given, plain = policy, Asker(policy, "", None).spec is None
        self.policy: Policy = PlainPolicy(policy, evaluation, testbed) if plain else policy
        # A plain policy with `reset` remembers its episode, so it meets one at a time.
        self._reset = getattr(policy, "reset", None) if plain else None
        super().__init__(evaluation, testbed, method, PolicyFacts.of(self.policy, self.checkpoint))
        self._corrector = method.parts.corrector(self.policy)
        ours = self.spec.flow is not None
        timeouts = None if ours or is_server(source) else evaluation.remote or RemoteOptions()
        self.watched = WatchedPolicy(self.policy, source, self.embodiment, ours=ours, timeouts=timeouts)

    def batches(self) -> list[range]:
        size = max(min(BATCH, BATCH_TICKS // self.max_ticks), 1)
        episodes = range(self.evaluation.episodes)
        return [episodes[start : start + size] for start in episodes[::size]]

    def robot(self, size: int) -> SimulatedRobot:
        return self.testbed.robot(size, self.spec, self._threads)

    def run(
        self, episodes: Sequence[EpisodeId], robot: SimulatedRobot | None = None, stop: Event | None = None
    ) -> list[Trace]:
        if robot is None and len(episodes) > (rows := 1 if self._reset else self.testbed.most_rows):
            parts = (episodes[start : start + rows] for start in range(0, len(episodes), rows))
            return [trace for part in parts for trace in self.run(part, stop=stop)]
        if self._reset:
            self._reset()
        robot = robot or self.robot(len(episodes))
        robot.reset(episodes)
        replies = SimulatedReplies(
            self.watched,
            episodes,
            self.testbed.profile,
            self.dt_s,
            latency_factor=self.method.recipe.latency_factor,
            measured=self.evaluation.measured_latency,
            arm=self.embodiment.is_arm,
        )
        try:
            traces = ControlLoop(robot, replies, self.setup, episodes, self.max_ticks, self._corrector).run(stop)
        finally:
            robot.close()
        self.watched.require_alive()
        return traces

    def code(self) -> Code:
        return super().code() | code_behind(SimulatedExperiment) | policy_code(self.evaluation.policy, self._given)
