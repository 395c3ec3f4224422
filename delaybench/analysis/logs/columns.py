"""Finds the standard columns among a file's own."""

import re
from collections.abc import Collection, Mapping, Sequence

from delaybench.errors import DelaybenchError, choices

# Standard name → the spellings that need no option. The first that a file has is taken.
_SINGLE = {
    "timestamp": ("timestamp", "time", "t", "time_stamp", "timestamps", "read_time"),
    "episode": ("episode", "episode_index", "episode_id"),
    "frame": ("frame", "frame_index", "tick"),
    "chunk": ("chunk", "chunk_index", "chunk_id"),
    "latency_ms": ("latency_ms",),
    "first_latency_ms": ("first_latency_ms",),
    "outcome": ("outcome",),
}
_GROUPS = {"action": ("action", "actions"), "state": ("state", "observation.state"), "capture": ("capture",)}

LABELS = ("timestamp", "episode", "chunk", "outcome")  # these may hold text
UNIT_SUFFIX = re.compile(r"[ _]*[_(\[](s|sec|ms|us|µs|μs|ns)[)\]]?$", re.IGNORECASE)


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


def select(names: Sequence[str], mapping: Mapping[str, str], vectors: Collection[str] = ()) -> dict[str, str]:
    """Own name → standard name, for the columns that are used. `vectors` are those that hold lists.

    A name that `mapping` asks for and the file lacks is left out; `require_mapped` reports it.
    """
    # Patterns first, so that a column which is also named singly gets that name.
    pairs = sorted(mapping.items(), key=lambda pair: "*" not in pair[0])
    chosen = {own: new for standard, pattern in pairs for own, new in _match(names, pattern, standard).items()}
    free = [name for name in names if name not in chosen]
    for standard, spellings in _SINGLE.items():
        if standard not in mapping:
            bare = {name: _bare(name, standard) for name in free}
            found = next(filter(None, ([n for n in free if bare[n] == s] for s in spellings)), [])
            chosen |= dict.fromkeys([n for n in found if n.strip().lower() == bare[n]] or found, standard)
    for group, spellings in _GROUPS.items():
        if group in mapping or f"{group}.*" in mapping:
            continue
        attempts = [_match([name for name in free if name in vectors], s, group) for s in spellings]
        attempts += [_match(free, f"{s}{mark}*", f"{group}.*") for mark in "._ /" for s in spellings]
        attempts += [_match(free, s, group) for s in spellings if group != "capture"]
        chosen |= {own: new for own, new in next(filter(None, attempts), {}).items() if new not in mapping}
    if not any(standard.partition(".")[0] in _GROUPS for standard in chosen.values()):
        chosen = _match(free, "*_ts", "capture.*") | chosen  # a camera's own log, as RealSense tools write it
    return {name: chosen[name] for name in names if name in chosen}


def require_mapped(names: Sequence[str], mapping: Mapping[str, str], source: object) -> None:
    for standard, own in mapping.items():
        if not _match(names, own, standard):
            raise DelaybenchError(f"{source}: --column {standard}={own}: no such column. {choices(own, names)}")


def require_distinct(names: Sequence[str], chosen: Mapping[str, str], source: object) -> None:
    seen: dict[str, str] = {}
    for name in (name for name in names if name in chosen):
        if (key := chosen[name].lower()) in seen:
            raise DelaybenchError(
                f"{source}: the columns '{seen[key]}' and '{name}' are both {chosen[name]}. "
                "Remove one, or choose with --column."
            )
        seen[key] = name


def _bare(name: str, standard: str) -> str:
    name = UNIT_SUFFIX.sub("", name.strip()) if standard == "timestamp" else name.strip()
    return name.lower().replace(" ", "_")


def _match(names: Sequence[str], pattern: str, standard: str) -> dict[str, str]:
    expression = re.compile(re.escape(pattern).replace(r"\*", "(.+)"), re.IGNORECASE)
    matches = ((name, expression.fullmatch(name.strip())) for name in names)
    return {name: standard.replace("*", "".join(m.groups()).strip()) for name, m in matches if m}
