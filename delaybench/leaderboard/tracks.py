"""Finds entries in folders, and sorts them into tracks: the sets that may be ranked together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from delaybench import config, content
from delaybench.bench.results import EPISODES, read_result
from delaybench.bench.suite import Suite, load_suite
from delaybench.errors import DelaybenchError
from delaybench.leaderboard.entry import SUFFIX, Cell, Entry, Header, read_entry, trained_for

PUBLISHED = content.ROOT / "benchmarks" / "results"
MAX_ENTRIES = 300  # in a track; every pair of them is tested


@dataclass(frozen=True)
class Track:
    name: str
    suite: Suite | None  # what its entries are held to; with none, only to each other
    entries: list[Entry]


def find_tracks(paths: Sequence[Path], suite: str | None = None) -> list[Track]:
    """Entry files go by the suite that they name. Result folders go to `suite`, or else by what they observed."""
    given = {Path(suite).stem: load_suite(suite)} if suite else {}
    entry_files, folders = _search(paths)
    cells = [Cell.of(read_result(folder)) for folder in folders]
    grouped: dict[str, list[Entry]] = {}
    for entry in map(read_entry, entry_files):
        name = entry.header.suite or ""
        if name not in given and name not in content.SUITES.names():
            raise DelaybenchError(f"{entry.cells[0].source} answers the suite '{name}'. Give its file as --suite.")
        grouped.setdefault(name, []).append(entry)
    suites = {name: load_suite(name) for name in grouped if name not in given} | given
    loose: dict[str, list[Cell]] = {}
    for cell in cells:
        loose.setdefault(next(iter(given), _kind(cell)), []).append(cell)
    for name, members in loose.items():
        pooled = name in given and len(given[name].training_seed) > 1
        grouped.setdefault(name, []).extend(_entries(members, pooled))
    for name, entries in grouped.items():
        if len(entries) > MAX_ENTRIES:
            raise DelaybenchError(f"'{name}' has {len(entries)} entries; the limit is {MAX_ENTRIES}. Give fewer.")
    order = sorted(grouped, key=lambda name: (not name.startswith("standard"), name))
    return [Track(name, suites.get(name), sorted(grouped[name], key=lambda e: e.header.name)) for name in order]


def _search(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Entry files and result folders, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        below = [path] if path.is_file() else sorted([*path.rglob(f"[!.]*{SUFFIX}"), *path.rglob(EPISODES)])
        if not below:
            raise DelaybenchError(
                f"{path} holds no finished evaluation and no entry. Give the --out of `delaybench eval` or `run`."
            )
        found |= {file.resolve(): file for file in below}
    return [f for f in found.values() if f.name != EPISODES], [f.parent for f in found.values() if f.name == EPISODES]


def _kind(cell: Cell) -> str:
    c, rehearsed = cell.manifest.conditions, cell.manifest.details.get("rig", {}).get("simulated_controllers")
    parts = [c.obs, c.robot == "real" and ("rehearsed rig" if rehearsed else "real rig")]
    parts += [c.latency == "measured" and "measured latency", c.split != "test" and f"{c.split} seeds"]
    return ", ".join(part for part in parts if part)


def _entries(cells: Sequence[Cell], pool_training_seeds: bool) -> list[Entry]:
    """Results are of one entry if their recipe is the same, and their policy is, or was trained alike."""
    grouped: dict[str, list[Cell]] = {}
    for cell in cells:
        c, trained = cell.manifest.conditions, cell.trained
        policy: object = cell.manifest.policy
        if trained:
            seed = None if pool_training_seeds else trained.seed
            policy = [trained.model_dump(mode="json", include={"training", "profile", "budget"}), seed, _stem(cell)]
        own_d = c.timing.get("fixed_delay") and c.recipe.get("training", {}).get("delay_ticks") != "inference"
        grouped.setdefault(config.digest([c.method, c.recipe, policy, own_d and c.timing["delay_ticks"]]), []).append(
            cell
        )
    entries = [
        Entry(Header(name=group[0].manifest.conditions.method, suite=None, trained_for=trained_for(group)), group)
        for group in grouped.values()
    ]
    for qualifier in (_stem, lambda cell: str(cell.source)):
        counts = Counter(entry.header.name for entry in entries)
        entries = [_named(e, qualifier(e.cells[0])) if counts[e.header.name] > 1 else e for e in entries]
    return entries


def _stem(cell: Cell) -> str:
    """The policy's name, less what differs between the tasks and seeds of one entry."""
    if cell.trained is None:
        return cell.manifest.policy
    stem = Path(cell.manifest.policy).stem.removesuffix(f"-seed{cell.training_seed}")
    return stem.lower().replace(cell.place[0].lower(), "").strip("-_")


def _named(entry: Entry, qualifier: str) -> Entry:
    name = f"{entry.cells[0].manifest.conditions.method} ({qualifier})"
    return replace(entry, header=entry.header.model_copy(update={"name": name}))
