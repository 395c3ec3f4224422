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
from delaybench.control.policy import Observation, PolicySpec, Request, as_chunks, map_arrays, predict_each, spec_of
from delaybench.errors import DelaybenchError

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

    def call(number: int) -> np.ndarray | str:
        request = Request(
            observation=observation,
            step=np.array([number * spec.horizon]),
            prompt=np.array([prompt], object),
            prefix=np.repeat(observation["agent_pos"][:, None].astype(float), spec.horizon, axis=1),
            prefix_length=np.zeros(1, int),
            seed=np.array([number], np.uint64),
        )
        return predict_each(policy, request)[0]

    # A client may have made the first call while it connected.
    return Timing(spec, _time(call, calls, getattr(policy, "first_call_ms", None))[0])


def time_on_sample(policy: Any, sample: Any, calls: int, horizon: int | None) -> Timing:
    """A function or an object with `infer` gets `sample` as it is. One with `predict` gets it as a batch of one."""
    if hasattr(policy, "predict"):
        if not isinstance(sample, Mapping) or not {"agent_pos", "state"} & set(sample):
            raise DelaybenchError("The sample observation needs the joints' positions, as 'agent_pos' or 'state'.")
        seen = {"agent_pos" if key == "state" else key: value for key, value in sample.items() if key != "prompt"}
        seen = map_arrays(lambda value: np.asarray(value)[None], seen)
        spec = spec_for(policy, {f"joint_{i}": 0 for i in range(seen["agent_pos"].size)}, horizon)
        return time_policy(policy, spec, seen, calls, str(sample.get("prompt", "hold still")))

    def call(_: int) -> np.ndarray | str:
        try:
            reply = getattr(policy, "infer", policy)(dict(sample) if isinstance(sample, dict) else sample)
            chunk = as_chunks(reply["actions"] if isinstance(reply, Mapping) else reply)
        except Exception as error:
            return f"the policy raised {type(error).__name__}: {error}"
        is_chunk = chunk.ndim >= 2 and 0 < chunk.size == chunk.shape[-2] * chunk.shape[-1]
        return chunk if is_chunk else f"the policy returned shape {chunk.shape}, not (chunk length, joints)"

    latency, chunk = _time(call, calls)
    return Timing(PolicySpec(horizon=chunk.shape[-2]), latency)


def _time(
    call: Callable[[int], np.ndarray | str], calls: int, first_ms: float | None = None
) -> tuple[Latency, np.ndarray]:
    """Single calls, one after another, as a control loop makes them; and the last one's chunk."""
    times_ms = [] if first_ms is None else [first_ms]
    logger.info("Timing %d calls to the policy.", calls)
    deadline_s = np.inf
    for number in range(len(times_ms), calls + 1):
        start_s = time.perf_counter()
        chunk = call(number)
        end_s = time.perf_counter()
        if isinstance(chunk, str):
            raise DelaybenchError(
                f"Call {number + 1} of the timing failed: {chunk}. If it needs other input or returns another "
                "length, pass --observation with a sample, or --obs, --task or --horizon."
            )
        times_ms.append(1000 * (end_s - start_s))
        deadline_s = min(deadline_s, end_s + MAX_TIMING_S)
        if end_s > deadline_s and number >= MIN_CALLS:
            break
    return separate_cold_calls([np.array(times_ms)], first_is_cold=True), np.asarray(chunk)
