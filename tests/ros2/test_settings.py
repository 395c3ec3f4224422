import inspect
import math
import socket
import subprocess
import sys

import pytest
from ros2.stand_ins import PARAMETERS, VELOCITIES

from delaybench import DelaybenchError, Runtime
from delaybench.adapters.ros2.policies import load_policy
from delaybench.adapters.ros2.settings import RUNTIME_KINDS, read_settings
from delaybench.content import ROOT


def test_every_keyword_of_the_runtime_is_a_parameter():
    assert set(RUNTIME_KINDS) == set(inspect.signature(Runtime).parameters) - {"policy", "view"}


@pytest.mark.parametrize("key", ["policy", "rate_hz", "joints", "low", "high", "max_speed", "controllers.arm.type"])
def test_a_missing_parameter_is_named(key):
    with pytest.raises(DelaybenchError, match=f"^{key.replace('arm', 'NAME')} is missing; give "):
        read_settings({other: value for other, value in PARAMETERS.items() if other != key})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_sped": 1.0}, "'max_sped'. Did you mean 'max_speed'?"),
        ({"controllers.arm.tipe": "forward"}, "Did you mean 'controllers.NAME.type'?"),
        ({"rate_hz": "fast"}, "rate_hz is 'fast'; give a number"),
        ({"control_hz": 0}, "control_hz is 0; give a number above 0"),
        ({"state_timeout_s": math.inf}, "state_timeout_s is inf"),
        ({"max_speed": True}, "max_speed is True"),
        ({"max_speed": math.nan}, "a max_speed above 0"),
        ({"low": [0.0, 0.0]}, "low: give one number, or one for each of the 3 joints"),
        ({"low": 60.0}, "a low that is not above its high"),
        ({"joints": ["a", "a"]}, "give a list of different names"),
        ({"grippers": ["griper"]}, "grippers: there is no joint 'griper'"),
        ({"state_joints": ["elbow", "shoulder", "gripper"]}, "state_joints differ from joints"),
        ({"actions": "speeds"}, "actions: 'speeds' is no kind"),
        ({"controllers.arm.type": "position"}, "give one of trajectory, forward_position, forward_velocity"),
        ({"controllers.arm.joints": ["elbo"]}, "controllers.arm.joints: 'elbo' is no joint. Did you mean 'elbow'?"),
        ({"controllers.arm.joints": ["elbow", "shoulder"]}, "0 of them take 'gripper'"),
        ({"controllers.hand.type": "forward_position"}, "2 of them take 'shoulder'"),
        ({"controllers.arm.type": "trajectory", "actions": "velocities:2 state=0, gripper"}, "a forward_velocity"),
        ({"actions": "velocities:2 state=0, gripper"}, "takes positions, but actions gives velocities for 'shoulder'"),
        ({"controllers.arm.type": "forward_velocity"}, "takes velocities, but actions gives positions for 'shoulder'"),
        ({"actions": "droid", "joints": list("abcdefgh")}, "gives deltas for 'a'. No controller takes those"),
        (VELOCITIES | {"actions": "deltas state=0"}, "No controller takes those"),
        ({"latency_ms": 0}, "latency_ms is for a simulator"),
        ({"delays": "trossen", "use_sim_time": False}, "delays is for a simulator"),
        ({"policy": "reach"}, "policy: 'reach' is neither module:name nor ws://"),
        ({"policy": "ros2.stand_ins:nothing"}, "policy: The policy 'ros2.stand_ins:nothing' could not be made"),
    ],
)
def test_a_bad_parameter_gives_one_line(changes, message):
    with pytest.raises(DelaybenchError) as refusal:
        load_policy(read_settings(PARAMETERS | changes))
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_each_controller_is_matched_with_its_own_joints():
    arm = {"controllers.arm.type": "trajectory", "controllers.arm.joints": ["a", "b"]}
    base = {"controllers.base.type": "forward_velocity", "controllers.base.joints": ["wheel"]}
    robot = {"joints": ["a", "b", "wheel"], "actions": "positions:2, velocities:1 state=2"}
    assert [each.channels for each in read_settings(PARAMETERS | arm | base | robot).controllers] == [[0, 1], [2]]


def test_a_server_that_is_not_there_is_refused_at_once():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings = read_settings(PARAMETERS | {"policy": f"ws://127.0.0.1:{deaf.getsockname()[1]}"})
        with pytest.raises(DelaybenchError, match=r"^policy: No policy server answers"):
            load_policy(settings)


def test_a_file_for_another_node_is_explained():
    with pytest.raises(DelaybenchError, match="top key is /left/delaybench"):
        read_settings({"use_sim_time": False}, "/left/delaybench")


def test_what_ros_cannot_write_has_another_form():
    runtime = read_settings(PARAMETERS | {"grippers": [""], "relative": None, "wrapping.elbow": 60}).runtime
    assert (runtime["grippers"], runtime["relative"], runtime["wrapping"]) == ([], [], {"elbow": 60})


def test_a_rotation_in_the_state_is_not_refused():
    names = [f"r{index}" for index in range(6)]
    read_settings(
        PARAMETERS | {"joints": names, "actions": "positions rotation=6d-rows", "low": -math.inf, "high": math.inf}
    )


@pytest.mark.parametrize(
    ("module", "code", "advice"),
    [
        ("rclpy", "import delaybench.adapters.ros2.__main__ as node; node.main()", "Source your ROS 2"),
        (
            "websockets",
            "import types; from delaybench.adapters.ros2 import __main__ as node, policies\n"
            "run = lambda _: policies.load_policy(types.SimpleNamespace(policy='ws://127.0.0.1:1'))\n"
            "sys.modules['delaybench.adapters.ros2.process'] = types.SimpleNamespace(run=run); node.main()",
            "pip install",
        ),
    ],
    ids=["rclpy", "websockets"],
)
def test_a_missing_package_is_named_in_one_line(module, code, advice):
    code = f"import sys; sys.modules['{module}'] = None\n{code}"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"needs {module}" in line
    assert advice in line
