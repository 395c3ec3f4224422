"""Runs every test of a cause on a log, and says which ones the log cannot show."""

from dataclasses import dataclass

import numpy as np

from delaybench.analysis.diagnosis.causes import commands, delivery, grippers, progress, shaking, splices, timing
from delaybench.analysis.diagnosis.finding import Cause, Diagnosis
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, norm, rms, sample


@dataclass(frozen=True)
class Findings:
    diagnoses: list[Diagnosis]
    untested: list[Cause]  # listed so that their absence is not taken for health
    notes: list[str]
    chunks: delivery.WholeChunks | None


def diagnose(motion: Motion) -> Findings:
    tests = (timing.pauses, timing.stalls, timing.slow_loop, timing.uneven_intervals, progress.stuck, grippers.chatter)
    found = [each for test in tests if (each := test(motion))]
    measured = shaking.measured_track(motion)
    chunks, lost = delivery.measure(motion)
    if not progress.rests(motion.log):
        found += [delivery.blamed(each, motion) for each in _in_commands(motion, {each.cause for each in found})]
        found += filter(None, [lost])
        if measured is not None:
            rough = [each for each in found if each.cause not in ("stuck", "gripper_chatter")]
            found += filter(None, [shaking.in_measured_joints(motion, measured, anything_named=bool(rough))])
    diagnoses, named = sorted(found, key=lambda each: -each.weight), {each.cause for each in found}
    limits = _limits(motion, measured)
    untested = [cause for causes in limits.values() for cause in causes if cause not in named]
    return Findings(diagnoses, untested, [note for note in limits if note], chunks)


def _in_commands(motion: Motion, named: set[Cause]) -> list[Diagnosis]:
    """`named` are the causes in the loop's timing."""
    held, tests = commands.held_commands(motion), (splices.first_chunk_jump, commands.spikes)
    found = [*(seams := splices.at_splices(motion)), *filter(None, [held, *(test(motion) for test in tests)])]
    # Timing that the track could not be corrected for leaves uneven steps along the path.
    is_uneven = motion.clock.waits_for_moves or bool(named & {"slow_loop", "uneven_intervals"})
    is_uneven |= bool(held) and motion.track.held_rows == 1
    shakes = shaking.in_commands(motion)
    wobble = shakes if shakes and shakes.cause == "wobble" else None
    chunks_hz = len(motion.splices) / len(motion.track) / motion.track.dt_s
    if wobble and seams and wobble.figures["hz"] < 2.3 * chunks_hz:  # that is the seams' own beat
        wobble = None
    # Short chunks leave no tick that their seams do not touch, and a fast wobble zigzags too.
    is_crowded = bool(seams) and 8 * len(motion.splices) > len(motion.track)
    if not (is_crowded or (wobble and 4 * wobble.figures["hz"] * motion.track.dt_s > 1)):
        found += filter(None, [commands.noise(motion, pace_explained=is_uneven)])
    found += filter(None, [wobble])
    found += filter(None, [commands.unexplained_jumps(motion, found, pace_explained=is_uneven)])
    return [shakes] if shakes and not found and named <= {"stuck"} else found


def _limits(motion: Motion, measured: Track | None) -> dict[str, tuple[Cause, ...]]:
    """Notes, each with the causes that this log cannot show."""
    notes: dict[str, tuple[Cause, ...]] = {}
    track = motion.track
    if len(splices.testable_splices(motion)) < splices.MIN_SPLICES:
        note = "Too few chunks follow one another to test for steps." * (motion.boundaries.source != "none")
        notes[note] = ("step_back", "step_forward", "chunks_disagree")
    if len(splices.inside_chunks(motion)) < THRESHOLDS.least_ticks:
        notes["Too few ticks lie inside chunks to test for noise."] = ("noise_inside_chunks",)
    if len(timing.ordinary_rows(motion)) < THRESHOLDS.least_ticks:
        note = "Without enough measured timestamps, a blocking call or an uneven loop may pass for jumps or noise."
        notes[note] = ("slow_loop", "stalls", "uneven_intervals")
    if not motion.log.shows_fidelity:
        notes[""] = (*notes.get("", ()), "motion_lost", "not_from_chunks")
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
            "where a jump may be spread over several."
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
