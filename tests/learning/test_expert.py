from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional
from toy import DATA, JOB, request

from delaybench.bench.suite import load_suite
from delaybench.errors import DelaybenchError
from delaybench.learning import keypoints
from delaybench.learning.architecture import PRESETS, Budget
from delaybench.learning.network import Network
from delaybench.learning.policy import FlowPolicy
from delaybench.learning.resnet import ResNetStage
from delaybench.learning.settings import Training
from delaybench.learning.train import train
from delaybench.learning.vision import Naming
from delaybench.methods.loading import load_method

EXPERT = Budget(steps=150, batch=16, width=96, blocks=1, learning_rate=5e-3, backbone="expert", horizon=12)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """Random weights under the names of a published ResNet-18, and their file."""
    shapes = {("conv1", "bn1"): (64, 3, 7, 7)}
    shapes |= {(f"layer1.{block}.conv{n}", f"layer1.{block}.bn{n}"): (64, 64, 3, 3) for block in (0, 1) for n in (1, 2)}
    torch.manual_seed(0)
    weights = {}
    for (convolution, norm), shape in shapes.items():
        weights[f"{convolution}.weight"] = torch.randn(shape) / np.prod(shape[1:]) ** 0.5
        weights |= {f"{norm}.{key}": 0.5 + torch.rand(shape[0]) for key in ("weight", "running_var")}
        weights |= {f"{norm}.{key}": 0.1 * torch.randn(shape[0]) for key in ("bias", "running_mean")}
    path = tmp_path_factory.mktemp("resnet") / "model.safetensors"
    save_file(weights, path)
    return weights, path


def test_the_stage_computes_what_the_published_network_does(resnet):
    weights, path = resnet

    def normed(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        stats = (weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, kernel, None, stride, kernel.shape[2] // 2), *stats)

    images = torch.randint(256, (2, 30, 44, 3), dtype=torch.uint8)
    x = (images / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = functional.max_pool2d(normed(x.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in ("layer1.0", "layer1.1"):
        inner = normed(x, f"{name}.conv1", f"{name}.bn1").relu()
        x = (normed(inner, f"{name}.conv2", f"{name}.bn2") + x).relu()
    stage = ResNetStage()
    stage.load_pretrained(str(path))
    assert (stage(images).permute(0, 3, 1, 2) - x).norm() < 0.02 * x.norm()  # it may compute in bfloat16


def test_a_file_that_is_no_resnet_is_refused_by_name(tmp_path):
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name in ("other", "missing"):
        with pytest.raises(DelaybenchError, match=f"{name}.safetensors.*Give a ResNet-18"):
            ResNetStage().load_pretrained(str(tmp_path / f"{name}.safetensors"))


def test_the_policy_learns_from_where_a_dot_is_and_needs_the_encoders_file_no_more(resnet, tmp_path, monkeypatch):
    monkeypatch.setattr(keypoints, "KEPT_BYTES", 1.2e5)  # every fourth frame
    dots = np.zeros((2, 16, 16, 3), np.uint8)
    dots[0, 2:5, 2:5] = dots[1, 11:14, 11:14] = 255  # white on black, which the colour maps cannot tell apart
    # Both episodes stay at one state, so only the image tells whether the commands rise or fall.
    action = 2 + np.repeat([0.1, -0.1], 100)[:, None] * np.ones_like(DATA.action)
    data = replace(
        DATA,
        images={"cam_high": np.repeat(dots, 100, axis=0)},
        state=np.full_like(DATA.state, 2),
        action=action.astype(np.float32),
        prompts=("go", "go"),
    )
    copy = tmp_path / "copy.safetensors"
    copy.write_bytes(resnet[1].read_bytes())
    budget = EXPERT.model_copy(
        update={"vision_encoder": str(copy), "vision_share": 0.3, "vision_batch": 8, "guess_share": 0.7}
    )
    train(replace(JOB, demonstrations=data, training=Training(), budget=budget), tmp_path / "p")
    frozen = ResNetStage()
    frozen.load_pretrained(str(copy))
    copy.unlink()

    policy, asked = FlowPolicy.load(tmp_path / "p"), request(2)
    seen = {"agent_pos": np.full((2, 14), 2.0), "pixels": {"cam_high": dots}}
    chunks = policy.predict(replace(asked, observation=seen, prefix=asked.prefix[:, :12]))
    assert chunks[:, 0].mean(axis=1) == pytest.approx([2.1, 1.9], abs=0.04)
    assert torch.equal(policy.flow.network.encoders.resnet.conv1.weight, frozen.conv1.weight.half().float())


def test_each_action_has_a_flow_time_of_its_own_and_sees_only_earlier_actions():
    torch.manual_seed(0)
    network = Network(replace(JOB, budget=EXPERT).architecture())
    torch.nn.init.normal_(network.denoiser.write.weight)
    x, times, context = torch.zeros(1, 12, 14), torch.full((1, 12), 0.5), torch.randn(1, 96)
    other = times.clone()
    other[0, 5] = 1
    changed = (network(x, times, context) != network(x, other, context)).any(dim=2)[0]
    assert changed.tolist() == [False] * 5 + [True] * 7


@pytest.mark.parametrize("name", ["shifted", "xiaomi"])
def test_the_expert_learns_what_its_prompt_says_under_a_prefix_objective(name, tmp_path):
    train(replace(JOB, training=load_method(name).recipe.training, budget=EXPERT), tmp_path / "p")
    policy = FlowPolicy.load(tmp_path / "p")
    asked = [request(1, prompt) for prompt in ("go up", "go down")]
    chunks = [policy.predict(replace(each, prefix=each.prefix[:, :12]))[0] for each in asked]
    assert [(chunk[-1] - chunk[0]).mean() for chunk in chunks] == pytest.approx([0.11, -0.11], abs=0.05)


def test_an_unknown_device_is_refused(tmp_path):
    train(JOB, tmp_path / "p")
    with pytest.raises(DelaybenchError, match="no device 'abacus'"):
        FlowPolicy.load(tmp_path / "p", "abacus")


def test_the_preset_trains_as_the_published_track_does():
    assert PRESETS["vla"] == load_suite("vla").training


def test_fine_tuning_reads_the_features_that_its_base_computed(resnet, tmp_path):
    images = {"cam_high": np.random.default_rng(0).integers(0, 256, (200, 16, 16, 3), np.uint8)}
    budget = EXPERT.model_copy(update={"steps": 4, "vision_encoder": str(resnet[1]), "vision_share": 0.5})
    job = replace(JOB, demonstrations=replace(DATA, images=images), budget=budget, cache=tmp_path / "cache")
    train(replace(job, training=Training()), tmp_path / "base")
    train(replace(job, base=tmp_path / "base"), tmp_path / "tuned")
    assert len(list(job.cache.rglob("*.safetensors"))) == 1


def test_a_word_learns_which_heat_map_it_names():
    torch.manual_seed(0)
    naming = Naming(words=2, cameras=1)
    optimiser = torch.optim.Adam(naming.parameters(), 0.01)
    for _ in range(100):
        maps, word = torch.randn(64, 6, 10), torch.randint(2, (64,))
        wanted = maps[torch.arange(64), :, torch.tensor([7, 2])[word]]
        found = naming(maps.flatten(1), functional.one_hot(word, 2).float())
        loss = (found[:, 60:] / 3 - wanted).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.01
    hidden = (found[:, :60].view_as(maps) / maps).mean(dim=1) < 0.1
    assert hidden.nonzero()[:, 1].tolist() == torch.tensor([2, 7])[word].tolist()  # only the other word's
