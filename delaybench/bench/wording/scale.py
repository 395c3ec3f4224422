"""How a ranking's two measures are named and written."""

from dataclasses import dataclass
from typing import Any

from delaybench.pages.words import named, term

Line = dict[str, Any]  # a standing or a contrast, as in leaderboard.json
JERK = "measured_rms_jerk"
UNSCORED = "unscored"  # as the score: nothing says whether the job was done


@dataclass(frozen=True)
class Scale:
    score: str = "success"  # or a score of the task's own, such as "coverage"
    unit: str = "rad"

    @property
    def is_success(self) -> bool:
        return self.score == "success"

    @property
    def scored(self) -> bool:
        return self.score != UNSCORED

    @property
    def factor(self) -> int:
        """From a score as it is stored to how it is shown."""
        return 100 if self.is_success else 1

    @property
    def digits(self) -> int:
        return 1 if self.is_success else 3

    @property
    def name(self) -> str:
        return self.score.replace("_", " ")

    @property
    def title(self) -> str:
        return "Success, %" if self.is_success else self.name.capitalize() if self.scored else "Success"

    @property
    def jerk_unit(self) -> str:
        return f"{self.unit}/s³"

    def figure(self, score: float) -> str:
        return fixed(self.factor * score, self.digits, whole_from=1000) if self.scored else "–"

    def does(self, line: Line, *, again: bool = False) -> str:
        """What a method achieves, as a predicate. `again` leaves out the units that the sentence has given."""
        figure, jerk = self.figure(line["score"]), line[JERK]
        if jerk is not None:
            amount = jerk_figure(jerk)
            jerk = f"jerk of {amount}" if again else f"{term('jerk')} of {amount} {self.jerk_unit}"
        if not self.scored:
            return f"has a {jerk}" if jerk else "has no measured jerk"
        if self.is_success:
            words = f"succeeds in {figure.removesuffix('.0')}%" + " of episodes" * (not again)
        else:
            words = f"reaches {figure}" if again else f"reaches a {self.name} of {figure}"
        return f"{words} with a {jerk}" if jerk else words

    def at_worst(self, line: Line) -> str:
        """A sentence that follows one on a figure over several tasks, or nothing."""
        if not (worst := line.get("worst_task")):
            return ""
        figure = self.figure(worst["score"]).removesuffix(".0") + "%" * self.is_success
        return f" Its worst task is {named(worst['task'], 'task')}, at {figure}."


def jerk_figure(jerk: float) -> str:
    return f"{jerk:,.0f}" if jerk >= 10 else f"{jerk:.2g}"


def fixed(value: float | None, digits: int, whole_from: float = 100) -> str:
    return "–" if value is None else f"{value:z,.{0 if abs(value) >= whole_from else digits}f}".replace("-", "−")
