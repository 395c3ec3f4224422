"""Runs a sample of an entry's episodes again, and compares them with its rows."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delaybench import content
from delaybench.analysis.metrics import score_trace
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.leaderboard.entry import COUNTS, MEASURES, Cell, Entry, repeats, rows_table
from delaybench.bench.leaderboard.ranking import REDUCED
from delaybench.bench.policies import checkpoint_digest, checkpoint_path, load_policy
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import BATCH, SimulatedExperiment
from delaybench.bench.stages import OwnPolicy
from delaybench.bench.suite import Suite
from delaybench.control.policy import Policy
from delaybench.errors import DelaybenchError
from delaybench.imports import GROUP, added_classes
from delaybench.methods.loading import own_code
from delaybench.methods.rules import RULES_VERSION
from delaybench.progress import Progress
from delaybench.seeding import EpisodeId

LEAST_SAME_OUTCOMES = 0.9
MOST_ROUNDED = 0.1
TOLERANCE = 0.05
_COMPARED = ("outcome", *COUNTS, *MEASURES)
Columns = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    entry: str
    passed: bool  # it agrees, and no checkpoint was missing
    agrees: bool
    episodes: int
    identical: int  # in outcome and in every measure
    same_outcome: int
    differing: list[str]
    tasks_without_weights: list[str]
    seed: int


def verify(entry: Entry, suite: Suite | None, own: OwnPolicy | None, sample: int, seed: int | None) -> Verdict:
    """With no `seed` the sample is one that the entry's author could not foresee.

    An entry is data from a stranger: the factory or server that it names is never used, only that of `own`.
    """
    seed = random.randrange(10**6) if seed is None else seed
    sources = _sources(entry, own)
    cells = [(cell, source) for cell, source in zip(entry.cells, sources, strict=True) if source]
    picks = _draw([cell for cell, _ in cells], sample, random.Random(seed))
    policies = {
        source: load_policy(source, own.remote if own else None, plain=True) for source in set(filter(None, sources))
    }
    progress, pairs = Progress(f"verify {entry.header.name}", sum(map(len, picks)), "episodes"), []
    for (cell, source), episodes in zip(cells, picks, strict=True):
        if episodes:
            again = _run_again(cell, episodes, suite, source, policies[source])
            pairs += [(cell, episode, again, row) for row, episode in enumerate(episodes)]
            progress.update(len(pairs))

    stored = {name: np.array([cell.columns[name][e] for cell, e, _, _ in pairs]) for name in _COMPARED}
    now = {name: np.array([again.columns[name][row] for _, _, again, row in pairs]) for name in _COMPARED}
    now |= {name: stored[name] for name in entry.cells[0].unrecorded}
    identical = _identical(stored, now)
    return Verdict(
        entry=entry.header.name,
        passed=agree(stored, now) and all(sources),
        agrees=agree(stored, now),
        episodes=len(pairs),
        identical=int(identical.sum()),
        same_outcome=int((stored["outcome"] == now["outcome"]).sum()),
        differing=[f"{c}, episode {e}" for (c, e, _, _), same in zip(pairs, identical, strict=True) if not same],
        tasks_without_weights=sorted({c.place[0] for c, s in zip(entry.cells, sources, strict=True) if not s}),
        seed=seed,
    )


def _draw(cells: Sequence[Cell], sample: int, rng: random.Random) -> list[list[int]]:
    """For each cell the episodes to run: `sample` in all, but at least one of every task."""
    count = len(cells[0].table)
    order = rng.sample(range(count * len(cells)), count * len(cells))
    picks = set({cells[pick // count].manifest.conditions.task: pick for pick in reversed(order)}.values())
    picks.update([pick for pick in order if pick not in picks][: max(sample - len(picks), 0)])
    return [sorted(pick % count for pick in picks if pick // count == number) for number in range(len(cells))]


def agree(stored: Columns, now: Columns) -> bool:
    """Another machine rounds otherwise, and contacts magnify that in some episodes. Most must then be close.

    Where some measure mostly repeats to the last bit, the policy's arithmetic is the same. Then all must be close and
    end alike, and only a few may differ at all, through the rounding of the runtime's own solver.
    """
    same_outcome = stored["outcome"] == now["outcome"]
    close = np.array([np.isclose(stored[name], now[name], rtol=TOLERANCE, equal_nan=True) for name in _COMPARED[1:]])
    if any((stored[name] == now[name]).mean() > 0.5 for name in REDUCED):
        few = math.ceil(MOST_ROUNDED * len(same_outcome))
        return bool(same_outcome.all() and close.all() and (~_identical(stored, now)).sum() <= few)
    return bool(same_outcome.mean() >= LEAST_SAME_OUTCOMES and close.mean(axis=1).min() > 0.5)


def _identical(stored: Columns, now: Columns) -> np.ndarray:
    return np.all([repeats(stored[name], now[name]) for name in _COMPARED], axis=0)


def _sources(entry: Entry, own: OwnPolicy | None) -> list[str | None]:
    """For each cell the policy to run. A checkpoint is known by its digest."""
    name, first = entry.header.name, entry.cells[0].manifest
    if first.conditions.rules.version != RULES_VERSION:
        raise DelaybenchError(
            f"'{name}' ran under earlier rules. Verify it with the delaybench that made it, or evaluate it again."
        )
    if any(c.robot != "simulated" or c.latency != "profile" for c in (c.manifest.conditions for c in entry.cells)):
        raise DelaybenchError(f"'{name}' ran on real arms or on the wall clock, so its episodes cannot be repeated.")
    if first.conditions.policy_digest is None:
        if own is None:
            raise DelaybenchError(
                f"'{name}' ran no checkpoint, but '{first.policy}'. If you trust it, give it as --policy."
            )
        return [own.of(cell.place[0]) for cell in entry.cells]
    weights = {checkpoint_digest(path): str(path) for path in set(_checkpoints(entry.cells, own))}
    sources = [weights.get(cell.manifest.conditions.policy_digest or "") for cell in entry.cells]
    if not any(sources):
        raise DelaybenchError(
            f"No checkpoint of '{name}' (such as {Path(first.policy).name}) was found with its digest. "
            "Give the folder that holds them as --policy."
        )
    return sources


def _checkpoints(cells: Sequence[Cell], own: OwnPolicy | None) -> Iterator[Path]:
    if own is None:
        yield from map(content.CHECKPOINTS.find, content.CHECKPOINTS.names())
        named = (Path(cell.manifest.policy) for cell in cells if cell.source.is_dir())
        yield from (path for path in named if path.is_file() or (path / "config.json").is_file())
    elif Path(own.source).is_dir():
        yield from (path for path in Path(own.source).rglob("*.safetensors") if "demonstrations" not in path.parts)
        yield from (path.parent for path in Path(own.source).rglob("config.json"))  # LeRobot's
    else:
        yield from filter(None, (checkpoint_path(own.of(cell.place[0])) for cell in cells))


def _run_again(cell: Cell, episodes: Sequence[int], suite: Suite | None, source: str, policy: Policy) -> Cell:
    c = cell.manifest.conditions
    tasks = dict(zip(suite.task_names, suite.tasks, strict=True)) if suite else {}
    task_file = cell.manifest.details.get("task_file") if cell.source.is_dir() else None
    if named := [name for name in own_code(cell.recipe) if name not in added_classes().values()]:
        raise DelaybenchError(
            f"{cell}: its recipe names the code {named[0]}, which an entry alone may not run. If you trust it, "
            f"install its package, with an entry point for it under {GROUP}."
        )
    # The profile that it was trained for plays no part in running it.
    recipe = cell.recipe.model_copy(update={"training": cell.recipe.training.model_copy(update={"delays": None})})
    evaluation = Evaluation(
        task=tasks.get(c.task) or task_file or str(_built_in(c.task, cell)),
        policy=source,
        method=recipe,
        delays=cell.profile,
        execution_horizon=cell.place[2],
        delay_ticks=c.timing.get("delay_ticks") if c.timing.get("fixed_delay") else None,
        horizon=c.timing.get("horizon"),
        obs=c.obs if c.obs != "joints" else None,
        level=c.rules.level,
        prompt=c.prompt,
        env=suite.options_of(tasks[c.task]) if suite and c.task in tasks else None,
        time_limit_s=c.max_ticks * c.dt_s if c.max_ticks else None,
    )
    experiment = SimulatedExperiment(resolve(evaluation, policy))
    if experiment.testbed.conditions().get("task_digest") != c.task_digest:
        raise DelaybenchError(f"{cell}: {c.task} has changed since. Verify with the delaybench that made the entry.")
    ids = [EpisodeId(c.seed, index, c.split) for index in episodes]
    traces = (trace for start in range(0, len(ids), BATCH) for trace in experiment.run(ids[start : start + BATCH]))
    return Cell(cell.manifest, rows_table([score_trace(trace, c.dt_s) for trace in traces], cell.source), cell.source)


def _built_in(task: str, cell: Cell) -> Path:
    if task not in content.TASKS.names():
        raise DelaybenchError(f"{cell}: '{task}' is not built in. Give the suite that names its file as --suite.")
    return content.TASKS.find(task)
