"""Requests as openpi observations and back, with the extension that carries what openpi has no field for.

An observation is `state`, `images` (channel-first) and `prompt`. The extension adds one map, which holds
`environment_state` and every other field and hint of `Request` under its own name. See docs/reference/formats.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from delaybench.control.policy import PolicySpec, Request, map_arrays
from delaybench.errors import DelaybenchError
from delaybench.remote.images import fit

EXTENSION = "delaybench"  # its key, in the metadata and in each observation
VERSION = 1
ANY_CAMERAS = "any_cameras"  # announced, in place of `cameras`, by a policy that reads all that the robot has
BATCH = "batch"  # the only key of a message that holds a list of observations

_EXTRA_FIELDS = ("step", "prefix", "prefix_length", "seed")
_HINTS = ("planned_length", "lead", "conditioning", "sampler", "history")


def announce(spec: PolicySpec, *, batches: bool, identity: str) -> dict[str, Any]:
    """A server's first frame."""
    declared = {key: value for key, value in asdict(spec).items() if value or key not in ("dt_s", "joints")}
    if spec.cameras is None:
        del declared["cameras"]
        declared[ANY_CAMERAS] = True
    return {EXTENSION: {"version": VERSION, "batches": batches, "identity": identity, **declared}}


def to_observation(request: Request, row: int, *, extended: bool) -> dict[str, Any]:
    """One row as a message. Images are taken as they are."""
    seen = request.observation
    message = {
        "state": seen["agent_pos"][row] if extended else seen["agent_pos"][row].astype(np.float32),
        "images": {name: images[row].transpose(2, 0, 1) for name, images in seen.get("pixels", {}).items()},
    }
    if prompt := str(request.prompt[row]):  # openpi uses its default prompt only where the key is absent
        message["prompt"] = prompt
    if extended:
        extra = {name: getattr(request, name) for name in _EXTRA_FIELDS} | dict(request.hints)
        extra["environment_state"] = seen.get("environment_state")
        message[EXTENSION] = {
            name: map_arrays(lambda array: array[row], value) for name, value in extra.items() if value is not None
        }
    return message


def to_request(messages: Sequence[Any], spec: PolicySpec, seed: int = 0) -> Request:
    """Checked observations as one batch. `seed` serves those from a client that sends none."""
    rows = [_read(message, spec, seed) for message in messages]
    batch = map_arrays(lambda *values: np.stack(values), *rows)
    return Request(**{**batch, "prompt": batch["prompt"].astype(object)})


def blank_request(spec: PolicySpec, joints: int, prompt: str, extra: dict[str, Any]) -> Request:
    """For a first call: all joints at zero, and black images. `extra` holds the extension's keys."""
    black = np.zeros((3, *spec.image_size), np.uint8)
    images = dict.fromkeys((spec.cameras or ()) if spec.obs == "pixels" else (), black)
    return to_request([{"state": np.zeros(joints), "images": images, "prompt": prompt, EXTENSION: extra}], spec)


def _read(message: Any, spec: PolicySpec, seed: int) -> dict[str, Any]:
    if not isinstance(message, Mapping) or "state" not in message:
        raise DelaybenchError("An observation must be a map with the key 'state'.")
    joints = len(spec.joints) or np.size(message["state"])
    state = _numbers(message["state"], "state", (joints,))
    if spec.history and EXTENSION not in message:
        raise DelaybenchError(
            f"This policy also reads the {spec.history} observation(s) before: send '{EXTENSION}': 'history'."
        )
    extra = message.get(EXTENSION, {})
    observation: dict[str, Any] = {"agent_pos": state}
    if "environment_state" in extra:
        observation["environment_state"] = _numbers(extra["environment_state"], "environment_state")
    elif spec.obs == "state":
        raise DelaybenchError(f"This policy reads object poses: send '{EXTENSION}': 'environment_state'.")
    images = message.get("images", {})
    if spec.obs == "pixels":
        cameras = list(images) if spec.cameras is None else spec.cameras
        if spec.cameras is None and not cameras:
            raise DelaybenchError("'images' is empty, and this policy needs them.")
        if missing := [name for name in cameras if name not in images]:
            raise DelaybenchError(f"'images' lacks {', '.join(missing)}, which this policy needs.")
        observation["pixels"] = {name: fit(_image(images[name], name), spec.image_size, "stretch") for name in cameras}
    elif images and spec.obs is None:
        observation["pixels"] = {name: _image(image, name) for name, image in images.items()}

    row = {name: extra[name] for name in _EXTRA_FIELDS if name in extra}
    row["hints"] = {name: extra[name] for name in _HINTS if name in extra}
    pose = np.tile(state.astype(float), (spec.horizon, 1))
    row["prefix"] = _numbers(row.get("prefix", pose), "prefix", (spec.horizon, joints))
    row["prefix_length"] = length = int(row.get("prefix_length", 0))
    if not 0 <= length <= spec.horizon:
        raise DelaybenchError(f"'prefix_length' is {length}; give 0 to {spec.horizon}.")
    if length and not (spec.takes_prefix and "prefix" in extra):
        raise DelaybenchError("'prefix_length' above 0 needs a 'prefix', and a policy that takes one.")
    row["step"], row["seed"] = int(row.get("step", 0)), np.uint64(row.get("seed", seed))
    return {"observation": observation, "prompt": np.array(message.get("prompt", ""), str), **row}


def _numbers(value: Any, key: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise DelaybenchError(f"'{key}' must hold finite numbers.")
    if shape and array.shape != shape:
        raise DelaybenchError(f"'{key}' has shape {array.shape}, not {shape}.")
    return array if array.dtype.kind == "f" else array.astype(float)


def _image(value: Any, name: str) -> np.ndarray:
    image = np.asarray(value)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[0] != 3 or not image.size:
        raise DelaybenchError(
            f"The image '{name}' is {image.dtype} of shape {image.shape}; send (3, height, width) uint8."
        )
    return np.ascontiguousarray(image.transpose(1, 2, 0))
