"""How often a Push-T policy's chunks choose different ways round the block, from one and the same observation.

    python -m benchmarks.pusht_modes CHECKPOINT [EPISODES]

The observations are those at which `naive` asks, with no delay, in the first seconds of validation episodes.
"""

import sys
from dataclasses import replace

import numpy as np

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import load_policy
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.bench.suite import load_suite
from delaybench.experiment.requests import join, take

SAMPLES, SECONDS, LEAST_TURN_RAD = 16, 8, np.pi / 4


class Recorded:
    def __init__(self, policy):
        self.policy, self.spec, self.requests = policy, policy.spec, []

    def predict(self, request):
        self.requests.append(request)
        return self.policy.predict(request)


def splits(chunks, pusher, block):
    """Whether, of (samples, H, 2) `chunks` from the `pusher`, some turn each way about the `block`'s centre."""
    around = (np.concatenate([np.broadcast_to(pusher, chunks[:, :1].shape), chunks], axis=1) - block) @ [1, 1j]
    turns = np.angle(around[:, 1:] * around[:, :-1].conj()).sum(axis=1)
    return bool(turns.max() > LEAST_TURN_RAD and turns.min() < -LEAST_TURN_RAD)


def main(source, episodes="24"):
    suite, policy = load_suite("pusht"), Recorded(load_policy(source))
    evaluation = Evaluation(
        task=suite.tasks[0],
        policy=source,
        delays="none",
        episodes=int(episodes),
        split="validation",
        execution_horizon=suite.execution_horizons[0],
        time_limit_s=SECONDS,
        env=suite.environment,
    )
    SimulatedExperiment(resolve(evaluation, policy)).run(evaluation.episode_ids())
    asked, found = join(policy.requests), []
    for row in range(len(asked)):
        again = replace(take(asked, [row] * SAMPLES), seed=np.arange(SAMPLES, dtype=np.uint64) + SAMPLES * row)
        block = asked.observation["environment_state"][row].reshape(-1, 2).mean(axis=0)
        found.append(splits(policy.policy.predict(again), asked.observation["agent_pos"][row], block))
    print(f"At {np.mean(found):.0%} of {len(found)} observations, {SAMPLES} chunks go both ways round the block.")


if __name__ == "__main__":
    main(*sys.argv[1:])
