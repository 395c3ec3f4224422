"""Runs every test of a cause on a log, and says which ones the log cannot show."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from delaybench.analysis.diagnosis.causes import commands, grippers, shaking, splices, timing
from delaybench.analysis.diagnosis.finding import Cause, Diagnosis
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.track import Track, norm, rms, sample


@dataclass(frozen=True)
class Findings:
    diagnoses: list[Diagnosis]
    untested: list[Cause]  # listed so that their absence is not taken for health
    notes: list[str]


def diagnose(motion: Motion) -> Findings:
    hidden = commands.hidden_slow_loop(motion)
    found = [
        timing.pauses(motion),
        timing.stalls(motion),
        *splices.at_splices(motion),
        splices.first_chunk_jump(motion),
        commands.spikes(motion),
        commands.held_commands(motion),
        timing.slow_loop(motion) or hidden,
        timing.uneven_intervals(motion),
    ]
    named: set[str] = {each.cause for each in found if each}
    # Timing that the track could not be corrected for leaves uneven steps along the path.
    is_uneven = bool(hidden) or motion.clock.waits_for_moves
    is_uneven |= motion.track.held_rows > 1 and bool(named & {"slow_loop", "uneven_intervals"})
    found.append(
        commands.noise(motion, pace_explained=is_uneven or ("held_commands" in named and motion.track.held_rows == 1))
    )
    named = {each.cause for each in found if each}
    found.append(commands.unexplained_jumps(motion, named, pace_explained=is_uneven))
    if not any(found):
        found.append(shaking.in_commands(motion))
    if (measured := shaking.measured_track(motion)) is not None:
        found.append(shaking.in_measured_joints(motion, measured, anything_named=any(found)))
    found.append(grippers.chatter(motion))
    order = get_args(Cause)
    diagnoses = sorted(filter(None, found), key=lambda each: order.index(each.cause))
    limits = _limits(motion, measured)
    untested = [cause for causes in limits.values() for cause in causes if cause not in named]
    return Findings(diagnoses, untested, [note for note in limits if note])


def _limits(motion: Motion, measured: Track | None) -> dict[str, tuple[Cause, ...]]:
    """Notes, each with the causes that this log cannot show."""
    notes: dict[str, tuple[Cause, ...]] = {}
    track = motion.track
    if len(splices.testable_splices(motion)) < splices.MIN_SPLICES:
        note = "Too few chunks follow one another to test for steps." * (motion.boundaries.source != "none")
        notes[note] = ("step_back", "step_forward", "chunks_disagree")
    if len(splices.inside_chunks(motion)) < timing.MIN_TICKS:
        notes["Too few ticks lie inside chunks to test for noise."] = ("noise_inside_chunks",)
    if len(timing.ordinary_rows(motion)) < timing.MIN_TICKS:
        note = "Without enough measured timestamps, a blocking call or an uneven loop may not show."
        notes[note] = ("slow_loop", "stalls", "uneven_intervals")
    if measured is None:
        notes["With no measured positions, shaking of the arm itself cannot be seen."] = ("ringing",)
    elif (share := _encoder_share(shaking.measured_track(motion, across_waits=True) or measured)) > 0.5:
        note = (
            f"The measured positions come in steps of {measured.resolutions.max():.3g}, which alone would give about "
            f"{min(share, 1):.0%} of their RMS jerk."
        )
        notes[note] = ()
    if track.interpolated_rows > 1:
        note = (
            f"Commands {'are smooth at their own rate, but not at' if track.is_thinned else 'are interpolated from'} "
            f"{1 / track.dt_s:.3g} Hz, so causes are given in ticks of that rate. The scores are of the rows as sent, "
            "where each jump is spread over several."
        )
        notes[note] = ()
    return notes


def _encoder_share(measured: Track) -> float:
    """Rounding to a step q has variance q²/12, and a jump has five times that. A joint at rest has none."""
    at = sample(np.flatnonzero(measured.measurable))
    jump = measured.jumps(at)[0]
    if not jump.any():
        return 0.0
    moving = np.minimum(1.3 * (jump != 0).mean(axis=0), 1)
    return float(np.sqrt((moving * measured.resolutions**2).sum() * 5 / 12) / rms(norm(jump)))
