"""How the bridge sets itself up, with a stand-in for LeRobot."""

import sys
from types import SimpleNamespace as Fake

import pytest

from delaybench.errors import DelaybenchError
from delaybench.remote import lerobot_bridge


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
        **dict.fromkeys(["env_state_feature", "robot_state_feature", "action_feature"]),
        **settings,
    )
    policy = Fake(config=config, chunk_inference_spec=lambda: Fake(prediction_steps=50))
    monkeypatch.setattr(lerobot_bridge, "_load", lambda *_: (policy, Fake(steps=[]), None))
    assert lerobot_bridge.LeRobotPolicy("checkpoint", image_size=given).spec.image_size == expected


def test_an_old_lerobot_is_refused_before_any_weights_are_loaded(monkeypatch):
    names = ["PreTrainedConfig", "get_policy_class", "make_pre_post_processors"]
    old = Fake(**dict.fromkeys(names), PreTrainedPolicy=object, register_third_party_plugins=lambda: None)
    for module in "configs.policies", "policies.factory", "policies.pretrained", "utils.import_utils":
        monkeypatch.setitem(sys.modules, f"lerobot.{module}", old)
    with pytest.raises(DelaybenchError, match=r"older than 0\.7"):
        lerobot_bridge.LeRobotPolicy("checkpoint")
