"""The real rig as the control loop's robot, for one episode."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from delaybench.analysis.trace import Trace, joint_columns
from delaybench.control.policy import Observation
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.experiment.robot import Reading, Sent
from delaybench.real.faults import ARM_BLOCKED, CRASHED, Stopped
from delaybench.real.station import Station
from delaybench.rig import IS_ARM, JOINTS, SIDES

ENDED = "ended"  # by the operator, who has yet to mark it
MAX_LEAP_RAD = 0.8  # between a command and the last one: relative actions or a wrong sign, not a seam
MAX_TRAIL_RAD, MAX_TRAIL_TICKS = 0.35, 15  # a joint this far from every goal of that many ticks is blocked
_UNCLAMPED = tuple(f"unclamped.{joint}" for joint in JOINTS)  # the command as the method gave it
_BLANK = {"deadline_s": 0.0, "late_ms": 0.0, "command_s": np.nan, "position_clamps": 0, "speed_clamps": 0}
_BLANK |= dict.fromkeys([*_UNCLAMPED, *(f"controller_s.{side}" for side in SIDES)], np.nan)
_NOTICEABLE = np.where(IS_ARM, 0.01, 0.001)  # rad or m; a closed gripper's noise is clamped by less


def observe(station: Station, cameras: Sequence[str]) -> Observation:
    """A batch of one, with images as the cameras give them."""
    observation: Observation = {"agent_pos": station.state[None]}
    if cameras:
        observation["pixels"] = {name: station.frames[name].pixels[None] for name in cameras}
    return observation


def refuse_leap(distances: np.ndarray, error: Callable[[str], Exception]) -> None:
    """Of a command, at (joints,) `distances` from the last."""
    leap = distances * IS_ARM
    if leap.max() > MAX_LEAP_RAD:
        raise error(
            f"the command for {JOINTS[leap.argmax()]} leaps by {leap.max():.2f} rad, and was not sent. "
            "Are the policy's actions absolute, and its joints' signs the rig's?"
        )


class Loop(Protocol):
    def run(self) -> list[Trace]: ...

    def traces(self) -> list[Trace]: ...


class RealRobot:
    """Has one row. The station must be holding its staging pose."""

    joints: tuple[str, ...] = JOINTS

    def __init__(
        self,
        station: Station,
        *,
        prompt: str = "",
        shown: Sequence[str] = (),
        wants_end: Callable[[], bool] = lambda: False,
    ) -> None:
        """`shown` are the cameras that the policy sees; the trace has the capture times of all."""
        assert station.goal is not None
        self.station, self.cameras = station, tuple(station.cameras)
        self._prompt, self._shown, self._wants_end = prompt, shown, wants_end
        self._goals: deque[np.ndarray] = deque(maxlen=MAX_TRAIL_TICKS)
        self._wanted = station.goal  # the last command, before any limit
        self._start_s: float | None = None
        self.read_s = 0.0  # when this tick's state was read, on the monotonic clock

    def prompt(self, row: int) -> str:
        return self._prompt

    def read(self, rows: np.ndarray) -> Reading:
        station = self.station
        if self._start_s is None:
            station.deadlines.restart()
        due_s = station.tick()
        station.require_punctual(due_s)
        self.read_s = time.monotonic()
        self._start_s = due_s if self._start_s is None else self._start_s
        capture_s = [[station.frames[name].capture_s - self._start_s for name in self.cameras]]
        return Reading(
            time_s=np.array([self.read_s - self._start_s]),
            state=station.state[None],
            capture_s=np.array(capture_s),
            ended={0: ENDED} if self._wants_end() else {},
            extra={
                "deadline_s": np.array([due_s - self._start_s]),
                "late_ms": np.array([1000 * (station.ticked_s - due_s)]),
                **{f"controller_s.{side}": np.array([arm.measured_s]) for side, arm in station.arms.items()},
            },
        )

    def observe(self, rows: np.ndarray) -> Observation:
        return observe(self.station, self._shown)

    def send(self, rows: np.ndarray, commands: np.ndarray) -> Sent:
        assert self.station.goal is not None
        assert self._start_s is not None
        limited = self.station.limited(commands[0])
        self._require_sane(commands[0], self.station.goal, limited)
        self.station.require_punctual(self.read_s)
        self.station.command(limited)
        extra = {"command_s": np.array([max(arm.commanded_s for arm in self.station.arms.values()) - self._start_s])}
        placed = self.station.limits.clip_position(commands[0])
        for kind, clamped in (("position", placed != commands[0]), ("speed", limited != placed)):
            extra[f"{kind}_clamps"] = np.array([clamped.sum()])
        extra |= dict(zip(_UNCLAMPED, commands.T.copy(), strict=True))
        return Sent(commands=limited[None], extra=extra)

    def _require_sane(self, wanted: np.ndarray, previous: np.ndarray, goal: np.ndarray) -> None:
        # Measured from both, as a held command is the limited one, and a limited one may trail what was wanted.
        refuse_leap(
            np.minimum(np.abs(wanted - self._wanted), np.abs(wanted - previous)), partial(Stopped, POLICY_ERROR)
        )
        self._wanted = wanted
        self._goals.append(goal)
        trail = np.abs(np.array(self._goals) - self.station.state).min(axis=0) * IS_ARM
        if len(self._goals) == MAX_TRAIL_TICKS and trail.max() > MAX_TRAIL_RAD:
            raise Stopped(ARM_BLOCKED, f"{JOINTS[trail.argmax()]} does not follow its commands; is it blocked?")


def run_episode(station: Station, loop: Loop, keep: Callable[[Trace], None]) -> Trace:
    """Run `loop` and bring the arms to rest. Then `keep` gets the trace, however it ended."""
    gc.freeze()  # a full collection takes longer than a tick
    try:
        (trace,) = loop.run()
        station.settle()
    except BaseException as error:
        station.brake()
        stop = error if isinstance(error, Stopped) else Stopped(CRASHED, f"{type(error).__name__}: {error}")
        stop.trace = marked(_complete(loop.traces()[0]), stop.cause, str(stop))
        keep(stop.trace)
        raise
    finally:
        gc.unfreeze()
    keep(trace := _complete(trace))
    return trace


def clamped_shares(traces: Iterable[Trace]) -> dict[str, float]:
    """The share of ticks at which the limits noticeably changed a joint's command, for each that has any."""
    changes = [joint_columns(t, "unclamped")[1] - joint_columns(t, "action")[1] for t in traces if _UNCLAMPED[0] in t]
    shares = (np.abs(np.concatenate(changes)) > _NOTICEABLE).mean(axis=0) if changes else np.zeros(len(JOINTS))
    return {JOINTS[joint]: float(shares[joint]) for joint in np.argsort(-shares) if shares[joint]}


def marked(trace: Trace, outcome: str, error: str = "") -> Trace:
    ticks = len(trace["chunk"])
    return trace | {"outcome": np.full(ticks, outcome, object), "error": np.full(ticks, error, object)}


def _complete(trace: Trace) -> Trace:
    """An episode that sent nothing has the same columns as any other."""
    return trace | {key: np.full(len(trace["chunk"]), _BLANK[key]) for key in _BLANK if key not in trace}
