"""Tiny LeRobot checkpoints, and a `lerobot-rollout` of them, for adapters.py and the plugins' tests.

The checkpoints learn scripted motion for the simulated rig: two joints draw a circle, from wherever on it they are.
They encode a camera's frame at each call, but give it no weight, so that training takes seconds.
"""

import sys
from functools import partialmethod
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.robots.sim_robot import SimRobot
from lerobot.scripts import lerobot_rollout

from delaybench.rig import RATE_HZ, STAGING_POSE

CAMERA, SIDE = "observation.images.cam_high", 32
RADIUS_RAD, TURN_S, LAG_S = 0.25, 5.0, 0.13
SETTINGS = {
    "act": {"chunk_size": 50, "n_action_steps": 50, "dim_model": 64, "dim_feedforward": 128, "n_heads": 2}
    | {"n_encoder_layers": 1, "use_vae": False, "dropout": 0.0},
    "diffusion": {"horizon": 32, "n_action_steps": 16, "down_dims": (32, 64), "diffusion_step_embed_dim": 16}
    | {"noise_scheduler_type": "DDIM", "num_inference_steps": 4, "prediction_type": "sample"}
    | {"spatial_softmax_num_keypoints": 2, "use_group_norm": True},
}


def circle(time_s: torch.Tensor) -> torch.Tensor:
    """(..., 14). It passes through the staging pose at time 0."""
    poses, angle = torch.tensor(STAGING_POSE).float().repeat(*time_s.shape, 1), 2 * np.pi * time_s / TURN_S
    poses[..., 5] += RADIUS_RAD * torch.sin(angle)
    poses[..., 12] += RADIUS_RAD * (1 - torch.cos(angle))
    return poses


def train(kind: str, folder: Path, steps: int) -> None:
    torch.manual_seed(0)
    joints = {"type": FeatureType.STATE, "shape": (14,)}
    config = make_policy_config(
        kind,
        input_features={
            "observation.state": PolicyFeature(**joints),
            CAMERA: PolicyFeature(FeatureType.VISUAL, (3, SIDE, SIDE)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (14,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **SETTINGS[kind],
    )
    centre, spread = circle(torch.tensor([0, TURN_S / 2])).mean(0), torch.full((14,), 1e-3)
    spread[[5, 12]] = 1.2 * RADIUS_RAD

    def ranges(spread: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"mean": centre, "std": spread, "min": centre - spread, "max": centre + spread}

    statistics = {"observation.state": ranges(spread.clip(min=RADIUS_RAD)), "action": ranges(spread)}
    statistics[CAMERA] = {"mean": torch.zeros(3, 1, 1), "std": torch.ones(3, 1, 1)}
    policy = get_policy_class(kind)(config)
    before, after = make_pre_post_processors(config, dataset_stats=statistics)

    if kind == "act":
        eye, last, blank = policy.model.backbone, policy.model.encoder_img_feat_input_proj, torch.zeros(1, 512, 1, 1)
        eye.forward = lambda images: {"feature_map": blank.expand(len(images), -1, -1, -1)}
    else:
        eye, last = policy.diffusion.rgb_encoder[0], policy.diffusion.rgb_encoder[0].out
        eye.forward = lambda images: torch.zeros(len(images), eye.feature_dim)
    for weights in last.parameters():
        weights.requires_grad_(False).zero_()
    optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps, pct_start=0.1)
    acted, seen = torch.tensor(config.action_delta_indices), torch.tensor(config.observation_delta_indices or 0)
    for _ in range(steps):
        now_s = TURN_S * torch.rand(32, 1)
        state = circle(now_s + seen / RATE_HZ).squeeze(1)
        batch = {
            "observation.state": state + 0.01 * torch.randn(state.shape),
            CAMERA: torch.zeros(*state.shape[:-1], 3, SIDE, SIDE),
            "action": circle(now_s + LAG_S + acted / RATE_HZ),
            "action_is_pad": torch.zeros(32, len(acted), dtype=torch.bool),
        }
        optimizer.zero_grad()
        policy.forward(before(batch))[0].backward()
        optimizer.step()
        schedule.step()
    for part in policy, before, after:
        part.save_pretrained(folder)


def environment(prefix: str) -> list[str]:
    return [f"{prefix}.type=delaybench", f"{prefix}.cameras=[cam_high]", f"{prefix}.image_size=[{SIDE},{SIDE}]"]


def rollout_flags(checkpoint: Path) -> list[str]:
    quiet = ["--return_to_initial_position=false", "--play_sounds=false"]
    return [f"--policy.path={checkpoint}", "--robot.type=sim", *environment("--robot.env"), *quiet]


def rollout(checkpoint: Path, *flags: str) -> None:
    """The command's own entry point, in this process. It has no flag for a seed, so each episode is given one."""
    torch.manual_seed(0)
    with (
        mock.patch.object(sys, "argv", ["lerobot-rollout", *rollout_flags(checkpoint), *flags]),
        mock.patch.object(SimRobot, "start_episode", partialmethod(SimRobot.start_episode, seed=0)),
    ):
        lerobot_rollout.main()
