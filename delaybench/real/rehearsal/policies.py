"""The scripted policies of rehearsals. They do no task."""

import time

import numpy as np

from delaybench.control.policy import HORIZON, Request
from delaybench.rig import DT_S, IS_ARM, STAGING_POSE

_CPU_S = 0.071  # of a core, spent on each request


class Sway:
    """Sways every arm joint from the episode's first pose."""

    _origin = STAGING_POSE

    def predict(self, request: Request) -> np.ndarray:
        until_s = time.process_time() + _CPU_S
        while time.process_time() < until_s:
            pass
        if not request.step.any():
            self._origin = request.observation["agent_pos"][0].astype(float).round(2)
        time_s = (request.step[:, None] + np.arange(HORIZON)) * DT_S
        return self._origin + 0.1 * (1 - np.cos(np.pi * time_s))[..., None] * IS_ARM


class Reaches(Sway):
    """Moves far enough to leave a jammed arm behind."""

    def predict(self, request: Request) -> np.ndarray:
        time_s = (request.step[:, None] + np.arange(HORIZON)) * DT_S
        return super().predict(request) + np.minimum(0.4 * time_s, 0.8)[..., None] * IS_ARM


class TurnsNaN(Sway):
    def predict(self, request: Request) -> np.ndarray:
        return super().predict(request) * (np.nan if request.step.any() else 1)


class Leaps(Sway):
    def predict(self, request: Request) -> np.ndarray:
        return super().predict(request) + 1.2 * IS_ARM * request.step.any()
