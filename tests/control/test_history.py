"""A policy that looks back gets the ticks just before its request: in the runtime, in the loop, and from a server."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from support import PerfectRobot, run_loop

from delaybench import DelaybenchError, Runtime
from delaybench.bench.policies import load_policy
from delaybench.control.policy import PolicySpec
from delaybench.delays.profile import load_profile
from delaybench.remote import messages
from delaybench.remote.server import serving


class LooksBack:
    def __init__(self, **spec):
        self.spec, self.requests = PolicySpec(history=3, takes_prefix=False, **spec), []

    def predict(self, request):
        self.requests.append(request)
        return np.zeros(request.prefix.shape)


def before(tick):
    return np.arange(tick - 3, tick).clip(min=0).tolist()


@pytest.mark.parametrize("method", ["sync", "naive", "smooth"])
@pytest.mark.parametrize("profile", ["none", "remote"])
def test_in_the_loop(method, profile):
    class Ticking(PerfectRobot):
        def observe(self, rows):
            return super().observe(rows) | {"environment_state": np.c_[self.tick[rows], rows]}

    run_loop(policy := LooksBack(), method, load_profile(profile), ticks=90, robot=Ticking, spec=policy.spec)
    assert len(policy.requests) > 2
    for request in policy.requests:
        histories = request.hints["history"]["environment_state"]
        for (tick, row), history in zip(request.observation["environment_state"], histories, strict=True):
            assert history.T.tolist() == [before(tick), [row] * 3]


@pytest.mark.parametrize("served", [False, True])
def test_in_the_runtime_with_a_camera_that_reuses_its_buffer(served):
    policy, frame = LooksBack(obs="pixels", cameras=("top",), image_size=(4, 4)), np.zeros((8, 8, 3), np.uint8)
    with (
        serving(policy) if served else nullcontext() as address,
        Runtime(load_policy(address) if served else policy, 30, latency_ms=100) as runtime,
    ):
        for _ in range(2):
            for tick in range(60):
                frame[:] = tick
                runtime.step(
                    {"agent_pos": np.full(2, tick), "pixels": {"top": frame}, "prompt": "go"}, np.full(2, tick)
                )
            runtime.reset()
    assert len(policy.requests) > 4
    for request in policy.requests:
        (tick, _), history = request.observation["agent_pos"][0], request.hints["history"]
        assert (
            history["agent_pos"][0, :, 0].tolist() == history["pixels"]["top"][0, :, 0, 0, 0].tolist() == before(tick)
        )
        assert history["pixels"]["top"].shape[2:] == request.observation["pixels"]["top"].shape[1:]


def test_a_client_that_knows_nothing_of_histories_is_told_so():
    with pytest.raises(DelaybenchError, match="'history'"):
        messages.to_request([{"state": np.zeros(2)}], PolicySpec(history=1))


def test_a_state_from_the_past_comes_with_the_states_before_it():
    class Late(PerfectRobot):
        """Its joints count the ticks, and its frames are eight ticks old."""

        def read(self, rows):
            self.state[rows] = self.tick[rows, None] / 1000
            return replace(super().read(rows), capture_s=(self.tick[rows, None] - 8) / 30)

    run_loop(policy := LooksBack(), "smooth", load_profile("none"), episodes=[0], robot=Late, spec=policy.spec)
    for request in policy.requests[1:]:
        (tick,) = request.step
        assert request.observation["agent_pos"][0, 0] * 1000 == pytest.approx(max(tick, 0))
        assert request.hints["history"]["agent_pos"][0, :, 0] * 1000 == pytest.approx(before(tick))
