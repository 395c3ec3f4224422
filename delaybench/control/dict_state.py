"""States, chunks and commands that are dictionaries with an array for each group of joints, as GR00T's are."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from delaybench.control.channels import Layout
from delaybench.control.groups import Group
from delaybench.control.policy import as_chunks
from delaybench.control.rotations import WIDTHS
from delaybench.errors import DelaybenchError, PolicyError


class DictState:
    """Lays the groups side by side, in the order of the first state's keys.

    A group's state is a number, (D,), (1, D) or (1, T, D), where the last of the T is the present.
    """

    def __init__(self, state: Mapping[Any, Any], unused: Collection[Any] | None = None) -> None:
        """With `unused`, a state may have further keys, and a chunk may have those."""
        self._unused = None if unused is None else set(map(_bare, unused))
        arrays = {key: _numbers(key, value) for key, value in state.items()}
        widths = [array.shape[-1] if array.ndim else 1 for array in arrays.values()]
        if not ((widths or unused is not None) and all(widths)):
            raise DelaybenchError(
                "The state, or one of its keys, is empty. Give the positions of each group of joints."
            )
        ends = itertools.accumulate(widths)
        self._places = {key: slice(end - width, end) for key, width, end in zip(arrays, widths, ends, strict=True)}
        self._shapes = {key: array.shape for key, array in arrays.items()}
        self.size = sum(widths)
        # Each key, with the index that gives its command in the state's form, and its type.
        self._forms = [
            (key, (*[None] * (array.ndim - 1), place) if array.ndim else place.start, _kind(state[key]))
            for (key, array), place in zip(arrays.items(), self._places.values(), strict=True)
        ]

    def described(self, layout: Layout) -> Layout:
        """`layout` with the joints named after their keys, and each key that it lists replaced by its channels."""
        members = {key: range(self.size)[place] for key, place in self._places.items()}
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
        if self._places.keys() - state.keys() or (self._unused is None and len(state) != len(self._places)):
            raise DelaybenchError(f"The state has the keys {_listed(state)}; the first had {_listed(self._places)}.")
        packed = np.empty(self.size)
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
        given = {_bare(key): value for key, value in reply.items() if _bare(key) not in (self._unused or ())}
        if given.keys() != set(map(_bare, self._places)):
            raise PolicyError(
                f"the policy commands {_listed(reply)}, and not {_listed(self._places)}. Give actions as a "
                "dictionary that says what each of its keys is, such as {'arm': 'positions', 'base': 'velocities:3'}"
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


def keyed_groups(actions: Mapping[Any, list[Group]], state: Any) -> tuple[list[Group], DictState, DictState, DictState]:
    """All the groups of `actions` in turn, and the forms of the state, a chunk and a command.

    Each group is measured under its own key, and a command is shaped as the `state` is.
    """
    if not isinstance(state, Mapping):
        raise DelaybenchError("actions is a dictionary, so give the state as one too.")
    state_keys = {_bare(key): key for key in state}
    sample = next(iter(state.values()), np.zeros(1))
    unused = [key for key, own in actions.items() if own == [Group(kind="unused")]]
    found: list[Group] = []
    measured, chunk, command = {}, {}, {}
    start = 0
    for key, own in actions.items():
        if key in unused:
            continue
        name = state_keys.get(_bare(key), key)
        width = _numbers(name, state[name]).shape[-1:] if name in state else None
        actions_width = commands_width = 0
        for group in own:
            if width is None and (group.size is None or group.state != "none"):
                raise DelaybenchError(
                    f"actions[{key!r}]: the state has no such key, only {_listed(state)}. Give its size, and say "
                    f"that it is not measured, as in '{group.kind}:3 state=none'."
                )
            size = (width or (1,))[0] if group.size is None else group.size
            place = commands_width if group.state == "same" else group.state
            found.append(replace(group, size=size, state=place if isinstance(place, str) else start + place))
            actions_width += size + WIDTHS.get(group.rotation or "", 0)
            commands_width += (size + WIDTHS.get(group.command_rotation or "", 0)) * (group.kind != "unused")
            needed = size + WIDTHS.get(group.state_rotation or "", 0) * (not group.integrated)
            if not isinstance(place, str) and group.kind != "unused" and place + needed > (width or (1,))[0]:
                raise DelaybenchError(f"actions[{key!r}]: the state has too few numbers under that key.")
        if any(group.state != "none" for group in own):
            measured[name] = state[name]
            start += (width or (1,))[0]
        chunk[key] = np.zeros(actions_width)
        like = state.get(name, sample)
        shape = (*[1] * (np.ndim(like) - 1), commands_width) if np.ndim(like) or commands_width > 1 else ()
        command[name] = np.zeros(shape, np.float32 if _kind(like) is np.float32 else float)
    return found, DictState(measured, ()), DictState(chunk, unused), DictState(command)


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
