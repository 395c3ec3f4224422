"""Serves a LeRobot checkpoint. Run it in LeRobot's environment: python -m delaybench.remote.lerobot_bridge.

Beside LeRobot's own dependencies it needs only msgpack and websockets, so it imports no other part of the
command line, and reads its arguments with argparse.
"""

import argparse
import logging
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from delaybench import exits
from delaybench.control.policy import PolicySpec, Request
from delaybench.errors import DelaybenchError, choices
from delaybench.remote.images import capture_size, fit
from delaybench.remote.messages import to_request
from delaybench.remote.options import DEFAULT_PORT, LOOPBACK, MAX_IMAGE_SIDE
from delaybench.remote.server import check_host, serve_until_interrupted, serving
from delaybench.rig import CAMERAS, JOINTS, RATE_HZ, SIDES, STAGING_POSE

STATE, SCENE, IMAGES = "observation.state", "observation.environment_state", "observation.images."
UNUSED = "none"
BASE_MODEL_SIDES = (224, 256, 512)  # of the square frames that the configs of pi0, SmolVLA and their kin declare

logger = logging.getLogger("delaybench.remote.lerobot_bridge")


class LeRobotPolicy:
    """Preprocessor, `predict_action_chunk`, postprocessor. Nothing is kept from one request to the next."""

    def __init__(
        self,
        checkpoint: str,
        *,
        cameras: Mapping[str, str] | None = None,
        image_size: tuple[int, int] | None = None,
        device: str | None = None,
        fps: float = RATE_HZ,
    ) -> None:
        """`cameras` maps the checkpoint's camera names to the rig's, where they differ."""
        self._policy, self._pre, self._post = _load(checkpoint, device)
        config = self._policy.config
        try:
            horizon = self._policy.chunk_inference_spec().prediction_steps
        except ValueError as error:
            raise DelaybenchError(f"{checkpoint}: cannot be served one chunk at a time: {error}") from None
        statistics: Any = next((step.stats for step in self._pre.steps if getattr(step, "stats", None)), {})
        _check_joints(checkpoint, config, statistics)

        # The preprocessor may rename the dataset's cameras, and then expects the dataset's names.
        renames = [getattr(step, "rename_map", None) or {} for step in self._pre.steps]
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
        self.spec = PolicySpec(
            horizon=horizon,
            dt_s=1 / fps,
            obs="pixels" if self._cameras else "state" if self._scene else "joints",
            cameras=tuple(dict.fromkeys(self._cameras.values())),
            image_size=max((self._sizes[key] for key in self._cameras), key=math.prod, default=PolicySpec.image_size),
            takes_prefix=False,
        )

    def predict(self, request: Request) -> np.ndarray:
        return np.stack([self._predict_row(request, row) for row in range(len(request))])

    def warm_up(self) -> None:
        black = np.zeros((3, *self.spec.image_size), np.uint8)
        message = {"state": STAGING_POSE, "images": dict.fromkeys(self.spec.cameras or (), black), "prompt": "wait"}
        if self._scene:
            message["delaybench"] = {"environment_state": np.zeros(self._scene.shape)}
        self.predict(to_request([message], self.spec))

    def _predict_row(self, request: Request, row: int) -> np.ndarray:
        import torch
        from lerobot.policies.utils import prepare_observation_for_inference

        seen = request.observation
        frame = {STATE: seen["agent_pos"][row].astype(np.float32)}
        if self._scene:
            frame[SCENE] = seen["environment_state"][row].astype(np.float32)
        for key, camera in self._cameras.items():
            frame[key] = fit(seen["pixels"][camera][row], self._sizes[key], "stretch").copy()
        for stage in self._policy, self._pre, self._post:
            stage.reset()
        torch.manual_seed(int(request.seed[row]))
        with torch.inference_mode():
            device = torch.device(self._policy.config.device)
            batch = self._pre(prepare_observation_for_inference(frame, device, str(request.prompt[row])))
            output = self._policy.predict_action_chunk(batch)
            chunk = self._post(output["action"] if isinstance(output, Mapping) else output)
        return chunk[0].cpu().double().numpy()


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
    """The rig's camera for each of a checkpoint's image features; those mapped to 'none' are left out."""
    names = {key.removeprefix(IMAGES): key for key in keys}
    given = {name.removeprefix(IMAGES): camera for name, camera in given.items()}
    if unknown := [name for name in given if name not in names]:
        raise DelaybenchError(f"--camera: the checkpoint has no '{unknown[0]}'. {choices(unknown[0], names)}")
    matched = {}
    for name, key in names.items():
        camera = given.get(name, name)
        if camera in CAMERAS:
            matched[key] = camera
        elif camera != UNUSED:
            raise DelaybenchError(
                f"The rig has no camera '{camera}'. Say which stands for it with --camera {name}=NAME. "
                f"{choices(camera, (*CAMERAS, UNUSED))}"
            )
    return matched


def _load(checkpoint: str, device: str | None) -> tuple[Any, Any, Any]:
    try:
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors
        from lerobot.policies.pretrained import PreTrainedPolicy
        from lerobot.utils.import_utils import register_third_party_plugins
    except ImportError as error:
        raise DelaybenchError(f"Run the bridge in an environment with LeRobot 0.7 ({error}).") from None
    if not hasattr(PreTrainedPolicy, "chunk_inference_spec"):
        raise DelaybenchError("This LeRobot is older than 0.7, which the bridge needs: pip install 'lerobot>=0.7.1'.")
    register_third_party_plugins()
    try:
        config = PreTrainedConfig.from_pretrained(checkpoint)
        config.device = device or config.device
        # Ensembling belongs to select_action, and the checkpoint holds the backbone's weights already.
        for unneeded in "temporal_ensemble_coeff", "pretrained_backbone_weights":
            if hasattr(config, unneeded):
                setattr(config, unneeded, None)
        policy = get_policy_class(config.type).from_pretrained(checkpoint, config=config, strict=True)
        overrides = {"device_processor": {"device": config.device}}
        return policy, *make_pre_post_processors(config, checkpoint, preprocessor_overrides=overrides)
    except Exception as error:
        raise DelaybenchError(
            f"{checkpoint}: LeRobot could not load it ({type(error).__name__}: {error}). Give the folder "
            "that holds config.json, model.safetensors and both processors, usually named pretrained_model."
        ) from None


def _check_joints(checkpoint: str, config: Any, statistics: Mapping[str, Any]) -> None:
    """Refuse a policy for another robot, or in other units. A base model's config may give padded widths."""
    for key, feature in (STATE, config.robot_state_feature), ("action", config.action_feature):
        mean = statistics.get(key, {}).get("mean")
        width = len(mean) if mean is not None else feature.shape[0] if feature else len(JOINTS)
        if width != len(JOINTS):
            raise DelaybenchError(
                f"{checkpoint}: its '{key}' has {width} values, not the rig's {len(JOINTS)} joint positions. "
                "Train it on positions alone, from both arms."
            )
        if mean is not None and max(abs(float(value)) for value in mean) > 2 * math.pi:
            raise DelaybenchError(
                f"{checkpoint}: its '{key}' is not in radians and metres, to judge by its statistics. "
                "Convert the dataset and train again."
            )
    names = getattr(config, "action_feature_names", None) or JOINTS
    if any(name.startswith(SIDES) and name[0] != joint[0] for name, joint in zip(names, JOINTS, strict=False)):
        raise DelaybenchError(f"{checkpoint}: its actions do not list the left arm first, as the rig does.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a LeRobot checkpoint in openpi's websocket protocol.")
    parser.add_argument("checkpoint", help="a pretrained_model folder, or a Hub repository")
    parser.add_argument(
        "--camera", action="append", default=[], metavar="ITS=RIGS", help="such as top=cam_high; repeatable"
    )
    parser.add_argument("--image-size", type=int, nargs=2, metavar=("H", "W"), help="of its training data's frames")
    parser.add_argument("--device", help="such as cpu or cuda; default: its config's, if that is present")
    parser.add_argument("--fps", type=float, default=RATE_HZ, help="the rate of its training data")
    parser.add_argument("--host", default=LOOPBACK, help="0.0.0.0 lets other machines in")
    parser.add_argument("--allow-anyone", action="store_true", help="let other machines in although no key is set")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="0 takes any free one")
    arguments = parser.parse_args()
    if not all("=" in pair for pair in arguments.camera):
        parser.error("give --camera as ITS=RIGS, such as top=cam_high")
    if not 0 < arguments.fps < math.inf:
        parser.error("--fps must be above 0")
    if not all(1 <= side <= MAX_IMAGE_SIDE for side in arguments.image_size or ()):
        parser.error(f"--image-size must be 1 to {MAX_IMAGE_SIDE} pixels a side")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("delaybench").setLevel(logging.INFO)
    try:
        host, allow_anyone = arguments.host, arguments.allow_anyone
        check_host(host, allow_anyone)
        policy = LeRobotPolicy(
            arguments.checkpoint,
            cameras=dict(pair.split("=", 1) for pair in arguments.camera),
            image_size=arguments.image_size and tuple(arguments.image_size),
            device=arguments.device,
            fps=arguments.fps,
        )
        policy.warm_up()
        logger.info("Loaded: %s", policy.spec)
        identity = f"lerobot:{arguments.checkpoint}"
        server = serving(policy, host, arguments.port, batches=False, identity=identity, allow_anyone=allow_anyone)
        serve_until_interrupted(server)
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(exits.report(error))


if __name__ == "__main__":
    main()
