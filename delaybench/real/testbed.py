"""The real rig with a task's label, as something that an experiment runs on."""

import tomllib
from dataclasses import replace
from typing import Any

from delaybench import content
from delaybench.control.policy import PolicySpec
from delaybench.delays.profile import Profile
from delaybench.real.needs import require_understood, suited
from delaybench.real.rigfile import RigFile
from delaybench.remote.options import is_server
from delaybench.rig import DT_S, TROSSEN

DEFAULT_TIME_LIMIT_S = 30.0


class RigTestbed:
    simulated = False

    def __init__(self, rig: RigFile, task: str, profile: Profile, prompt: str | None, source: str) -> None:
        """`source` names the policy."""
        self._rig = rig
        self.profile = profile
        self.embodiment = replace(TROSSEN, cameras=tuple(rig.cameras))
        self.task, built_in = _task_named(task)
        # Any prompt would replace a server's trained default, so it gets only one that the user gave.
        self.prompt = prompt or ("" if is_server(source) else built_in.get("prompt", self.task))
        self.max_ticks = round(built_in.get("time_limit_s", DEFAULT_TIME_LIMIT_S) / DT_S)

    def suited(self, spec: PolicySpec, source: str) -> PolicySpec:
        require_understood(spec, self.prompt, source)
        return suited(spec, self._rig, source)

    def conditions(self) -> dict[str, Any]:
        return {"robot": "real", "latency": "measured", "prompt": self.prompt or None}

    def details(self) -> dict[str, Any]:
        rig = self._rig
        setup = {
            "simulated_controllers": rig.simulated,
            **rig.motion.model_dump(exclude={"park", "move_speed_rad_s"}),
            **{key: rig.both(key).tolist() for key in ("staging_pose", "low", "high")},
        }
        return {"setup": setup}


def _task_named(label: str) -> tuple[str, dict[str, Any]]:
    """Any label will do. A built-in task's lends its spelling, prompt and time limit."""
    if label.lower() not in map(str.lower, content.TASKS.names()):
        return label, {}
    path = content.TASKS.find(label)
    return path.stem, tomllib.loads(path.read_text(encoding="utf-8"))
