"""One stretch of a log through `Runtime`, in simulated time, for an arm that follows perfectly."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.chunks import Stretch
from delaybench.control.channels import Layout
from delaybench.control.plan import HELD
from delaybench.control.runtime import Runtime
from delaybench.errors import DelaybenchError
from delaybench.experiment.fidelity import Answer, Fidelity, fidelity

_SLOWEST = 30  # times as long as the log, after which a replay is cut off


@dataclass(frozen=True)
class Played:
    stretch: Stretch
    policy: "_Policy"
    commands: np.ndarray  # (ticks, channels), as the arm got them
    progress: np.ndarray  # (ticks,) how far each is along the log, in its ticks

    @property
    def aligned(self) -> np.ndarray:
        """(the log's ticks, channels), so that a method's pace is not held against it."""
        ticks = np.arange(len(self.stretch.commands))
        return np.array([np.interp(ticks, self.progress, each) for each in self.commands.T]).T

    @cached_property
    def continued(self) -> list[Answer]:
        """The chunks, long enough to overlap, so that what they disagree on is no departure."""
        answers = self.stretch.answers
        spacing = round(len(self.stretch.commands) / len(answers))
        rows = max(self.policy.horizon, min(2 * spacing, 200)) if len(answers) > 1 else len(answers[0].rows)
        return [each._replace(rows=self.policy.positions(each, each.origin, rows)) for each in answers]

    def fidelity(self) -> Fidelity:
        arm = self.stretch.arm
        answers = [each._replace(rows=each.rows[:, arm]) for each in self.continued]
        return fidelity(answers, self.aligned[:, arm], self.stretch.dt_s)


def as_logged(stretch: Stretch, layout: Layout, horizon: int) -> Played:
    """With each wait as a held command."""
    ticks = np.repeat(np.arange(len(stretch.commands)), 1 + np.minimum(stretch.waits, round(10 / stretch.dt_s)))
    return Played(stretch, _Policy(stretch, horizon, layout), stretch.commands[ticks], 1.0 * ticks)


class _Policy:
    """Answers with the chunk that the logged policy gave at that point, which goes on as the later chunks did."""

    def __init__(self, stretch: Stretch, horizon: int, layout: Layout) -> None:
        self._answers, self.horizon = stretch.answers, horizon
        self._origins = np.maximum.accumulate([answer.origin for answer in stretch.answers])
        self._integrated = layout.mask("integrated", stretch.commands.shape[1])
        steps = np.zeros((len(stretch.commands) + 2 * horizon, stretch.commands.shape[1]))
        for _, origin, rows in stretch.answers:
            own = np.diff(rows, axis=0, prepend=2 * rows[:1] - rows[1:2]) if len(rows) > 1 else 0 * rows
            steps[max(origin, 0) : max(origin + len(rows), 0)] = own[max(-origin, 0) :][: len(steps) - max(origin, 0)]
        self._course = np.cumsum(steps, axis=0)
        self._grippers = layout.mask("grippers", stretch.commands.shape[1])

    def _answer(self, tick: int) -> Answer:
        return self._answers[max(int(np.searchsorted(self._origins, tick, side="right")) - 1, 0)]

    def positions(self, answer: Answer, tick: int, count: int) -> np.ndarray:
        """(count, channels) from `tick` on."""
        (_, origin, rows), ticks = answer, np.minimum(tick + np.arange(count), len(self._course) - 1)
        within = np.clip(ticks - origin, 0, len(rows) - 1)
        beyond = self._course[np.maximum(ticks, 0)] - self._course[np.clip(origin + within, 0, len(self._course) - 1)]
        # A gripper goes on to the very levels that later chunks ask for.
        for i in np.flatnonzero(ticks - origin > within) if self._grippers.any() else ():
            later = self._answer(ticks[i])
            level = later.rows[min(ticks[i] - later.origin, len(later.rows) - 1)]
            beyond[i, self._grippers] = (level - rows[-1])[self._grippers]
        return rows[within] + beyond * (ticks - origin > within)[:, None]

    def __call__(self, tick: int) -> np.ndarray:
        rows = self.positions(self._answer(tick), tick, self.horizon)
        return np.where(self._integrated, np.diff(rows, axis=0, prepend=2 * rows[:1] - rows[1:2]), rows)


def play(stretch: Stretch, layout: Layout, horizon: int, **keywords: Any) -> Played:
    """Sums of velocities or deltas are handed over as deltas, which the methods treat as such."""
    policy, summed = _Policy(stretch, horizon, layout), layout.mask("integrated", stretch.commands.shape[1])
    kinds = (f"deltas:1 state={i}" if each else "positions:1" for i, each in enumerate(summed))
    given: dict[str, Any] = {
        "actions": ", ".join(kinds) if summed.any() else "positions",
        "grippers": layout.grippers,
        "wrapping": (),
    }
    commands: list[np.ndarray] = []
    progress, state, done = [], stretch.commands[0], 0.0
    logger = logging.getLogger("delaybench")
    was_disabled, logger.disabled = logger.disabled, True  # its advice would be about the replay's policy
    try:
        with Runtime(policy, 1 / stretch.dt_s, quaternions=layout.quaternions, **given | keywords) as runtime:
            while done < len(stretch.commands) and len(commands) < _SLOWEST * len(stretch.commands):
                state = runtime.step(round(done), state) + state * summed
                if runtime.chunk != HELD or commands:
                    commands.append(state)
                    progress.append(done)
                    done += runtime.status.pace * (runtime.chunk != HELD)
    finally:
        logger.disabled = was_disabled
    if done < len(stretch.commands):
        raise DelaybenchError(
            f"A replay takes over {_SLOWEST} times as long as the log. Raise the limits, or the speed."
        )
    return Played(stretch, policy, np.array(commands), np.array(progress))
