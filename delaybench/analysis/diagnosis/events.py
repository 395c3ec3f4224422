"""Ticks at which positions break from their own course: jumps, corners and spikes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from delaybench.analysis.diagnosis.thresholds import THRESHOLDS
from delaybench.analysis.diagnosis.track import Track, dot, norm, sample

_NEAR, _FAR = 2, 7  # ticks; a jump spills into its neighbours, so it is compared with those beyond
_WIDE = 20
_NEGLIGIBLE, _NOTABLE_SIZE = 0.004, 0.05  # of the track's scale


@dataclass(frozen=True, kw_only=True)
class Jumps:
    """Each is (ticks,)."""

    size: np.ndarray  # of the position jump, in the joints where it is above their roughness
    contrast: np.ndarray  # the same, with each joint measured against its own roughness nearby; about 1 if ordinary
    notable: np.ndarray  # whether the size is enough to be a mark of anything
    peak: np.ndarray  # whether the contrast is above its neighbours'
    clear: np.ndarray  # peaks that are large enough to matter, and that noise does not account for
    glaring: np.ndarray  # clear ones that are a fault even on their own


@dataclass(frozen=True, kw_only=True)
class Spikes:
    """Each has an entry for each spike."""

    ticks: np.ndarray  # the first that is off the path
    lengths: np.ndarray  # in ticks
    offsets: np.ndarray  # (spikes, joints) from the path

    def steps(self, ticks: int) -> np.ndarray:
        """(ticks,) marks the steps off the path and back."""
        marks = np.zeros(ticks, bool)
        for step in range(THRESHOLDS.spike_ticks + 1):
            marks[self.ticks + np.minimum(step, self.lengths)] = True
        return marks


def find_jumps(track: Track, *, any_stride: bool = False) -> Jumps:
    """With `any_stride`, a longer or shorter step along the path is no jump: each takes the time that it needs."""
    known, size, contrast = track.measurable, np.zeros(len(track)), np.zeros(len(track))
    if not track.speed:
        return Jumps(size=size, contrast=contrast, notable=size > 0, peak=size > 0, clear=size > 0, glaring=size > 0)
    beyond, moving = np.zeros(len(track)), 0
    for jump, level in _jumps_and_roughness(track):
        contrast += np.square(jump / level)
        size += np.square(jump) * (jump > 2 * level)
        beyond += np.square(np.maximum(jump - 2.5 * level, 0))
        moving += bool(jump.any())
    np.sqrt(size, out=size)
    np.sqrt(contrast / max(moving, 1), out=contrast)
    peak = contrast > 0
    for shift in (1, 2):
        peak &= (contrast > np.roll(contrast, shift)) & (contrast >= np.roll(contrast, -shift))
    if any_stride:
        at = np.flatnonzero(peak)
        across, travel = track.steps(at), track.jumps(at)[1]
        peak[at] = dot(across, travel) < 0.9 * norm(across) * norm(travel)
    # With few joints, noise alone reaches a higher contrast.
    least = THRESHOLDS.clear_contrast * (0.6 + 0.8 / np.sqrt(max(moving, 1)))
    if contrast.any():  # and where there is nothing but rounding, a lower one is as telling
        least = min(least, max(4.2 * np.quantile(contrast[sample(np.flatnonzero(contrast))], 0.7), 2.5))
    clear = peak & (contrast > least) & (beyond > (THRESHOLDS.clear_size * track.scale) ** 2)
    usual = np.median(norm(track.jumps(sample(np.flatnonzero(known)))[0])) if known.any() else 0.0
    glaring = (
        clear
        & (beyond > (2 * THRESHOLDS.clear_size * track.scale) ** 2)
        & ((contrast > 2.5 * least) | (size > max(1.5 * track.scale, 4.5 * usual)))
    )
    notable = size > _NOTABLE_SIZE * track.scale
    return Jumps(size=size, contrast=contrast, notable=notable, peak=peak, clear=clear, glaring=glaring)


def _jumps_and_roughness(track: Track) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each joint, (ticks,) the size of its jump, and the size that is usual nearby."""
    known = track.measurable
    counts, neighbours = _means(1.0 * known), 1.0 + (np.roll(known, 1) & np.roll(known, -1))
    for steps, resolution in zip(track.each_joint(), track.resolutions, strict=True):
        signed = np.convolve(steps, [-0.5, 1, -0.5])[1:-1] * known
        # A break changes sign at once. In a quick but smooth move, the neighbours have much the same value.
        jump = (
            np.minimum(np.abs(signed), np.abs(signed - np.convolve(signed, [1, 0, 1])[1:-1] / neighbours) / 1.5) * known
        )
        floor = max(_NEGLIGIBLE * track.scale / np.sqrt(len(track.columns)), 0.5 * resolution)
        # A geometric mean, which other jumps hardly raise; of the rougher side, so that a burst's edge is no jump.
        means = _means(np.log1p(jump / floor))
        left, right, wide = (mean / np.maximum(n, 0.01) for mean, n in zip(means, counts, strict=True))
        level = floor * np.exp(np.maximum(np.maximum(left, right), wide))
        # A break is over within a tick or two, on one side at least. A quick move is not.
        np.maximum(level, 0.6 * np.minimum(np.roll(np.abs(signed), 2), np.roll(np.abs(signed), -2)), out=level)
        yield jump, level


def _means(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the ticks shortly before each tick, those shortly after, and a wide window around it."""
    near = np.pad(uniform_filter1d(values, _FAR - _NEAR + 1, mode="constant"), _FAR)
    middle = (_NEAR + _FAR) // 2
    left, right = near[_FAR - middle :][: len(values)], near[_FAR + middle + 1 :][: len(values)]
    return left, right, uniform_filter1d(values, 2 * _WIDE + 1, mode="constant")


def find_spikes(track: Track, jumps: Jumps) -> Spikes:
    """Jumps that a second one undoes within a few ticks."""
    least = THRESHOLDS.spike_size * track.scale
    at = np.flatnonzero(jumps.peak & (jumps.contrast > 2.5) & (jumps.size > least / 2))
    steps = {shift: track.steps(at + shift) for shift in range(-THRESHOLDS.spike_ticks - 2, THRESHOLDS.spike_ticks + 3)}
    best = np.zeros(len(at))
    first, lengths, offsets = at.copy(), np.ones(len(at), int), np.zeros((len(at), len(track.columns)))
    for length in range(1, THRESHOLDS.spike_ticks + 1):
        for start in range(-length, 1):
            span = range(start - 1, start + length + 2)
            before, after = steps[span[0]], steps[span[-1]]
            off, *between, back = (
                steps[shift] - before - (after - before) * i / (length + 2) for i, shift in enumerate(span[1:-1], 1)
            )
            offset = (off - back) / 2
            misfit = norm(off + back) + sum(map(norm, between)) + norm(after - before)
            misfit += (norm(before - steps[span[0] - 1]) + norm(after - steps[span[-1] + 1])) / 2
            fit = norm(offset) / (misfit + 0.05 * track.scale)
            better = (fit > best) & np.all([track.joined[(at + shift) % len(track)] for shift in span], axis=0)
            best[better], first[better], lengths[better] = fit[better], at[better] + start, length
            offsets[better] = offset[better]
    is_spike = (best > 1.5) & (norm(offsets) > least)
    # Noise has such shapes too, but of the size of its other steps.
    around = [norm(track.steps(at + shift) - track.steps(at + shift - 1)) for shift in range(-16, 17, 2)]
    found = np.flatnonzero(is_spike & (norm(offsets) > 3 * np.median(around, axis=0)))
    found = found[np.unique(first[found], return_index=True)[1]]
    return Spikes(ticks=first[found], lengths=lengths[found], offsets=offsets[found])
