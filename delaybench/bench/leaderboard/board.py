"""Every figure of the leaderboard, as one JSON value. The Markdown and the page only show it."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from delaybench import content
from delaybench.bench.leaderboard.entry import Entry
from delaybench.bench.leaderboard.ranking import JERK, Sample, contrast, standings
from delaybench.bench.leaderboard.tracks import Track
from delaybench.bench.suite import NO_DELAY, Suite
from delaybench.bench.wording import explanations
from delaybench.delays.profile import LAG_FLOOR_MS, Profile, load_profile
from delaybench.delays.quantity import mean_ms
from delaybench.pages.words import sentence

VERSION = 4
DIGITS = 5
_SHARED = "trained by the suite, with the same demonstrations, network and training budget for every method"
Board = dict[str, Any]
Place = tuple[str, str, int]


def build_board(tracks: Sequence[Track]) -> Board:
    """Of tracks that have passed their audit."""
    board: Board = _rounded({"version": VERSION, "tracks": [_track(track) for track in tracks]})
    return board


def _track(track: Track) -> dict[str, Any]:
    track, without_delay = _ranked_part(track)
    cells, suite = [cell for entry in track.entries for cell in entry.cells], track.suite
    places = {cell.place for cell in cells}
    axes: list[list[Any]] = [sorted({place[axis] for place in places}) for axis in range(3)]
    if suite:
        axes[:2] = suite.task_names, [Path(name).stem for name in suite.delays]
    seeds = max(Counter(cell.place for cell in track.entries[0].cells).values())
    first = cells[0].manifest.conditions
    return {
        "name": track.name,
        "description": track.description,
        "study": track.is_study,
        "simulated": first.robot == "simulated",
        "rules_version": track.rules.version,
        "level": track.rules.level and track.rules.level.model_dump(),
        "dt_s": first.dt_s,
        "obs": first.obs,
        "score": cells[0].score_name or "success",
        "unit": cells[0].manifest.unit,
        "episodes": first.episodes,
        "training_seeds": seeds,
        **dict(zip(("tasks", "delays", "execution_horizons"), axes, strict=True)),
        "curves": _curves({cell.place[1]: cell.profile for cell in cells}),
        "entries": {entry.header.name: _about(entry, track.suite) for entry in track.entries},
        "explanations": _explanations(track.entries),
        "without_delay": without_delay,
        "views": list(_views(track, axes, places)),
    }


def _ranked_part(track: Track) -> tuple[Track, list[dict[str, Any]]]:
    """The track less the cells that its suite runs without delay, and their figures: over all tasks, then for each."""
    if not track.shows_no_delay:
        return track, []
    entries, lines = [], []
    tasks = list(dict.fromkeys(cell.place[0] for entry in track.entries for cell in entry.cells))
    for entry in track.entries:
        entries.append(replace(entry, cells=[cell for cell in entry.cells if cell.place[1] != NO_DELAY]))
        for task in [None, *tasks] if len(tasks) > 1 else [None]:
            if cells := [cell for cell in entry.cells if cell.place[1] == NO_DELAY and task in (None, cell.place[0])]:
                sample = Sample(entry.header.name, cells)
                line = {"entry": sample.name, "task": task, "execution_horizon": cells[0].place[2]}
                lines.append(
                    line | {"trials": sample.trials, **sample.scored(), JERK: sample.jerk and sample.jerk.value}
                )
    return replace(track, entries=entries), lines


def _about(entry: Entry, suite: Suite | None) -> dict[str, Any]:
    manifest = entry.cells[0].manifest
    header = entry.header
    shared = header.training is not None and (suite is None or header.training == suite.training_digest())
    policy = f"the suite's checkpoints, {Path(suite.policy).name}" if suite and suite.policy else _SHARED
    if suite and suite.outside_policy:
        shared, policy = True, suite.outside_policy.about
    return {
        "method": explanations.runnable_name(manifest.conditions.method, entry.cells[0].recipe),
        "own_policy": header.suite is not None and not shared,
        "needs": entry.cells[0].recipe.needs(),
        "trained_for": header.trained_for,
        "policy": policy if shared else entry.policy_in_words(),
        "about": header.about,
        "explanation": _explanation(entry, own_policy=not shared),
        "speed": entry.cells[0].recipe.playback.get("speed", 1.0),
        "latency_factor": entry.cells[0].recipe.latency_factor,
        "corrects_every_tick": bool(manifest.details.get("corrects")),
    }


def _explanation(entry: Entry, *, own_policy: bool) -> str:
    """What its method does and, unless it is simply a shipped method, what its makers say of it."""
    manifest, recipe = entry.cells[0].manifest, entry.cells[0].recipe
    method = manifest.conditions.method
    shipped = method == entry.header.name and not own_policy and explanations.built_in_method(method, recipe)
    own = str(manifest.details.get("description", ""))
    return shipped or f"{explanations.method_in_words(method, recipe, own)} {sentence(entry.header.about)}".strip()


def _explanations(entries: Sequence[Entry]) -> dict[str, dict[str, str]]:
    """Of the tasks, and of the profiles that the entries ran under or were trained for."""
    cells = [cell for entry in entries for cell in entry.cells]
    trained_for = {part for entry in entries for part in re.split("[,;] ", entry.header.trained_for)}
    profiles = {name: load_profile(name) for name in trained_for & set(content.PROFILES.names())}
    profiles |= {cell.place[1]: cell.profile for cell in cells}
    return {
        "profile": {name: explanations.profile_in_words(profiles[name]) for name in sorted(profiles)},
        "task": {name: explanations.task_in_words(name) for name in sorted({cell.place[0] for cell in cells})},
    }


def _views(track: Track, axes: list[list[Any]], places: set[Place]) -> Iterator[dict[str, Any]]:
    """One for each setting of the filters, where None is all. An entry is ranked only where it has every cell.

    A level track is never pooled over its budgets.
    """
    choices = [[None, *values] if len(values) > 1 else [None] for values in axes]
    if track.rules.level:
        choices[-1] = axes[-1]
    for chosen in itertools.product(*choices):
        shown = {place for place in places if all(c in (None, p) for c, p in zip(chosen, place, strict=True))}
        samples = {}
        for entry in track.entries:
            cells = [cell for cell in entry.cells if cell.place in shown]
            if cells and {cell.place for cell in cells} == shown:
                samples[entry.header.name.lower()] = Sample(entry.header.name, cells)
        pairs = [(c, samples.get(c.method.lower()), samples.get(c.against.lower())) for c in track.contrasts]
        yield {
            **dict(zip(("task", "delays", "execution_horizon"), chosen, strict=True)),
            "trials": next((sample.trials for sample in samples.values()), 0),
            "standings": standings(list(samples.values())),
            "unranked": [e.header.name for e in track.entries if e.header.name.lower() not in samples],
            "contrasts": [c.model_dump() | contrast(a, b) for c, a, b in pairs if a and b],
        }


def _curves(profiles: dict[str, Profile]) -> dict[str, list[dict[str, Any]]]:
    """Source → the profiles that add it alone, with their mean in ms. One that adds nothing starts each curve."""
    curves: dict[str, list[dict[str, Any]]] = {"inference": [], "mechanical": [], "camera": []}
    for name, profile in profiles.items():
        means_ms = map(mean_ms, (profile.inference.latency_ms, profile.mechanical.lag_ms, profile.camera.age_ms))
        added_ms = dict(zip(curves, means_ms, strict=True))
        added_ms["mechanical"] -= LAG_FLOOR_MS
        drift = profile.drift
        if profile.cameras or profile.camera.drop_rate or drift.extra_latency_ms or drift.extra_drop_rate:
            continue
        for source, points in curves.items():
            if not any(ms for other, ms in added_ms.items() if other != source):
                points.append({"delays": name, "added_ms": added_ms[source]})
    return {s: sorted(points, key=lambda p: p["added_ms"]) for s, points in curves.items() if len(points) > 1}


def _rounded(value: Any) -> Any:
    """With a few digits, and null for the end of an interval that has none."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") + 0.0 if math.isfinite(value) else None
    return value
