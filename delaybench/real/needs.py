"""Refuses a policy that needs what the rig lacks, before anything moves."""

import re
from dataclasses import replace
from functools import partial

from delaybench.analysis.logs.lerobot import rig_joint
from delaybench.control.policy import ChunkRequest, PolicySpec
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.experiment.embodiment import UnitsError
from delaybench.experiment.requests import row_of
from delaybench.real.inference import PolicyLine
from delaybench.real.rigfile import RigFile
from delaybench.real.robot import observe
from delaybench.real.station import Station
from delaybench.rig import TROSSEN

_NO_STATE = "object poses (`environment_state`), which only the simulator has"


def suited(spec: PolicySpec, rig: RigFile, source: str) -> PolicySpec:
    """`spec` with the cameras that the policy is to see, and with its joints under the rig's names."""

    def refuse(reason: str) -> DelaybenchError:
        return DelaybenchError(f"The policy '{source}' cannot run on this rig: {reason}")

    if spec.obs == "state":
        raise refuse(f"it needs {_NO_STATE}. Use a policy that reads images or joints alone.")
    declared = spec.cameras if spec.obs == "pixels" else () if spec.obs == "joints" else None
    needed = tuple(rig.cameras) if declared is None else declared
    if missing := [name for name in needed if name not in rig.cameras]:
        has = ", ".join(rig.cameras) or "none"
        raise refuse(f"it needs the cameras {', '.join(missing)}, and the rig file has {has}. Add them.")
    if spec.obs == "pixels" and not needed:
        raise refuse("it needs images, and the rig file has no cameras. Add them.")
    return replace(
        spec, joints=tuple(map(rig_joint, spec.joints)), obs="pixels" if needed else "joints", cameras=needed
    )


def require_understood(spec: PolicySpec, prompt: str, source: str) -> None:
    if spec.words and not set(spec.words) & set(re.findall(r"\w+", prompt.lower())):
        raise DelaybenchError(
            f"The policy '{source}' was trained on several prompts, and '{prompt}' has none of the words that tell "
            f"them apart ({', '.join(spec.words[:12])}). Give --prompt."
        )


def probe(policy: PolicyLine, spec: PolicySpec, station: Station, prompt: str) -> None:
    """Ask for one chunk from a real observation, and discard it. This finds needs that no spec declares."""
    station.hold()
    cameras = spec.cameras or ()
    request = ChunkRequest().for_predict(row_of(observe(station, cameras), 0) | {"prompt": prompt}, spec.horizon)
    ask = partial(policy.predict, request, spec.image_size, station.rig.timeouts.first_reply_s)
    refusal = f"The policy '{policy.source}' cannot run on this rig"
    try:
        TROSSEN.check_units(policy.wait(ask, station.hold))
    except UnitsError as error:
        raise DelaybenchError(f"{refusal}: {error} Nothing has moved.") from None
    except PolicyError as fault:
        need = f" It needs {_NO_STATE}." if "environment_state" in str(fault) else ""
        raise DelaybenchError(
            f"{refusal}: given `agent_pos` and the cameras [{', '.join(cameras)}], {fault}.{need} Nothing has moved."
        ) from None
