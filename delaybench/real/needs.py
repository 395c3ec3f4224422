"""Refuses a policy that needs what the rig lacks, before anything moves."""

import math
import re

import numpy as np

from delaybench.analysis.logs.lerobot import rig_joint
from delaybench.control.policy import PolicySpec, Request
from delaybench.errors import DelaybenchError
from delaybench.real.inference import PolicyProcess
from delaybench.real.rigfile import RigFile
from delaybench.real.robot import observe
from delaybench.real.station import Station
from delaybench.rig import DT_S, JOINTS, RATE_HZ, other_units

_NO_STATE = "object poses (`environment_state`), which only the simulator has"


def cameras_for(spec: PolicySpec, obs: str | None, rig: RigFile, source: str) -> tuple[str, ...]:
    """The cameras that the policy is to see. `obs` is what the user asked for, if anything."""

    def refuse(reason: str) -> DelaybenchError:
        return DelaybenchError(f"The policy '{source}' cannot run on this rig: {reason} Nothing has moved.")

    wanted = spec.obs or obs
    if wanted == "state":
        raise refuse(f"it needs {_NO_STATE}. Use a policy that reads images or joints alone.")
    if tuple(map(rig_joint, spec.joints)) != JOINTS:
        raise refuse(f"it commands {', '.join(spec.joints)}; the rig has {', '.join(JOINTS)}, in that order.")
    if not math.isclose(spec.dt_s, DT_S, rel_tol=0.02):
        raise refuse(f"it is made for {1 / spec.dt_s:.4g} Hz, and the rig runs at {RATE_HZ} Hz.")
    if wanted == "joints":
        return ()
    needed = spec.cameras if spec.obs == "pixels" else tuple(rig.cameras)
    if missing := [name for name in needed if name not in rig.cameras]:
        has = ", ".join(rig.cameras) or "none"
        raise refuse(f"it needs the cameras {', '.join(missing)}, and the rig file has {has}. Add them.")
    if wanted == "pixels" and not needed:
        raise refuse("it needs images, and the rig file has no cameras. Add them.")
    return needed


def require_understood(spec: PolicySpec, prompt: str, source: str) -> None:
    if spec.words and not set(spec.words) & set(re.findall(r"\w+", prompt.lower())):
        raise DelaybenchError(
            f"The policy '{source}' was trained on several prompts, and '{prompt}' has none of the words that tell "
            f"them apart ({', '.join(spec.words[:12])}). Give --prompt. Nothing has moved."
        )


def probe(policy: PolicyProcess, station: Station, cameras: tuple[str, ...], prompt: str) -> None:
    """Ask for one chunk from a real observation, and discard it. This finds needs that no spec declares."""
    station.hold()
    request = Request(
        observation=observe(station, cameras),
        step=np.zeros(1, int),
        prompt=np.array([prompt], object),
        prefix=np.tile(station.state, (1, policy.spec.horizon, 1)),
        prefix_length=np.zeros(1, int),
        seed=np.zeros(1, np.uint64),
    )
    policy.ask(request, station.rig.timeouts.first_reply_s)
    answer, _ = policy.wait(station.hold)
    if isinstance(answer, str):
        need = f" It needs {_NO_STATE}." if "environment_state" in answer else ""
        raise DelaybenchError(
            f"The policy '{policy.source}' cannot run on this rig: given `agent_pos` and the cameras "
            f"[{', '.join(cameras)}], {answer}.{need} Nothing has moved."
        )
    if problem := other_units(answer):
        raise DelaybenchError(f"The policy '{policy.source}' {problem} Nothing has moved.")
