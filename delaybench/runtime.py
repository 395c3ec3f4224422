"""`delaybench.Runtime`: the core's, with recipes and delay profiles where the whole package is installed."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.control.link import Injector
from delaybench.control.method import CHUNK_METHODS, Method
from delaybench.control.runtime import CoreRuntime
from delaybench.seeding import EpisodeId


class Runtime(CoreRuntime):
    """Runs a chunking policy smoothly, in a loop that you own.

    with Runtime(policy, rate_hz=30) as runtime:
        while running:
            observation, state = robot.read()
            robot.send(runtime.step(observation, state))
    """

    _latency_factor = 1.0

    def _named_method(self, name: str | Path) -> Method:
        if str(name).lower() in CHUNK_METHODS or not _is_whole():
            return super()._named_method(name)
        from delaybench.methods.loading import load_method

        loaded = load_method(name)
        self._latency_factor = loaded.recipe.latency_factor
        return loaded.parts

    def _injector_of(self, delays: Any) -> Injector:
        if not _is_whole():
            return super()._injector_of(delays)
        from delaybench.delays.inference import InferenceInjector
        from delaybench.delays.profile import load_profile

        profile, row = load_profile(delays), np.zeros(1, int)

        def for_episode(episode: EpisodeId) -> Callable[[int, Any], tuple[float, Any]]:
            injector = InferenceInjector(profile, [episode], self._dt_s, self._latency_factor)

            def inject(tick: int, reply: Any) -> tuple[float, Any]:
                arm = ~self._grippers
                return float(injector.latency_ms(row, row + tick)[0]), injector.noisy(reply, 0, tick, arm)

            return inject

        return for_episode


def _is_whole() -> bool:
    return importlib.util.find_spec("delaybench.methods") is not None
