"""Causes that show in a spectrum: a servo that rings, commands that wobble, and shaking for no known reason."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from delaybench.analysis.diagnosis.causes.commands import describe_jumps
from delaybench.analysis.diagnosis.events import find_jumps
from delaybench.analysis.diagnosis.finding import Diagnosis, Place, places
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, as_given, every_row, norm, sample
from delaybench.analysis.diagnosis.units import scaled
from delaybench.analysis.logs.log import Log, runs

_WINDOW_S, _MAX_WINDOWS = 2.0, 400

_Average = Callable[..., np.ndarray]


@dataclass(frozen=True, kw_only=True)
class _Spectrum:
    """Of the velocity, in short windows."""

    hz: np.ndarray  # (bins,)
    power: np.ndarray  # (windows, joints, bins), in (units / s)² for each Hz
    rows: np.ndarray  # (windows,) the middle of each

    def over_time(self, average: _Average = np.mean) -> np.ndarray:
        """(bins,) of all joints together."""
        return average(self.power.sum(axis=1), axis=0)

    def speed(self, density: np.ndarray) -> float:
        return float(np.sqrt(np.maximum(density, 0).sum() * self.hz[1]))

    def where(self, log: Log, band: np.ndarray, joints: list[str]) -> list[Place]:
        return places(log, self.rows, np.sqrt(self.power[..., band].sum(axis=2)), joints)


def _spectrum(track: Track) -> _Spectrum | None:
    spans = runs(track.joined, np.zeros(len(track), bool))
    longest = max((span.stop - span.start for span in spans), default=0)
    size = min(int(np.clip(_WINDOW_S / track.dt_s, 32, 1024)), longest)
    if size < 16 or 0.5 / track.dt_s < THRESHOLDS.oscillation_hz:
        return None
    starts = np.concatenate([np.arange(span.start, span.stop - size + 1, size // 2) for span in spans])
    starts = starts[np.linspace(0, len(starts) - 1, min(len(starts), _MAX_WINDOWS)).astype(int)]
    steps = track.steps((starts[:, None] + np.arange(size)).ravel()).T.reshape(-1, len(starts), size).swapaxes(0, 1)
    window = np.hanning(size + 1)[:-1]
    power = np.abs(np.fft.rfft(steps * window)) ** 2 * 2 / (np.square(window).sum() * track.dt_s)
    power[..., 0] /= 2  # which has no mirror image
    if not power.any():
        return None
    return _Spectrum(hz=np.fft.rfftfreq(size, track.dt_s), power=power, rows=track.rows[starts + size // 2])


def measured_track(motion: Motion, *, across_waits: bool = False) -> Track | None:
    log = motion.log.measured or motion.log
    if not (states := log.joints("state")):
        return None
    track = every_row(scaled(states, motion.gains), log.starts, log.dt_s)
    late = np.diff(log.columns["timestamp"], prepend=0) > max(3 * log.dt_s, 0.05)
    track = track.without((late & (not across_waits)) | motion.cut if log is motion.log else late)
    return track if track.speed else None


def _extent(track: Track) -> float:
    at = track.rows[sample(np.flatnonzero(track.joined))]
    return float(norm(np.array([column[at].std() for column in track.columns]))) if len(at) else 0.0


def in_measured_joints(motion: Motion, measured: Track, *, anything_named: bool) -> Diagnosis | None:
    """Ringing; or, where no other cause accounts for it, any roughness that the commands do not have."""
    log = motion.log.measured or motion.log
    joints = list(log.joints("state"))
    if (states := _spectrum(measured)) is None:
        return None
    # In the same windows where that is possible, since shorter ones blur the spectrum.
    commands = _spectrum(motion.rows.without(~measured.joined if log is motion.log else motion.cut))
    extent = _extent(motion.rows)
    encoder = norm(measured.resolutions) ** 2 / 12 * 8 * np.sin(np.pi * states.hz * log.dt_s) ** 2 / log.dt_s

    def asked(average: _Average) -> np.ndarray:
        if commands is None or not extent:
            return np.zeros_like(encoder)
        units = _extent(measured) / extent  # states may be logged in other units than commands
        return np.interp(states.hz, commands.hz, commands.over_time(average)) * (1 if 0.3 < units < 3 else units**2)

    if (rows := as_given(measured, np.zeros(len(measured), bool)).held_rows) > 1:  # the readings come in steps
        encoder = encoder + states.over_time() * (states.hz > 0.5 / (rows * log.dt_s))
    # The mean shows ringing that comes in rare bursts, and the median shows what a few spikes would drown.
    for average in (np.mean, np.median):
        if peak := _peak(states, states.over_time(average), asked(average), encoder):
            return _ringing(*peak, states, log, joints)
    if anything_named or rows > 1:
        return None
    jumps = find_jumps(measured)
    at = np.flatnonzero(jumps.glaring & (jumps.size > max(measured.scale, 4 * measured.resolutions.max())))
    if found := describe_jumps(motion, measured, joints, at, measured.jumps(at)[0], "measured position"):
        return found
    return _shaking("measured joints", states, 2 * asked(np.mean) + 4 * encoder, log, joints)


def _peak(
    states: _Spectrum, power: np.ndarray, asked: np.ndarray, encoder: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The bins of a peak in `power` that the commands and the encoder do not explain, and its RMS speed."""
    fast, reach = states.hz >= THRESHOLDS.oscillation_hz, min(max(round(4 / states.hz[1]), 6), len(power) - 1)
    gain = power / (asked + encoder + 1e-6 * states.over_time().max())
    # A running median follows a slope, and passes under a peak.
    baseline, usual_gain = (median_filter(each, 2 * reach + 1, mode="mirror") for each in (power, gain))
    is_peak = (power > 3 * baseline) & ((gain > 2.5 * usual_gain) | (gain > 4))
    # Near the motion's own frequencies a peak sits on a slope, but the commands have nothing there.
    sides = np.maximum(np.minimum(np.roll(power, 1), np.roll(power, 2)), np.roll(power, -3))
    is_peak = fast & (is_peak | (power > np.roll(power, 1)) & (power > 2 * sides) & (gain + np.roll(gain, -1) > 10))
    top = int(((power - np.minimum(asked, baseline)) * is_peak).argmax())
    band = fast & (np.abs(np.arange(len(power)) - top) <= 2)
    speed = states.speed((power - np.minimum(np.maximum(baseline, 2 * encoder), 2 * asked + 2 * encoder)) * band)
    return (
        (band, speed) if is_peak[top] and speed > THRESHOLDS.ringing_share * states.speed(states.over_time()) else None
    )


def _sine(band: np.ndarray, speed: float, spectrum: _Spectrum, dt_s: float) -> tuple[float, float]:
    """The frequency and the amplitude of a peak."""
    hz = float(np.average(spectrum.hz[band], weights=spectrum.over_time()[band]))
    return hz, float(speed * np.sqrt(2) * dt_s / (2 * np.sin(np.pi * hz * dt_s)))


def _ringing(band: np.ndarray, speed: float, states: _Spectrum, log: Log, joints: list[str]) -> Diagnosis:
    hz, amplitude = _sine(band, speed, states, log.dt_s)
    return Diagnosis(
        cause="ringing",
        title="The measured joints ring",
        size=f"at {hz:.1f} Hz",
        evidence=f"They oscillate at {hz:.1f} Hz, by about {amplitude:.2g} either way, and the commands do not.",
        advice=(
            "That is the servo or the structure, not the policy. Lower the position gain or add damping, and check for "
            "backlash, a loose mount or a heavy tool."
        ),
        figures={"hz": hz, "amplitude": amplitude},
        where=states.where(log, band, joints),
    )


def in_commands(motion: Motion) -> Diagnosis | None:
    """A wobble, or else any other fast motion."""
    track = motion.track
    if not track.speed or (commands := _spectrum(track)) is None:
        return None
    power, rounding = commands.over_time(np.median), norm(track.resolutions) ** 2 / 1.5 / track.dt_s
    fast = commands.hz >= THRESHOLDS.oscillation_hz
    sides = np.maximum(np.minimum(np.roll(power, 2), np.roll(power, 3)), np.pad(power, (0, 3), "reflect")[3:] / 2)
    fast &= power > np.roll(power, 1)
    top = int(np.where(fast & (power > 5 * np.maximum(sides, rounding)), power, 0).argmax())
    band, floor = np.abs(np.arange(len(power)) - top) <= 1, sides[top]
    speed = commands.speed((power - floor) * band)
    if not top or speed < THRESHOLDS.wobble_share * commands.speed(commands.over_time()):
        return _shaking("commands", commands, rounding, motion.log, motion.joints)
    hz, amplitude = _sine(band, speed, commands, track.dt_s)
    return Diagnosis(
        cause="wobble",
        title="The commands wobble",
        size=f"at {hz:.1f} Hz",
        evidence=f"For most of the time, they oscillate at {hz:.1f} Hz, by about {amplitude:.2g} either way.",
        advice=(
            "Unless the task calls for such strokes, look for the wobble in the demonstrations. If they have none, the "
            "policy may be chasing its own delayed state: measure the delays with `delaybench identify`."
        ),
        figures={"hz": hz, "amplitude": amplitude},
        where=commands.where(motion.log, band, motion.joints),
    )


def _shaking(what: str, spectrum: _Spectrum, expected: np.ndarray, log: Log, joints: list[str]) -> Diagnosis | None:
    power, fast = spectrum.over_time(), spectrum.hz >= THRESHOLDS.shaking_hz
    share = spectrum.speed((spectrum.over_time(np.median) - expected) * fast) / spectrum.speed(power + 1e-300)
    if share < THRESHOLDS.shaking_share:
        return None
    hz = float(spectrum.hz[(power * fast * spectrum.hz**2).argmax()])
    return Diagnosis(
        cause="unexplained",
        title=f"The {what} shake, and the cause is unexplained",
        size=f"most at {hz:.1f} Hz",
        evidence=(
            f"Motion faster than {THRESHOLDS.shaking_hz:g} Hz makes up {share:.0%} of their speed, and accelerates "
            f"hardest near {hz:.1f} Hz. That fits no cause that is tested for."
        ),
        advice="Unless the task calls for such motion, see what the robot did at those times.",
        figures={"share_of_speed": share, "hz": hz},
        where=spectrum.where(log, fast, joints),
    )
