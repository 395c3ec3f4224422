"""A client in GR00T's form, which goes through the runtime as it is: python examples/groot_loop.py"""

import time

import numpy as np

from delaybench import Runtime


class MockClient:
    """In place of gr00t.policy.server_client.PolicyClient. In 100 ms it says "raise the arm, grip, drive on"."""

    def get_action(self, observation: dict, options: dict | None = None) -> tuple[dict, dict]:
        time.sleep(0.1)
        arm = observation["state"]["single_arm"][:, -1:] + 0.01 * np.arange(1, 17, dtype=np.float32)[:, None]
        return {"single_arm": arm, "gripper": np.ones((1, 16, 1)), "base": np.tile([0.2, 0, 0], (1, 16, 1))}, {}


state = {"single_arm": np.zeros((1, 1, 5), np.float32), "gripper": np.zeros((1, 1, 1), np.float32)}
actions = {"single_arm": "positions", "gripper": "gripper", "base": "velocities:3"}
with Runtime(MockClient(), rate_hz=30, actions=actions) as runtime:
    for tick in range(75):
        if tick == 45:
            runtime.stop()  # the steps that follow brake the arm and the base
        observation = {
            "video": {"front": np.zeros((1, 1, 480, 640, 3), np.uint8)},
            "state": state,
            "language": {"annotation.human.task_description": [["raise the arm"]]},
        }
        command = runtime.step(observation, observation["state"])
        state = {key: command[key] for key in state}  # a real robot is sent the command, and read again
        time.sleep(1 / 30)
print(f"arm {state['single_arm'][0, 0, 0]:.2f} gripper {state['gripper'].item():.2f} base {command['base'].max():.2f}")
