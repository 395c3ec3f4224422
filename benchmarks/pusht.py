"""`smooth` against `naive` on Push-T, at 10 Hz with 16-step chunks and 300 ms of latency.

    python -m benchmarks.pusht pusht.npz [--episodes 1000] [--method sync]

The policy is examples/pusht.py, and it runs through `Runtime`. Every method meets the same scenes. Seeds below 1000
were used to develop `smooth`, so these start there. Intervals are 95%, and paired on episodes.
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np

from delaybench import Runtime
from delaybench.analysis.smoothness import rms_jerk
from delaybench.analysis.statistics import Estimate, reduction
from examples.pusht import NearestDemonstration

RATE_HZ, BASELINE = 10, "naive"
START = {"actions": "positions", "max_speed": 10_000}  # a demonstration may begin anywhere; that speed never binds


def episode(env, policy, method, latency_ms, seed):
    """The pusher's RMS jerk in px/s³, the best coverage, and the policy's calls a second."""
    (observation, _), policy.rng = env.reset(seed=seed), np.random.default_rng(seed)
    path, coverage, calls, over = [], 0.0, [], False
    with Runtime(
        lambda seen: calls.append(1) or policy(seen), RATE_HZ, method=method, latency_ms=latency_ms, seed=seed, **START
    ) as runtime:
        while not over:
            command = runtime.step(observation, observation[:2]).clip(0, 512)
            observation, _, terminated, truncated, info = env.step(command)
            path.append(observation[:2])
            coverage, over = max(coverage, info["coverage"]), terminated or truncated
    return rms_jerk(np.array(path), 1 / RATE_HZ), coverage, len(calls) / len(path) * RATE_HZ


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("demonstrations", type=Path)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--latency-ms", type=float, default=300)
    parser.add_argument("--method", action="append", help="To compare with naive; repeat it for several (smooth).")
    given = parser.parse_args(arguments)
    env, policy = (
        gym.make("gym_pusht:gym_pusht/PushT-v0", disable_env_checker=True),
        NearestDemonstration(given.demonstrations),
    )
    seeds, scores = range(given.first_seed, given.first_seed + given.episodes), {}
    print(f"Seeds {seeds[0]} to {seeds[-1]}, {given.latency_ms:g} ms of latency")
    for method in (BASELINE, *(given.method or ["smooth"])):
        scores[method] = np.array([episode(env, policy, method, given.latency_ms, seed) for seed in seeds]).T
        jerk, coverage, calls = scores[method]
        print(f"{method}, at {calls.mean():.2f} calls a second")
        print(f"  measured jerk {jerk.mean():,.0f} px/s³, best coverage {coverage.mean():.3f}")
        if method != BASELINE:
            less = reduction(Estimate.mean(jerk), Estimate.mean(scores[BASELINE][0]))
            more = Estimate.mean(coverage - scores[BASELINE][1])
            low, high = more.interval()
            print(f"  jerk, as a share of {BASELINE}'s: {1 - less.value:.3f} [{1 - less.high:.3f}, {1 - less.low:.3f}]")
            print(f"  coverage, less {BASELINE}'s: {more.value:+.3f} [{low:+.3f}, {high:+.3f}]")
    return scores


if __name__ == "__main__":
    main()
