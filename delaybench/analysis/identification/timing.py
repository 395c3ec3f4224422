"""Times a policy, on an observation of the robot that it is for."""

import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from delaybench.analysis.identification.latency import MIN_CALLS, Latency, separate_cold_calls
from delaybench.analysis.logs.log import Log
from delaybench.control.adapter import PolicyAdapter
from delaybench.control.policy import ChunkRequest, Observation, PolicySpec, map_arrays, spec_of
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.experiment.requests import predict_one, row_of

MAX_TIMING_S = 60.0  # a slow policy is called fewer times

Pose = dict[str, float]  # by channel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    spec: PolicySpec
    latency: Latency


def first_pose(log: Log | None, joints: Sequence[str] = ()) -> Pose:
    """Where each commanded channel of the log starts; with no such channel, `joints` at zero."""
    pose = {}
    for name, commands in log.group("action").items() if log else ():
        if log and log.roles[name] != "counter":
            values = log.columns.get(f"state.{name}", commands)
            pose[name] = float(values[np.argmax(~np.isnan(values))])
    return pose or dict.fromkeys(joints, 0.0)


def read_sample(path: Path) -> dict[str, Any]:
    """One observation, from a .json file or an .npz file of plain arrays."""
    try:
        if path.suffix.lower() == ".json":
            sample = map_arrays(np.array, dict(json.loads(path.read_bytes())))
        else:
            with np.load(path, allow_pickle=False) as file:
                sample = dict(file)
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise DelaybenchError(
            f"{path}: not readable as an observation ({error}). Save one with np.savez(path, **observation), with "
            "no nested dictionaries, or as a JSON object."
        ) from None
    nested: dict[str, Any] = {}
    for key, value in map_arrays(lambda value: value if value.ndim else value.item(), sample).items():
        group, dot, camera = key.partition(".")
        if dot and group in ("images", "pixels"):
            nested.setdefault(group, {})[camera] = value
        else:
            nested[key] = value
    return nested


def spec_for(policy: Any, pose: Pose, horizon: int | None, obs: str | None = None) -> PolicySpec:
    """What the policy declares, or else what the log and the options say."""
    spec = spec_of(policy)
    if spec is not getattr(policy, "spec", None):
        spec = replace(spec, horizon=horizon or spec.horizon)
    return replace(spec, obs=obs or spec.obs, joints=spec.joints or tuple(pose))


def blank_observation(spec: PolicySpec, pose: Pose | None = None) -> Observation:
    """The pose, and images of noise at the policy's size, which cost what real ones do."""
    fits = pose and len(pose) == len(spec.joints)
    observation: Observation = {
        "agent_pos": np.array([list(pose.values()) if pose and fits else [0.0] * len(spec.joints)])
    }
    if spec.obs in ("pixels", None):
        rng = np.random.default_rng(0)
        shape = (1, *spec.image_size, 3)
        observation["pixels"] = {name: rng.integers(0, 256, shape, np.uint8) for name in spec.cameras or ()}
    return observation


def time_policy(
    policy: Any, spec: PolicySpec, observation: Observation, calls: int, prompt: str = "hold still"
) -> Timing:
    """A policy with `predict`, on a batch of one observation."""

    seen = row_of(observation, 0) | {"prompt": prompt}

    def call(number: int) -> np.ndarray:
        return predict_one(policy, ChunkRequest().for_predict(seen, spec.horizon, number * spec.horizon, number))

    # A client may have made the first call while it connected.
    return Timing(spec, _time(call, calls, getattr(policy, "first_call_ms", None))[0])


def time_on_sample(policy: Any, sample: Any, calls: int, horizon: int | None) -> Timing:
    """A plain policy gets `sample` as it is. One with `predict` gets it as a batch of one."""
    adapter = PolicyAdapter(policy, batched=True)
    if adapter.spec:
        if not isinstance(sample, Mapping) or not {"agent_pos", "state"} & set(sample):
            raise DelaybenchError("The sample observation needs the joints' positions, as 'agent_pos' or 'state'.")
        seen = {"agent_pos" if key == "state" else key: value for key, value in sample.items() if key != "prompt"}
        seen = map_arrays(lambda value: np.asarray(value)[None], seen)
        spec = spec_for(policy, {f"joint_{i}": 0 for i in range(seen["agent_pos"].size)}, horizon)
        return time_policy(policy, spec, seen, calls, str(sample.get("prompt", "hold still")))

    latency, chunk = _time(lambda _: adapter.call(dict(sample) if isinstance(sample, dict) else sample), calls)
    return Timing(PolicySpec(horizon=chunk.shape[-2]), latency)


def _time(call: Callable[[int], np.ndarray], calls: int, first_ms: float | None = None) -> tuple[Latency, np.ndarray]:
    """Single calls, one after another, as a control loop makes them; and the last one's chunk."""
    times_ms = [] if first_ms is None else [first_ms]
    logger.info("Timing %d calls to the policy.", calls)
    deadline_s = np.inf
    for number in range(len(times_ms), calls + 1):
        start_s = time.perf_counter()
        try:
            chunk = call(number)
        except PolicyError as fault:
            raise DelaybenchError(
                f"Call {number + 1} of the timing failed: {fault}. If it needs other input or returns another "
                "length, pass --observation with a sample, or --obs, --task or --horizon."
            ) from None
        end_s = time.perf_counter()
        times_ms.append(1000 * (end_s - start_s))
        deadline_s = min(deadline_s, end_s + MAX_TIMING_S)
        if end_s > deadline_s and number >= MIN_CALLS:
            break
    return separate_cold_calls([np.array(times_ms)], first_is_cold=True), chunk
