"""openpi's own robot loop and client, with one changed line: the broker's import.

python examples/openpi_loop.py ws://127.0.0.1:8000
"""

import sys

import numpy as np
from openpi_client.runtime.agents.policy_agent import PolicyAgent
from openpi_client.runtime.environment import Environment
from openpi_client.runtime.runtime import Runtime
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from delaybench.adapters.openpi import ActionChunkBroker  # was: from openpi_client.action_chunk_broker import ...


class MockArms(Environment):
    """Fourteen joints that go where they are told. Put your robot here."""

    def reset(self) -> None:
        self.state = np.zeros(14)

    def is_episode_complete(self) -> bool:
        return False

    def get_observation(self) -> dict:
        return {"state": self.state, "images": {"cam_high": np.zeros((3, 224, 224), np.uint8)}, "prompt": "wave"}

    def apply_action(self, action: dict) -> None:
        self.state = action["actions"]
        print(*self.state.round(4))


broker = ActionChunkBroker(policy=WebsocketClientPolicy(sys.argv[1]), action_horizon=25)
Runtime(MockArms(), PolicyAgent(broker), subscribers=[], max_hz=50, max_episode_steps=100).run()
