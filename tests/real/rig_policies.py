"""Policies that the tests load by name, in the policy's own process."""

import time

import numpy as np

from delaybench.control.policy import PolicySpec


class Ramp:
    """Depends only on the tick of the request. Each chunk has its own offset, so splices show."""

    def predict(self, request):
        print("a policy may print")
        ticks = request.step[:, None] + np.arange(50)
        arm = 0.1 + 0.002 * ticks + 0.001 * (request.step[:, None] % 7)
        return arm[..., None] * np.tile([0, 1, 1, 0, 0, 0, 0.02], 2)


class Slow(Ramp):
    """Twice as slow as the default profile allows for."""

    def predict(self, request):
        time.sleep(0.35)
        return super().predict(request)


class Wild:
    def predict(self, request):
        chunk = np.tile([0, 0.1, 0.1, 0, 0, 0, 0], (len(request), 50, 2))
        chunk[:, 1:, 0] = 0.6
        return chunk


class InDegrees(Ramp):
    def predict(self, request):
        return np.degrees(super().predict(request))


class OtherGripper(Ramp):
    def predict(self, request):
        return super().predict(request) + 0.06 * np.eye(14)[13]


class NaNLater(Ramp):
    def predict(self, request):
        return super().predict(request) * (np.nan if request.step.any() else 1)


class ChecksItsImage(Ramp):
    spec = PolicySpec(obs="pixels", cameras=("cam_high",), image_size=(20, 30))

    def predict(self, request):
        assert list(request.observation["pixels"]) == ["cam_high"]
        image = request.observation["pixels"]["cam_high"]
        assert (image.shape, image.dtype) == ((1, 20, 30, 3), np.uint8)
        assert (image[0, 0, 0, 0], image[0, 0, -1, 2]) == (255, 255)  # red on the left, blue on the right
        assert request.prompt[0] == "fold it"
        return super().predict(request)


class DeclaresState(Ramp):
    spec = PolicySpec(obs="state")


class ReadsState(Ramp):
    def predict(self, request):
        return request.observation["environment_state"]
