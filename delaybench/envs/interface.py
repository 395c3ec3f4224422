"""What the wrappers must know of any environment: its rate, its joints, and where their positions are found."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from delaybench.errors import DelaybenchError, choices

AnyEnv = gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]
# A key, entries, or both: "agent_pos", "0:2", "robot.qpos[0:6,8]". Or a function that reads them from the environment.
State = str | slice | Sequence[int] | Callable[[Any], Any] | None
Keys = tuple[str, ...]

USUAL_STATE = "agent_pos"
_ENTRIES = r"\s*(?:-?\d+|(?:-?\d+)?\s*:\s*(?:-?\d+)?)\s*"
_STATE = re.compile(rf"(?:(?P<key>[^\[]*)\[|(?=[-\d\s:,]+$))(?P<entries>{_ENTRIES}(?:,{_ENTRIES})*)\]?\s*")


def layers_of(env: gymnasium.Env[Any, Any]) -> list[gymnasium.Env[Any, Any]]:
    """Its wrappers from the outside in, and last the environment itself."""
    return [env, *(layers_of(env.env) if isinstance(env, gymnasium.Wrapper) else ())]


def step_limit(env: gymnasium.Env[Any, Any]) -> int | None:
    if env.spec:
        return env.spec.max_episode_steps
    return next((own for layer in layers_of(env) if (own := getattr(layer, "_max_episode_steps", None))), None)


def leaves(tree: Any, keys: Keys = ()) -> dict[Keys, Any]:
    """Of nested dictionaries, or of a Dict space."""
    if not isinstance(tree, Mapping):
        return {keys: tree}
    return {below: leaf for key, branch in tree.items() for below, leaf in leaves(branch, (*keys, key)).items()}


def leaf_at(tree: Any, keys: Keys) -> Any:
    return leaf_at(tree[keys[0]], keys[1:]) if keys else tree


def with_leaf(tree: Any, keys: Keys, leaf: Any) -> Any:
    return {**tree, keys[0]: with_leaf(tree[keys[0]], keys[1:], leaf)} if keys else leaf


@dataclass(frozen=True)
class Place:
    """Entries of one array in an observation, which may be a batch."""

    keys: Keys
    entries: np.ndarray
    whole: bool  # whether they are all of that array, in order
    dtype: Any

    def read(self, observation: Any) -> np.ndarray:
        return np.asarray(leaf_at(observation, self.keys), float)[..., self.entries]

    def in_words(self) -> str:
        return f"{'.'.join(self.keys)}{self.entries.tolist()}"

    def written(self, observation: Any, state: np.ndarray) -> Any:
        """A copy of `observation` that holds `state`."""
        array = np.array(leaf_at(observation, self.keys), self.dtype)
        array[..., self.entries] = state
        return with_leaf(observation, self.keys, array)


class Interface:
    def __init__(self, env: AnyEnv, state: State = None, rate_hz: float | None = None, *, blind: bool = False) -> None:
        """With `blind`, the `state` need not match the actions, and one that observes only images needs none."""
        single = "single_" if isinstance(env, VectorEnv) else ""
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        actions, self.arrays = getattr(env, f"{single}action_space"), leaves(getattr(env, f"{single}observation_space"))
        if not (isinstance(actions, spaces.Box) and len(actions.shape) == 1 and actions.dtype.kind == "f"):
            raise DelaybenchError(f"{self.name} takes {actions}. Its actions must be a vector (a Box).")
        if any(isinstance(space, spaces.Tuple) for space in self.arrays.values()):
            raise DelaybenchError(f"{self.name} observes a Tuple. Give it arrays, or dictionaries of them.")
        self.actions, (self.joints,) = actions, actions.shape
        self.joint_names = tuple(f"joint_{i}" for i in range(self.joints))
        self.images = [keys for keys, space in self.arrays.items() if len(space.shape or ()) > 2]
        rate_hz = env.metadata.get("render_fps") if rate_hz is None else rate_hz
        if not (isinstance(rate_hz, int | float | np.number) and 0 < rate_hz < math.inf):
            raise DelaybenchError(f"Say how many steps of {self.name} make a second, with rate_hz (--rate).")
        self.dt_s = 1 / float(rate_hz)
        self._reader = state if callable(state) else None
        self.place: Place | None = None
        if not (callable(state) or (blind and len(self.images) == len(self.arrays) and state is None)):
            self.place = self._place(state, blind)

    def state(self, env: AnyEnv, observation: Any) -> np.ndarray:
        """The measured (joints,) positions, or (batch, joints) of a batch."""
        if self.place:
            return self.place.read(observation)
        assert self._reader
        if (state := np.array(self._reader(env), float)).shape[-1:] != (self.joints,):
            raise DelaybenchError(f"state gave shape {state.shape}, but {self.name} takes {self.joints} positions.")
        return state

    def _place(self, state: str | slice | Sequence[int] | None, blind: bool) -> Place:
        vectors = {".".join(keys): keys for keys, space in self.arrays.items() if len(space.shape or ()) == 1}
        if state is None and USUAL_STATE not in vectors:
            raise DelaybenchError(
                f"Say which part of the observation of {self.name} holds the {self.joints} joint positions, with "
                f"state (--state), such as '{next(iter(vectors), '')}[0:{self.joints}]'. It has {self._in_words()}."
            )
        key, parts = _parsed(USUAL_STATE if state is None else state)
        if key not in vectors:
            mend = choices(key, vectors) if key and any(vectors) else f"It has {self._in_words()}."
            raise DelaybenchError(f"state: the observation of {self.name} has no vector '{key}'. {mend}")
        every = np.arange(self.arrays[vectors[key]].shape[0])
        try:
            entries = np.hstack([every[part] for part in parts])
        except (IndexError, ValueError):
            raise DelaybenchError(f"state: {state!r} is not among the entries 0 to {len(every) - 1}.") from None
        if len(entries) != self.joints and not blind:
            raise DelaybenchError(
                f"state: {state or key!r} has {len(entries)} entries, but {self.name} takes {self.joints} positions. "
                f"Give the entry of each, such as '{key}[0:{self.joints}]'. If they are no positions, give actions."
            )
        return Place(vectors[key], entries, np.array_equal(entries, every), self.arrays[vectors[key]].dtype)

    def _in_words(self) -> str:
        return ", ".join(f"{'.'.join(keys) or 'one array'} {space.shape}" for keys, space in self.arrays.items())


def _parsed(state: str | slice | Sequence[int]) -> tuple[str, list[Any]]:
    if not isinstance(state, str):
        return "", list(state) if np.iterable(state) else [state]
    if not (match := _STATE.fullmatch(state)):
        return state.strip(), [slice(None)]
    parts = [[int(end) if end.strip() else None for end in part.split(":")] for part in match["entries"].split(",")]
    return (match["key"] or "").strip(), [slice(*ends) if len(ends) > 1 else ends[0] for ends in parts]
