"""A log's chunks beside its commands, a stretch at a time, and what can be measured on whole chunks."""

from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import dot, norm
from delaybench.analysis.logs.log import Reply
from delaybench.control.channels import Channels
from delaybench.experiment.fidelity import Answer, Fidelity


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Unbroken commands, at the rate of the chunks' rows and without the loop's waits."""

    rows: np.ndarray  # (ticks,) of the log
    commands: np.ndarray  # (ticks, channels) of the whole `action` group
    waits: np.ndarray  # (ticks,) how many ticks the loop waited after each
    answers: list[Answer]  # whole chunks; or, if the log has none, their executed parts
    is_whole: bool
    arm: np.ndarray  # (channels,) bool
    dt_s: float

    @cached_property
    def arm_answers(self) -> list[Answer]:
        return [answer._replace(rows=answer.rows[:, self.arm]) for answer in self.answers]

    @cached_property
    def disagreements(self) -> np.ndarray:
        """(answers − 1,) from where each chunk takes over to the nearest point of the one before, at any time."""
        found = []
        for old, new in pairwise(self.arm_answers):
            row = np.clip(min(new.arrival, old.origin + len(old.rows)) - new.origin, 0, len(new.rows) - 1)
            path = np.vstack([old.rows, 2 * old.rows[-1] - old.rows[-2:][0]])
            gaps, steps = new.rows[row] - path[:-1], np.diff(path, axis=0)
            along = np.clip(dot(gaps, steps) / (dot(steps, steps) + 1e-300), 0, 1)
            found.append(norm(gaps - along[:, None] * steps).min())
        return np.array(found)

    @property
    def keeps_up(self) -> bool:
        """Whether replies are quick enough for the commands to keep to the chunks' own timing."""
        return bool(np.median([(each.arrival - each.origin) / len(each.rows) for each in self.answers]) <= 0.5)

    @cached_property
    def roughness(self) -> np.ndarray:
        """The norms of the chunks' own fourth differences. White noise has 70σ² in them, and smooth motion little."""
        return np.concatenate([norm(np.diff(answer.rows, 4, axis=0)) for answer in self.arm_answers])


def noise_of(stretches: list[Stretch]) -> float | None:
    """Of whole chunks: the RMS length of a row's white noise."""
    rough = np.concatenate([np.empty(0), *(each.roughness for each in stretches if each.is_whole)])
    return float(np.median(rough) / np.sqrt(70)) if len(rough) else None


def pooled_fidelity(sent: list[tuple[Stretch, Fidelity]], motion: Motion) -> float | None:
    """None where the chunks agree on no more fine motion than rounding, or their noise by chance, would give."""
    stretches, agreed = [each for each, _ in sent], sum(found.agreed for _, found in sent)
    least = max(float(norm(motion.rows.resolutions)), THRESHOLDS.fine_to_noise * (noise_of(stretches) or 0))
    if agreed <= 2 * least**2 * sum(len(each.commands) for each in stretches):  # each tick is in two windows
        return None
    return sum(found.share * found.agreed for _, found in sent) / agreed


def unbroken(motion: Motion) -> list[np.ndarray]:
    """The ticks of each piece of the log that has at least four."""
    edges = (
        np.searchsorted(motion.track.rows, [p.start, p.stop]) for s in motion.log.spans() for p in motion.pieces(s)
    )
    return [np.arange(first, stop) for first, stop in edges if stop - first >= 4]


def replies_of(motion: Motion, ticks: np.ndarray) -> list[Reply]:
    """The whole chunks that those ticks come from; none unless they reach the end."""
    log, ends = motion.log, motion.track.rows[ticks[[0, -1]]]
    replies = log.whole_replies.get(int(np.searchsorted(log.starts, ends[0], side="right")) - 1, [])
    first, stop = (bisect(replies, at_s, key=lambda each: each.arrival_s) for at_s in log.columns["timestamp"][ends])
    if not stop or (rows := replies[stop - 1].commands) is None:
        return []
    lasts_s = 2 * len(rows) * (log.chunk_dt_s or log.dt_s) / min(log.speed, 1) + 1
    reaches = log.columns["timestamp"][ends[1]] < replies[stop - 1].arrival_s + lasts_s
    return replies[max(first - 1, 0) : stop] if reaches else []


def stretch_of(motion: Motion, ticks: np.ndarray) -> Stretch:
    log, track, columns = motion.log, motion.track, motion.log.group("action")
    rows, time_s = track.rows[ticks], log.columns["timestamp"]
    replies, sent_s = replies_of(motion, ticks), time_s[rows]
    dt_s = (log.chunk_dt_s or log.dt_s) if replies else track.dt_s
    scale = track.dt_s / dt_s if abs(track.dt_s / dt_s - 1) > 0.1 else 1.0
    places = np.arange(int((len(ticks) - 1) * scale) + 1) / scale
    commands = np.array([np.interp(places, np.arange(len(rows)), each[rows]) for each in columns.values()]).T
    waits, waited_s = np.zeros(len(commands), int), motion.gaps.wait_s[ticks[1:]]
    waited_s = np.where(waited_s > 0.75 * dt_s, waited_s, 0)
    np.add.at(waits, (np.arange(len(waited_s)) * scale).astype(int), np.round(waited_s / dt_s).astype(int))

    numbers = np.arange(len(rows), dtype=float)

    def tick_at(at_s: float) -> int:
        inside = np.interp(at_s, sent_s, numbers) * scale
        is_first = not motion.rows.joined[rows[0]] or motion.chunk[rows[0] - 1] < 0  # the arm waited for this chunk
        return int(np.ceil(inside + min(at_s - time_s[rows[0]], 0) / dt_s * (not is_first) - 0.2))

    answers, channels = [], Channels(log.layout, np.nan_to_num(commands[0]), dt_s)
    for reply in replies:
        assert reply.commands is not None
        origin = tick_at(reply.arrival_s if np.isnan(reply.request_s) else reply.request_s)
        asked_at = commands[np.clip(origin - 1, 0, len(commands) - 1)]
        row = np.searchsorted(time_s[rows[0] : rows[-1]], reply.request_s) + rows[0]
        states = np.array([log.columns.get(f"state.{name}", values)[row] for name, values in columns.items()])
        base = np.where(channels.integrated | np.isnan(states), asked_at, states)
        whole = channels.positions_of(reply.commands, base, asked_at, watch=False)
        answers.append(Answer(max(tick_at(reply.arrival_s), origin), origin, whole))
    if not answers:
        firsts = [0, *np.flatnonzero(track.marks(motion.splices)[ticks[2:-1]]) + 2, len(ticks)]
        answers = [Answer(first, first, commands[first:stop]) for first, stop in pairwise(firsts)]
    return Stretch(
        rows=rows[places.astype(int)],
        commands=commands,
        waits=waits,
        answers=answers,
        is_whole=bool(replies),
        arm=np.isin(list(columns), motion.joints),
        dt_s=dt_s,
    )
