"""What a profile that was measured on any robot must know of the simulated rig that will replay it."""

import math

from delaybench import rig
from delaybench.delays.profile import LAG_FLOOR_MS

TICK_S = rig.DT_S
LEAST_LAG_MS = LAG_FLOOR_MS


def lowpass_share(lag_ms: float, time_constant_ms: float) -> float:
    """The share that makes the simulated follower blur a command as much as that first-order lag does.

    The follower ramps over Δt + 2·share·(lag − floor). A ramp of length L has the variance L²/12, a
    first-order lag τ², and the ramp of one tick is in every log already.
    """
    tick_ms, remainder_ms = 1000 * TICK_S, lag_ms - LEAST_LAG_MS
    ramp_ms = math.hypot(tick_ms, math.sqrt(12) * time_constant_ms)
    return round(min((ramp_ms - tick_ms) / (2 * remainder_ms), 1), 2) if remainder_ms > 1 else 0.0


def camera_name(camera: str) -> str:
    """In the rig's letter case, if the rig has such a camera."""
    return camera.lower() if camera.lower() in rig.CAMERAS else camera
