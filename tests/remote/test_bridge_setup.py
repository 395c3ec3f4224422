"""How the bridge sets itself up, with a stand-in for LeRobot."""

import sys
from types import SimpleNamespace as Fake

import pytest

from delaybench.adapters.lerobot import register
from delaybench.errors import DelaybenchError
from delaybench.learning.datasets.joints import plugin_names
from delaybench.remote import lerobot_policy
from delaybench.rig import JOINTS


@pytest.mark.parametrize(
    ("settings", "declared", "given", "expected"),
    [
        ({"image_resolution": (224, 224)}, (224, 224), None, (168, 224)),  # pi0, fine-tuned from its base
        ({"resize_imgs_with_padding": (512, 512)}, (256, 256), None, (384, 512)),  # SmolVLA, likewise
        ({"image_resolution": (224, 224)}, (720, 1280), None, (720, 1280)),  # the features are the dataset's
        ({"image_resolution": (224, 224)}, (64, 64), None, (64, 64)),
        ({"image_resolution": (224, 224)}, (224, 224), (224, 224), (224, 224)),
        ({}, (224, 224), None, (224, 224)),  # ACT pads nothing
    ],
)
def test_a_model_that_pads_gets_frames_in_the_cameras_proportions(monkeypatch, settings, declared, given, expected):
    config = Fake(
        image_features={"observation.images.cam_high": Fake(shape=(3, *declared))},
        **dict.fromkeys(["env_state_feature", "robot_state_feature"]),
        **{"type": "act", "n_obs_steps": 1, "action_feature": Fake(shape=(6,))},
        **settings,
    )
    policy = Fake(config=config, chunk_inference_spec=lambda: Fake(prediction_steps=50))
    monkeypatch.setattr(lerobot_policy, "_load", lambda *_: (policy, Fake(steps=[]), None))
    assert lerobot_policy.LeRobotPolicy("checkpoint", image_size=given).spec.image_size == expected


@pytest.mark.parametrize("version", ["0.6.1", "0.7.0", "0.8.0", "1.0.0", "0.70.1"])
def test_another_lerobot_is_refused_before_any_of_it_is_imported(monkeypatch, caplog, version):
    monkeypatch.setattr("importlib.metadata.version", lambda name: version)
    with pytest.raises(DelaybenchError, match=f"fits LeRobot 0.7.1.*has {version}"):
        lerobot_policy.LeRobotPolicy("checkpoint")
    register("strategy")
    assert f"has {version}" in caplog.text
    assert "delaybench.adapters.lerobot.strategy" not in sys.modules


def test_trossens_names_for_the_joints_become_the_rigs_and_others_stay():
    fork = [f"{side}_joint_{i}" for side in ("left", "right") for i in range(7)]
    assert lerobot_policy.joint_names(fork) == lerobot_policy.joint_names(plugin_names(JOINTS)) == JOINTS
    assert lerobot_policy.joint_names(["left_joint_6.pos", "gripper.pos"]) == ("left_joint_6", "gripper")
