"""Seeded logs with known causes of jerk and no chunk column, as people's own loops would write them.

The weakest faults are about what can be felt on an arm that moves at 1 rad/s: a jump of 15 mrad, a step of one tick,
a pause of 30 ms, noise of 3 mrad. They are set relative to the motion, and not to what the diagnosis can find.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

AT_BOUNDARIES = ("pauses", "step_back", "step_forward", "chunks_disagree")
CAUSES = (
    *AT_BOUNDARIES,
    *("noise_inside_chunks", "spikes", "first_chunk_jump", "held_commands", "ringing"),
    *("stalls", "uneven_intervals", "slow_loop", "unexplained"),
)
# Pairs that contradict each other, or that no log could tell apart.
_CLASHES = (
    {"step_back", "step_forward"},
    {"pauses", "step_forward"},
    {"slow_loop", "uneven_intervals"},
    *({"unexplained", cause} for cause in AT_BOUNDARIES),
)
_ENCODER_RAD = 2 * np.pi / 4096
_MARGIN_S = 30.0  # of path on each side of an episode, for chunks that step along it

Path = Callable[[np.ndarray], np.ndarray]  # (n,) times in s → (n, joints) in rad
Recording = tuple[np.ndarray, float]  # (ticks, joints) commands of one episode, and their rate in Hz


@dataclass(frozen=True, kw_only=True)
class Planted:
    table: dict[str, np.ndarray]
    causes: frozenset[str]
    boundaries: np.ndarray  # the rows at which a new chunk begins
    shows_boundaries: bool  # whether they leave any mark: a fault, or a counter
    habits: "Habits"


@dataclass(frozen=True, kw_only=True)
class Habits:
    """How a loop runs and logs, whatever is wrong with it."""

    rate_hz: float
    joints: int
    episodes: int
    chunks: int  # in an episode
    chunk_ticks: int
    motion: str  # reaching, wandering or recorded
    schedule: str  # even, jittered (asks evenly, and replies take their time) or uneven
    stamps: str  # seconds, epoch, milliseconds, early (taken before inference) or frames (the row's number / rate)
    units: str  # radians, degrees or ticks
    rows_per_tick: int  # above 1, commands are interpolated or held
    counter: bool
    states: bool


def make_log(
    seed: int, causes: Collection[str] | None = None, recordings: Sequence[Recording] = (), **habits: object
) -> Planted:
    """Whatever of `causes` and `habits` is not given is drawn. `recordings` are replayed in a third of the logs."""
    rng = np.random.default_rng(seed)
    planted = frozenset(_draw_causes(rng) if causes is None else causes)
    how = Habits(**_draw_habits(rng, planted, bool(recordings)) | habits)  # type: ignore[arg-type]
    recording = recordings[int(rng.integers(len(recordings)))] if how.motion == "recorded" else None
    sizes = _draw_sizes(rng, 1 / how.rate_hz)
    episodes = [_episode(rng, how, planted, sizes, recording) for _ in range(how.episodes)]
    columns = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    episode = np.repeat(np.arange(how.episodes), [len(each["time_s"]) for each in episodes])
    return Planted(
        table=_as_logged(columns, episode, how),
        causes=planted,
        boundaries=np.flatnonzero((np.diff(columns["chunk"]) != 0) & (np.diff(episode) == 0)) + 1,
        shows_boundaries=how.counter or not planted.isdisjoint(AT_BOUNDARIES),
        habits=how,
    )


def _draw_causes(rng: np.random.Generator) -> set[str]:
    count = rng.choice(4, p=[0.25, 0.45, 0.22, 0.08])
    weights = np.array([2.0 if cause in AT_BOUNDARIES else 1.0 for cause in CAUSES])
    while True:
        causes = set(rng.choice(CAUSES, count, replace=False, p=weights / weights.sum()).tolist())
        if not any(clash <= causes for clash in _CLASHES):
            return causes


def _draw_habits(rng: np.random.Generator, causes: frozenset[str], has_recordings: bool) -> dict[str, object]:
    rate_hz = float(rng.choice([10, 15, 20, 25, 30, 30, 30, 50, 50, 100]))
    stamps = ["seconds", "epoch", "milliseconds", "early"] + ["frames"] * ("uneven_intervals" not in causes)
    upsampled = "held_commands" in causes or (rng.random() < 0.1 and rate_hz <= 30)
    return {
        "rate_hz": min(rate_hz, 30) if upsampled else rate_hz,
        "joints": int(rng.choice([2, 5, 6, 7, 12, 14])),
        "episodes": int(rng.choice([1, 1, 2, 4])),
        "chunks": int(rng.integers(8, 30)),
        "chunk_ticks": int(np.clip(_between(rng, 0.3, 2) * rate_hz, 8, 100)),
        "motion": rng.choice(["reaching", "wandering", "recorded"][: 2 + has_recordings]),
        "schedule": "even" if "pauses" in causes else rng.choice(["even", "jittered", "uneven"]),
        "stamps": rng.choice(stamps),
        "units": rng.choice(["radians", "degrees", "ticks"], p=[0.5, 0.3, 0.2]),
        "rows_per_tick": int(rng.integers(2, 6)) if upsampled else 1,
        "counter": rng.random() < 0.1,
        "states": "ringing" in causes or rng.random() < 0.5,
    }


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_sizes(rng: np.random.Generator, dt_s: float) -> dict[str, float]:
    """Distances are given as the time in which the arm travels as far, at its RMS speed."""
    return {
        "pause_s": _between(rng, max(0.03, dt_s), 5),
        "step_s": _between(rng, max(0.03, dt_s), 0.3),
        "disagreement_s": _between(rng, max(0.015, dt_s / 2), 0.3),
        "noise_s": _between(rng, 0.1, 0.6) * max(dt_s, 0.03),
        "faint_noise_s": _between(rng, 0.0005, 0.015) * dt_s,
        "glitch_s": _between(rng, max(0.05, 1.5 * dt_s), 1),
        "ringing_hz": rng.uniform(3, min(15, 0.4 / dt_s)),
        "ringing_share": _between(rng, 0.2, 1.5),  # of the arm's speed
        "late_share": _between(rng, 0.05, 0.3),
        "jitter": rng.uniform(0.3, 0.6),
        "faint_jitter": _between(rng, 0.002, 0.04),
        "follows_clock": rng.random() < 0.5,  # whether a command depends on the time, or only on the tick's number
        "repeats": rng.random() < 0.3,  # whether rows go on being written during a wait
    }


def _path(rng: np.random.Generator, how: Habits, duration_s: float, recording: Recording | None) -> Path:
    time_s = np.arange(-_MARGIN_S, duration_s + _MARGIN_S, 0.02)
    if recording is not None:
        # Back and forth, and without the operator's tremor, as a policy would have learned it.
        commands, rate_hz = recording
        rows = rng.integers(len(commands)) + np.arange(int((time_s[-1] - time_s[0]) * rate_hz) + 2)
        there_and_back = np.concatenate([commands, commands[::-1]]).astype(float)
        points = gaussian_filter1d(there_and_back[rows % len(there_and_back)], max(0.08 * rate_hz, 1), axis=0)
        return CubicSpline(time_s[0] + np.arange(len(rows)) / rate_hz, 2 * points / np.ptp(commands, axis=0).max())
    reach = rng.uniform(0.1, 0.6, how.joints)
    if how.joints >= 12 and rng.random() < 0.5:
        reach[how.joints // 2 :] = 0.002  # the other arm is parked
    if how.motion == "wandering":
        points = gaussian_filter1d(
            rng.normal(size=(len(time_s), how.joints)), _between(rng, 10, 40), axis=0, truncate=7
        )
        return CubicSpline(time_s, reach * (points / points.std() + rng.normal(size=how.joints)))
    pose = reach * rng.normal(size=how.joints)
    points, start_s = np.tile(pose, (len(time_s), 1)), time_s[0]
    while start_s < time_s[-1]:  # minimum-jerk moves, which overlap or leave a rest between them
        length_s, move = rng.uniform(0.7, 2.5), reach * rng.normal(size=how.joints) - pose
        share = np.clip((time_s - start_s) / length_s, 0, 1)[:, None]
        points += move * share**3 * (10 - 15 * share + 6 * share**2)
        pose, start_s = pose + move, start_s + length_s * rng.uniform(0.6, 1.3)
    return CubicSpline(time_s, points)


def _chunk_of_each_tick(rng: np.random.Generator, how: Habits) -> np.ndarray:
    lengths = np.full(how.chunks, how.chunk_ticks)
    if how.schedule == "jittered":
        lengths += np.diff(rng.integers(0, 2 + how.chunk_ticks // 8, how.chunks), prepend=0)
    elif how.schedule == "uneven":
        lengths = np.round(lengths * rng.uniform(0.75, 1.25, how.chunks)).astype(int)
    return np.repeat(np.arange(how.chunks), lengths)


def _episode(
    rng: np.random.Generator, how: Habits, causes: frozenset[str], size: dict[str, float], recording: Recording | None
) -> dict[str, np.ndarray]:
    chunk, dt_s = _chunk_of_each_tick(rng, how), 1 / how.rate_hz
    ticks, starts = len(chunk), np.flatnonzero(np.diff(chunk, prepend=-1))
    entry = np.arange(ticks) - starts[chunk]
    periods = _periods(rng, causes, size, ticks * how.rows_per_tick)
    shows_in_commands = size["follows_clock"] or (how.stamps == "frames" and "slow_loop" in causes)
    clock = np.cumsum(periods)[:: how.rows_per_tick] / how.rows_per_tick
    along_s = (clock if shows_in_commands else np.arange(ticks)) * dt_s
    if way := ("step_forward" in causes) - ("step_back" in causes):
        step_s = min(size["step_s"], 0.4 * how.chunk_ticks * dt_s) * rng.uniform(0.85, 1.15, how.chunks)
        along_s = along_s + way * np.cumsum(step_s)[chunk]
    path = _path(rng, how, along_s.max(), recording)
    commands = path(along_s)
    speed = np.sqrt(np.square(path(along_s + 0.005) - path(along_s - 0.005)).sum(axis=1).mean()) / 0.01
    _spoil_commands(rng, commands, chunk, entry, causes, size, speed)

    rows = np.arange((ticks - 1) * how.rows_per_tick + 1) / how.rows_per_tick
    tick = (np.floor if "held_commands" in causes else np.ceil)(rows).astype(int)
    if "held_commands" in causes:
        commands = commands[tick]
    else:
        commands = np.column_stack([np.interp(rows, np.arange(ticks), column) for column in commands.T])
    chunk, entry, dt_s = chunk[tick], entry[tick], dt_s / how.rows_per_tick

    wait_s = np.zeros(len(rows))  # before each row
    if "pauses" in causes:
        wait_s[np.flatnonzero(np.diff(chunk)) + 1] = size["pause_s"] * rng.uniform(0.9, 1.2, how.chunks - 1)
    if "stalls" in causes:
        moving = np.linalg.norm(np.diff(commands, axis=0), axis=1) > 0.3 * speed * dt_s
        for row in rng.choice(np.flatnonzero(moving & (entry[1:] > 2)) + 1, rng.integers(1, 5)):
            wait_s[row] = _between(rng, max(0.3, 5 / how.rate_hz), 20)
    source = np.arange(len(rows))
    if size["repeats"] or how.stamps == "frames":
        repeats = np.where(wait_s > 0, np.clip(np.round(wait_s / dt_s), 2 * how.rows_per_tick, 200), 0).astype(int)
        source, wait_s = np.repeat(source, 1 + np.roll(repeats, -1)), np.zeros(len(rows) + repeats.sum())
    elif how.stamps == "early":
        wait_s = np.roll(wait_s, 1)
    commands, chunk, entry = commands[source], chunk[source], entry[source]
    if "first_chunk_jump" in causes:
        held = int(rng.integers(1, 30))
        pose = commands[0] + speed * max(size["glitch_s"], 0.15) * _direction(rng, commands.shape[1])
        commands = np.concatenate([np.tile(pose, (held, 1)), commands])
        chunk, entry, wait_s = (np.pad(values, (held, 0)) for values in (chunk, entry, wait_s))
    if len(periods) < len(wait_s):
        periods = np.r_[periods, _periods(rng, causes, size, len(wait_s) - len(periods))]
    steps_s = periods[: len(wait_s)] * dt_s + wait_s
    return {
        "time_s": np.cumsum(steps_s) - steps_s[0],
        "chunk": chunk,
        "entry": entry,
        "action": commands,
        "state": _follow(rng, commands, dt_s, size, speed * ("ringing" in causes)),
    }


def _periods(rng: np.random.Generator, causes: frozenset[str], size: dict[str, float], rows: int) -> np.ndarray:
    """How many periods each row's turn of the loop took."""
    periods = 1 + rng.normal(0, size["faint_jitter"], rows) * (0.1 if size["follows_clock"] else 1)
    if "uneven_intervals" in causes:
        periods += rng.uniform(-size["jitter"], size["jitter"], rows)
    if "slow_loop" in causes:
        periods += (rng.random(rows) < size["late_share"]) * rng.uniform(0.6, 2, rows)
    return periods


def _direction(rng: np.random.Generator, joints: int) -> np.ndarray:
    vector = rng.normal(size=joints)
    return vector / np.linalg.norm(vector)


def _spoil_commands(
    rng: np.random.Generator,
    commands: np.ndarray,
    chunk: np.ndarray,
    entry: np.ndarray,
    causes: frozenset[str],
    size: dict[str, float],
    speed: float,
) -> None:
    ticks, joints = commands.shape
    weights = commands.std(axis=0) + 0.2 * commands.std(axis=0).mean()  # busy joints are the less certain
    weights *= speed / np.linalg.norm(weights)
    if "chunks_disagree" in causes:
        start, end = rng.normal(size=(2, chunk[-1] + 1, joints)) * weights * size["disagreement_s"] / np.sqrt(2)
        share = (entry / np.bincount(chunk)[chunk])[:, None]
        commands += (1 - share) * start[chunk] + share * end[chunk]
    noise_s = size["noise_s" if "noise_inside_chunks" in causes else "faint_noise_s"]
    commands += rng.normal(size=commands.shape) * weights * noise_s
    glitch = speed * max(size["glitch_s"], 10 * noise_s)
    if "spikes" in causes and rng.random() < 0.5:  # towards zero in every chunk, as a padded prefix gives
        commands[(entry == 4) & (chunk > 0)] *= 1 - min(glitch / np.linalg.norm(commands, axis=1).mean(), 1)
    elif "spikes" in causes:
        for tick in rng.choice(np.flatnonzero((entry > 2) & (np.roll(entry, -4) > entry)), rng.integers(2, 8)):
            commands[tick : tick + rng.integers(1, 3), rng.integers(joints)] += glitch * rng.choice([-1, 1])
    if "unexplained" in causes:
        commands[rng.integers(10, ticks - 10) :, rng.integers(joints)] += glitch


def _follow(
    rng: np.random.Generator, commands: np.ndarray, dt_s: float, size: dict[str, float], ringing_speed: float
) -> np.ndarray:
    """A lagging arm with a 12-bit encoder. Some of its joints may ring, in bursts."""
    keep = np.exp(-dt_s / rng.uniform(0.04, 0.15))
    states = commands[0] + lfilter([0, 1 - keep], [1, -keep], commands - commands[0], axis=0)
    time_s, turn = np.arange(len(states))[:, None] * dt_s, 2 * np.pi * size["ringing_hz"]
    phases = np.cumsum(rng.normal(0, np.sqrt(dt_s), (len(states), 1)), axis=0)
    waves = np.sin(turn * time_s + phases) * (1 + np.sin(time_s * rng.uniform(0.3, 2))) * 2 / np.sqrt(3)
    states += waves * _direction(rng, states.shape[1]) * ringing_speed * size["ringing_share"] / turn
    return np.round(states / _ENCODER_RAD + rng.normal(0, 0.2, states.shape)) * _ENCODER_RAD


def _as_logged(columns: dict[str, np.ndarray], episode: np.ndarray, how: Habits) -> dict[str, np.ndarray]:
    time_s = columns["time_s"]
    frame = np.arange(len(episode)) - np.searchsorted(episode, episode)
    stamps = {
        "epoch": 1.76e9 + 1e4 * episode + time_s,
        "milliseconds": np.round(1000 * time_s),
        "frames": frame / (how.rate_hz * how.rows_per_tick),
    }
    table = {"episode": episode, "timestamp": stamps.get(how.stamps, time_s.round(6))}
    scale, decimals = {"radians": (1, 6), "degrees": (180 / np.pi, 3), "ticks": (1 / _ENCODER_RAD, 0)}[how.units]
    for group in ("action", "state")[: 1 + how.states]:
        table |= {f"{group}.joint_{i}": np.round(scale * v, decimals) for i, v in enumerate(columns[group].T)}
        table[f"{group}.gripper"] = 100.0 * (time_s % 7 > 4)
    if how.counter:
        table["queue_size"] = 2 * how.chunk_ticks - columns["entry"]
    return table
