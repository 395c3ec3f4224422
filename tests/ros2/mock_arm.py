"""An arm, its two kinds of controller, a camera and a simulator's clock, in real rclpy. See `test_node.py`."""

import time

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.time import Time
from ros2.stand_ins import JOINTS, POSE
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

PERIOD_S = 0.02
PATIENCE_S = 30


class MockArm:
    """It lives only while a test waits, in that test's thread. The gripper's state has a publisher of its own."""

    def __init__(self, namespace):
        self.pose = dict(zip(JOINTS, POSE, strict=True))
        self.forward_joints, self.takes_velocities = JOINTS, False
        self.commands, self.trajectories, self.status = [], [], ""
        self.silent = set()
        self.simulated_s, self.pace = None, 1.0  # of simulated time, in periods for each real one
        self.node = node = rclpy.create_node("mock_arm", namespace=namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._states = {part: node.create_publisher(JointState, "joint_states", 10) for part in ("arm", "hand")}
        self._camera = node.create_publisher(Image, "camera", qos_profile_sensor_data)
        self._clock = node.create_publisher(Clock, "/clock", 10)
        node.create_subscription(Float64MultiArray, "arm/commands", self._forward, 1000)
        node.create_subscription(JointTrajectory, "path/joint_trajectory", self._follow, 1000)
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(String, "delaybench/status", lambda text: setattr(self, "status", text.data), latched)
        self._clients = {name: node.create_client(Trigger, f"delaybench/{name}") for name in ("start", "stop")}
        node.create_timer(PERIOD_S, self._publish)

    def until(self, condition):
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline_s, f"waited in vain, with the status '{self.status}'"
            self._executor.spin_once(0.01)

    def wait(self, seconds):
        end_s = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end_s)

    def call(self, service):
        self.until(self._clients[service].service_is_ready)
        reply = self._clients[service].call_async(Trigger.Request())
        self.until(reply.done)
        return reply.result()

    def start(self):
        """Tries until each side has found the other's topics."""
        self.until(lambda: self.status and (self.wait(0.2) or self.call("start").success))

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()

    def _forward(self, message):
        self.commands.append(list(message.data))
        for name, value in zip(self.forward_joints, message.data, strict=True):
            self.pose[name] = self.pose[name] + PERIOD_S * value if self.takes_velocities else value

    def _follow(self, message):
        self.trajectories.append(message)
        self.pose.update(zip(message.joint_names, message.points[-1].positions, strict=True))

    def _publish(self):
        stamp = self.node.get_clock().now().to_msg()
        if self.simulated_s is not None:
            if not self.pace:
                return
            self.simulated_s += self.pace * PERIOD_S
            stamp = Time(nanoseconds=round(self.simulated_s * 1e9)).to_msg()
            self._clock.publish(Clock(clock=stamp))
        for part, names in {"arm": ["elbow", "wheel", "shoulder"], "hand": ["gripper"]}.items():
            if part not in self.silent:
                state = JointState(name=names, position=[self.pose.get(name, 7.0) for name in names])
                state.header.stamp = stamp
                self._states[part].publish(state)
        if "camera" not in self.silent:
            rows = np.zeros((48, 200), np.uint8)  # 64 orange pixels, and 8 bytes of padding
            rows[:, :192] = [0, 128, 255] * 64
            picture = Image(height=48, width=64, encoding="bgr8", step=200, data=rows.tobytes())
            picture.header.stamp = stamp
            self._camera.publish(picture)
