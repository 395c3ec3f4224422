"""The node's topics, services and timer."""

import array
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from rcl_interfaces.msg import SetParametersResult
from rclpy.duration import Duration
from rclpy.exceptions import InvalidParameterTypeException, NameValidationException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from delaybench.adapters.ros2.pilot import Pilot
from delaybench.adapters.ros2.policies import load_policy
from delaybench.adapters.ros2.sensors import Sensors
from delaybench.adapters.ros2.settings import read_settings
from delaybench.errors import DelaybenchError

# Best effort hears every publisher. States queue, so that a fast publisher does not crowd out a slow one.
_STATES = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
_IMAGES = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_COMMANDS = QoSProfile(depth=10)
_STATUS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class PolicyNode(Node):
    """Its timer only sets `due`. Another thread ticks the `pilot`, so that no callback ever waits for the policy."""

    def __init__(self) -> None:
        try:
            super().__init__("delaybench")
        except InvalidParameterTypeException as error:  # of one that ROS itself declares
            raise DelaybenchError(f"{error}. Give true or false.") from None
        # rclpy's own way to declare all that are given fails on an empty list, and does not say on which.
        given = {key: _plain(each.value) for key, each in self._parameter_overrides.items()}
        self.settings = settings = read_settings(given, self.get_fully_qualified_name())
        for key, value in given.items():
            if value is not None and not self.has_parameter(key):
                self.declare_parameter(key, value)
        self.due = threading.Event()
        self.exiting = False

        sensors = Sensors(settings, self._now_s)
        for topic in settings.state_topics:
            with _topic_of("state_topics", topic):
                self.create_subscription(JointState, topic, sensors.take_state, _STATES)
        for camera, topic in settings.cameras.items():
            with _topic_of(f"cameras.{camera}", topic):
                self.create_subscription(Image, topic, partial(sensors.take_image, camera), _IMAGES)
        self._outlets = []
        for controller in settings.controllers:
            message = JointTrajectory if controller.type == "trajectory" else Float64MultiArray
            with _topic_of(f"controllers.{controller.name}", controller.topic):
                self._outlets.append(self.create_publisher(message, controller.topic, _COMMANDS))
        self._status = self.create_publisher(String, "~/status", _STATUS)

        self.pilot = Pilot(settings, load_policy(settings), sensors, self._send, self._report)
        self.create_service(Trigger, "~/start", self._start)
        self.create_service(Trigger, "~/stop", self._stop)
        self.create_timer(settings.period_s, self.due.set)
        refusal = SetParametersResult(successful=False, reason="Parameters are read once. Start the node again.")
        self.add_on_set_parameters_callback(lambda _: refusal)

    def flush(self) -> None:
        """Give the last messages time to arrive."""
        for outlet in (*self._outlets, self._status):
            outlet.wait_for_all_acked(Duration(seconds=1))
        time.sleep(0.1)  # a best-effort subscriber acknowledges nothing

    def _now_s(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9

    def _start(self, _: Any, response: Any) -> Any:
        try:
            if self.exiting:
                raise DelaybenchError("the node is exiting")
            if not self._now_s():
                raise DelaybenchError("use_sim_time is set, and no time has come on /clock")
            for outlet in self._outlets:
                if not outlet.get_subscription_count():
                    raise DelaybenchError(f"no controller listens on {outlet.topic_name}")
            self.pilot.start()
            response.success, response.message = True, "Running."
        except DelaybenchError as error:
            response.success, response.message = False, f"Not started: {error}."
        return response

    def _stop(self, _: Any, response: Any) -> Any:
        self.pilot.stop("stop was called")
        response.success, response.message = True, "Braking." if self.pilot.moves else "At rest."
        return response

    def _send(self, command: np.ndarray) -> None:
        settings = self.settings
        for controller, outlet in zip(settings.controllers, self._outlets, strict=True):
            values = command[controller.channels].tolist()
            if controller.type != "trajectory":
                outlet.publish(Float64MultiArray(data=values))
            else:
                # No stamp means now. No velocities, as the controller refuses a last point that moves.
                reach = Duration(seconds=settings.time_from_start_s).to_msg()
                point = JointTrajectoryPoint(positions=values, time_from_start=reach)
                outlet.publish(JointTrajectory(joint_names=controller.joints, points=[point]))

    def _report(self, status: str) -> None:
        self.get_logger().info(status)
        self._status.publish(String(data=status))


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, array.array | tuple) else value


@contextmanager
def _topic_of(key: str, topic: str) -> Iterator[None]:
    try:
        yield
    except NameValidationException:
        raise DelaybenchError(f"{key}: '{topic}' is no topic's name. Use letters, digits, _ and /.") from None
