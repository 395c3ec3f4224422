"""Finds the standard columns among a file's own."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from delaybench.analysis.logs.roles import names_a_joint, words_of
from delaybench.errors import DelaybenchError, choices

_TIMES = ("timestamp", "time", "t", "time_stamp", "timestamps", "read_time", "times", "stamp", "ts", "monotonic")
# Standard name → the spellings that need no option. The first that a file has is taken.
_SINGLE = {
    "timestamp": (*_TIMES, *(f"{group}_{time}" for group in ("action", "state") for time in _TIMES)),
    "episode": ("episode", "episode_index", "episode_id", "session_id"),
    "frame": ("frame", "frame_index", "tick"),
    "chunk": ("chunk", "chunk_index", "chunk_id", "plan_id"),
    "latency_ms": ("latency_ms", "latency_s", "inference_ms", "infer_ms", "inference_s", "round_trip_ms"),
    "first_latency_ms": ("first_latency_ms",),
    "outcome": ("outcome", "success", "is_success", "next.success"),
    "reply": ("reply", "chunk", "action_chunk", "chunks", "action_chunks"),
    "request_s": ("request_s",),
    "arrival_s": ("arrival_s",),
}
_GROUPS = {
    "action": ("action", "actions", "action_sent"),
    "state": ("state", "observation.state", "states", "observations/qpos", "joint_positions", "obs.state"),
    "capture": ("capture_s", "capture"),
}
# Words that other things are called too. They count before or after a joint's name, if no spelling above is found.
_LOOSE = {
    "action": ("command", "commands", "cmd", "target", "goal", "desired", "reference", "setpoint", "action"),
    "state": ("observation", "obs", "measured", "meas", "actual", "feedback", "qpos", "position", "pos", "state"),
}
_MAX_COUNTERS = 16

UNIT_SUFFIX = re.compile(r"[ _]*[_(\[](s|sec|ms|us|µs|μs|ns)[)\]]?$", re.IGNORECASE)


def is_channel(standard: str) -> bool:
    return standard.partition(".")[0] in _GROUPS


def may_be_text(standard: str) -> bool:
    return standard.partition(".")[0] in ("timestamp", "capture", "episode", "chunk", "outcome")


def group_named_by(stem: str) -> str | None:
    """Whether the name of a file or a topic says that it holds commands ("action") or states ("state")."""
    words = set(words_of(stem).split())
    if words & {*_LOOSE["action"], "actions", "targets", "cmds", "leader"}:
        return "action"
    return "state" if words & {*_LOOSE["state"], "states", "observations", "positions", "follower"} else None


def parse_mapping(options: Sequence[str]) -> dict[str, str]:
    """`--column STANDARD=YOURS` options. Either both sides hold one `*`, or neither."""
    mapping = {}
    for option in options:
        standard, equals, own = (part.strip() for part in option.partition("="))
        group, dot, rest = standard.partition(".")
        group = group.lower()
        if not equals or not (group in _GROUPS or (group in _SINGLE and not dot)):
            raise DelaybenchError(
                f"--column {option}: write STANDARD=YOURS, such as timestamp=t_ms or 'action.*=cmd_*'. "
                f"{choices(standard, [*(f'{name}.*' for name in _GROUPS), *_SINGLE])}"
            )
        if group in _GROUPS and not dot and "*" in own:
            dot, rest = ".", "*"
        if not rest.count("*") == own.count("*") <= 1:
            raise DelaybenchError(f"--column {option}: put one * on both sides, or on neither.")
        mapping[group + dot + rest] = own
    return mapping


def select(kinds: Mapping[str, str], mapping: Mapping[str, str], stem: str = "") -> dict[str, str]:
    """Own name → standard name, for the columns that are used. `stem` is the file's name.

    A name that `mapping` asks for and the file lacks is left out; `require_mapped` reports it.
    """
    # Patterns first, so that a column which is also named singly gets that name.
    pairs = sorted(mapping.items(), key=lambda pair: "*" not in pair[0])
    chosen = {own: new for standard, pattern in pairs for own, new in _match(list(kinds), pattern, standard).items()}
    free = {name: kind for name, kind in kinds.items() if name not in chosen}
    for standard in (standard for standard in _SINGLE if standard not in mapping):
        names = [name for name in free if (free[name] == "matrix") == (standard == "reply")]
        chosen |= dict.fromkeys(_spelled(names, standard), standard)
    free = {name: kind for name, kind in free.items() if name not in chosen}
    unmapped = [group for group in _GROUPS if group not in mapping and f"{group}.*" not in mapping]
    for group in unmapped:
        chosen |= {own: new for own, new in _group(free, group).items() if new not in mapping}
    for group in (group for group in unmapped if group in _LOOSE):
        if not any(new.partition(".")[0] == group for new in chosen.values()):
            chosen |= _loose_group({n: kind for n, kind in free.items() if n not in chosen}, group, chosen)
    if not any(new.startswith("action") for new in chosen.values()):  # a record for each call
        named = [name for name in kinds if {"action", "actions"} & set(words_of(name).split())]
        whole = [name for name in chosen if chosen[name] == "reply"] + [n for n in named if kinds[n] == "matrix"]
        chosen |= dict.fromkeys(whole[:1], "action")
    if not any(map(is_channel, chosen.values())):
        # A camera's own log, as RealSense tools write it, names no joint.
        chosen |= _bare_joints(free, group_named_by(stem)) or _match(list(free), "*_ts", "capture.*")
    counters = [name for name, kind in free.items() if kind == "whole" and name not in chosen and name.strip()]
    chosen |= {name: f"counter.{name}" for name in counters[:_MAX_COUNTERS]}
    return {name: chosen[name] for name in kinds if name in chosen}


def _spelled(names: Sequence[str], standard: str) -> list[str]:
    bare = {name: _bare(name, standard) for name in names}
    found = next(filter(None, ([name for name in names if bare[name] == s] for s in _SINGLE[standard])), [])
    if not found and standard in ("timestamp", "latency_ms"):  # in a nested record, such as timing.infer_ms
        last = {name.rpartition(".")[2]: name for name in names if "." in name and not is_channel(name)}
        return [last[name] for name in _spelled(list(last), standard)[:1]] if last else []
    return [name for name in found if name.strip().lower() == bare[name]] or found


def _group(free: Mapping[str, str], group: str) -> dict[str, str]:
    spellings, lists = _GROUPS[group], [name for name in free if free[name] in ("vector", "matrix")]
    attempts = [(lists, spelling, group) for spelling in spellings]
    attempts += [(list(free), f"{s}{mark}*", f"{group}.*") for mark in "._ /" for s in spellings]
    attempts += [(list(free), spelling, group) for spelling in spellings if group != "capture"]
    return next(filter(None, (_match(*attempt) for attempt in attempts)), {})


def _loose_group(free: Mapping[str, str], group: str, chosen: Mapping[str, str]) -> dict[str, str]:
    """States are found this way only beside commands, and only for the same joints."""
    commands = {_joint(new) for new in chosen.values() if new.startswith("action")}
    if group == "state" and not commands:
        return {}
    lists, numbers = ([n for n in free if free[n] in kinds] for kinds in (("vector",), ("number", "whole")))
    for word in _LOOSE[group]:
        if found := _match(lists, word, group):
            return found
        for pattern in (f"{word}.*", f"{word}_*", f"*_{word}", f"*.{word}"):
            found = _match(numbers, pattern, f"{group}.*")
            joints = set(map(_joint, found.values()))
            is_numbered = word in ("command", "cmd") and any(map(str.isdigit, joints))
            if joints & commands if group == "state" else is_numbered or any(map(names_a_joint, joints)):
                return found
    return {}


def _joint(standard: str) -> str:
    return standard.partition(".")[2].lower().removesuffix(".pos")


def _bare_joints(free: Mapping[str, str], group: str | None) -> dict[str, str]:
    """Columns that are named after joints alone are commands, unless the file's name says states."""
    numbers = [name for name, kind in free.items() if kind in ("number", "whole") and name.strip()]
    lists = [name for name, kind in free.items() if kind == "vector" and _bare(name, "") in _LOOSE["state"]]
    if group and len(lists) == 1:
        return {lists[0]: group}
    joints = [name for name in numbers if names_a_joint(name)]
    if not group and any(set(words_of(name).split()) & (set(_LOOSE["state"]) - {"pos"}) for name in joints):
        return {}
    if group and not joints:
        joints = [name for name in numbers if free[name] == "number" and name.strip()[0].isalpha()]
    return {name: f"{group or 'action'}.{name.strip()}" for name in joints}


def require_mapped(names: Sequence[str], mapping: Mapping[str, str], source: object) -> None:
    for standard, own in mapping.items():
        if not _match(names, own, standard):
            raise DelaybenchError(f"{source}: --column {standard}={own}: no such column. {choices(own, names)}")


def require_distinct(chosen: Mapping[str, str], source: object) -> None:
    seen: dict[str, str] = {}
    for name in (name for name in chosen if not chosen[name].startswith("counter.")):
        if (key := chosen[name].lower()) in seen:
            raise DelaybenchError(
                f"{source}: the columns '{seen[key]}' and '{name.strip()}' are both {chosen[name]}. "
                "Remove one, or choose with --column."
            )
        seen[key] = name


def _bare(name: str, standard: str) -> str:
    name = UNIT_SUFFIX.sub("", name.strip()) if standard == "timestamp" else name.strip()
    return name.lower().replace(" ", "_")


def _match(names: Sequence[str], pattern: str, standard: str) -> dict[str, str]:
    matches = ((name, _expression(pattern).fullmatch(name.strip())) for name in names)
    return {name: standard.replace("*", "".join(m.groups()).strip()) for name, m in matches if m}


@lru_cache(maxsize=1024)
def _expression(pattern: str) -> re.Pattern[str]:
    """A path in HDF5 may be given with or without its first slash."""
    return re.compile("/?" + re.escape(pattern.removeprefix("/")).replace(r"\*", "(.+)"), re.IGNORECASE)
