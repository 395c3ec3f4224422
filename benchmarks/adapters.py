"""Each adapter against its stack's default, with a policy that takes 250 ms, and its cost beside the bare runtime's.

python benchmarks/adapters.py openpi groot cost
.venv-lerobot/bin/python benchmarks/adapters.py lerobot cost      # after make test-lerobot

The runs are on the wall clock, so keep the machine idle. A pause is 0.1 s or more without a new command. Jerk is the
RMS third difference of the commands, in which a pause counts as that many repeats of the command before it.
"""

import importlib.util
import logging
import sys
import tempfile
import threading
import time
import timeit
from collections import deque
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from mock_robots import Follower, Mock

from delaybench import Runtime
from delaybench.adapters.openpi import ActionChunkBroker
from delaybench.control.policy import PolicySpec
from delaybench.remote.server import serving

LATENCY_S, PAUSE_S, RUN_S, START_S = 0.25, 0.1, 14.0, 3.0
Rows = list[list[float]]  # the time of each command, and the command


def measured(rows: Rows, rate_hz: float) -> tuple[float, int, float]:
    """The jerk in rad/s³, the pauses, and the mean speed in rad/s, after the start."""
    table = np.array(rows)
    table = table[table[:, 0] > table[0, 0] + START_S]
    gaps_s, commands = np.diff(table[:, 0]), table[:-1, 1:]
    commands = np.repeat(commands, np.where(gaps_s < PAUSE_S, 1, np.round(gaps_s * rate_hz)).astype(int), axis=0)
    steps = np.linalg.norm(np.diff(commands, axis=0), axis=1)
    pauses = int((np.diff(np.flatnonzero(steps)) >= PAUSE_S * rate_hz).sum())
    jerk = np.sqrt(np.square(np.diff(commands, 3, axis=0)).sum(axis=1).mean()) * rate_hz**3
    return jerk, pauses, steps.mean() * rate_hz


def compare(title: str, rate_hz: float, default: Rows, ours: Rows) -> None:
    theirs, smooth = measured(default, rate_hz), measured(ours, rate_hz)
    for name, values in ("default", theirs), ("smooth", smooth):
        print("{}, {}: jerk {:.1f} rad/s³, {} pauses, speed {:.2f} rad/s".format(title, name, *values))
    print(f"{title}: {smooth[0] / theirs[0]:.3f} of the jerk", flush=True)


class Arm:
    """Trails its commands by 0.1 s, and has a policy that follows a path from wherever on it the arm is."""

    def __init__(self, rate_hz: int, joints: int, horizon: int) -> None:
        self._policy = Follower(Mock(rate_hz=rate_hz, joints=joints, horizon=horizon))
        self._sent = deque(self._policy.path(np.zeros(1)), maxlen=round(0.1 * rate_hz))
        self.rows: Rows = []

    @property
    def state(self) -> np.ndarray:
        return self._sent[0]

    def send(self, command: np.ndarray) -> None:
        self._sent.append(command)
        self.rows.append([time.monotonic(), *command])

    def chunk(self, state: np.ndarray) -> np.ndarray:
        time.sleep(LATENCY_S)
        return self._policy(state)


def openpi() -> None:
    """In openpi's loop, behind its client, with the settings of its ALOHA example."""
    from openpi_client import action_chunk_broker, websocket_client_policy
    from openpi_client.runtime import runtime
    from openpi_client.runtime.agents.policy_agent import PolicyAgent

    def run(broker: Callable[..., object], **options: float) -> Rows:
        arm = Arm(50, 14, 50)
        served = SimpleNamespace(predict=lambda request: [arm.chunk(request.observation["agent_pos"][0])])
        environment = SimpleNamespace(
            reset=lambda: None,
            get_observation=lambda: {"state": arm.state},
            apply_action=lambda action: arm.send(action["actions"]),
            is_episode_complete=lambda: arm.rows[-1][0] > arm.rows[0][0] + RUN_S,
        )
        with serving(served, spec=PolicySpec(obs="joints")) as address:
            policy = broker(websocket_client_policy.WebsocketClientPolicy(address), action_horizon=25, **options)
            runtime.Runtime(environment, PolicyAgent(policy), [], max_hz=50).run()
        return arm.rows

    default = run(action_chunk_broker.ActionChunkBroker)
    compare("openpi", 50, default, run(ActionChunkBroker))
    compare("openpi with rate_hz", 50, default, run(ActionChunkBroker, rate_hz=50))


def groot() -> None:
    """The default asks, plays the first half of the chunk, and asks again."""

    def grouped(array: np.ndarray) -> dict[str, np.ndarray]:
        return {"left_arm": array[None, :, :7], "right_arm": array[None, :, 7:]}

    def joined(groups: dict[str, np.ndarray], entry: int = 0) -> np.ndarray:
        return np.concatenate([array[0, entry] for array in groups.values()])

    def run(horizon: int, smooth: bool) -> Rows:
        arm, entry = Arm(30, 14, horizon), 0
        client = SimpleNamespace(get_action=lambda seen: (grouped(arm.chunk(joined(seen["state"]))), {}))
        with Runtime(client, rate_hz=30) as runtime:
            due_s = start_s = time.monotonic()
            while due_s < start_s + RUN_S:
                observation = {"state": grouped(arm.state[None])}
                if smooth:
                    arm.send(joined(runtime.step(observation, observation["state"])))
                else:
                    if not entry:
                        action, due_s = client.get_action(observation)[0], time.monotonic()
                    arm.send(joined(action, entry))
                    entry = (entry + 1) % (horizon // 2)
                due_s += 1 / 30
                time.sleep(max(due_s - time.monotonic(), 0))
        return arm.rows

    for horizon in 16, 40:
        compare(f"GR00T, H = {horizon}", 30, run(horizon, False), run(horizon, True))


def lerobot() -> None:
    """`lerobot-rollout` on the simulated rig, against its `sync` engine on the same checkpoint."""
    import tiny_lerobot
    from lerobot.policies.factory import get_policy_class
    from lerobot.robots.sim_robot import SimRobot

    one_episode = "--robot.env.episode_length=10000"

    def run(kind: str, checkpoint: Path, strategy: str) -> Rows:
        predict, send, rows = get_policy_class(kind).predict_action_chunk, SimRobot.send_action, []

        def slow(*arguments: object, **keywords: object) -> object:
            due_s, chunk = time.monotonic() + LATENCY_S, predict(*arguments, **keywords)
            time.sleep(max(due_s - time.monotonic(), 0))
            return chunk

        def noted(robot: SimRobot, action: dict[str, float]) -> object:
            rows.append([time.monotonic(), *action.values()])
            return send(robot, action)

        with (
            mock.patch.object(get_policy_class(kind), "predict_action_chunk", slow),
            mock.patch.object(SimRobot, "send_action", noted),
        ):
            tiny_lerobot.rollout(checkpoint, f"--strategy.type={strategy}", f"--duration={RUN_S}", one_episode)
        return rows

    for kind in tiny_lerobot.SETTINGS:
        with tempfile.TemporaryDirectory() as name:
            tiny_lerobot.train(kind, checkpoint := Path(name), steps=1000)
            compare(f"LeRobot, {kind}", 30, run(kind, checkpoint, "base"), run(kind, checkpoint, "smooth"))


def cost() -> None:
    """The median step, which plans nothing, in simulated time with a policy that costs nothing: the best of rounds."""
    for cameras in 0, 3:
        steps = steppers({f"camera_{i}": np.ones((480, 640, 3), np.uint8) for i in range(cameras)})
        best_us = dict.fromkeys(steps, np.inf)
        for _ in range(9):
            for name, step in steps.items():
                best_us[name] = min(best_us[name], 1e6 * np.median(timeit.repeat(step, number=1, repeat=600)))
        for name, step_us in best_us.items():
            print(f"{cameras} cameras, {name}: {step_us:.0f} µs a step, {step_us - best_us['bare']:+.0f} µs")


def steppers(images: dict[str, np.ndarray]) -> dict[str, Callable[[], object]]:
    chunk = Follower(Mock(rate_hz=30, joints=14, horizon=50)).path(np.arange(50) / 30)
    state = chunk[0].astype(np.float32)
    places = {"left_arm": slice(6), "left_hand": slice(6, 7), "right_arm": slice(7, 13), "right_hand": slice(13, 14)}
    groups, action = ({key: array[None, :, at] for key, at in places.items()} for array in (state[None], chunk))
    options = {"rate_hz": 30, "latency_ms": 1000 * LATENCY_S}
    seen, grouped = {"state": state, **images}, {"state": groups, **images}
    frame = {"observation.state": state, **images}
    bare, client = Runtime(lambda _: chunk, **options), Runtime(lambda _: (action, {}), **options)
    broker = ActionChunkBroker(SimpleNamespace(infer=lambda _: {"actions": chunk}), **options)
    steps = {
        "bare": lambda: bare.step(seen, state),
        "openpi": lambda: broker.infer(seen),
        "GR00T": lambda: client.step(grouped, groups),
    }
    if importlib.util.find_spec("lerobot"):
        from delaybench.adapters.lerobot.engine import SmoothEngine

        for name, history in ("LeRobot", 0), ("LeRobot with a history", 1):
            chunks = SimpleNamespace(history=history, reset=None, predict=lambda *_: chunk)
            engine = SmoothEngine(chunks, "", range(14), threading.Event(), **options)
            steps[name] = lambda engine=engine: engine.get_action(frame)
    return steps


if __name__ == "__main__":
    logging.disable()
    for part in sys.argv[1:] or ("openpi", "groot", "cost"):
        {"openpi": openpi, "groot": groot, "lerobot": lerobot, "cost": cost}[part]()
