"""What must hold before entries are ranked. Each fault is a sentence that names its file and the mend."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from delaybench import config
from delaybench.analysis.discontinuity import SEAM_METRICS, SPLICE_METRICS
from delaybench.analysis.metrics import METRICS_VERSION
from delaybench.bench import storage
from delaybench.bench.leaderboard.entry import (
    COUNTS,
    NOT_STATED,
    NUMBERS,
    SCORE,
    Cell,
    Entry,
    repeats,
    rows_table,
    trained_for,
)
from delaybench.bench.leaderboard.tracks import Track
from delaybench.bench.policies import checkpoint_digest
from delaybench.bench.stages import OwnPolicy
from delaybench.bench.suite import NO_DELAY, Suite
from delaybench.bench.testbeds import TROSSEN
from delaybench.bench.watch import MAX_ERROR_SHARE
from delaybench.delays.profile import load_profile
from delaybench.envs.options import is_environment
from delaybench.errors import DelaybenchError
from delaybench.experiment.outcomes import POLICY_ERROR, SUCCESS, TIMEOUT, UNMARKED
from delaybench.methods.loading import sampler_cost
from delaybench.methods.rules import RULES_VERSION, Rules
from delaybench.tasks.definition import load_task

_MEANING = {
    "seed": "the seed",
    "episodes": "the number of episodes",
    "split": "the split of seeds",
    "task_digest": "the task's version",
    "metrics_version": "the metrics' version",
    "max_ticks": "the time limit in ticks",
}
_OF_TRACK = ("seed", "episodes", "split", "obs", "robot", "latency", "dt_s", "metrics_version", "rules")
_OF_TASK = ("task_digest", "max_ticks", "prompt")
_AGAIN = "Restore it, or evaluate again."


def audit(track: Track) -> list[str]:
    cells = [cell for entry in track.entries for cell in entry.cells]
    faults = [fault for cell in cells for fault in _rows(cell)]
    faults += _conditions(cells, track.suite, of_a_suite=track.entries[0].header.suite is not None)
    for entry in track.entries:
        faults += [*_one_policy(entry), *_charged(entry)]
        faults += _grid(entry, track.suite) if track.suite else []
    if track.suite and track.suite.outside_policy:
        faults += _shared_policy(track.entries)
    names = Counter(entry.header.name.lower() for entry in track.entries)
    twins = [entry for entry in track.entries if names[entry.header.name.lower()] > 1]
    return faults + [f"{e.cells[0].source}: another entry is named '{e.header.name}' too. Rename one." for e in twins]


def against_traces(track: Track) -> list[str]:
    """Score the traces again, in the result folders that hold them."""
    faults = []
    for cell in (cell for entry in track.entries for cell in entry.cells):
        if paths := storage.trace_files(cell.source):
            rows = [row for path in paths for row in storage.score_file(path, cell.manifest.conditions.dt_s)]
            scored = Cell(cell.manifest, rows_table(rows, cell.source), cell.source).columns
            recorded = [name for name in scored if name not in cell.unrecorded]
            if wrong := [name for name in recorded if not _same(scored[name], cell.columns[name])]:
                faults.append(f"{cell}: the rows differ from the traces in {', '.join(wrong[:3])}. {_AGAIN}")
    return faults


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and bool(repeats(first, second).all())


def _rows(cell: Cell) -> Iterator[str]:
    c, rows = cell.manifest.conditions, cell.columns
    numbers = rows["episode"]
    if len(numbers) != c.episodes or (numbers != np.arange(len(numbers))).any():
        yield from _episodes(cell)
    if not len(numbers):
        yield f"{cell}: it has no episodes. {_AGAIN}"
    if (errors := (rows["outcome"] == POLICY_ERROR).sum()) > MAX_ERROR_SHARE * len(rows["outcome"]):
        yield f"{cell}: the policy failed in {errors} of its episodes, so it cannot be ranked. Leave it out."
    limit = np.inf if c.max_ticks is None else c.max_ticks
    at_boundaries = [name for name in (*SEAM_METRICS, *SPLICE_METRICS) if name not in cell.unrecorded]
    most_calls = np.ceil(rows["ticks"] / cell.place[2]) if cell.rules.level else np.inf
    wrong = {
        "there are more calls than the budget allows": rows["requests"] > most_calls,
        "success is not marked, or is not what the outcome says": (rows["success"] != (rows["outcome"] == SUCCESS))
        & ~(np.isnan(rows["success"]) & (rows["outcome"] == UNMARKED) & bool(cell.score_name)),
        "the score is left out": np.isnan(rows[SCORE]) & bool(cell.score_name),
        "ticks do not fit the time limit": (c.robot == "simulated")
        & ((rows["ticks"] < 1) | (rows["ticks"] > limit) | ((rows["outcome"] == TIMEOUT) & (rows["ticks"] != limit))),
        "measured_rms_jerk is left out": np.isnan(rows["measured_rms_jerk"]) & (rows["ticks"] >= 4),
    }
    absent = np.isnan(cell.numbers)
    for name, where in ((NUMBERS[i], absent[i]) for i in np.flatnonzero(absent.any(axis=1))):
        if name in (*at_boundaries, *COUNTS, "held_time_s"):
            wrong[f"{name} is left out"] = where & ((rows["boundaries"] > 0) | (name not in at_boundaries))
    if (absurd := (cell.numbers < 0) | np.isinf(cell.numbers)).any():
        wrong |= {f"{name} is negative or infinite": each for name, each in zip(NUMBERS, absurd, strict=True)}
    for what, where in wrong.items():
        if where.any():
            yield f"{cell}: in episodes {_few(rows['episode'][where])}, {what}. {_AGAIN}"


def _episodes(cell: Cell) -> Iterator[str]:
    wanted, held = cell.manifest.conditions.episodes, cell.columns["episode"]
    numbers, counts = np.unique(held, return_counts=True)
    for verdict, episodes in (
        ("missing", np.setdiff1d(np.arange(min(wanted, len(held) + 5)), numbers)),
        ("repeated", numbers[counts > 1]),
        ("hand-picked", numbers[~((numbers >= 0) & (numbers < wanted))]),
    ):
        if len(episodes):
            yield f"{cell}: {verdict} episodes: {_few(episodes)}. It must hold 0 to {wanted - 1}, each once. {_AGAIN}"


def _few(episodes: np.ndarray) -> str:
    return ", ".join(f"{number:.0f}" for number in episodes[:5]) + " and more" * (len(episodes) > 5)


def _facts(cell: Cell) -> dict[tuple[str, str], Any]:
    """(key, the task or profile that it belongs to, if one) → value, for all that entries must share."""
    c = cell.manifest.conditions
    facts = {(key, ""): getattr(c, key) for key in _OF_TRACK} | {(key, c.task): getattr(c, key) for key in _OF_TASK}
    facts["environment", c.task] = cell.manifest.environment and cell.manifest.environment.model_dump_json()
    return facts | {("profile", c.delays): config.digest(cell.profile.delays_table())}


def _suite_facts(suite: Suite) -> dict[tuple[str, str], Any]:
    shared = suite.model_dump(include={"episodes", "split"})
    shared |= {"obs": suite.obs, "robot": "simulated", "latency": "profile", "metrics_version": METRICS_VERSION}
    facts: dict[tuple[str, str], Any] = {("prompt", name): None for name in suite.task_names}
    # An environment is never made here, as its package may be absent. Entries must agree on its rate and time limit.
    if outside := is_environment(suite.tasks[0]):
        facts |= {("environment", name): suite.environment.model_dump_json() for name in suite.task_names}
    else:
        shared["dt_s"] = TROSSEN.dt_s
        for task in map(load_task, suite.tasks):
            facts |= {("task_digest", task.name): task.digest(), ("max_ticks", task.name): task.max_ticks}
    shared["rules"] = Rules(version=RULES_VERSION, max_speed=None if outside else TROSSEN.max_speed, level=suite.level)
    for delays in (*[NO_DELAY] * bool(suite.without_delay), *suite.delays):
        facts["profile", Path(delays).stem] = config.digest(load_profile(delays).delays_table())
    return facts | {(key, ""): value for key, value in shared.items()}


def _conditions(cells: Sequence[Cell], suite: Suite | None, *, of_a_suite: bool) -> Iterator[str]:
    """Hold each cell to the suite and, in what no suite settles, to what most of the others have."""
    facts = [_facts(cell) for cell in cells]
    if of_a_suite and not suite:  # under earlier rules. It may have given each condition scenes of its own
        for cell, own in zip(cells, facts, strict=True):
            own["seed", str((*cell.place, cell.training_seed))] = own.pop(("seed", ""))
    usual = _usual(facts)
    wanted = _suite_facts(suite) if suite else {}
    for cell, own in zip(cells, facts, strict=True):
        if suite:
            trained = cell.training_seed if len(suite.training_seed) > 1 else suite.training_seed[0]
            wanted["seed", ""] = suite.episode_seed(cell.place[1], cell.place[2], trained)
        for (key, owner), value in own.items():
            right, whose = (wanted, "the suite has") if (key, owner) in wanted else (usual, "other results have")
            if right[key, owner] != value:
                yield (
                    f"{cell}: {key}: {_MEANING.get(key, 'it')} is {value}, where {whose} {right[key, owner]}. "
                    "Evaluate again under the same conditions, or leave it out."
                )


def _usual(tables: Sequence[Mapping[Any, Any]]) -> dict[Any, Any]:
    """The most common value of each key."""
    counts = Counter(pair for table in tables for pair in table.items())
    return dict(pair for pair, _ in reversed(counts.most_common()))


def _one_policy(entry: Entry) -> Iterator[str]:
    """No second try at a cell, and no policy or recipe picked for each condition."""
    seen: dict[object, Cell] = {}
    for cell in entry.cells:
        c = cell.manifest.conditions
        if (first := seen.setdefault((cell.place, cell.training_seed), cell)) is not cell:
            yield f"{cell}: repeated: {first.source} holds these seeds of '{entry.header.name}' too. Keep one."
        first = seen.setdefault((c.task, cell.training_seed), cell)
        if "stands_for" in cell.manifest.details:  # the same policy meets every training seed's scenes
            first = seen.setdefault(c.task, cell)
        if _policy(first) != _policy(cell):
            yield f"{cell}: its policy is not that of {first}. Use one for each task."
        if c.recipe != entry.cells[0].manifest.conditions.recipe:
            yield f"{cell}: its recipe is not that of {entry.cells[0]}. Make two entries."


def _shared_policy(entries: Sequence[Entry]) -> Iterator[str]:
    """Where the suite trains nothing, only the entries can show that they ran the same policy."""
    ran = [{cell.place[0]: _policy(cell) for cell in entry.cells} for entry in entries]
    usual = _usual(ran)
    for entry, own in zip(entries, ran, strict=True):
        if tasks := [task for task, policy in own.items() if policy != usual[task]]:
            yield (
                f"{entry.cells[0].source}: on {tasks[0]}, its policy is not that of the other entries. "
                "Run all methods with one --policy, or leave it out."
            )


def _policy(cell: Cell) -> str:
    return cell.manifest.conditions.policy_digest or cell.manifest.policy


def _charged(entry: Entry) -> Iterator[str]:
    """A sampler pays at least its cost. The wall clock needs no charge, and earlier rules had their own."""
    cell = entry.cells[0]
    sampler = cell.recipe.sampler
    charged = cell.manifest.conditions.latency == "profile" and cell.rules.version == RULES_VERSION
    if not charged or ":" in str(sampler["name"]):
        return
    try:
        least = sampler_cost(sampler)
    except DelaybenchError:  # of a package that is not installed here; `--verify` needs it, and then charges it
        return
    if cell.recipe.latency_factor < least:
        yield (
            f"{cell.source}: latency_factor: '{sampler['name']}' costs {least:g} times plain sampling "
            f"with these options, but was charged {cell.recipe.latency_factor:g}. {_AGAIN}"
        )


def _grid(entry: Entry, suite: Suite) -> Iterator[str]:
    source, header = entry.cells[0].source, entry.header
    conditions = suite.conditions_of(entry.cells[0].manifest.conditions.method)
    wanted = [(task, Path(delays).stem, horizon) for task in suite.task_names for delays, horizon in conditions]
    seeds: dict[object, list[int | None]] = {}
    for cell in entry.cells:
        seeds.setdefault(cell.place, []).append(cell.training_seed)
        if cell.place not in wanted:
            yield f"{cell}: the suite has no such cell. Leave it out, or rank what `run --entries` writes."
    for place in wanted:
        found, where = seeds.get(place, []), "{}, {}, execution horizon {}".format(*place)
        several = len(suite.training_seed) > 1
        if not found:
            yield f"{source}: '{header.name}' is missing {where}. Run the whole suite."
        elif set(found) != set(suite.training_seed) if several else len(set(found)) > 1:
            yield f"{source}: {where}: training seeds {found}, not {list(suite.training_seed)}. Run the whole suite."
    if suite.outside_policy:
        return
    if suite.policy and header.training == suite.training_digest():
        digests = {Path(t).stem: checkpoint_digest(Path(OwnPolicy(source=suite.policy).of(t))) for t in suite.tasks}
        if any(cell.manifest.conditions.policy_digest != digests.get(cell.place[0]) for cell in entry.cells):
            yield f"{source}: '{header.name}' did not run the suite's checkpoints, {suite.policy}. Run the suite again."
    if header.suite and all(cell.trained for cell in entry.cells):
        if header.trained_for != (recorded := trained_for(entry.cells)):
            yield f"{source}: trained_for is '{header.trained_for}', but its checkpoints say '{recorded}'. {_AGAIN}"
    elif header.suite and header.trained_for.strip() in ("", NOT_STATED):
        yield f"{source}: trained_for: say which delays the policy was trained for, with --trained-for."
