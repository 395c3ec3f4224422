"""Causes that show in a spectrum: a servo that rings, and commands or joints that shake for no known reason."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from delaybench.analysis.diagnosis.causes.commands import describe_jumps
from delaybench.analysis.diagnosis.events import find_jumps
from delaybench.analysis.diagnosis.finding import Diagnosis, Place, places
from delaybench.analysis.diagnosis.motion import Motion
from delaybench.analysis.diagnosis.track import Track, as_given, every_row, norm, sample
from delaybench.analysis.diagnosis.units import scaled
from delaybench.analysis.logs.log import Log, runs

_WINDOW_S, _MAX_WINDOWS = 2.0, 400
_LOWEST_HZ = 2.4  # of ringing
_SHAKING_HZ = 3.2  # a hand's brisk moves reach this far
_FELT_RINGING, _FELT_SHAKING = 0.1, 0.2  # of the RMS speed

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
    if size < 16 or 0.5 / track.dt_s < _LOWEST_HZ:
        return None
    starts = np.concatenate([np.arange(span.start, span.stop - size + 1, size // 2) for span in spans])
    starts = starts[np.linspace(0, len(starts) - 1, min(len(starts), _MAX_WINDOWS)).astype(int)]
    steps = track.steps((starts[:, None] + np.arange(size)).ravel()).T.reshape(-1, len(starts), size).swapaxes(0, 1)
    window = np.hanning(size + 1)[:-1]
    power = np.abs(np.fft.rfft(steps * window)) ** 2 * 2 / (np.square(window).sum() * track.dt_s)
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


def _baseline(values: np.ndarray, reach: int) -> np.ndarray:
    """A running median, which follows a slope and passes under a peak."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)
    return np.median(windows, axis=1)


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

    # The mean shows ringing that comes in rare bursts, and the median shows what a few spikes would drown.
    for average in (np.mean, np.median):
        if peak := _peak(states, states.over_time(average), asked(average), encoder):
            return _ringing(*peak, states, log, joints)
    if anything_named or as_given(measured, np.zeros(len(measured), bool)).held_rows > 1:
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
    fast, reach = states.hz >= _LOWEST_HZ, min(max(round(4 / states.hz[1]), 6), len(power) - 1)
    baseline, gain = _baseline(power, reach), power / (asked + encoder + 1e-6 * states.over_time().max())
    is_peak = (power > 3 * baseline) & ((gain > 2.5 * _baseline(gain, reach)) | (gain > 4))
    # Near the motion's own frequencies a peak sits on a slope, but the commands have nothing there.
    sides = np.maximum(np.minimum(np.roll(power, 1), np.roll(power, 2)), np.roll(power, -3))
    is_peak = fast & (is_peak | (power > np.roll(power, 1)) & (power > 2 * sides) & (gain + np.roll(gain, -1) > 10))
    top = int(((power - np.minimum(asked, baseline)) * is_peak).argmax())
    band = fast & (np.abs(np.arange(len(power)) - top) <= 2)
    speed = states.speed((power - np.minimum(np.maximum(baseline, 2 * encoder), 2 * asked + 2 * encoder)) * band)
    return (band, speed) if is_peak[top] and speed > _FELT_RINGING * states.speed(states.over_time()) else None


def _ringing(band: np.ndarray, speed: float, states: _Spectrum, log: Log, joints: list[str]) -> Diagnosis:
    hz = float(np.average(states.hz[band], weights=states.over_time()[band]))
    amplitude = float(speed * np.sqrt(2) * log.dt_s / (2 * np.sin(np.pi * hz * log.dt_s)))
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
    if not motion.track.speed or (commands := _spectrum(motion.track)) is None:
        return None
    rounding = norm(motion.track.resolutions) ** 2 / 1.5 / motion.track.dt_s
    return _shaking("commands", commands, rounding, motion.log, motion.joints)


def _shaking(what: str, spectrum: _Spectrum, expected: np.ndarray, log: Log, joints: list[str]) -> Diagnosis | None:
    power, fast = spectrum.over_time(), spectrum.hz >= _SHAKING_HZ
    share = spectrum.speed((power - expected) * fast) / spectrum.speed(power + 1e-300)
    if share < _FELT_SHAKING:
        return None
    hz = float(spectrum.hz[(power * fast * spectrum.hz**2).argmax()])
    return Diagnosis(
        cause="unexplained",
        title=f"The {what} shake, and the cause is unexplained",
        size=f"most at {hz:.1f} Hz",
        evidence=(
            f"Motion faster than {_SHAKING_HZ:g} Hz makes up {share:.0%} of their speed, and accelerates hardest "
            f"near {hz:.1f} Hz. That fits no cause that is tested for."
        ),
        advice="Unless the task calls for such motion, see what the robot did at those times.",
        figures={"share_of_speed": share, "hz": hz},
        where=spectrum.where(log, fast, joints),
    )
