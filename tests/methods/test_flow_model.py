"""RTC on a user's own model, with a flow to a Gaussian, whose answers are known."""

import numpy as np
import point
import pytest
import torch

import delaybench
from delaybench import DelaybenchError, FlowModel, Runtime
from delaybench.control.policy import ChunkRequest
from delaybench.experiment.requests import join
from delaybench.learning.flow import seeded_noise
from delaybench.methods.loading import load_method
from delaybench.remote.client import RemotePolicy
from delaybench.remote.server import serving

H, SCALE, STATE = 12, 0.02, np.array([1.0, -2.0])
ROWS = np.arange(H)
MEAN = ROWS / 4
COVARIANCE = 64 * np.exp(-np.square(ROWS[:, None] - ROWS) / 200) + 0.01 * np.eye(H)  # x goes beyond our network's clamp


def gain(tau):
    """Of the clean chunk's expectation: MEAN + gain (x − τ MEAN)."""
    return tau * COVARIANCE @ np.linalg.inv(tau**2 * COVARIANCE + (1 - tau) ** 2 * np.eye(H))


class Gaussian(FlowModel):
    """Each channel's actions are N(MEAN, COVARIANCE), and count from the state in units of SCALE."""

    def __init__(self, noise_time=1, **keywords):
        super().__init__(horizon=H, noise_time=noise_time, **keywords)
        self.backwards = noise_time

    def velocity(self, context, x, time):
        tau, mean = 1 - time.item() if self.backwards else time.item(), torch.tensor(MEAN)[:, None]
        towards_data = (mean + torch.tensor(gain(tau)) @ (x.double() - tau * mean) - x) / (1 - tau)
        return -towards_data if self.backwards else towards_data

    def normalise(self, commands, observation):
        return (commands - observation["agent_pos"][:, None]) / SCALE

    def unnormalise(self, actions, observation):
        return observation["agent_pos"][:, None] + SCALE * actions


OLD = STATE + SCALE * (9 + MEAN[:6, None]) * [1, -1]


def request(method, seed=0):
    hints = {"sampler": np.array(load_method(method).parts.sampler, object), "conditioning": np.array([2.0])}
    return ChunkRequest(planned=OLD, hints=hints).for_predict({"agent_pos": STATE}, H, seed=seed)


@pytest.mark.parametrize("noise_time", [0, 1])
def test_a_plain_sample_is_the_gaussians_own_image_of_the_noise(noise_time):
    values, vectors = np.linalg.eigh(COVARIANCE)
    exact = MEAN[:, None] + vectors * np.sqrt(values) @ vectors.T @ seeded_noise([0], (H, 5))[0, :, :2]
    (chunk,) = Gaussian(noise_time, width=5, steps=1000).predict(request("naive"))
    np.testing.assert_allclose((chunk - STATE) / SCALE, exact, atol=0.15)  # Euler's error, on values of up to 15


@pytest.mark.parametrize(("noise_time", "width"), [(0, 2), (1, 2), (1, 32)])
@pytest.mark.parametrize(
    ("method", "weights", "limit"),
    [("rtc", [1, 1, 0.5706, 0.2871, 0.1145, 0.0258], 5), ("rtc-lerobot", [1, 1, 0.8, 0.6, 0.4, 0.2], 10)],
)
def test_the_guidance_is_the_papers_with_the_gaussians_known_jacobian(method, weights, limit, noise_time, width):
    x, mean = seeded_noise([0], (H, width))[0, :, :2].astype(float), MEAN[:, None]
    for tau in np.arange(10) / 10:
        clean = mean + gain(tau) @ (x - tau * mean)
        error = np.pad(np.c_[weights] * ((OLD - STATE) / SCALE - clean[:6]), ((0, H - 6), (0, 0)))
        strength = min(limit, (tau**2 + (1 - tau) ** 2) / (tau * (1 - tau))) if tau else limit
        x += ((clean - x) / (1 - tau) + strength * (gain(tau).T @ error if method == "rtc" else error)) / 10
    with torch.inference_mode():  # as a caller's loop may be
        (chunk,) = Gaussian(noise_time, width=width).predict(request(method))
    np.testing.assert_allclose((chunk - STATE) / SCALE, x, rtol=2e-3, atol=2e-3)


def test_padding_is_not_guided():
    class Leaky(Gaussian):
        """An error in its padding would reach the first channel through the Jacobian."""

        def velocity(self, context, x, time):
            return super().velocity(context, x, time) + x[:, :, :1] * torch.tensor([0, 0, 1])

    np.testing.assert_allclose(*(kind(width=3).predict(request("rtc")) for kind in (Gaussian, Leaky)), atol=1e-6)


def test_a_row_is_the_same_in_a_batch_and_through_a_server():
    requests, model = [request("rtc", seed) for seed in (3, 4)], Gaussian(obs="joints")
    alone = np.concatenate([model.predict(one) for one in requests])
    with serving(model) as address:
        remote = RemotePolicy(address, joints=("a", "b"))
        load_method("rtc").parts.require_served(remote.spec)
        np.testing.assert_array_equal(remote.predict(join(requests)), alone)
        remote.close()
    assert np.abs(alone[0] - alone[1]).max() > 0


def largest_step(model, method, observation=lambda state: {"agent_pos": state}, **keywords):
    sent = [STATE]
    with Runtime(model, 30, method=method, actions="positions", latency_ms=50, **keywords) as runtime:
        for _ in range(70):
            sent.append(runtime.step(observation(sent[-1]), sent[-1]))
    return np.abs(np.diff(sent[6:], axis=0)).max()


def test_rtc_joins_the_chunks_in_the_runtime_and_in_evaluate(tmp_path):
    assert largest_step(Gaussian(), "rtc-lerobot") < largest_step(Gaussian(), "naive") / 3
    methods = ["naive", "rtc", "rtc-lerobot"]
    frame = delaybench.evaluate(point.ID, Gaussian(), methods, 50, 2, state="0:3", out=tmp_path, workers=1)
    jumps = frame.groupby("method")["position_jump"].mean()
    assert max(jumps["rtc"], jumps["rtc-lerobot"]) < jumps["naive"] / 2


class Detached(Gaussian):
    velocity = torch.no_grad()(Gaussian.velocity)


class Cut(Gaussian):
    def velocity(self, context, x, time):
        return x[:, :, :2]


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: Gaussian(0.5), "1 for openpi and LeRobot"),
        (lambda: Gaussian(steps=0), "steps is 0"),
        (lambda: largest_step(FlowModel(horizon=H, noise_time=0), "rtc"), "must define velocity"),
        (lambda: largest_step(Gaussian(width=1), "rtc"), "Give the padded width"),
        (lambda: largest_step(Cut(width=4), "rtc"), r"not a tensor of shape \(1, 12, 4\)"),
        (lambda: largest_step(Detached(), "rtc"), "Take no_grad"),
        (lambda: largest_step(Gaussian(), "bid"), "can run 'rtc' and 'rtc-lerobot'"),
        (lambda: largest_step(Gaussian(), "trained-rtc"), "sends a prefix"),
        (lambda: largest_step(Gaussian(), "rtc", relative=[0]), "Leave relative out"),
        (lambda: largest_step(Gaussian(), "rtc", lambda state: {"state": state}), "the state as 'agent_pos'"),
    ],
)
def test_a_mistake_is_named_with_its_mend(run, message):
    with pytest.raises(DelaybenchError, match=message):
        run()


def test_a_normalisation_that_is_not_undone_is_pointed_out_once(caplog):
    class Forgetful(Gaussian):
        normalise = FlowModel.normalise

    for model, warnings in ((Gaussian(), 0), (Forgetful(), 1)):
        model.predict(join([request("rtc")] * 2))
        assert caplog.text.count("Make them inverses") == warnings
