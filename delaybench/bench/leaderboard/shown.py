"""A board's tracks in words and tables, for the page, the Markdown and the terminal alike."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from delaybench.bench.leaderboard.board import Board
from delaybench.bench.wording import ranks
from delaybench.bench.wording.conclusion import conclusion
from delaybench.bench.wording.scale import Line, Scale, fixed
from delaybench.methods.rules import UNCAPPED, UNCAPPED_IN_WORDS
from delaybench.pages.words import Cell, listed, named, sentence, term

View = dict[str, Any]
SOURCES = {"inference": "Latency", "mechanical": "Added lag", "camera": "Camera age"}


@dataclass(frozen=True)
class Shown:
    track: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.track["name"])

    @property
    def is_study(self) -> bool:
        return bool(self.track["study"])

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.track["score"], self.track["unit"])

    @cached_property
    def needs(self) -> dict[str, str]:
        return {name: about["needs"] for name, about in self.track["entries"].items()}

    @cached_property
    def is_timed(self) -> bool:
        """Whether its entries differ in speed, so that a reader wants the time that each takes."""
        return len({about["speed"] for about in self.track["entries"].values()}) > 1

    def plot(self, view: View, found: dict[str, Any]) -> ranks.Plot:
        """`found` is the view's `conclusion`."""
        return ranks.plot(view["standings"], found, self.scale, timed=self.is_timed)

    def wholes(self) -> list[View]:
        """The views over every task and profile: one or, in a level track, one for each budget of calls."""
        views = [view for view in self.track["views"] if view["task"] is None and view["delays"] is None]
        return views if self.track["level"] else views[:1]

    def budget(self, execution_horizon: int) -> str:
        if execution_horizon == UNCAPPED:
            return UNCAPPED_IN_WORDS
        calls = f"{1 / (execution_horizon * self.track['dt_s']):.2g}"
        return f"{calls} policy call{'s' * (calls != '1')} a second"

    def title(self, whole: View) -> str:
        return f"{self.name}, {self.budget(whole['execution_horizon'])}" if self.track["level"] else self.name

    def conclusion(self, view: View) -> dict[str, Any]:
        """It advises nothing from a study on unequal terms, nor an entry for the policy that it brings."""
        advises = not self.is_study or self.track["level"]
        entries = self.track["entries"]
        needs = {name: about["needs"] for name, about in entries.items() if advises and not about["own_policy"]}
        return conclusion(view["standings"], needs, self.scale)

    def setting(self, view: View) -> str:
        """What the methods of a view ran."""
        track, horizon = self.track, view["execution_horizon"]
        tasks = [named(name, "task") for name in ([view["task"]] if view["task"] else track["tasks"])]
        profiles = [named(name, "profile") for name in ([view["delays"]] if view["delays"] else track["delays"])]
        words = (
            f"Each method ran {view['trials']:,} {'simulated ' * track['simulated']}episodes of {listed(tasks)}, "
            f"under the {term('delays')} of {listed(profiles)}"
        )
        if (seeds := track["training_seeds"]) > 1:
            words += f", over {seeds} training seeds"
        if track["level"]:
            return f"{words}. All ran on {term('equal terms')}, with at most {self.budget(horizon)}."
        horizons = listed(map(str, [horizon] if horizon else track["execution_horizons"]))
        return f"{words}. The {term('execution horizon')} was {horizons} steps."

    def remarks(self, view: View) -> list[str]:
        """What there is to know beside the ranks."""
        found = [
            f"With no delay added, the same policy under {named(line['entry'])} {self.scale.does(line)}."
            for line in self.track["without_delay"]
            if line["task"] == view["task"]
        ]
        if view["unranked"]:
            names = listed(map(named, view["unranked"]))
            found.append(f"Not ranked here, for want of results under some of these conditions: {names}.")
        return found

    def standing_titles(self) -> list[str]:
        return [*ranks.standing_titles(self.scale), "On its worst task", ranks.TIME_TITLE, term("Run as")]

    def standing_cells(self, line: Line) -> list[Cell]:
        about = self.track["entries"][line["entry"]]
        remark = "with a policy of its own" * about["own_policy"]
        worst = line["worst_task"]
        return [
            *ranks.standing_cells(line, about["needs"], self.scale, remark),
            Cell(self.scale.figure(worst["score"]), named(worst["task"], "task")) if worst else Cell("–"),
            Cell(fixed(line[ranks.TIME], 2)),
            Cell(about["method"] or "–"),
        ]

    def further_titles(self) -> list[str]:
        unit = self.scale.unit
        return [
            term("Possible ranks"),
            f"{term('Velocity discontinuity')}, {unit}/s",
            f"{term('Acceleration discontinuity')}, {unit}/s²",
            "Policy calls a second",
            term("Inference cost"),
        ]

    def further_cells(self, line: Line) -> list[Cell]:
        (best, worst), about = line["rank_by_success"], self.track["entries"][line["entry"]]

        def discontinuity(name: str, digits: int) -> Cell:
            peak = line[f"splice_{name}"]
            return Cell(fixed(line[name], digits), f"peak {fixed(peak, digits)}" * (peak is not None))

        return [
            Cell(f"{best} to {worst}" if best < worst else str(best)),
            discontinuity("velocity_discontinuity", 2),
            discontinuity("acceleration_discontinuity", 1),
            Cell(fixed(line["calls_per_s"], 2)),
            Cell(fixed(line["inference_cost_per_s"], 2) + " +" * about["corrects_every_tick"]),
        ]

    def policy(self) -> str:
        """In words, where all the entries share theirs."""
        policies = {about["policy"] for about in self.track["entries"].values()}
        return sentence(f"Policy: {policies.pop()}") if len(policies) == 1 else ""

    def explanations(self) -> dict[str, dict[str, str]]:
        """Kind → name → what it is."""
        methods = {}
        for name, about in self.track["entries"].items():
            policy = "" if self.policy() else sentence(f"Policy: {about['policy']}")
            run = about["method"] and f"Run it with --method {about['method']}."
            methods[name] = " ".join(filter(None, [about["explanation"], run, policy, self._trained_for(about)]))
        return {"method": methods, **self.track["explanations"]}

    def _trained_for(self, about: dict[str, Any]) -> str:
        if about["trained_for"] == "no delay":
            return ""
        words = re.sub(r"\bd ≤ (\d+)", r"delays of up to \1 steps", about["trained_for"])
        parts = re.split(r"([,;] )", re.sub(r"\bd = (\d+)", r"a delay of \1 steps", words))
        known = self.track["explanations"]["profile"]
        return sentence(
            "Trained for: " + "".join(f"the profile {named(p, 'profile')}" if p in known else p for p in parts)
        )


def in_order(board: Board) -> list[Shown]:
    return sorted(map(Shown, board["tracks"]), key=lambda shown: shown.is_study)
