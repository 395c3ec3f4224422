"""The node's logic, on a clock that the test turns. With `latency_ms`, the runtime has no threads."""

import time
from pathlib import Path

import numpy as np
import pytest
from remote.fakes import StockServer
from ros2.stand_ins import GOAL, JOINTS, PARAMETERS, POSE, SPEED, VELOCITIES, drift, image, joint_state

from delaybench import DelaybenchError, Runtime
from delaybench.adapters.ros2 import policies
from delaybench.adapters.ros2.pilot import Pilot
from delaybench.adapters.ros2.sensors import Sensors
from delaybench.adapters.ros2.settings import read_settings
from delaybench.control.policy import PolicySpec
from delaybench.remote import messages

PERIOD_S = 0.02


class Bench:
    """An arm that goes where it is sent, and a camera."""

    def __init__(self, policy=None, /, **changes):
        given = PARAMETERS | {"policy": "ros2.stand_ins:drift", "latency_ms": 60, "cameras.top": "/top"} | changes
        given["use_sim_time"] = True
        self.settings = read_settings({key: value for key, value in given.items() if value is not None})
        self.now_s, self.pose, self.sent, self.statuses = 100.0, np.array(POSE), [], []
        self.silent, self.stamp_s, self.encoding, self.least_grip = set(), None, "bgr8", -np.inf
        self.sensors = Sensors(self.settings, lambda: self.now_s)
        policy = policy or policies.load_policy(self.settings)
        self.pilot = Pilot(self.settings, policy, self.sensors, self.take, self.statuses.append)
        self.publish()

    def take(self, command):
        self.sent.append(command)
        velocities = "velocities" in self.settings.runtime.get("actions", "")
        self.pose = self.pose + PERIOD_S * command if velocities else command.copy()
        self.pose[2] = max(self.pose[2], self.least_grip)

    def publish(self):
        for name, position in reversed(list(zip(JOINTS, self.pose, strict=True))):
            if name not in self.silent:
                self.sensors.take_state(joint_state({"wheel": 7.0, name: position}, self.stamp_s or self.now_s))
        if "top" not in self.silent:
            self.sensors.take_image("top", image(self.encoding, [[3, 2, 1]], 1, stamp_s=self.now_s))

    def run(self, seconds):
        for _ in range(round(seconds / PERIOD_S)):
            self.now_s += PERIOD_S
            self.publish()
            self.pilot.tick()
            if "latency_ms" not in self.settings.runtime:
                time.sleep(0.005)

    def drive(self, seconds=2):
        self.pilot.start()
        self.run(seconds)
        return self


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = []
    yield lambda *policy, **changes: made.append(Bench(*policy, **changes)) or made[-1]
    for each in made:
        each.pilot.close()


def test_it_sends_nothing_until_started_and_then_reaches_the_goal(bench):
    arm = bench(policy="ros2.stand_ins:reach", max_speed=0.2)
    arm.run(1)
    assert arm.sent == []
    arm.drive(6)
    assert arm.pose == pytest.approx(GOAL, abs=2e-3)
    assert np.abs(np.diff([POSE, *arm.sent], axis=0)).max() <= 0.2 * PERIOD_S * 1.001


CAUSES = {
    "stop was called": lambda arm: arm.pilot.stop("stop was called"),
    "no new position of elbow came": lambda arm: arm.silent.add("elbow"),
    "no new position of shoulder, elbow, gripper": lambda arm: setattr(arm, "stamp_s", 5.0),  # a frozen driver
    "no new image came on /top": lambda arm: arm.silent.add("top"),
    "the image on /top has the encoding": lambda arm: setattr(arm, "encoding", "jpeg"),
    "the clock jumped back": lambda arm: setattr(arm, "now_s", 1.0),
    "the model broke. Call start": lambda _: Path("fault").touch(),
}


@pytest.mark.parametrize("changes", [{}, VELOCITIES, {"method": "blend"}], ids=["positions", "velocities", "blend"])
@pytest.mark.parametrize("cause", CAUSES)
def test_it_brakes_to_rest_and_stays_there_until_started_again(bench, cause, changes):
    arm = bench(max_acceleration=2.0, log="logs/", **changes).drive()
    before = len(arm.sent)
    CAUSES[cause](arm)
    arm.run(4)
    assert arm.statuses[-1].startswith("stopped")
    assert cause in arm.statuses[-1]
    shoulder = np.array(arm.sent)[before - 2 :, 0]
    speeds = shoulder if changes is VELOCITIES else np.diff([*shoulder, shoulder[-1]]) / PERIOD_S  # it holds the last
    assert speeds[0] > SPEED / 2
    assert speeds[-1] == 0
    assert np.abs(np.diff(speeds)).max() <= 2.0 * PERIOD_S * 1.01

    count, rested_at = len(arm.sent), arm.pose[0]
    arm.silent, arm.stamp_s, arm.encoding = set(), None, "bgr8"
    Path("fault").unlink(missing_ok=True)
    arm.run(1)
    assert len(arm.sent) == count
    assert arm.drive().pose[0] > rested_at + 0.3


def test_it_does_not_start_without_fresh_readings_or_while_it_brakes(bench):
    arm = bench().drive()
    arm.pilot.stop("stop was called")
    with pytest.raises(DelaybenchError, match="still braking"):
        arm.pilot.start()
    arm.silent.add("elbow")
    arm.run(2)
    arm.sensors.take_state(joint_state({"elbow": np.nan}))
    with pytest.raises(DelaybenchError, match="no new position of elbow came on joint_states"):
        arm.pilot.start()


def test_an_arm_that_was_moved_while_stopped_starts_where_it_is(bench):
    arm = bench(max_acceleration=2.0).drive()
    arm.silent.update(JOINTS)
    arm.run(2)
    arm.silent, arm.sent = set(), []
    arm.pose[0] -= 0.1
    moved_to = arm.pose.copy()
    arm.run(0.1)
    assert arm.drive().sent[0] == pytest.approx(moved_to)


def test_a_velocity_is_sent_in_the_robots_own_units_and_within_its_limit(bench):
    for max_speed, expected in (1.0, SPEED / 2), (0.1, 0.1):
        arm = bench(**VELOCITIES | {"actions": "velocities scale=0.5 state=0"}, max_speed=max_speed).drive()
        assert arm.sent[-1][0] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    "changes",
    [
        {"actions": "positions"},
        {"actions": "positions:2, gripper", "grippers": [""]},
        {"actions": "positions:2 state=0, gripper state=2", "joints": ["a", "b", "c"], "state_joints": JOINTS},
    ],
    ids=["named", "a group", "elsewhere in the state"],
)
def test_a_grip_outlasts_a_stale_state(bench, changes):
    arm = bench(lambda seen: drift(seen) * [1, 1, 0], **changes)
    arm.least_grip = 0.01
    arm.drive().silent.update(JOINTS)
    arm.run(2)
    arm.silent, arm.sent = set(), []
    arm.run(0.1)
    assert arm.drive().sent[0][2] == pytest.approx(0, abs=1e-6)


def test_a_pause_while_it_brakes_does_not_send_the_arm_back_to_a_stale_pose(bench):
    arm = bench(latency_ms=None).drive(3)
    arm.silent.update(JOINTS)
    arm.run(0.26)
    last = arm.sent[-1]
    time.sleep(1.2)
    arm.run(1)
    assert arm.sent[-1] == pytest.approx(last)


@pytest.mark.parametrize("cause", ["stop was called", "the arm moved", "no new position"])
def test_nothing_is_sent_if_things_change_while_the_first_chunk_is_made(bench, cause):
    def slow(seen):
        arm.now_s += 3
        if cause == "stop was called":
            arm.pilot.stop(cause)
        arm.pose[0] += 0.15 * (cause == "the arm moved")
        arm.silent = set(JOINTS) if cause == "no new position" else set()
        arm.publish()
        return drift(seen)

    arm = bench(slow, latency_ms=None)
    arm.drive(0.2)
    assert arm.sent == []
    assert arm.statuses[-1].startswith(f"stopped: {cause}")


def test_a_far_first_chunk_sends_nothing(bench):
    arm = bench(lambda _: np.full((20, 3), 3.0)).drive(0.2)
    assert arm.sent == []
    assert "stopped: The motion has not started" in arm.statuses[-1]


def test_an_error_of_its_own_brakes_too(bench, monkeypatch):
    arm = bench(**VELOCITIES).drive()
    with monkeypatch.context() as patch:
        patch.setattr(Runtime, "step", lambda *_, **__: 1 / 0)
        arm.run(PERIOD_S)
    arm.run(2)
    assert arm.statuses[-1] == "stopped: ZeroDivisionError: division by zero"
    assert arm.sent[-1].tolist() == [0, 0, 0]


def test_images_are_converted_only_for_the_policy(bench, monkeypatch):
    seen, converted, convert = [], [], policies.to_array
    monkeypatch.setattr(policies, "to_array", lambda message: converted.append(message) or convert(message))
    arm = bench(lambda each: seen.append(each) or drift(each), prompt="wave").drive()
    assert len(converted) == len(seen) < len(arm.sent) / 3
    assert (seen[0]["state"].tolist(), seen[0]["prompt"]) == (POSE, "wave")
    assert seen[0]["images"]["top"].tolist() == [[[1, 2, 3]]]


def test_the_state_may_have_other_joints_than_a_command(bench):
    seen = []
    arm = bench(
        lambda each: seen.append(each["state"]) or np.tile([0.1, 0, 0], (20, 1)),
        **VELOCITIES | {"actions": "velocities:3", "low": -np.inf, "high": np.inf, "state_joints": ["wheel", "elbow"]},
    ).drive()
    assert seen[0].tolist() == [7.0, POSE[1]]
    assert arm.sent[-1] == pytest.approx([0.1, 0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("layout", "shapes"),
    [
        ("libero", {"observation/state": (3,), "observation/top": (8, 6, 3)}),
        (
            "droid",
            {"observation/joint_position": (2,), "observation/gripper_position": (1,), "observation/top": (8, 6, 3)},
        ),
    ],
)
def test_a_server_gets_the_keys_of_its_config(bench, layout, shapes):
    server = StockServer(lambda _: {"actions": np.tile(POSE, (20, 1))})
    with server.running() as address:
        bench(policy=address, server_layout=layout, server_image_size=[8, 6]).drive(0.1)
    assert {key: value.shape for key, value in server.seen[0].items()} == shapes


def test_a_server_that_failed_is_called_again_after_a_start(bench):
    server = StockServer(lambda seen: {"actions": drift(seen)})
    with server.running() as address:
        arm = bench(policy=address).drive(1)
        Path("fault").touch()
        arm.run(3)
        assert "the model broke" in arm.statuses[-1]
        Path("fault").unlink()
        rested_at = arm.pose[0]
        assert arm.drive().pose[0] > rested_at + 0.3


def test_our_own_server_gets_what_it_announces(bench):
    spec = PolicySpec(horizon=40, obs="pixels", cameras=("top",), image_size=(4, 4))
    metadata = messages.announce(spec, batches=False, identity="")
    server = StockServer(lambda seen: {"actions": drift(seen)}, metadata)
    with server.running() as address:
        assert bench(policy=address).drive().pose[0] > POSE[0] + 0.3
    assert server.seen[0]["images"]["top"].shape == (3, 4, 4)
