"""Why a robot jerks. Each test compares the log with itself, so it holds in any units."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from delaybench.analysis.diagnosis.evidence import Evidence, Windows
from delaybench.analysis.diagnosis.pieces import LATE_TICKS

MIN_SPLICES, MIN_TICKS = 2, 20

_STANDS_OUT = 2.0  # times the same measure inside chunks
_MATTERS = 0.1  # of the travel in a tick
_MIN_PAUSED_SHARE = 0.005
_MIN_LATE_SHARE = 0.02
_MAX_SLOWDOWN = 1.08

Cause = Literal["pauses", "step_back", "step_forward", "chunks_disagree", "noise_inside_chunks", "slow_loop"]


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cause: Cause
    title: str
    evidence: str
    advice: str
    figures: dict[str, float]


def diagnose(evidence: Evidence) -> list[Diagnosis]:
    found = (_pauses(evidence), *_splices(evidence), _noise(evidence), _slow_loop(evidence))
    return [diagnosis for diagnosis in found if diagnosis is not None]


def untested(evidence: Evidence) -> dict[str, tuple[Cause, ...]]:
    """Notes, each with the causes that this log cannot show, so that their absence is not taken for health."""
    notes: dict[str, tuple[Cause, ...]] = {}
    if len(evidence.splices) < MIN_SPLICES:
        note = "Too few chunks follow one another without a pause to test for steps or disagreement."
        notes[note] = ("step_back", "step_forward", "chunks_disagree")
    if len(evidence.inside) < MIN_TICKS:
        notes["Too few ticks lie inside chunks to test for noise."] = ("noise_inside_chunks",)
    if len(evidence.steps_s) < MIN_TICKS:
        notes["Without enough measured timestamps, a slow loop or a blocking call cannot be seen."] = ("slow_loop",)
    elif evidence.intended_dt_s is None:
        notes[f"The loop ran at {1 / evidence.dt_s:.1f} Hz. If it aimed at another rate, pass that as --fps."] = ()
    return notes


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.square(vectors).sum(axis=1).mean())) if len(vectors) else 0.0


def _pauses(evidence: Evidence) -> Diagnosis | None:
    lengths_s = np.concatenate(list(evidence.pauses_s.values()))
    if not len(lengths_s) or lengths_s.sum() < _MIN_PAUSED_SHARE * evidence.duration_s:
        return None
    ways = {
        "held": "no chunk was ready, and the last command was held",
        "waited": "no command was sent while the loop waited",
        "repeated": "the last command was repeated",
    }
    way = max(evidence.pauses_s, key=lambda name: evidence.pauses_s[name].sum())
    share, mean_ms = min(lengths_s.sum() / max(evidence.duration_s, 1e-9), 1), 1000 * lengths_s.mean()
    ticks = int(np.ceil(np.quantile(lengths_s, 0.95) / evidence.dt_s - 0.01))
    return Diagnosis(
        cause="pauses",
        title="The arm pauses between chunks",
        evidence=f"{len(lengths_s)} pauses of {mean_ms:.0f} ms on average, {share:.1%} of the time: {ways[way]}.",
        advice=(
            f"Ask for the next chunk at least {ticks} ticks sooner, and keep executing while the policy thinks "
            "(the naive or shifted method). If the chunks are too short for that, predict longer ones."
        ),
        figures={"count": len(lengths_s), "mean_ms": float(mean_ms), "share": float(share)},
    )


def _splices(evidence: Evidence) -> list[Diagnosis]:
    splices, inside, speed = evidence.splices, evidence.inside, evidence.speed
    if len(splices) < MIN_SPLICES:
        return []
    jump_floor, kink_floor = _rms(inside.jump), _rms(inside.kink)

    def stands_out(size: float, floor: float) -> bool:
        return size > max(_STANDS_OUT * floor, _MATTERS * speed)

    found, jump, kink = [], splices.jump, splices.kink
    if stands_out(_rms(jump), jump_floor) and (step := _step(splices, speed, jump_floor)):
        ticks, agreeing, moving = step
        found.append(_describe_step(ticks, agreeing, moving, evidence.dt_s))
        # What is left once each splice may slide along the path, as far as a varying latency would take it.
        travel = splices.travel
        along = (jump * travel).sum(axis=1) / np.maximum(np.square(travel).sum(axis=1), 1e-300)
        slide = np.clip(along, min(3 * ticks, 0), max(3 * ticks, 0))[:, None] if jump.shape[1] > 1 else ticks
        if _rms(jump - slide * travel) < 0.4 * _rms(jump):
            return found
        jump, kink = jump - slide * travel, 0 * kink
    if stands_out(_rms(jump), jump_floor) or stands_out(_rms(kink), kink_floor):
        in_position = stands_out(_rms(jump), jump_floor)
        size, floor = (_rms(jump), jump_floor) if in_position else (_rms(kink), kink_floor)
        found.append(
            Diagnosis(
                cause="chunks_disagree",
                title="Successive chunks disagree",
                evidence=(
                    f"At {len(splices)} splices the {'command jumps' if in_position else 'step per tick changes'} "
                    f"by {size:.3g} (RMS), against {floor:.3g} inside chunks and a travel of {speed:.3g} a tick. "
                    "No shift in time explains it."
                ),
                advice=(
                    "Each chunk is a plan of its own. Condition it on the commands already committed (the shifted "
                    "method, trained with the profile from delaybench identify), or blend the overlap."
                ),
                figures={"rms": size, "rms_inside_chunks": floor, "travel_per_tick": speed},
            )
        )
    return found


def _step(splices: Windows, speed: float, floor: float) -> tuple[float, int, int] | None:
    """The shift in ticks that the splices share, how many agree in sign, and how many were in motion."""
    from scipy.special import stdtrit

    pace = np.square(splices.travel).sum(axis=1)
    moving = pace > max(0.2 * speed, floor) ** 2
    if moving.sum() < MIN_SPLICES:
        return None
    pace = pace[moving]
    each = (splices.jump * splices.travel).sum(axis=1)[moving] / pace
    ticks = float(np.average(each, weights=pace))
    count = len(each)
    error = np.sqrt(np.square(pace * (each - ticks)).sum() * count / (count - 1)) / pace.sum()
    agreeing = int((each * ticks > 0).sum())
    if abs(ticks) < max(0.5, stdtrit(count - 1, 0.995) * error) or agreeing < 0.75 * count:
        return None
    return ticks, agreeing, count


def _describe_step(ticks: float, agreeing: int, moving: int, dt_s: float) -> Diagnosis:
    way, whole = "back" if ticks < 0 else "forward", max(round(abs(ticks)), 1)
    if ticks < 0:
        advice = (
            f"Each chunk starts from where the arm was, not from where the commands are. Skip {whole} more of its "
            "entries, counting ticks that have really passed since the observation. If that is done already, the "
            "follower's lag is the cause: train and run the shifted method."
        )
    else:
        advice = (
            f"Each chunk starts ahead of the commands. Skip {whole} fewer of its entries, counting ticks that have "
            "really passed, not an estimated latency, which one slow first call can inflate. If that is done "
            "already, the policy itself plans ahead: train and run the shifted method."
        )
    return Diagnosis(
        cause="step_back" if ticks < 0 else "step_forward",
        title=f"The arm steps {way} at each splice",
        evidence=(
            f"The command jumps {way} along its path by {abs(ticks):.1f} ticks ({1000 * abs(ticks) * dt_s:.0f} ms); "
            f"{agreeing} of {moving} splices in motion go that way."
        ),
        advice=advice,
        figures={"ticks": ticks, "agreeing": agreeing, "splices": moving},
    )


def _noise(evidence: Evidence) -> Diagnosis | None:
    inside = evidence.inside
    if len(inside) < MIN_TICKS or not evidence.speed:
        return None
    # From one tick to the next, smooth motion keeps its acceleration (r near 1); white noise gives r = −2/3.
    first, second = inside.across - inside.before, inside.after - inside.across
    power = (np.square(first).sum() + np.square(second).sum()) / 2
    r = float((first * second).sum() / power) if power else 1.0
    # The median, so that a few corners in a smooth path do not count. A third difference has 20σ².
    noise = float(np.median(np.linalg.norm(second - first, axis=1)) / np.sqrt(20))
    if r > -0.1 or noise < _MATTERS * evidence.speed / 3:
        return None
    return Diagnosis(
        cause="noise_inside_chunks",
        title="Commands are noisy inside chunks",
        evidence=(
            f"Away from boundaries the acceleration flips from tick to tick (correlation {r:.2f}; smooth motion "
            f"gives nearly 1). The noise is about {noise:.3g}, against a travel of {evidence.speed:.3g} a tick."
        ),
        advice=(
            "No splicing method mends this. Take more denoising steps, predict increments in place of positions, "
            "check the demonstrations and the actions' resolution, or low-pass each chunk, which adds lag."
        ),
        figures={"noise": noise, "correlation": r, "travel_per_tick": evidence.speed},
    )


def _slow_loop(evidence: Evidence) -> Diagnosis | None:
    steps_s, aim_s = evidence.steps_s, evidence.intended_dt_s or evidence.dt_s
    if len(steps_s) < MIN_TICKS:
        return None
    late = steps_s > LATE_TICKS * aim_s
    is_slow = evidence.intended_dt_s is not None and steps_s.mean() > _MAX_SLOWDOWN * aim_s
    if not is_slow and (late.mean() < _MIN_LATE_SHARE or late.sum() < 3):
        return None
    rate_hz, longest_ms = float(1 / steps_s.mean()), float(1000 * steps_s.max())
    return Diagnosis(
        cause="slow_loop",
        title="The control loop is slow",
        evidence=(
            f"It ran at {rate_hz:.1f} Hz, not {1 / aim_s:.1f}. {late.mean():.1%} of ticks took over "
            f"{LATE_TICKS:g} periods, and the longest {longest_ms:.0f} ms."
        ),
        advice=(
            "Run inference in a process of its own, not in a thread. Read cameras without waiting for a frame, "
            "and keep video encoding, plots and disk writes out of the loop."
        ),
        figures={"rate_hz": rate_hz, "late_share": float(late.mean()), "longest_ms": longest_ms},
    )
