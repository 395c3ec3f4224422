"""A toy arm and policy, to try the runtime with no robot: python examples/toy_arm.py"""

import numpy as np

from delaybench import Runtime

RATE_HZ = 30


class Arm:
    """Three joints that trail their commands, as real ones do."""

    def __init__(self):
        self.state, self.tick = np.zeros(3), 0

    def read(self):
        return {"state": self.state, "tick": self.tick}, self.state

    def send(self, command):
        self.state, self.tick = self.state + 0.5 * (command - self.state), self.tick + 1


def policy(observation):
    """50 commands that lead from the observed pose into a wave. Like a model, it aims a little off each time."""
    ahead = np.arange(50)[:, None]
    wave = 0.5 * np.sin((observation["tick"] + ahead + 1) / RATE_HZ * np.array([1.0, 1.5, 2.0]))
    aim = np.random.default_rng(observation["tick"]).normal(0, 0.03, 3)
    near = np.exp(-ahead / 5)
    return wave + near * (observation["state"] - wave[0]) + (1 - near) * aim


if __name__ == "__main__":
    for method in ("naive", "smooth"):
        robot, states = Arm(), []
        with Runtime(policy, rate_hz=RATE_HZ, method=method, latency_ms=250) as runtime:
            for _ in range(20 * RATE_HZ):
                observation, state = robot.read()
                robot.send(runtime.step(observation, state))
                states.append(state)
        jerk = np.diff(states, 3, axis=0) * RATE_HZ**3
        print(f"{method}: the arm's jerk is {np.sqrt(np.square(jerk).sum(axis=1).mean()):.0f} rad/s³")
