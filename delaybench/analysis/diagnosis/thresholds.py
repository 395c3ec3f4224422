"""Every threshold at which a cause is named. docs/reference/score.md explains them."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """A `_size` is a share of the usual move: the RMS travel in a tick, or in `felt_s` at higher rates."""

    felt_s: float = 1 / 30
    felt_jerk_size: float = 0.2  # of the RMS third difference
    least_ticks: int = 20  # to judge a habit by

    pause_share: float = 0.005  # of the time; or
    pause_s: float = 0.09  # at once
    stall_s: float = 0.15  # and
    stall_ticks: float = 3.5
    late_periods: float = 0.5  # by which a tick is late
    late_share: float = 0.01  # of the ticks
    slowdown: float = 0.08  # of the period that the loop aimed at
    interval_spread: float = 0.12  # of the period; and
    interval_spread_s: float = 0.001
    repeated_share: float = 0.03  # of the moving ticks

    step_ticks: float = 0.5
    seam_size: float = 0.1
    seam_contrast: float = 2.0  # times the same measure inside chunks
    clear_size: float = 0.12  # of a jump that marks a boundary; and
    clear_contrast: float = 5.0  # times the roughness nearby
    lone_jump_size: float = 1.0
    spike_size: float = 2.0
    spike_ticks: int = 3
    noise_size: float = 0.035
    noise_window_s: float = 1.0

    oscillation_hz: float = 2.4  # the slowest; a task's own strokes may be slower
    ringing_share: float = 0.1  # of the RMS speed
    wobble_share: float = 0.15
    shaking_hz: float = 3.2  # a hand's brisk moves reach this far
    shaking_share: float = 0.2

    blip_s: float = 0.26  # for which a gripper is open, or shut
    blips: int = 3
    blips_apart_s: float = 1.2

    stuck_s: float = 5.0  # and
    stuck_share: float = 0.4  # of the episode
    stuck_reach: float = 0.05  # of the way that it had come
    small_range: float = 0.01  # is next to no motion in any unit
    rest_range: float = 1e-4  # is none

    fidelity: float = 0.6
    fine_to_noise: float = 0.7  # less agreed fine motion than this share of the chunks' noise may be chance
    beyond_chunks: float = 3.0  # times the roughness of the policy's own chunks


THRESHOLDS = Thresholds()
