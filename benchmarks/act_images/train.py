"""Trains LeRobot's ACT on two cameras, to try a reflex on an image policy that is not ours. Run it beside LeRobot.

    python -m benchmarks.act_images.train runs/act-images
    python -m benchmarks.reflex_targets runs/reflex --task benchmarks/act_images/TomatoFill.toml \\
        --policy runs/act-images/policy --episodes 200

Training from end to end would take a CPU many hours. So ACT's ResNet first learns to find the tomato and the tray, and
is then frozen while the rest learns from its features. The checkpoint is a plain ACT, which sees no poses.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torchvision
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from torch import nn

from benchmarks.train_lerobot import ACT, STILL
from delaybench.bench.collect import Collection, collect, collect_to_file
from delaybench.learning.demonstrations import Demonstrations
from delaybench.learning.devices import bfloat16_where_fast
from delaybench.progress import Progress

CAMERAS, SIDE = ("cam_high", "cam_right_wrist"), 64
COLLECTION = Collection(task=str(Path(__file__).with_name("TomatoFill.toml")), obs="pixels", cameras=CAMERAS)
PLACES = [0, 7, 8, 9]  # in the environment's state: the tray's x, and the tomato's x, y and z
SETTINGS = {key.removeprefix("policy."): value for key, value in ACT.items()}
KEYS = [f"observation.images.{camera}" for camera in CAMERAS]
MEAN, SPREAD = 0.5, 0.25  # of a pixel


def scaled(images):
    """(n, 3, SIDE, SIDE) of (n, SIDE, SIDE, 3) uint8."""
    return (torch.from_numpy(images).permute(0, 3, 1, 2) / 255 - MEAN) / SPREAD


def descend(name, parameters, loss_of, frames, steps, batch):
    optimizer = torch.optim.AdamW(parameters := list(parameters), betas=(0.9, 0.99), weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, steps, pct_start=0.03, cycle_momentum=False)
    progress = Progress(name, steps, "steps")
    for step in range(steps):
        optimizer.zero_grad()
        (loss := loss_of(torch.randint(frames, (batch,)).numpy())).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
        progress.update(step + 1)
    print(f"{name}: the last loss is {loss.item():.3f}")


def learn_to_see(model, data, state, steps):
    """Fits ACT's backbone and its projection, and gives each camera's (frames, 512, 2, 2) features."""
    places = torch.from_numpy(collect(replace(COLLECTION, obs="state")).environment_state[:, PLACES])
    places = (places - places.mean(0)) / places.std(0)
    resnet = torchvision.models.resnet18(zero_init_residual=True).to(memory_format=torch.channels_last)
    eye, projection = nn.Sequential(*list(resnet.children())[:-2]), model.encoder_img_feat_input_proj
    width = 4 * len(CAMERAS) * projection.out_channels + state.shape[1]
    head = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, len(PLACES)))

    def see(images):
        with bfloat16_where_fast(images := scaled(images)):
            return eye(images)

    def loss_of(rows):
        tokens = projection(see(np.concatenate([data.images[camera][rows] for camera in CAMERAS])).float())
        read = torch.cat([*tokens.flatten(1).chunk(len(CAMERAS)), state[rows]], dim=1)
        return nn.functional.l1_loss(head(read), places[rows])

    descend("see", nn.ModuleList([eye, projection, head]).parameters(), loss_of, len(places), steps, 16)
    model.backbone.load_state_dict({k: v for k, v in resnet.eval().state_dict().items() if not k.startswith("fc.")})
    with torch.no_grad():
        return [torch.cat([see(part) for part in np.array_split(data.images[camera], 1000)]) for camera in CAMERAS]


def train(out, seeing_steps, acting_steps):
    collect_to_file(COLLECTION, file := out / "demonstrations.safetensors")
    data = Demonstrations.load(file)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    inputs = {key: PolicyFeature(FeatureType.VISUAL, (3, SIDE, SIDE)) for key in KEYS}
    config = make_policy_config(
        "act",
        input_features=inputs | {"observation.state": PolicyFeature(FeatureType.STATE, (14,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (14,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **{key: value for key, value in SETTINGS.items() if key not in ("type", "normalization_mapping")},
    )
    policy, joints = get_policy_class("act")(config), {"observation.state": data.state, "action": data.action}
    statistics = {key: {"mean": a.mean(0), "std": a.std(0).clip(min=STILL)} for key, a in joints.items()}
    state, action = (torch.from_numpy((joints[key] - s["mean"]) / s["std"]) for key, s in statistics.items())
    statistics |= {key: {"mean": torch.full((3, 1, 1), MEAN), "std": torch.full((3, 1, 1), SPREAD)} for key in KEYS}

    features = learn_to_see(policy.model, data, state, seeing_steps)
    last = np.repeat(np.cumsum(data.lengths) - 1, data.lengths)

    def loss_of(rows):
        chunks = action[np.minimum(rows[:, None] + np.arange(config.chunk_size), last[rows, None])]
        batch = {key: maps[rows].float() for key, maps in zip(KEYS, features, strict=True)}
        batch |= {"observation.state": state[rows], "action": chunks}
        return policy(batch | {"action_is_pad": torch.zeros(chunks.shape[:2], dtype=torch.bool)})[0]

    policy.model.backbone.requires_grad_(False).forward = lambda maps: {"feature_map": maps}
    descend("act", (p for p in policy.parameters() if p.requires_grad), loss_of, len(state), acting_steps, 64)
    for part in policy, *make_pre_post_processors(config, dataset_stats=statistics):
        part.save_pretrained(out / "policy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeing-steps", type=int, default=3000)
    parser.add_argument("--acting-steps", type=int, default=10_000)
    given = parser.parse_args()
    train(given.out, given.seeing_steps, given.acting_steps)
