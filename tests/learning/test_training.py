from dataclasses import replace

import numpy as np
import pytest
import torch
from support import Ramp, profile, run_loop
from toy import DATA, JOB, request

from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.experiment.requests import take
from delaybench.learning import train as training_module
from delaybench.learning.architecture import Budget
from delaybench.learning.demonstrations import Demonstrations
from delaybench.learning.examples import Examples
from delaybench.learning.flow import Flow
from delaybench.learning.network import Network
from delaybench.learning.policy import FlowPolicy
from delaybench.learning.settings import Training
from delaybench.learning.train import train
from delaybench.learning.vision import CameraEncoder
from delaybench.methods.loading import load_method, method_trained_for


def examples(training):
    delays = profile(inference={"latency_ms": 71}, mechanical={"lag_ms": 50}, camera={"age_ms": 20})
    return Examples(DATA, Network(JOB.architecture()), training, delays)


@pytest.mark.parametrize(("lag", "camera"), [(False, False), (True, False), (False, True)])
def test_the_augmentations_switch_separately_and_the_target_is_not_offset(lag, camera):
    source = examples(
        Training(prefix=True, no_prefix_share=0, lag_injection=lag, camera_perturbation=camera, augmented_share=1)
    )
    batch = source.at(torch.tensor([30, 100]), np.random.default_rng(0))
    assert batch.state[:, 0].tolist() == pytest.approx([2.28 - 0.015 * lag, 2.02])  # never from another episode
    assert batch.scene[:, 0].tolist() == [30 - camera, 0]
    assert batch.delays.ticks.tolist() == [4, 4]
    assert source.chunks(torch.tensor([30, 98]))[:, :3, 0].flatten().tolist() == pytest.approx(
        [2.3, 2.31, 2.32, 2.98, 2.99, 2.99]
    )


@pytest.mark.parametrize("representation", ["increments", "positions"])
def test_a_policy_learns_what_its_prompt_says(representation, tmp_path):
    budget = Budget(steps=200, batch=32, width=48, blocks=1, learning_rate=5e-3)
    train(replace(JOB, training=Training(representation=representation), budget=budget), tmp_path / "p")
    policy = FlowPolicy.load(tmp_path / "p")
    ends = [policy.predict(request(1, prompt))[0, -1].mean() for prompt in ("Go up!", "go down")]
    assert ends == pytest.approx([2.49, 1.51], abs=0.15)


def test_the_prefix_comes_back_and_a_reply_is_the_same_in_any_batch(tmp_path):
    train(JOB, tmp_path / "p")
    policy, asked = FlowPolicy.load(tmp_path / "p"), request(37, prefix_length=5)
    chunks = policy.predict(asked)
    np.testing.assert_array_equal(chunks[:, :5], asked.prefix[:, :5])
    assert np.abs(chunks[:, 5] - chunks[:, 4]).max() < 0.1
    np.testing.assert_array_equal(policy.predict(take(asked, [35, 3])), chunks[[35, 3]])


@pytest.mark.parametrize("pixels", [False, True])
def test_a_killed_training_resumes_to_the_same_weights(pixels, tmp_path, monkeypatch):
    images = {"cam_high": np.random.default_rng(0).integers(0, 256, (200, 16, 16, 3), np.uint8)} if pixels else {}
    job, steps, loss = replace(JOB, demonstrations=replace(DATA, images=images)), [], Flow.loss
    train(job, tmp_path / "whole")

    def dying(*arguments):
        steps.append(1)
        if len(steps) in (4, 9):
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(training_module, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(Flow, "loss", dying)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(job, tmp_path / "resumed")
    train(job, tmp_path / "resumed")
    assert len(steps) == 12 + 2
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    with pytest.raises(DelaybenchError, match="differs in seed"):
        train(replace(job, seed=1), tmp_path / "whole")


def test_files_of_another_kind_are_refused(tmp_path):
    DATA.save(tmp_path / "data")
    assert Demonstrations.load(tmp_path / "data").digest() == DATA.digest()
    (tmp_path / "cut").write_bytes((tmp_path / "data").read_bytes()[:-9])
    for name, message in (("data", "not a delaybench checkpoint"), ("cut", "unreadable")):
        with pytest.raises(DelaybenchError, match=message):
            FlowPolicy.load(tmp_path / name)


def test_an_inference_only_d_leaves_lag_and_camera_age_out():
    source = examples(Training(prefix=True, no_prefix_share=0, delay_ticks="inference"))
    assert source.draw(5, np.random.default_rng(0)).delays.ticks.tolist() == [3] * 5  # 71 ms; the composite is 4


@pytest.mark.parametrize(
    ("method", "trained", "prefixes"),
    [("shifted", (4, 5), [4, 5, 5]), ("legato", (2, 10), [0, 3, 10]), ("vlash", (0, 10), [0, 3, 10])],
)
def test_a_checkpoint_is_run_within_the_delays_that_it_was_trained_for(method, trained, prefixes, tmp_path):
    training = load_method(method).recipe.training
    if training.max_delay_ticks:  # fewer than `remote` takes, so that the limit binds
        training = training.model_copy(update={"max_delay_ticks": 10})
    train(replace(JOB, training=training), tmp_path / "p")
    spec = FlowPolicy.load(tmp_path / "p").spec
    assert spec.trained_ticks == trained
    for delays, expected in zip(("none", "trossen", "remote"), prefixes, strict=True):
        (trace,) = run_loop(Ramp(), method, load_profile(delays), spec=spec, s=15, episodes=[0])
        assert np.nanmax(trace["prefix_length"]) == expected


def test_cached_image_features_change_no_weights_and_serve_only_the_same_encoders(tmp_path):
    images = {"cam_high": np.random.default_rng(0).integers(0, 256, (200, 16, 16, 3), np.uint8)}
    learning = JOB.budget.model_copy(update={"vision_share": 0.5})
    job = replace(JOB, demonstrations=replace(DATA, images=images), budget=learning)
    train(job, tmp_path / "plain")
    for name, seed, cached in (("writes", 0, 1), ("reads", 0, 1), ("other", 1, 2)):
        train(replace(job, cache=tmp_path / "cache", seed=seed), tmp_path / name)
        assert len(list((tmp_path / "cache").rglob("*.safetensors"))) == cached
    assert (tmp_path / "reads").read_bytes() == (tmp_path / "plain").read_bytes()


@pytest.mark.parametrize("method", ["naive", "shifted", "shifted-wide", "trained-rtc", "trained-rtc-wide", "legato"])
def test_a_checkpoint_is_run_by_the_method_that_trained_it(method, tmp_path):
    train(replace(JOB, training=load_method(method).recipe.training), tmp_path / "p")
    assert method_trained_for(tmp_path / "p") == method


def test_an_image_has_the_same_features_alone_and_in_a_batch():
    torch.manual_seed(0)
    encoder, images = CameraEncoder(8), torch.randint(256, (2, 12, 20, 3), dtype=torch.uint8)
    encoder.fit_colours(images)
    torch.nn.init.normal_(encoder.mix)
    torch.testing.assert_close(encoder(images[1:]), encoder(images)[1:], atol=1e-4, rtol=1e-3)
