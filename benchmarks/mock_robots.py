"""Does `smooth`, untuned, keep the policy's pace and lower the jerk on robots unlike ours?

python benchmarks/mock_robots.py [ROBOTS] [FIRST_SEED]

Each seed draws a rate, a joint count, a chunk length, a unit, a latency and a lag. The policy has no clock: it finds
where on its path the measured joints are, and goes on from there with the lead that it was "trained" with. So an
executor that mishandles the lag makes the robot slow or fast, as it would a learnt policy's.
"""

import logging
import sys
from dataclasses import dataclass

import numpy as np

from delaybench import Runtime

UNITS = {"rad": (1.0, 0.0), "deg": (57.3, 0.0), "counts": (652.0, 2048.0)}  # of a radian, and the zero


@dataclass(frozen=True)
class Mock:
    rate_hz: int
    joints: int
    horizon: int
    unit: str = "rad"
    latency_s: float = 0.1
    lag_s: float = 0.1  # as a tick log shows it, so at least one tick
    trained_lag_s: float = 0.1
    lowpass_share: float = 0.0  # of the lag beyond one tick; the rest is dead time
    disagreement_rad: float = 0.01  # by which each chunk wanders off
    noise_rad: float = 0.0
    seed: int = 0

    @staticmethod
    def drawn(seed: int) -> "Mock":
        """A chunk covers two waits and the extra lag, as it must for any method to keep the robot moving."""
        rng = np.random.default_rng(seed)
        rate_hz, horizon = int(rng.choice([10, 15, 20, 30, 50, 100, 200])), int(rng.choice([8, 16, 32, 50, 100, 200]))
        dt_s = 1 / rate_hz
        wait = max(int(min(rng.uniform(0.05, 0.3) * horizon, 0.5 * rate_hz)), 1)
        trained_s = dt_s + rng.uniform(0.02, 0.15)
        extra_s = rng.integers(2) * rng.uniform(0.3, 1) * min(0.35, (horizon - 2 * wait - 2) * dt_s)
        return Mock(
            rate_hz=rate_hz,
            joints=int(rng.choice([2, 3, 6, 7, 14, 30])),
            horizon=horizon,
            unit=str(rng.choice(list(UNITS))),
            latency_s=(wait - 0.5) * dt_s,
            lag_s=trained_s + extra_s,
            trained_lag_s=trained_s,
            lowpass_share=float(rng.choice([0, 0.5])),
            disagreement_rad=float(rng.choice([0, 0.005, 0.02])),
            noise_rad=float(rng.choice([0, 0.0023])),
            seed=seed,
        )


class Follower:
    """A policy that follows a path, which starts from rest, from wherever on it the robot is."""

    def __init__(self, mock: Mock) -> None:
        self._mock, self._rng = mock, np.random.default_rng([mock.seed, 1])
        self._turns_hz = np.r_[0.2, 0.2, self._rng.uniform(0.1, 0.6, mock.joints - 2)]
        self._phases = np.r_[0, np.pi / 2, self._rng.uniform(0, 6, mock.joints - 2)]  # the first two draw a circle
        self.scale, self.zero = UNITS[mock.unit]
        self.found_s = 0.0

    def path(self, time_s: np.ndarray) -> np.ndarray:
        return self.zero + self.scale * 0.5 * np.sin(2 * np.pi * self._turns_hz * time_s[:, None] + self._phases)

    def place_s(self, state: np.ndarray, near_s: float) -> float:
        angle = np.arctan2(*(state[:2] - self.zero)) / (2 * np.pi * 0.2)
        return float(near_s + (angle - near_s + 2.5) % 5 - 2.5)

    def __call__(self, state: np.ndarray) -> np.ndarray:
        mock = self._mock
        self.found_s = self.place_s(state, self.found_s)
        ahead_s = np.arange(mock.horizon) / mock.rate_hz
        wander = self._rng.normal(0, mock.disagreement_rad, mock.joints) * np.minimum(ahead_s / 0.5, 1)[:, None]
        noise = self._rng.normal(0, mock.noise_rad, wander.shape)
        return self.path(self.found_s + mock.trained_lag_s + ahead_s) + self.scale * (wander + noise)


def run(mock: Mock, seconds: float = 12.0, **options: object) -> tuple[float, float]:
    """The pace along the path against the policy's own, and the commands' RMS jerk in rad/s³, after the first 3 s."""
    policy, dt_s, ticks = Follower(mock), 1 / mock.rate_hz, round(seconds * mock.rate_hz)
    state = policy.path(np.zeros(1))[0]
    beyond = mock.lag_s / dt_s - 1
    dead, smoothing = (1 - mock.lowpass_share) * beyond, mock.lowpass_share * beyond
    commands, places_s = [state] * (int(dead) + 2), [0.0]
    start = {"actions": "positions", "max_speed": 100 * policy.scale}  # the policy leads the arm from its first row
    with Runtime(policy, mock.rate_hz, latency_ms=1000 * mock.latency_s, **start, **options) as runtime:
        for _ in range(ticks):
            commands.append(runtime.step(state, state))
            goal = (1 - dead % 1) * commands[-1 - int(dead)] + dead % 1 * commands[-2 - int(dead)]
            state = state + (goal - state) / (1 + smoothing)
            places_s.append(policy.place_s(state, places_s[-1]))
    counted = ticks - 3 * mock.rate_hz
    third = np.diff(commands[-counted:], 3, axis=0) / policy.scale / dt_s**3
    return (places_s[-1] - places_s[-1 - counted]) / (counted * dt_s), float(np.sqrt(np.square(third).sum(1).mean()))


def main(count: int = 200, first: int = 1000) -> None:
    logging.disable()
    rows = []
    for mock in map(Mock.drawn, range(first, first + count)):
        (pace, jerk), (naive_pace, naive_jerk) = run(mock), run(mock, method="naive")
        rows.append((pace, jerk / naive_jerk, naive_pace))
        if abs(pace - 1) > 0.05 or jerk > 1.01 * naive_jerk:
            print(f"pace {pace:.3f} (naive {naive_pace:.3f}), jerk {jerk:.3g} (naive {naive_jerk:.3g}): {mock}")
    pace, ratio, naive_pace = np.transpose(rows)
    print(f"Of {count} robots, {(abs(pace - 1) <= 0.05).sum()} keep the pace within 5%", end=" ")
    print(f"(naive: {(abs(naive_pace - 1) <= 0.05).sum()}); it ranges from {pace.min():.3f} to {pace.max():.3f}.")
    print(f"Jerk over naive's: median {np.median(ratio):.4f}, worst {ratio.max():.3f}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
