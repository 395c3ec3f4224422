"""States, chunks and commands that are dictionaries with an array for each group of joints, as GR00T's are."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.control.channels import Layout
from delaybench.control.policy import as_chunks
from delaybench.errors import DelaybenchError, PolicyError


class DictState:
    """Lays the groups side by side, in the order of the first state's keys.

    A group's state is a number, (D,), (1, D) or (1, T, D), where the last of the T is the present.
    """

    def __init__(self, state: Mapping[Any, Any]) -> None:
        arrays = {key: _numbers(key, value) for key, value in state.items()}
        widths = [array.shape[-1] if array.ndim else 1 for array in arrays.values()]
        if not (widths and all(widths)):
            raise DelaybenchError(
                "The state, or one of its keys, is empty. Give the positions of each group of joints."
            )
        ends = itertools.accumulate(widths)
        self._places = {key: slice(end - width, end) for key, width, end in zip(arrays, widths, ends, strict=True)}
        self._shapes = {key: array.shape for key, array in arrays.items()}
        self._size = sum(widths)
        # Each key, with the index that gives its command in the state's form, and its type.
        self._forms = [
            (key, (*[None] * (array.ndim - 1), place) if array.ndim else place.start, _kind(state[key]))
            for (key, array), place in zip(arrays.items(), self._places.values(), strict=True)
        ]

    def described(self, layout: Layout) -> Layout:
        """`layout` with the joints named after their keys, and each key that it lists replaced by its channels."""
        members = {key: range(self._size)[place] for key, place in self._places.items()}
        names = [
            _bare(key) if len(channels) == 1 else f"{_bare(key)}_{i}"
            for key, channels in members.items()
            for i in range(len(channels))
        ]

        def spelt_out(given: Any, first_only: bool = False) -> Any:
            if isinstance(given, Mapping):
                return {channel: turn for key, turn in given.items() for channel in members.get(key, [key])}
            keys = [given] if isinstance(given, int | str) else given
            count = 1 if first_only else None
            return None if keys is None else [channel for key in keys for channel in members.get(key, [key])[:count]]

        return replace(
            layout,
            joints=layout.joints or names,
            grippers=spelt_out(layout.grippers),
            wrapping=spelt_out(layout.wrapping),
            quaternions=spelt_out(layout.quaternions, first_only=True),
            relative=spelt_out(layout.relative),
        )

    def pack(self, state: Mapping[Any, Any]) -> np.ndarray:
        """(joints,)."""
        if state.keys() != self._places.keys():
            raise DelaybenchError(f"The state has the keys {_listed(state)}; the first had {_listed(self._places)}.")
        packed = np.empty(self._size)
        for key, place in self._places.items():
            array = value if type(value := state[key]) is np.ndarray else _numbers(key, value)
            if array.shape != self._shapes[key]:
                raise DelaybenchError(f"The state's {key!r} has shape {array.shape}; it had {self._shapes[key]}.")
            packed[place] = array[0, -1] if array.ndim == 3 else array
        return packed

    def unpack(self, command: np.ndarray) -> dict[Any, Any]:
        """(joints,) in the state's form, with one step where that has several."""
        return {key: kind(command[index]) for key, index, kind in self._forms}

    def pack_chunk(self, reply: Mapping[Any, Any]) -> np.ndarray:
        """(H, joints) from a (1, H, D), (H, D) or (H,) array for each group."""
        given = {_bare(key): value for key, value in reply.items()}
        if given.keys() != set(map(_bare, self._places)):
            raise PolicyError(
                f"the policy commands {_listed(reply)}, but the state has {_listed(self._places)}. "
                "If those are all positions, give a state with just the keys that the policy commands. "
                "Leave any velocities, such as a mobile base's, out of both"
            )
        parts: list[np.ndarray] = []
        for key, place in self._places.items():
            array, width = as_chunks(given[_bare(key)]), place.stop - place.start
            part = array[0] if array.ndim == 3 and len(array) == 1 else array[:, None] if array.ndim == 1 else array
            if part.shape[1:] != (width,) or (parts and len(part) != len(parts[0])):
                raise PolicyError(
                    f"the policy's {key!r} has shape {array.shape}, not (1, {len(parts[0]) if parts else 'H'}, {width})"
                )
            parts.append(part)
        return np.hstack(parts)


def _numbers(key: Any, value: Any) -> np.ndarray:
    try:
        array = as_chunks(value)
    except (TypeError, ValueError):
        raise DelaybenchError(f"The state's {key!r} must hold positions, not a {type(value).__name__}.") from None
    if array.ndim > 3 or (array.ndim > 1 and len(array) != 1):
        raise DelaybenchError(
            f"The state's {key!r} has shape {array.shape}; give (D,) or (1, T, D). A runtime drives one robot."
        )
    return array


def _kind(value: Any) -> Any:
    """What makes a command of the same type as the state's `value`."""
    if not np.ndim(value):
        return float
    return np.float32 if getattr(value, "dtype", None) == np.float32 else np.asarray


def _bare(key: Any) -> str:
    """GR00T N1.5 answers `state.arm` with `action.arm`."""
    return str(key).removeprefix("state.").removeprefix("action.")


def _listed(keys: Mapping[Any, Any]) -> str:
    return ", ".join(map(repr, keys)) or "nothing"
