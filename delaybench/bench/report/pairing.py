"""Ranks and compares the methods of one or more groups, on the episodes that all of them ran."""

from collections.abc import Sequence

import numpy as np

from delaybench.analysis.metrics import Row
from delaybench.bench.leaderboard.ranking import Scored, contrast, standings
from delaybench.bench.report.comparison import BASELINES, Group
from delaybench.bench.wording.scale import UNSCORED, Line, Scale

REWARD = "best_reward"


class _Episodes(Scored):
    """Any mixture of conditions. The trained policies count as fixed, and scenes as the only source of error."""

    def __init__(self, name: str, rows: Sequence[Row], scenes: np.ndarray, key: str) -> None:
        """`scenes` numbers each row's scene, from 0. `key` is what the rows are scored by."""
        self._rows, self._scenes = rows, scenes
        super().__init__(name, key, trials=len(rows), scenes=int(scenes.max()) + 1)

    def _totals(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        values = np.array([0 if name == UNSCORED else row.get(name) for row in self._rows], float)
        sums, counts = (np.bincount(self._scenes, part) for part in (np.nan_to_num(values), ~np.isnan(values)))
        return sums[None, None], counts[None, None]

    def figures(self) -> Line:
        return super().figures() | {"errors": sum(bool(row.get("error")) for row in self._rows)}


class Pairing:
    """Of groups that have the same methods."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups, self.labels, manifest = groups, groups[0].labels, groups[0].results[0].manifest
        self.key = self._score_key()
        own = self.key == "score" and manifest.environment and manifest.environment.score
        self.scale = Scale(own or self.key, manifest.unit)
        samples = self._samples(self.labels, self.key)
        self.standings, self.episodes = standings(samples), samples[0].trials if samples else 0

    def contrasts(self, key: str | None = None) -> list[Line]:
        """Every other method against each baseline; with baselines alone, or none, the others against the first."""
        methods = dict(zip(self.labels, (r.manifest.conditions.method for r in self.groups[0].results), strict=True))
        baselines = [label for label, method in methods.items() if method in BASELINES]
        if len(baselines) in (0, len(methods)):
            baselines = self.labels[:1]
        ranks = {line["entry"]: line["rank"] for line in self.standings}
        others = sorted((label for label in self.labels if label not in baselines), key=lambda x: ranks.get(x, 0))
        pairs = (self._samples([label, baseline], key or self.key) for label in others for baseline in baselines)
        return [{"method": pair[0].name, "against": pair[1].name} | contrast(*pair) for pair in pairs if pair]

    def _score_key(self) -> str:
        """The task's own score; else success; else, where success tells nothing, the reward."""

        def values(key: str) -> list[list[float | None]]:
            return [[row.get(key) for row in result.rows] for group in self.groups for result in group.results]

        known = [key for key in ("score", "success", REWARD) if all(set(own) - {None} for own in values(key))]
        if known == ["success", REWARD] and not any(map(any, values("success"))):
            return REWARD
        return next(iter(known), UNSCORED)

    def _samples(self, labels: Sequence[str], key: str) -> list[_Episodes]:
        """None, if the methods share no episode that has a value for `key`."""
        rows: dict[str, list[Row]] = {label: [] for label in labels}
        scenes: dict[tuple[str, int, int], int] = {}
        numbers = []
        for group in self.groups:
            results, c = dict(zip(group.labels, group.results, strict=True)), group.results[0].manifest.conditions
            usable = {
                label: {
                    row["episode"]: row for row in results[label].rows if key == UNSCORED or row.get(key) is not None
                }
                for label in labels
            }
            for episode in sorted(set.intersection(*map(set, usable.values()))):
                numbers.append(scenes.setdefault((c.task, c.seed, episode), len(scenes)))
                for label in labels:
                    rows[label].append(usable[label][episode])
        return [_Episodes(label, rows[label], np.array(numbers), key) for label in labels] if numbers else []


def largest_family(groups: Sequence[Group]) -> list[Group]:
    """The most results that can be ranked together: groups with the same methods, rules and units."""
    families: dict[str, list[Group]] = {}
    for group in groups:
        manifest = group.results[0].manifest
        alike = manifest.conditions.model_dump(include={"robot", "latency", "rules", "obs", "split", "metrics_version"})
        outside = manifest.environment and manifest.conditions.task  # its units and score are its own
        families.setdefault(repr([sorted(group.labels), alike, outside]), []).append(group)
    return max(families.values(), key=lambda family: (len(family[0].labels) > 1, len(family) * len(family[0].labels)))
