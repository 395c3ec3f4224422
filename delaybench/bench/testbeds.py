"""What an experiment runs on: a robot with a task."""

from collections.abc import Sequence
from typing import Any, Protocol

from delaybench import rig
from delaybench.control.policy import Policy, PolicySpec, Request
from delaybench.delays.profile import Profile
from delaybench.experiment.embodiment import Embodiment
from delaybench.experiment.robot import Robot
from delaybench.provenance import Code
from delaybench.seeding import EpisodeId

TROSSEN = rig.TROSSEN  # the robot of the built-in tasks, and so of suites, demonstrations and the leaderboard


class Testbed(Protocol):
    embodiment: Embodiment
    task: str  # as results name it
    max_ticks: int  # of an episode, unless the evaluation has a time limit of its own
    profile: Profile  # the delays that are injected, or on real arms expected
    simulated: bool

    def suited(self, spec: PolicySpec, source: str) -> PolicySpec:
        """`spec` with `obs` settled. Refuses a policy that needs what this lacks; rate and joints are checked later."""

    def conditions(self) -> dict[str, Any]:
        """Fields of `storage.Conditions` that only the testbed knows."""

    def details(self) -> dict[str, Any]:
        """For the manifest. A run goes on only if the table under "setup" is the same."""


class SimulatedRobot(Robot, Protocol):
    def reset(self, episodes: Sequence[EpisodeId]) -> Any: ...

    def close(self) -> None: ...


class SimulatedTestbed(Testbed, Protocol):
    most_rows: int  # of one robot

    def robot(self, size: int, spec: PolicySpec, threads: int) -> SimulatedRobot:
        """With `size` rows, each showing what `spec` reads, under the profile's lag and camera age."""

    def converted(self, policy: Policy) -> Policy:
        """One that gives the positions which its robots take."""

    def own_observation(self, request: Request, row: int) -> Any:
        """What a policy that is a plain function gets."""

    def runs_in_threads(self, spec: PolicySpec) -> bool:
        """Whether several of its robots may run at once, off the main thread."""

    def code(self) -> Code:
        """Its own code, after a change to which a stored run is not continued."""
