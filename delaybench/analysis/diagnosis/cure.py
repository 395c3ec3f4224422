"""What the runtime's `smooth` method would have made of a log's own commands."""

import logging
from dataclasses import dataclass, replace
from pprint import pformat
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.causes.splices import jump_reach, testable_splices
from delaybench.analysis.diagnosis.finding import Cause, Diagnosis, duration, row_at
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.track import norm, rms
from delaybench.analysis.smoothness import rms_jerk
from delaybench.control.plan import HELD
from delaybench.control.runtime import Runtime

CURED: tuple[Cause, ...] = (
    "pauses",
    "step_back",
    "step_forward",
    "chunks_disagree",
    "first_chunk_jump",
    "noise_inside_chunks",
)
_MAX_TICKS, _MIN_TICKS = 600, 20  # of a replay
_MAX_HORIZON = 200
_WARM_UP_S = 1.5
_USUAL_LATENCY_S = 0.1  # where the log shows none
_RESERVE_S = 0.4  # of each chunk, beyond two latencies
_WORTHWHILE = 0.25  # the share by which the jerk must fall
# A replay moves no robot, so it follows whatever was logged.
_ANY_MOTION: dict[str, Any] = {"actions": "positions", "max_speed": 1e100, "grippers": (), "wrapping": ()}


@dataclass(frozen=True, kw_only=True)
class Cure:
    causes: list[Cause]  # that it addresses
    rate_hz: float
    latency_ms: float
    horizon: int  # the entries that each replayed chunk had
    logged: np.ndarray  # (ticks, joints)
    holds: np.ndarray  # (ticks,) of pause after each logged command
    after: np.ndarray  # (ticks, joints)
    code: str

    @property
    def before(self) -> np.ndarray:
        """The logged commands as the arm got them, with each pause as a held command."""
        return np.repeat(self.logged, 1 + self.holds, axis=0)

    @property
    def distance(self) -> float:
        return rms(norm(self.after - self.logged))

    @property
    def jerks(self) -> tuple[float, float]:
        return rms_jerk(self.before, 1 / self.rate_hz) or 0.0, rms_jerk(self.after, 1 / self.rate_hz) or 0.0

    def as_json(self) -> dict[str, Any]:
        before, after = self.jerks
        return {
            "method": "smooth",
            "causes": self.causes,
            "rms_jerk_before": before,
            "rms_jerk_after": after,
            "reduction": 1 - after / before,
            "rms_distance": self.distance,
            "ticks": len(self.after),
            "rate_hz": self.rate_hz,
            "latency_ms": self.latency_ms,
            "horizon": self.horizon,
            "code": self.code,
        }


def try_cure(motion: Motion, diagnoses: list[Diagnosis]) -> Cure | str | None:
    """The cure; or why it is not offered, where a reader might expect it; or None where it is beside the point."""
    log, track = motion.log, motion.track
    curable = [each for each in diagnoses if each.cause in CURED and each.where]
    if not curable or not len(motion.splices) or log.is_trace:
        return None
    if motion.clock.waits_for_moves:
        return "It needs commands that are streamed at a fixed rate, so change that first."
    if track.is_thinned:
        return (
            "The log holds a controller's output, and does not show the policy's own rate. Log the policy's commands."
        )
    latency_s, chunk_ticks = _latency_s(motion, curable), len(track) / (len(motion.splices) + len(log.starts))
    latency_ticks = int(np.ceil(latency_s / track.dt_s - 0.01))
    horizon = next((len(reply.commands) for reply in log.replies if reply.commands is not None), None)
    if latency_ticks >= (chunk_ticks if horizon is None else horizon / 2) or 2 * latency_ticks > _MAX_HORIZON:
        return (
            f"Replies take {duration(latency_s)}, which is too long for these chunks: the arm would still stop and go. "
            "It needs chunks that last more than twice as long as a reply takes."
        )
    least = 2 * latency_ticks + round(_RESERVE_S / track.dt_s)
    horizon = min(horizon or max(round(chunk_ticks) + latency_ticks, least), _MAX_HORIZON)
    ticks = _window(motion, curable[0])
    if len(ticks) < _MIN_TICKS:
        return "No unbroken stretch of the log is long enough to replay."
    logged, jumps, holds = _stretch(motion, ticks)
    rate_hz = _round_rate(1 / track.dt_s)
    after = _replay(logged, jumps, rate_hz, latency_ticks, horizon)
    gains = np.array([motion.gains.get(joint, 1.0) for joint in motion.joints])
    cure = Cure(
        causes=[each.cause for each in curable],
        rate_hz=rate_hz,
        latency_ms=1000 * latency_s,
        horizon=horizon,
        logged=logged / gains,
        holds=holds,
        after=after / gains,
        code=_code(motion, rate_hz),
    )
    before_jerk, after_jerk = replace(cure, logged=logged, after=after).jerks  # on the common scale
    if after_jerk >= (1 - _WORTHWHILE) * before_jerk:
        return f"In a replay of these commands, it cut their jerk by less than {_WORTHWHILE:.0%}."
    if motion.gains and cure.jerks[1] >= (1 - _WORTHWHILE) * cure.jerks[0]:
        return "The channels' different units would hide what it gains. Log them in metres and radians to see that."
    return cure


def _latency_s(motion: Motion, diagnoses: list[Diagnosis]) -> float:
    logged_ms = motion.log.columns.get("latency_ms", np.zeros(0))
    if len(logged_ms := logged_ms[logged_ms > 0]):
        return float(np.median(logged_ms)) / 1000
    return next((each.figures["mean_ms"] / 1000 for each in diagnoses if each.cause == "pauses"), _USUAL_LATENCY_S)


def _round_rate(rate_hz: float) -> float:
    """A loop that sleeps for its period runs a little below the rate that its policy was trained at."""
    return float(
        5 * round(rate_hz / 5) if abs(rate_hz - 5 * round(rate_hz / 5)) < 0.03 * rate_hz else round(rate_hz, 1)
    )


def _window(motion: Motion, diagnosis: Diagnosis) -> np.ndarray:
    """The ticks around a cause's worst place, within one unbroken piece."""
    log, rows, place = motion.log, motion.track.rows, diagnosis.where[0]
    span, row = log.spans()[place.episode], row_at(log, place.episode, place.time_s)
    piece = min(motion.pieces(span), key=lambda each: max(each.start - row, row - each.stop), default=slice(0, 0))
    first, middle, stop = np.searchsorted(rows, [piece.start, row, piece.stop]).tolist()
    first = max(first, min(middle - _MAX_TICKS // 2, stop - _MAX_TICKS))
    return np.arange(first, min(stop, first + _MAX_TICKS))


def _stretch(motion: Motion, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The commands at `ticks`, the part of each step that is a change of plan, and the ticks of pause after each."""
    track, rows = motion.track, motion.track.rows[ticks]
    jumps, holds = np.zeros((len(ticks), len(motion.joints))), np.zeros(len(ticks), int)
    reach = jump_reach(motion, testable_splices(motion))
    inner = ticks[reach + 2 : len(ticks) - reach - 1]
    for at in (np.intersect1d(motion.splices, inner), np.intersect1d(motion.first_jumps, ticks[1:-1])):
        for shift in range(-reach, reach + 1):  # each step's departure from the travel around the boundary
            near = np.clip(at + shift, ticks[1], ticks[-1])
            jumps[near - ticks[0]] = track.steps(near) - track.jumps(at, reach)[1]
    paused = np.intersect1d(motion.pause_ticks, ticks[1:])
    holds[paused - ticks[0] - 1] = np.round(motion.gaps.wait_s[paused] / track.dt_s)
    waited = 3 * int(motion.rows.joined[rows[0]] and motion.chunk[rows[0] - 1] == HELD)  # for the first chunk
    logged = np.array([column[np.r_[[rows[0] - 1] * waited, rows].astype(int)] for column in track.columns]).T
    jumps, holds = np.pad(jumps, ((waited, 0), (0, 0))), np.pad(holds, (waited, 0))
    if waited:
        jumps[waited] = logged[waited] - logged[0]
    return logged, jumps, holds


def _replay(logged: np.ndarray, jumps: np.ndarray, rate_hz: float, latency_ticks: int, horizon: int) -> np.ndarray:
    """The runtime's commands, for a policy that answers with the plan which the logged one had at the time.

    A log holds only the executed part of each chunk. So a plan is taken to go on as the later commands did, less
    their jumps. The arm is taken to follow perfectly.
    """
    warm_up = round(_WARM_UP_S * rate_hz)  # the motion is led in, since the runtime starts from rest
    steps = np.diff(logged, axis=0, prepend=logged[:1]) - jumps
    opening, closing = np.median(steps[1:4], axis=0), np.median(steps[-3:], axis=0)
    steps = np.r_[np.tile(opening, (warm_up + 1, 1)), steps[1:], np.tile(closing, (horizon, 1))]
    course = np.cumsum(steps, axis=0)
    course += logged[0] - course[warm_up]
    offsets = np.pad(np.cumsum(jumps, axis=0), ((warm_up, latency_ticks), (0, 0)), "edge")

    def policy(tick: int) -> np.ndarray:
        return course[tick : tick + horizon] + offsets[tick + latency_ticks]

    commands, logger = [course[0]], logging.getLogger("delaybench")
    was_disabled, logger.disabled = logger.disabled, True  # its advice on latency would be about the replay's policy
    try:
        with Runtime(policy, rate_hz, latency_ms=1000 * (latency_ticks - 0.01) / rate_hz, **_ANY_MOTION) as runtime:
            while len(commands) <= warm_up + len(logged):
                command = runtime.step(len(commands) - 1, commands[-1])
                if len(commands) > 1 or runtime.chunk != HELD:  # time starts with the first chunk
                    commands.append(command)
    finally:
        logger.disabled = was_disabled
    return np.array(commands[1 + warm_up :])


def _code(motion: Motion, rate_hz: float) -> str:
    roles = {name: motion.log.roles[name] for name in motion.log.group("action")}
    channels = [name for name, role in roles.items() if role in ("joint", "gripper", "finger")]
    grippers = [name for name in channels if roles[name] == "gripper"]
    keywords = f"rate_hz={rate_hz:g}, joints=joints" + ", grippers=grippers" * bool(grippers)
    return "\n".join(
        [
            "from delaybench import Runtime\n",
            _assignment("joints", channels),
            *[_assignment("grippers", grippers)] * bool(grippers),
            f"with Runtime(policy, {keywords}) as runtime:",
            "    while running:  # once a tick",
            "        observation, state = robot.read()",
            "        robot.send(runtime.step(observation, state))",
        ]
    )


def _assignment(name: str, values: list[str]) -> str:
    width = max([64, *(8 + len(repr(value)) for value in values)])  # pformat would split a longer text
    return f"{name} = " + pformat(values, width=width, compact=True).replace("\n", "\n" + " " * (len(name) + 3))
