"""The node, started as a user would, against a mock arm in real rclpy. Only `make test-ros` runs these."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ros2 import stand_ins
from ros2.isolation import exposure
from ros2.stand_ins import GOAL, JOINTS, PARAMETERS, POSE, SPEED, reach

pytestmark = pytest.mark.manual

ROOT = Path(__file__).parents[2]
PERIOD_S = 0.02
DRIFT = {"policy": "ros2.stand_ins:drift", "max_acceleration": 2.0}
VELOCITIES = DRIFT | stand_ins.VELOCITIES
PATIENT = {"cameras.top": "camera", "state_timeout_s": 1.0, "image_timeout_s": 1.0}  # for a busy computer
_NUMBERS = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def ros():
    if cause := exposure():
        pytest.fail(f"Run these tests with `make test-ros`: {cause}.", pytrace=False)
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def arm(tmp_path, monkeypatch):
    from ros2.mock_arm import MockArm

    monkeypatch.chdir(tmp_path)
    arm = MockArm(f"/mock_{next(_NUMBERS)}")
    yield arm
    arm.close()


@pytest.fixture
def launch(arm):
    """Starts the node with these changes to its parameters, or with this text as their file."""
    nodes = []

    def launch(changes, *arguments):
        text = changes
        if not isinstance(changes, str):
            given = {key: value for key, value in (PARAMETERS | PATIENT | changes).items() if value is not None}
            text = "/**:\n  ros__parameters:\n" + "".join(f"    {key}: {value!r}\n" for key, value in given.items())
        Path("params.yaml").write_text(text)
        command = [sys.executable, "-m", "delaybench.adapters.ros2", "--ros-args", "--params-file", "params.yaml"]
        command += arguments or ["-r", f"__ns:={arm.node.get_namespace()}"]
        environment = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "ROS_LOG_DIR": str(Path.cwd())}
        with Path("stderr").open("w") as errors:
            nodes.append(subprocess.Popen(command, env=environment, stderr=errors))
        return nodes[-1]

    yield launch
    for node in nodes:
        node.terminate()
        try:
            arm.until(lambda node=node: node.poll() is not None)
        finally:
            node.kill()
    print(errors := Path("stderr").read_text())
    assert "Traceback" not in errors


@pytest.fixture
def server():
    from remote.fakes import StockServer

    server = StockServer(lambda seen: {"actions": reach(seen)})
    with server.running() as server.address:
        yield server


def reaches_the_goal(arm):
    arm.until(lambda: [arm.pose[name] for name in JOINTS] == pytest.approx(GOAL, abs=2e-3))


def gets_going(arm):
    start = arm.pose["shoulder"]
    arm.start()
    arm.until(lambda: arm.pose["shoulder"] > start + 0.3)


def brakes(arm, cause):
    """From its speed to none, within the limit of acceleration. Then it is silent."""
    arm.until(lambda: arm.status.startswith("stopped") and cause in arm.status)
    arm.wait(0.3)
    shoulder = np.array(arm.commands)[:, 0]
    speeds = shoulder if arm.takes_velocities else np.diff([*shoulder, shoulder[-1]]) / PERIOD_S  # it holds the last
    assert speeds.max() > SPEED / 2
    assert speeds[-1] == 0
    assert np.abs(np.diff(speeds)).max() <= 2.0 * PERIOD_S * 1.01
    arm.commands.clear()


def test_a_python_policy_drives_the_forward_controller_once_started(arm, launch):
    arm.forward_joints = ["gripper", "shoulder", "elbow"]
    launch({"controllers.arm.joints": arm.forward_joints, "max_speed": 0.3})
    arm.until(lambda: arm.status)
    arm.wait(1)
    assert arm.commands == []
    arm.start()
    reaches_the_goal(arm)
    assert arm.commands[0] == pytest.approx([POSE[2], POSE[0], POSE[1]])
    assert np.abs(np.diff(arm.commands, axis=0)).max() <= 0.3 * PERIOD_S * 1.001


def test_an_openpi_server_drives_the_trajectory_controller_and_a_gripper(arm, server, launch):
    arm.forward_joints = ["gripper"]
    path = {"controllers.path.type": "trajectory", "controllers.path.joints": ["elbow", "shoulder"]}
    launch({"policy": server.address, "prompt": "wave", "controllers.arm.joints": ["gripper"], **path})
    arm.start()
    reaches_the_goal(arm)
    trajectory, seen = arm.trajectories[-1], server.seen[0]
    (point,) = trajectory.points
    assert (trajectory.header.stamp.sec, point.time_from_start.nanosec, len(point.velocities)) == (0, 40_000_000, 0)
    assert (seen["state"].tolist(), seen["prompt"]) == (pytest.approx(POSE), "wave")
    picture = seen["images"]["top"]
    assert picture.shape == (3, 224, 224)
    assert (picture[:, 112, 223].tolist(), picture[:, 0, 0].tolist()) == ([255, 128, 0], [0, 0, 0])


def test_an_arm_follows_a_trajectory_while_its_base_takes_velocities(arm, launch):
    arm.forward_joints, arm.takes_velocities = ["shoulder"], True
    path = {"controllers.path.type": "trajectory", "controllers.path.joints": ["elbow", "gripper"]}
    mixed = {"policy": "ros2.stand_ins:drive", "actions": "velocities:1 state=0, positions:2"}
    launch(VELOCITIES | mixed | path | {"controllers.arm.joints": ["shoulder"]})
    gets_going(arm)
    arm.call("stop")
    brakes(arm, "stop was called")
    assert list(arm.trajectories[-1].points[0].positions) == pytest.approx(POSE[1:])


@pytest.mark.parametrize("changes", [DRIFT, VELOCITIES], ids=["positions", "velocities"])
def test_it_brakes_for_each_cause_and_waits_for_another_start(arm, launch, changes):
    arm.takes_velocities = changes is VELOCITIES
    launch(changes)
    causes = {
        "stop was called": lambda: arm.call("stop"),
        "no new position of shoulder, elbow": lambda: arm.silent.add("arm"),
        "no new position of gripper": lambda: arm.silent.add("hand"),
        "no new image": lambda: arm.silent.add("camera"),
        "the model broke": Path("fault").touch,
    }
    for cause, bring_about in causes.items():
        gets_going(arm)
        bring_about()
        brakes(arm, cause)
        if arm.silent:
            refusal = arm.call("start")
            assert (refusal.success, cause in refusal.message) == (False, True)
        arm.silent.clear()
        arm.wait(0.5)
        assert arm.commands == []


@pytest.mark.parametrize(
    ("number", "changes"),
    [(signal.SIGINT, DRIFT), (signal.SIGTERM, VELOCITIES), (signal.SIGINT, DRIFT | {"process": True})],
    ids=["Ctrl-C", "SIGTERM", "process"],
)
def test_it_brakes_before_it_exits_even_if_told_twice(arm, launch, number, changes):
    arm.takes_velocities = changes is VELOCITIES
    node = launch(changes)
    gets_going(arm)
    node.send_signal(number)
    arm.until(lambda: "exiting" in arm.status)
    node.send_signal(number)
    brakes(arm, "exiting")
    arm.until(lambda: node.poll() is not None)
    assert node.returncode == 0


def test_it_answers_and_exits_while_it_waits_for_a_first_chunk(arm, launch):
    node = launch({"policy": "ros2.stand_ins:hang"})
    arm.start()
    arm.until(Path("asked").exists)
    assert arm.call("stop").success
    node.terminate()
    arm.until(lambda: node.poll() is not None)
    assert (node.returncode, arm.commands) == (0, [])


def test_it_follows_simulated_time_that_is_slow_pauses_and_jumps_back(arm, launch):
    launch(DRIFT | {"use_sim_time": True, "max_acceleration": None})
    arm.until(lambda: arm.status)
    assert "/clock" in arm.call("start").message
    arm.simulated_s, arm.pace = 100.0, 0.25
    gets_going(arm)

    start_s, count = arm.simulated_s, len(arm.commands)
    arm.until(lambda: arm.simulated_s > start_s + 1)
    assert 25 <= len(arm.commands) - count <= 75  # 50 in a simulated second, where the wall clock would give 200

    arm.pace = 0
    arm.wait(0.5)
    count, paused_at = len(arm.commands), arm.pose["shoulder"]
    arm.wait(2)
    assert (len(arm.commands), arm.status) == (count, "running")
    arm.pace = 1
    arm.until(lambda: arm.pose["shoulder"] > paused_at + 0.3)

    arm.simulated_s = 1.0
    arm.until(lambda: arm.status == "stopped: the clock jumped back")
    arm.wait(0.3)
    assert arm.commands[-1] == arm.commands[-2]
    gets_going(arm)


def test_it_exits_at_rest_while_simulated_time_is_paused(arm, launch):
    arm.simulated_s, arm.takes_velocities = 100.0, True
    node = launch(VELOCITIES | {"use_sim_time": True})
    gets_going(arm)
    arm.pace = 0
    node.terminate()
    arm.until(lambda: node.poll() is not None)
    arm.wait(0.3)
    assert (node.returncode, arm.commands[-1]) == (0, [0, 0, 0])


def test_it_refuses_a_start_with_no_controller_and_a_new_parameter(arm, launch):
    from rclpy.parameter import Parameter
    from rclpy.parameter_client import AsyncParameterClient

    launch({"controllers.arm.type": "trajectory"})
    arm.until(lambda: arm.status)
    assert "/arm/joint_trajectory" in arm.call("start").message
    client = AsyncParameterClient(arm.node, "delaybench")
    arm.until(client.services_are_ready)
    reply = client.set_parameters([Parameter("max_speed", value=9.0)])
    arm.until(reply.done)
    assert not reply.result().results[0].successful


def test_the_example_file_loads(arm, server, launch):
    text = (ROOT / "examples/ros2/params.yaml").read_text().replace("ws://127.0.0.1:8000", server.address)
    launch(text, "--log-level", "info")
    arm.until(lambda: "stopped: start has not been called" in Path("stderr").read_text())


def test_an_empty_list_is_read(arm, launch):
    launch({"grippers": []})
    arm.until(lambda: arm.status)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_speed": None}, "max_speed is missing; give"),
        ({"max_sped": 1.0}, "Did you mean 'max_speed'?"),
        ({"low": [0.0, 0.0]}, "low: give one number"),
        ({"low": [0, -1.5, 0]}, "decimal point"),
        ({"method": "smoth"}, "Did you mean 'smooth'?"),
        ({"use_sim_time": "always"}, "use_sim_time. Give true or false"),
        ({"cameras.top": "my camera"}, "cameras.top: 'my camera' is no topic's name"),
        (VELOCITIES | {"controllers.arm.type": "trajectory"}, "to a forward_velocity controller"),
        ("other:\n  ros__parameters:\n    rate_hz: 30\n", "the file's top key is /mock_"),
    ],
)
def test_a_bad_parameter_gives_one_line(launch, changes, message):
    assert launch(changes).wait(30) == 2
    (line,) = [line for line in Path("stderr").read_text().splitlines() if not line.startswith("[ERROR]")]  # of ROS
    assert message in line
