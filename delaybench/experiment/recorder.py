"""The loop's buffers, which become one trace for each row."""

from collections.abc import Mapping

import numpy as np

from delaybench.control.names import is_gripper
from delaybench.control.plan import HELD
from delaybench.experiment.fidelity import Answer, fidelity
from delaybench.experiment.robot import Reading, Robot

# One episode: column name → (ticks,) array. docs/reference/formats.md lists the columns.
Trace = dict[str, np.ndarray]


class Recorder:
    """Every array is (rows, ticks, ...)."""

    def __init__(self, robot: Robot, rows: int, ticks: int, dt_s: float) -> None:
        self._dt_s = dt_s
        self._arm = np.array([not is_gripper(name) for name in robot.joints])
        self._answers: list[list[Answer]] = [[] for _ in range(rows)]
        self._joints, self._cameras, self._shape = robot.joints, robot.cameras, (rows, ticks)
        self.commands = np.zeros((*self._shape, len(robot.joints)))
        self.chunk = np.full(self._shape, HELD)
        self.entry = np.full(self._shape, HELD)
        self.time_s = np.zeros(self._shape)
        self.state = np.zeros_like(self.commands)
        self._capture_s = np.zeros((*self._shape, len(robot.cameras)))
        # These describe the request made at a tick, and are NaN at the other ticks.
        self.request = {
            name: np.full(self._shape, np.nan)
            for name in ("request_s", "arrival_s", "arrival_tick", "latency_ms", "prefix_length")
        }
        self.first_latency_ms = np.full(rows, np.nan)
        self._extra: dict[str, np.ndarray] = {}

    def add_reading(self, rows: np.ndarray, ticks: np.ndarray, reading: Reading) -> None:
        self.time_s[rows, ticks] = reading.time_s
        self.state[rows, ticks] = reading.state
        self._capture_s[rows, ticks] = reading.capture_s
        self.add_columns(rows, ticks, reading.extra)

    def add_answer(self, row: int, answer: Answer) -> None:
        self._answers[row].append(answer._replace(rows=answer.rows[:, self._arm]))

    def age_s(self, row: int, tick: int) -> float:
        """Of the first camera's newest frame."""
        return self.time_s.item(row, tick) - self._capture_s.item(row, tick, 0) if self._cameras else 0.0

    def add_columns(self, rows: np.ndarray, ticks: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        for name, values in columns.items():
            if name not in self._extra:
                self._extra[name] = np.zeros(self._shape, values.dtype)
            self._extra[name][rows, ticks] = values

    def trace(self, row: int, length: int, *, episode: int, outcome: str, error: str) -> Trace:
        span = (row, slice(length))
        delivered = fidelity(self._answers[row], self.commands[span][:, self._arm], self._dt_s)
        return {
            "episode": np.full(length, episode),
            "timestamp": self.time_s[span],
            "chunk": self.chunk[span],
            "entry": self.entry[span],
            **{f"action.{name}": self.commands[span][:, i] for i, name in enumerate(self._joints)},
            **{f"state.{name}": self.state[span][:, i] for i, name in enumerate(self._joints)},
            **{f"capture.{name}": self._capture_s[span][:, i] for i, name in enumerate(self._cameras)},
            **{name: values[span] for name, values in (self.request | self._extra).items()},
            "first_latency_ms": np.full(length, self.first_latency_ms[row]),
            "fidelity": np.full(length, delivered.share),
            "worst_departure": np.full(length, delivered.worst_departure),
            "outcome": np.full(length, outcome, object),
            "error": np.full(length, error, object),
        }
