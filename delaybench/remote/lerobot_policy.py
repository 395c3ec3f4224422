"""A LeRobot checkpoint as a policy, for the bridge and for `--policy FOLDER`. It imports LeRobot on first use."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from delaybench.control.names import is_gripper
from delaybench.control.policy import Observation, PolicySpec, Request
from delaybench.errors import DelaybenchError, choices
from delaybench.experiment.requests import padded_groups, row_of
from delaybench.remote.images import capture_size, fit
from delaybench.remote.lerobot_chunks import Chunks, Frame, require_fitting_lerobot
from delaybench.remote.messages import blank_request

STATE, SCENE = "observation.state", "observation.environment_state"
UNUSED = "none"
BASE_MODEL_SIDES = (224, 256, 512)  # of the square frames that the configs of pi0, SmolVLA and their kin declare


class LeRobotPolicy:
    """Nothing is kept from one request to the next: the client sends the history, if the policy reads one."""

    def __init__(
        self,
        checkpoint: str,
        *,
        cameras: Mapping[str, str] | None = None,
        image_size: tuple[int, int] | None = None,
        device: str | None = None,
        fps: float | None = None,
        group: int = 1,
    ) -> None:
        """`cameras` maps the checkpoint's camera names to the robot's, where they differ.

        A policy that can be seeded row by row, and reads no images, computes exactly `group` rows at a time. The last
        group is padded, because a matrix product's rounding depends on its shape.
        """
        policy, preprocessor, postprocessor = _load(checkpoint, device)
        self._chunks, config = Chunks(policy, preprocessor, postprocessor), policy.config
        statistics: Any = next((step.stats for step in preprocessor.steps if getattr(step, "stats", None)), {})
        self._width = _joint_count(checkpoint, config, statistics)

        # The preprocessor may rename the dataset's cameras, and then expects the dataset's names.
        renames = [getattr(step, "rename_map", None) or {} for step in preprocessor.steps]
        recorded = {new: old for rename in renames for old, new in rename.items()}
        self._sizes = {
            recorded.get(key, key): image_size or frame_size(config, (feature.shape[1], feature.shape[2]))
            for key, feature in config.image_features.items()
            if "empty_camera" not in key
        }
        self._cameras = match_cameras(list(self._sizes), cameras or {})
        self._scene = config.env_state_feature
        if self._scene and self._cameras:
            raise DelaybenchError(f"{checkpoint}: reads both images and object poses; a robot offers one of them.")
        self._group = group if self._chunks.draws_batches and not self._cameras else 1
        self.spec = PolicySpec(
            horizon=self._chunks.horizon,
            history=self._chunks.history,
            dt_s=fps and 1 / fps,
            joints=joint_names(getattr(config, "action_feature_names", None) or ()),
            obs="pixels" if self._cameras else "state" if self._scene else "joints",
            cameras=tuple(dict.fromkeys(self._cameras.values())),
            image_size=max((self._sizes[key] for key in self._cameras), key=math.prod, default=PolicySpec.image_size),
            takes_prefix=False,
        )

    def predict(self, request: Request) -> np.ndarray:
        if (width := request.observation["agent_pos"].shape[1]) != self._width:
            raise DelaybenchError(f"The checkpoint is for {self._width} joints, and this robot has {width}.")
        if self._scene and (seen := request.observation["environment_state"].shape[1]) != self._scene.shape[0]:
            raise DelaybenchError(
                f"The checkpoint reads {self._scene.shape[0]} values as its environment_state, and this task has "
                f"{seen}. Give the task that it was trained on."
            )
        size = len(request)
        groups = padded_groups(size, self._group)
        return np.concatenate([self._predict_group(request, rows) for rows in groups])[:size]

    def warm_up(self) -> None:
        extra = {"environment_state": np.zeros(self._scene.shape)} if self._scene else {}
        self.predict(blank_request(self.spec, self._width, "wait", extra))

    def _predict_group(self, request: Request, rows: np.ndarray) -> np.ndarray:
        self._chunks.reset()
        frames = [self._frames(request, row) for row in rows]
        return self._chunks.predict_seeded(frames, request.prompt[rows].tolist(), request.seed[rows].tolist())

    def _frames(self, request: Request, row: int) -> list[Frame]:
        frames = [self._frame(row_of(request.observation, row))]
        if "history" in request.hints:
            history = row_of(request.hints["history"], row)
            try:
                frames[:0] = [self._frame(row_of(history, tick)) for tick in range(len(history["agent_pos"]))]
            except (KeyError, IndexError) as error:
                raise DelaybenchError(f"'history' lacks {error}. Give each array that the policy reads.") from None
        return frames

    def _frame(self, seen: Observation) -> Frame:
        frame = {STATE: seen["agent_pos"].astype(np.float32)}
        if self._scene:
            frame[SCENE] = seen["environment_state"].astype(np.float32)
        for key, camera in self._cameras.items():
            frame[key] = fit(seen["pixels"][camera], self._sizes[key], "stretch").copy()
        return frame


def frame_size(config: Any, declared: tuple[int, int]) -> tuple[int, int]:
    """The (height, width) at which to hand the policy a camera's frame.

    Fine-tuning keeps a base model's square image features, whatever the dataset's cameras. A model that pads frames
    itself saw them in the camera's proportions, so it gets them so, at its own resolution, and pads as it always has.
    """
    padded_to = getattr(config, "image_resolution", None) or getattr(config, "resize_imgs_with_padding", None)
    if padded_to and declared[0] == declared[1] and declared[0] in BASE_MODEL_SIDES:
        return capture_size((max(padded_to), max(padded_to)), "pad")
    return declared


def match_cameras(keys: list[str], given: Mapping[str, str]) -> dict[str, str]:
    """The robot's camera for each of a checkpoint's image features; those mapped to 'none' are left out."""
    names = {_camera_name(key): key for key in keys}
    given = {_camera_name(name): camera for name, camera in given.items()}
    if unknown := [name for name in given if name not in names]:
        raise DelaybenchError(f"--camera: the checkpoint has no '{unknown[0]}'. {choices(unknown[0], names)}")
    return {key: camera for name, key in names.items() if (camera := given.get(name, name)) != UNUSED}


def joint_names(recorded: Sequence[str]) -> tuple[str, ...]:
    """A dataset's action names as robots give them here. Trossen's recorders have other words for a gripper."""
    names = [re.sub(r"left_carriage_joint$", "gripper", name.removesuffix(".pos")) for name in recorded]
    if len(names) == 14 and not any(map(is_gripper, names)):
        names = [re.sub(r"^(left|right)_joint_6$", r"\1_gripper", name) for name in names]
    return tuple(names)


def _camera_name(key: str) -> str:
    return key.removeprefix("observation.").removeprefix("images.")


def _load(checkpoint: str, device: str | None) -> tuple[Any, Any, Any]:
    require_fitting_lerobot()
    from lerobot.configs.policies import PreTrainedConfig
    from lerobot.policies.factory import get_policy_class, make_pre_post_processors
    from lerobot.utils.import_utils import register_third_party_plugins

    register_third_party_plugins()
    try:
        config = PreTrainedConfig.from_pretrained(checkpoint)
        config.device = device or config.device
        if hasattr(config, "pretrained_backbone_weights"):  # the checkpoint holds them already
            config.pretrained_backbone_weights = None
        policy = get_policy_class(config.type).from_pretrained(checkpoint, config=config, strict=True)
        overrides = {"device_processor": {"device": config.device}}
        return policy, *make_pre_post_processors(config, checkpoint, preprocessor_overrides=overrides)
    except Exception as error:
        raise DelaybenchError(
            f"{checkpoint}: LeRobot could not load it ({type(error).__name__}: {error}). Give the folder "
            "that holds config.json, model.safetensors and both processors, usually named pretrained_model."
        ) from None


def _joint_count(checkpoint: str, config: Any, statistics: Mapping[str, Any]) -> int:
    """By the statistics, where there are any: a base model's config may give padded widths."""
    widths = [
        len(mean) if (mean := statistics.get(key, {}).get("mean")) is not None else feature.shape[0]
        for key, feature in (("action", config.action_feature), (STATE, config.robot_state_feature))
        if feature
    ]
    if len(set(widths)) != 1:
        raise DelaybenchError(
            f"{checkpoint}: its 'action' and '{STATE}' have {' and '.join(map(str, widths))} values. "
            "Train it with the commanded joints' positions alone as its state."
        )
    return widths[0]
