"""Wrappers that each add one of a profile's delays to any environment with position commands."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from delaybench.control.policy import map_arrays
from delaybench.delays.profile import DEFAULT_PROFILE, Delays, load_profile
from delaybench.envs import injectors
from delaybench.envs.episodes import checked_actions, next_episode
from delaybench.envs.interface import AnyEnv, Interface, State
from delaybench.seeding import EpisodeId


class _Rows:
    """What single and vector wrappers share: an injector, and the episode and tick of each of its rows."""

    kind: ClassVar[type[injectors.Injector]]
    env: Any

    def _prepare(self, env: AnyEnv, size: int, delays: Delays, state: State, rate_hz: float | None, **own: Any) -> None:
        self.delay_options = {"delays": delays, "state": state, "rate_hz": rate_hz}  # `ChunkedEnv` reads them
        self._interface = Interface(env, state, rate_hz, blind=not self.kind.acts)
        self._injector = self.kind(load_profile(delays), self._interface, size, **own)
        self._rows, self._ticks = np.arange(size), np.zeros(size, int)
        self._episodes: dict[int, EpisodeId] = {}

    def _begin(self, rows: np.ndarray, seeds: list[int | None], batch: Any) -> None:
        for row in rows.tolist():
            self._episodes[row] = next_episode(self._episodes.get(row), seeds[row], np.random.default_rng())
        start = np.atleast_2d(self._interface.state(self.env, batch)) if self.kind.acts else batch
        self._injector.reset(rows, [self._episodes[row] for row in rows], map_arrays(lambda a: a[rows], start))
        self._ticks[rows] = 0

    def _actions(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        if len(self._episodes) < len(self._rows):
            raise ResetNeeded("Call reset() before step().")
        if self.kind.acts:
            checked = checked_actions(actions, shape).reshape(len(self._rows), -1)
            actions = self._injector.delayed(self._rows, self._ticks, checked)
            actions = actions.reshape(shape).astype(self._interface.actions.dtype)
        self._ticks += 1
        return actions


class _Delay(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs, _Rows):
    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        delays: Delays = DEFAULT_PROFILE,
        *,
        state: State = None,
        rate_hz: float | None = None,
        **own: Any,
    ) -> None:
        RecordConstructorArgs.__init__(self, delays=delays, state=state, rate_hz=rate_hz, **own)
        super().__init__(env)
        self._prepare(env, 1, delays, state, rate_hz, **own)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._begin(self._rows, [seed], _as_batch(observation))
        return self._observed(observation, info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, ended, cut, info = self.env.step(self._actions(action, (self._interface.joints,)))
        observation, info = self._observed(observation, info)
        return observation, reward, ended, cut, info

    def _observed(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self.kind.acts:
            return observation, info
        aged = self._injector.delayed(self._rows, self._ticks, _as_batch(observation))
        added = {key: value[0] for key, value in self._injector.info(self._rows, self._ticks).items()}
        return map_arrays(lambda array: array[0], aged), info | added


class _VectorDelay(VectorWrapper, _Rows):
    """Each row meets the delays that a single environment with its seed does."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        delays: Delays = DEFAULT_PROFILE,
        *,
        state: State = None,
        rate_hz: float | None = None,
        **own: Any,
    ) -> None:
        super().__init__(env)
        self._prepare(env, env.num_envs, delays, state, rate_hz, **own)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._over = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        size = self.num_envs
        rows = self._rows[(options or {}).get("reset_mask", slice(None))]  # before the inner one takes it out
        observation, info = self.env.reset(seed=seed, options=options)
        self._begin(
            rows, list(range(seed, seed + size) if isinstance(seed, int) else seed or [None] * size), observation
        )
        self._over[rows] = False
        return self._observed(observation, info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        actions = self._actions(actions, (self.num_envs, self._interface.joints))
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        over = terminated | truncated
        begun = {AutoresetMode.NEXT_STEP: self._over, AutoresetMode.SAME_STEP: over}.get(self._mode)
        if begun is not None and begun.any():
            if self._mode is AutoresetMode.SAME_STEP and not self.kind.acts:
                self._age_last_observations(self._rows[over], info["final_obs"])
            self._begin(self._rows[begun], [None] * self.num_envs, observation)
        self._over = over
        observation, info = self._observed(observation, info)
        return observation, rewards, terminated, truncated, info

    def _age_last_observations(self, rows: np.ndarray, last: np.ndarray) -> None:
        for row in rows[:, None]:
            aged = self._injector.delayed(row, self._ticks[row], _as_batch(last[row[0]]))
            last[row[0]] = map_arrays(lambda array: array[0], aged)

    def _observed(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if self.kind.acts:
            return observation, info
        observation = self._injector.delayed(self._rows, self._ticks, observation)
        added = self._injector.info(self._rows, self._ticks)
        return observation, info | added | {f"_{key}": np.ones(self.num_envs, bool) for key in added}


def _as_batch(observation: Any) -> Any:
    return map_arrays(lambda array: np.asarray(array)[None], observation)


class MechanicalDelay(_Delay):
    """Commands lag by what the profile's lag has above `own_lag_ms`, which by default is the 35 ms of `none`."""

    kind = injectors.Mechanical


class CameraDelay(_Delay):
    """All that is observed is old, to the nearest step, except the joint positions. `info` gains `camera_age_s`."""

    kind = injectors.Camera


class InferenceDelay(_Delay):
    """For a policy that gives one action a step: each takes effect after the latency. `ChunkedEnv` is for chunks."""

    kind = injectors.Inference


class VectorMechanicalDelay(_VectorDelay):
    kind = injectors.Mechanical


class VectorCameraDelay(_VectorDelay):
    kind = injectors.Camera


class VectorInferenceDelay(_VectorDelay):
    kind = injectors.Inference
