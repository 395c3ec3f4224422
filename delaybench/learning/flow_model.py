"""A user's own PyTorch flow policy, sampled by the code that samples our checkpoints. See docs/how-to/rtc.md."""

import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from delaybench.control.policy import PolicySpec, Request, map_arrays
from delaybench.errors import DelaybenchError
from delaybench.experiment.requests import take
from delaybench.learning.flow import DENOISING_STEPS, integrate, seeded_noise
from delaybench.learning.sampler import requested_sampler
from delaybench.learning.samplers.rtc import Rtc

SAMPLERS = ("plain", "rtc")


class FlowModel:
    """Subclass it and define `velocity`. Every tensor has a batch axis of one."""

    def __init__(
        self,
        *,
        horizon: int,
        noise_time: int,
        width: int | None = None,
        steps: int = DENOISING_STEPS,
        device: str | torch.device = "cpu",
        **spec: Any,
    ) -> None:
        """`noise_time` is the flow time of pure noise. `width` is that of the model's actions, if they are padded.

        Other keywords are those of `PolicySpec`, such as `obs` and `cameras`.
        """
        if noise_time not in (0, 1):
            raise DelaybenchError(
                f"noise_time is {noise_time!r}. Give the flow time of pure noise: 1 for openpi and LeRobot, and 0 for "
                "a flow that runs from 0 to 1."
            )
        for name, count in {"horizon": horizon, "width": 1 if width is None else width, "steps": steps}.items():
            if not (isinstance(count, int | np.integer) and count >= 1):
                raise DelaybenchError(f"{name} is {count!r}; give a whole number, 1 or more.")
        self.spec = PolicySpec(horizon=horizon, takes_prefix=False, samplers=SAMPLERS, **spec)
        self._noise_time, self._width, self._steps, self._device = noise_time, width, steps, torch.device(device)
        self._warned = False

    def observe(self, observation: dict[str, Any]) -> Any:
        """What `velocity` gets as its `context`. It runs once for each chunk, without gradients."""
        return observation

    def velocity(self, context: Any, x: Tensor, time: Tensor) -> Tensor:
        """(1, H, width) dx/dtime, for the noisy chunk `x` at the model's own (1,) flow `time`."""
        raise DelaybenchError(f"{type(self).__name__} must define velocity(context, x, time).")

    def normalise(self, commands: Tensor, observation: dict[str, Any]) -> Tensor:
        """(1, H, joints) commands → the model's actions for this observation, without padding."""
        return commands

    def unnormalise(self, actions: Tensor, observation: dict[str, Any]) -> Tensor:
        """The inverse of `normalise`."""
        return actions

    def predict(self, request: Request) -> np.ndarray:
        """One row at a time, so that an episode is the same in any batch, and a large model fits in memory."""
        with torch.inference_mode(False), torch.no_grad():
            chunks = [self._chunk(take(request, [row])) for row in range(len(request))]
        return torch.cat(chunks).detach().cpu().double().numpy()

    def _chunk(self, request: Request) -> Tensor:
        _, horizon, joints = request.prefix.shape
        width, (sampler, temperature) = self._width or joints, requested_sampler(request)
        if horizon != self.spec.horizon:
            raise DelaybenchError(f"The model has a horizon of {self.spec.horizon}. Leave --horizon out.")
        if width < joints:
            raise DelaybenchError(f"width is {width}, but the robot has {joints} channels. Give the padded width.")
        history = {"history": request.hints["history"]} if "history" in request.hints else {}
        observation = map_arrays(self._tensor, request.observation | history) | {"prompt": request.prompt.tolist()}
        context = self.observe(observation)
        noise = temperature * self._tensor(seeded_noise(request.seed, (horizon, width)))

        def denoise(x: Tensor, times: Tensor) -> Tensor:
            return self._clean(context, x, times[:, 0])

        if isinstance(sampler, Rtc) and (planned := self._tensor(request.hints["planned_length"])).any():
            old, delay = self._old_plan(request, observation), self._tensor(request.hints["conditioning"][:, 0])
            real = pad(torch.ones_like(old[0, 0]), (0, width - joints))  # padding is not guided
            x = sampler.guided(denoise, noise, pad(old, (0, width - joints)), delay, planned, self._steps, real)
        else:
            x = integrate(denoise, noise, steps=self._steps)
        return torch.as_tensor(self.unnormalise(x[:, :, :joints], observation))

    def _clean(self, context: Any, x: Tensor, tau: Tensor) -> Tensor:
        """The chunk that `x` is heading for, at our flow time `tau`, which is 0 for noise."""
        time = 1 - tau if self._noise_time else tau
        velocity = self.velocity(context, x, time)
        if not isinstance(velocity, Tensor) or velocity.shape != x.shape:
            found = tuple(velocity.shape) if isinstance(velocity, Tensor) else type(velocity).__name__
            raise DelaybenchError(
                f"velocity returned {found}, not a tensor of shape {tuple(x.shape)}. If the model pads its actions, "
                "give their width."
            )
        if x.requires_grad and not velocity.requires_grad:  # the guidance would silently be another method's
            raise DelaybenchError(
                "'rtc' needs the gradient of velocity with respect to x. Take no_grad, inference_mode and detach out "
                "of it, or use 'rtc-lerobot', which needs none."
            )
        return x + (1 - self._noise_time - time)[:, None, None] * velocity.float()

    def _old_plan(self, request: Request, observation: dict[str, Any]) -> Tensor:
        """(1, H, joints) as the model would give it now, so counted from the new state if its actions are relative."""
        commands = self._tensor(request.prefix)
        actions = self.normalise(commands.clone(), observation).float()
        error = (self.unnormalise(actions.clone(), observation) - commands).abs().max()
        if error > 0.01 * commands.abs().max() + 1e-4 and not self._warned:
            self._warned = True
            message = "unnormalise misses what normalise was given by %.3g, so RTC is misled. Make them inverses."
            logging.getLogger(__name__).warning(message, error)
        return actions

    def _tensor(self, array: np.ndarray) -> Any:
        """On the model's device, with floats in single precision. What is no number stays as it is."""
        if array.dtype.kind not in "biuf":
            return array
        return torch.as_tensor(array.astype(np.float32) if array.dtype.kind == "f" else array, device=self._device)
