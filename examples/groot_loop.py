"""A client in GR00T's form, which goes through the runtime as it is: python examples/groot_loop.py"""

import time

import numpy as np

from delaybench import Runtime


class MockClient:
    """In place of gr00t.policy.server_client.PolicyClient. It takes 100 ms to say "raise the arm, close the hand"."""

    def get_action(self, observation: dict, options: dict | None = None) -> tuple[dict, dict]:
        time.sleep(0.1)
        arm = observation["state"]["single_arm"][:, -1:] + 0.01 * np.arange(1, 17, dtype=np.float32)[:, None]
        return {"single_arm": arm, "gripper": np.ones((1, 16, 1), np.float32)}, {}


state = {"single_arm": np.zeros((1, 1, 5), np.float32), "gripper": np.zeros((1, 1, 1), np.float32)}
with Runtime(MockClient(), rate_hz=30) as runtime:
    for _ in range(45):
        observation = {
            "video": {"front": np.zeros((1, 1, 480, 640, 3), np.uint8)},
            "state": state,
            "language": {"annotation.human.task_description": [["raise the arm"]]},
        }
        state = runtime.step(observation, observation["state"])  # a real robot is sent this, and read again
        time.sleep(1 / 30)
print(f"arm {state['single_arm'][0, 0, 0]:.2f} gripper {state['gripper'].item():.2f}")
