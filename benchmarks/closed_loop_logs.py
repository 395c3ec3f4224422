"""Seeded logs of `Runtime` on a mock arm, under each method that needs only chunks. They have no chunk column.

The policy has no clock of its own. One more channel, which is not logged, carries the time along its path. The arm lags
in that channel as in the others, and the policy plans from what it measures there. So steps at boundaries come about as
they do on a robot, and that channel tells exactly which part of the jerk lies along the path.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from delaybench import Runtime
from delaybench.control.method import CHUNK_METHODS
from delaybench.control.plan import HELD

IN_POLICY = ("step_back", "step_forward", "chunks_disagree", "noise_inside_chunks", "slow_replies", "stuck", "wobble")
IN_LOOP = ("stalls", "slow_loop", "uneven_intervals", "held_commands", "spikes", "first_chunk_jump")
IN_ROBOT = ("ringing", "gripper_chatter")
SEAMS = frozenset({"step_back", "step_forward", "chunks_disagree"})
# An RMS third difference, as a share of the travel in 33 ms. At 30 Hz and 1 rad/s, that is a jerk of 180 rad/s³.
FELT = 0.2
_ENCODER_RAD = 2 * np.pi / 4096
_CLOCK = 0.3  # of the unlogged channel, in rad for each second of the path

Path = Callable[[np.ndarray], np.ndarray]  # (n,) times in s → (n, joints) in rad
Recording = tuple[np.ndarray, float]  # (ticks, joints) commands of one episode, and their rate in Hz


@dataclass(frozen=True, kw_only=True)
class Labelled:
    table: dict[str, np.ndarray]
    method: str
    main: frozenset[str]  # any of these is right as the first cause; none if nothing can be felt
    felt: frozenset[str]
    present: frozenset[str]  # however faintly. To name another is false
    boundaries: np.ndarray  # the rows at which a new chunk begins
    about: str


@dataclass(frozen=True, kw_only=True)
class Case:
    """Sizes of faults are the time in which the arm travels as far, at its RMS speed."""

    seed: int
    method: str
    faults: frozenset[str]
    rate_hz: int
    steps_per_tick: int  # of the loop
    joints: int
    chunk_s: float
    latency_s: float
    lag_s: float
    seconds: float
    motion: str
    step_s: float
    disagreement_s: float
    noise_s: float
    follows_clock: bool  # whether a late command is for the time at which it is sent
    logs_holds: bool  # whether rows are written while the loop waits for a chunk
    units: str


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw(seed: int, has_recordings: bool = False) -> Case:
    rng = np.random.default_rng(seed)
    kinds = (*IN_POLICY, *IN_LOOP, *IN_ROBOT)
    weights = np.array([3, 2, 8, 4, 1, 1, 1, *[1] * (len(IN_LOOP) + len(IN_ROBOT))], float)
    faults = set(rng.choice(kinds, rng.choice(4, p=[0.15, 0.45, 0.3, 0.1]), False, weights / weights.sum()).tolist())
    for kept, clash in (("step_back", "step_forward"), ("slow_loop", "uneven_intervals")):
        faults -= {clash} if kept in faults else set()
    rate_hz, chunk_s = int(rng.choice([10, 15, 20, 30, 30, 30, 50])), _between(rng, 0.8, 2.5)
    is_faster = rate_hz <= 30 and ("held_commands" in faults or rng.random() < 0.1)
    return Case(
        seed=seed,
        method=list(CHUNK_METHODS)[seed % len(CHUNK_METHODS)],
        faults=frozenset(faults),
        rate_hz=rate_hz,
        steps_per_tick=int(rng.integers(2, 5)) if is_faster else 1 + ("held_commands" in faults),
        joints=int(rng.choice([2, 5, 6, 7, 12, 14])),
        chunk_s=chunk_s,
        latency_s=chunk_s * rng.uniform(0.6, 0.9) if "slow_replies" in faults else _between(rng, 0.06, 0.3),
        lag_s=1 / rate_hz + rng.uniform(0.03, 0.15),
        seconds=rng.uniform(15, 30),
        motion=str(rng.choice(["reaching", "wandering", "tapping", "recorded"][: 3 + has_recordings])),
        step_s=_between(rng, max(0.04, 1 / rate_hz), 0.25),
        disagreement_s=_between(rng, 0.015, 0.2),
        noise_s=_between(rng, 0.002, 0.015),
        follows_clock=rng.random() < 0.5,
        logs_holds=rng.random() < 0.5,
        units=str(rng.choice(["radians", "degrees", "ticks"], p=[0.5, 0.3, 0.2])),
    )


def _points(case: Case, time_s: np.ndarray, recordings: Sequence[Recording]) -> np.ndarray:
    """(times, joints) of the motion that was demonstrated."""
    rng = np.random.default_rng([case.seed, 1])
    if case.motion == "recorded":  # back and forth, and without the operator's tremor, as a policy would learn it
        commands, rate_hz = recordings[rng.integers(len(recordings))]
        rows = rng.integers(len(commands)) + np.arange(int(time_s[-1] * rate_hz) + 2)
        points = np.r_[commands, commands[::-1]][rows % (2 * len(commands))] * 2 / np.ptp(commands, axis=0).max()
        return CubicSpline((rows - rows[0]) / rate_hz, gaussian_filter1d(points, 0.1 * rate_hz, axis=0))(time_s)
    reach = rng.uniform(0.1, 0.6, case.joints)
    if case.joints >= 12 and rng.random() < 0.5:
        reach[case.joints // 2 :] = 0.002  # the other arm is parked
    if case.motion == "wandering":
        points = gaussian_filter1d(rng.normal(size=(len(time_s), case.joints)), rng.uniform(12, 40), 0, truncate=7)
        return reach * (points / points.std() + rng.normal(size=case.joints))
    pose = reach * rng.normal(size=case.joints)
    points, start_s = np.tile(pose, (len(time_s), 1)), 0.0
    while start_s < time_s[-1]:  # minimum-jerk moves, which overlap or leave a rest between them
        length_s, move = rng.uniform(0.7, 2.5), reach * rng.normal(size=case.joints) - pose
        moves = [(start_s, length_s, move)]
        if case.motion == "tapping":  # each ends in a quick dip
            dip, half_s = 0.12 * reach * rng.normal(size=case.joints), rng.uniform(0.15, 0.25)
            moves += [(start_s + length_s, half_s, dip), (start_s + length_s + half_s, half_s, -dip)]
            length_s += 2 * half_s
        for from_s, for_s, by in moves:
            share = np.clip((time_s - from_s) / for_s, 0, 1)[:, None]
            points += by * share**3 * (10 - 15 * share + 6 * share**2)
        pose, start_s = pose + move, start_s + length_s * rng.uniform(0.6, 1.3)
    return points


def demonstrated(case: Case, recordings: Sequence[Recording]) -> tuple[Path, float]:
    """It sets off from rest. With its RMS speed."""
    time_s = np.arange(0, 4 * case.seconds + 10, 0.02)
    points = _points(case, time_s, recordings)
    speed = _rms(np.diff(points[: round(case.seconds / 0.02)], axis=0)) / 0.02
    if "wobble" in case.faults:
        hz = np.random.default_rng([case.seed, 2]).uniform(2.5, 3.3)
        points[:, points.std(axis=0).argmax()] += 0.03 * speed * np.sin(2 * np.pi * hz * time_s)
    spline, end_s = CubicSpline(time_s, points), 0.3 * case.seconds if "stuck" in case.faults else time_s[-1]

    def path(at_s: np.ndarray) -> np.ndarray:
        at_s = end_s - _from_rest(end_s - _from_rest(at_s - 0.5) + 0.5)
        return spline(at_s)

    return path, speed


def _from_rest(time_s: np.ndarray) -> np.ndarray:
    return np.maximum(time_s - 0.5 * np.tanh(time_s / 0.5), 0)


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.square(vectors).sum(axis=1).mean()))


def run_closed_loop(
    case: Case, path: Path, speed: float, steps_per_tick: int, log: object = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(steps, joints + 1) commands and states, with the time along the path last; and (steps,) the chunk."""
    offsets, noises = (np.random.default_rng([case.seed, stream]) for stream in (3, 4))
    faults, step_hz = case.faults, case.rate_hz * steps_per_tick
    ahead_s = np.arange(round(case.chunk_s * case.rate_hz)) / case.rate_hz
    spread = path(np.arange(0, case.seconds, 0.1)).std(axis=0)
    weights = spread + 0.2 * spread.mean()  # busy joints are the less certain
    weights *= speed / np.linalg.norm(weights)
    lag_s = case.lag_s + case.step_s * ("step_back" in faults)
    lead_s = case.lag_s + case.step_s * ("step_forward" in faults)

    def policy(state: np.ndarray) -> np.ndarray:
        at_s = state[-1] / _CLOCK + lead_s + ahead_s
        first, last = offsets.normal(size=(2, len(weights))) * case.disagreement_s * ("chunks_disagree" in faults)
        errors = (first + (last - first) * ahead_s[:, None] / ahead_s[-1]) / np.sqrt(2)
        errors += noises.normal(size=errors.shape) * case.noise_s * ("noise_inside_chunks" in faults)
        return np.c_[path(at_s) + weights * errors, _CLOCK * at_s]

    state = np.r_[path(np.zeros(1))[0], 0.0]
    beyond = (lag_s * step_hz - 1) / 2  # half of it is dead time, and half a low-pass
    commands, states, chunks = [state] * (int(beyond) + 2), [], []
    given = {
        "actions": "positions",
        "max_speed": 1e6,
        "grippers": [],
        "wrapping": [],
        "method": case.method,
        "log": log,
    }
    with Runtime(policy, case.rate_hz, control_hz=step_hz, latency_ms=1000 * case.latency_s, **given) as runtime:
        for _ in range(round(case.seconds * step_hz)):
            commands.append(runtime.step(state, state))
            states.append(state)
            chunks.append(runtime.chunk)
            goal = (1 - beyond % 1) * commands[-1 - int(beyond)] + beyond % 1 * commands[-2 - int(beyond)]
            state = state + (goal - state) / (1 + beyond)
    return np.array(commands[-len(states) :]), np.array(states), np.array(chunks)


def _effects(case: Case, path: Path, speed: float, commands: np.ndarray, chunk: np.ndarray) -> dict[str, float]:
    """The RMS third difference that each cause adds to the commands at the policy's ticks, where 1 can be felt."""

    def apart(commands: np.ndarray, chunk: np.ndarray) -> tuple[np.ndarray, float, float]:
        sent = commands[chunk != HELD][3:]
        on_path = path(sent[:, -1] / _CLOCK)
        return sent[:, -1] / _CLOCK, *(_rms(np.diff(part, 3, axis=0)) for part in (on_path, sent[:, :-1] - on_path))

    at_s, along, off = apart(commands, chunk)
    natural = _rms(np.diff(path(np.arange(at_s[0], at_s[-1], 1 / case.rate_hz)), 3, axis=0))
    disagreement = off * ("chunks_disagree" in case.faults)
    if {"chunks_disagree", "noise_inside_chunks"} <= case.faults:
        quiet, _, its_chunk = run_closed_loop(
            replace(case, faults=case.faults - {"noise_inside_chunks"}), path, speed, 1
        )
        disagreement = min(apart(quiet, its_chunk)[2], off)
    way = "step_back" if np.diff(at_s).mean() < np.median(np.diff(at_s)) else "step_forward"
    effects = {
        way: np.sqrt(max(along**2 - natural**2, 0)),
        "chunks_disagree": disagreement,
        "noise_inside_chunks": np.sqrt(off**2 - disagreement**2) * ("noise_inside_chunks" in case.faults),
    }
    least = max(FELT * speed / min(case.rate_hz, 30), 2 * natural)
    return {cause: float(effect / least) for cause, effect in effects.items()}


def abrupt_holds(commands: np.ndarray, chunk: np.ndarray) -> tuple[int, int]:
    """How often the commands are held once they have begun, and how often that cuts in at speed."""
    at = np.flatnonzero((chunk[1:] == HELD) & (chunk[:-1] != HELD))
    sizes = np.linalg.norm(np.diff(commands, axis=0, prepend=commands[:1]), axis=1)
    return len(at), int((sizes[at] > 0.3 * np.sqrt(np.square(sizes[sizes > 0]).mean())).sum())


def labelled(
    table: dict[str, np.ndarray], effects: dict[str, float], others: set[str], chunk: np.ndarray, **fields: str
) -> Labelled:
    """Of the causes with `effects`, the main one is that with the most jerk, or any with half as much."""
    felt = {cause for cause, effect in effects.items() if effect >= 1}
    main = {cause for cause in felt if effects[cause] >= max(effects.values()) / 2}
    return Labelled(
        table=table,
        main=frozenset(main | others),
        felt=frozenset(felt | others),
        present=frozenset({cause for cause, effect in effects.items() if effect >= 0.1} | others),
        boundaries=np.flatnonzero((np.diff(chunk) > 0) & (chunk[1:] > 0) & (np.diff(table["episode"]) == 0)) + 1,
        **fields,
    )


def make_log(seed: int, recordings: Sequence[Recording] = (), **given: object) -> Labelled:
    """What is not `given` of the `Case` is drawn. `recordings` are the motion of a quarter of the logs."""
    case = replace(draw(seed, bool(recordings)), **given)
    rng, faults, (path, speed) = np.random.default_rng([seed, 5]), case.faults, demonstrated(case, recordings)
    finer = 1 if "held_commands" in faults else case.steps_per_tick
    finer *= 5 if case.follows_clock and faults & {"slow_loop", "uneven_intervals"} else 1
    logging.disable()
    try:
        commands, states, chunk = run_closed_loop(case, path, speed, finer)
        effects = _effects(case, path, speed, commands[::finer], chunk[::finer])
    finally:
        logging.disable(logging.NOTSET)
    holds, abrupt = abrupt_holds(commands[:, :-1], chunk)
    others = set(faults & {*IN_LOOP, *IN_ROBOT, "stuck"}) | ({"pauses"} if abrupt >= 3 else set())
    others |= {"wobble"} if "wobble" in faults and case.method in ("naive", "sync", "blend", "smooth") else set()

    # The loop's rows: when each was written, and which step it holds.
    row_s = 1 / (case.rate_hz * case.steps_per_tick)
    periods = rng.normal(1, _between(rng, 0.002, 0.03), round(case.seconds / row_s))
    if "uneven_intervals" in faults:
        periods += rng.uniform(-1, 1, len(periods)) * rng.uniform(0.3, 0.6)
    if "slow_loop" in faults:
        periods += (rng.random(len(periods)) < _between(rng, 0.02, 0.3)) * rng.uniform(0.6, 2, len(periods))
    is_timed = finer > case.steps_per_tick or (finer == 5 and "held_commands" in faults)
    periods = np.maximum(np.round(5 * periods), 1) / 5 if is_timed else periods
    places = np.cumsum(periods) - periods[0] if is_timed else np.arange(len(periods))
    if "held_commands" in faults:
        places = places // case.steps_per_tick * case.steps_per_tick
    steps = np.floor(places * finer / case.steps_per_tick + 1e-6).astype(int)
    steps, periods = steps[steps < len(chunk)], periods[steps < len(chunk)]
    commands, states, chunk = commands[steps, :-1], states[steps, :-1], chunk[steps]

    moving = np.flatnonzero(np.linalg.norm(np.diff(commands, axis=0), axis=1)[:-10] > 0.3 * speed * row_s)[10:]
    if "stalls" in faults:
        for row in rng.choice(moving, rng.integers(1, 5)):
            periods[row + 1] += _between(rng, max(0.3, 5 / case.rate_hz), 10) / row_s
    glitch = speed * _between(rng, max(0.15, 3 / case.rate_hz), 1)
    if "spikes" in faults:
        for row in rng.choice(moving, rng.integers(2, 8)):
            commands[row : row + rng.integers(1, 3), rng.integers(commands.shape[1])] += glitch * rng.choice([-1, 1])
    if "first_chunk_jump" in faults:
        commands[: max((chunk != HELD).argmax(), 1)] += glitch / np.sqrt(commands.shape[1])
    time_s = (np.cumsum(periods) - periods[0]) * row_s
    if "ringing" in faults:
        turn = 2 * np.pi * rng.uniform(3, min(15, 0.4 / row_s))
        bursts = np.sin(turn * time_s) * (1 + np.sin(time_s * rng.uniform(0.3, 2)))
        states[:, rng.integers(states.shape[1])] += bursts * speed * _between(rng, 0.3, 1.5) / turn
    gripper = time_s % 7 > 4
    if "gripper_chatter" in faults:
        gripper = gripper ^ (np.arange(len(time_s)) * row_s % rng.uniform(0.3, 1) < 0.11)

    scale, decimals = {"radians": (1, 6), "degrees": (180 / np.pi, 3), "ticks": (1 / _ENCODER_RAD, 0)}[case.units]
    states = np.round(states / _ENCODER_RAD + rng.normal(0, 0.2, states.shape)) * _ENCODER_RAD
    stamps = [time_s.round(6), 1.76e9 + time_s, np.round(1000 * time_s)][rng.integers(3)]
    table = {"episode": np.zeros(len(time_s)), "timestamp": stamps, "action.gripper": 100.0 * gripper}
    for group, values in (("action", commands), ("state", states))[: 1 + ("ringing" in faults or rng.random() < 0.5)]:
        table |= {f"{group}.joint_{i}": np.round(scale * column, decimals) for i, column in enumerate(values.T)}
    kept = case.logs_holds | (chunk != HELD) | (np.maximum.accumulate(chunk) == HELD)
    if rng.random() < 0.05:
        kept &= rng.random(len(kept)) > 0.01  # a logger that loses rows
    table, numbers = {name: values[kept] for name, values in table.items()}, np.maximum.accumulate(chunk)[kept]
    log = labelled(table, effects, others, numbers, method=case.method, about=f"{case} {effects}")
    # A first chunk that is off the path starts with a small jump.
    faint = {"first_chunk_jump"} if faults & {"chunks_disagree", "noise_inside_chunks"} else set()
    return replace(log, present=log.present | faint | faults | ({"pauses"} if holds else set()))
