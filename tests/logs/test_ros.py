"""Bags that rosbags writes, of messages whose every value is known."""

import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from logs.made import JOINTS, motion, stacked

from delaybench.analysis.identification.mechanical import measure_lag
from delaybench.analysis.logs.log import log_options
from delaybench.analysis.logs.reader import read_log
from delaybench.errors import DelaybenchError

rosbag2 = pytest.importorskip("rosbags.rosbag2")
typesys = pytest.importorskip("rosbags.typesys")

ORIGIN_S = 1.8e9
CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
COMMAND_S, STATE_S = np.arange(150) / 30, np.arange(250) / 50


class Bag:
    """`points` and `multi_dof` are the fields of the controller's state, which differ between distributions."""

    def __init__(self, points=("reference", "feedback", "error", "output"), multi_dof=False):
        self.store, self.messages, self.points = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), [], points
        lines = ["std_msgs/Header header", "string[] joint_names"]
        lines += [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in points]
        self.rest = {}
        if multi_dof:
            lines += ["string[] others", *(f"trajectory_msgs/MultiDOFJointTrajectoryPoint m_{name}" for name in points)]
            empty = self.make("trajectory_msgs/msg/MultiDOFJointTrajectoryPoint", [], [], [], self.time("Duration", 0))
            self.rest = {"others": [], **{f"m_{name}": empty for name in points}}
        self.store.register(typesys.get_types_from_msg("\n".join(lines), CONTROLLER))

    def make(self, kind, *fields, **named):
        return self.store.types[kind](*fields, **named)

    def time(self, kind, seconds):
        return self.make(f"builtin_interfaces/msg/{kind}", int(seconds), round(seconds % 1 * 1e9) % 10**9)

    def point(self, positions=(), from_start_s=0):
        fields = np.array(positions, float), *[np.zeros(0)] * 3, self.time("Duration", from_start_s)
        return self.make("trajectory_msgs/msg/JointTrajectoryPoint", *fields)

    def add(self, topic, kind, time_s, *fields, stamped=True, **named):
        header = self.make("std_msgs/msg/Header", self.time("Time", (ORIGIN_S + time_s) * stamped), "")
        self.messages.append((time_s, topic, kind, self.make(kind, header, *fields, **named)))

    def states(self, topic, times_s, lag_s=0.0, joints=(0, 1, 2)):
        for i, (time_s, row) in enumerate(zip(times_s, motion(times_s - lag_s), strict=True)):
            order = np.roll(joints, i)
            fields = [JOINTS[j] for j in order], row[order], np.zeros(0), np.zeros(0)
            self.add(topic, "sensor_msgs/msg/JointState", time_s, *fields)
        return self

    def trajectory(self, time_s, rows, first_s):
        points = [self.point(row, first_s + i / 30) for i, row in enumerate(rows)]
        kind = "trajectory_msgs/msg/JointTrajectory"
        self.add("/arm/joint_trajectory", kind, time_s, JOINTS, points, stamped=False)

    def controller(self, filled):
        for time_s, *rows in zip(STATE_S, motion(STATE_S), motion(STATE_S - 0.08), strict=True):
            given = dict(zip(filled, rows, strict=True))
            points = {name: self.point(given.get(name, ())) for name in self.points}
            self.add("/arm/controller_state", CONTROLLER, time_s, JOINTS, **points, **self.rest)
        return self

    def write(self, folder, storage="MCAP"):
        with rosbag2.Writer(folder / "bag", version=9, storage_plugin=rosbag2.StoragePlugin[storage]) as writer:
            kinds = {topic: kind for _, topic, kind, _ in self.messages}
            connections = {topic: writer.add_connection(topic, kinds[topic], typestore=self.store) for topic in kinds}
            for time_s, topic, kind, message in sorted(self.messages, key=lambda entry: entry[0]):
                received_ns = int(ORIGIN_S) * 10**9 + round((time_s + 0.002) * 1e9)
                writer.write(connections[topic], received_ns, self.store.serialize_cdr(message, kind))
        return folder / "bag"


@pytest.mark.parametrize(("storage", "file"), [("MCAP", ""), ("MCAP", "*.mcap"), ("SQLITE3", ""), ("SQLITE3", "*.db3")])
def test_joint_states_are_matched_by_name(tmp_path, storage, file):
    bag = Bag().states("/joint_commands", COMMAND_S).states("/joint_states", STATE_S, 0.11).write(tmp_path, storage)
    log = read_log(next(bag.glob(file)) if file else bag)
    assert stacked(log, "action") == pytest.approx(motion(COMMAND_S))
    assert (log.dt_s, log.measured.dt_s) == pytest.approx((1 / 30, 1 / 50), rel=1e-4)
    assert measure_lag(log).lag_ms == pytest.approx(110, abs=1)


def test_topics_can_be_named(tmp_path):
    bag = Bag().states("/master/joints", COMMAND_S).states("/puppet/joints", STATE_S, 0.11).write(tmp_path)
    with pytest.raises(DelaybenchError, match=r"/master/joints, /puppet/joints.*--column action=/TOPIC"):
        read_log(bag)
    with pytest.raises(DelaybenchError, match="Did you mean '/master/joints'"):
        read_log(bag, log_options(["action=/master/joint"]))
    assert measure_lag(read_log(bag, log_options(["action=master/joints"]))).lag_ms == pytest.approx(110, abs=1)


def test_two_arms_and_two_publishers_of_one_topic(tmp_path):
    bag = Bag()
    for side, lag_s in (("left", 0.1), ("right", 0.2)):
        bag.states(f"/{side}/command", COMMAND_S).states(f"/{side}/joint_states", STATE_S, lag_s)
    lags = {name: joint.lag_ms for name, joint in measure_lag(read_log(bag.write(tmp_path))).joints.items()}
    assert lags == pytest.approx({f"{s}_{j}": ms for s, ms in (("left", 100), ("right", 200)) for j in JOINTS}, abs=1)

    bag = Bag().states("/command", COMMAND_S).states("/joint_states", STATE_S, 0.1, joints=(0, 1))
    bag.states("/joint_states", COMMAND_S + 0.01, 0.3, joints=(2,))
    (tmp_path / "second").mkdir()
    lags = {name: joint.lag_ms for name, joint in measure_lag(read_log(bag.write(tmp_path / "second"))).joints.items()}
    assert lags == pytest.approx({"pan": 100, "lift": 100, "tilt": 300}, abs=1)


def test_each_trajectory_is_a_chunk_that_runs_until_the_next(tmp_path):
    bag = Bag().controller(("reference", "feedback"))
    chunks = [motion((start + np.arange(40)) / 30) + start for start in range(0, 150, 25)]
    for i, chunk in enumerate(chunks):
        bag.trajectory(25 * i / 30, chunk, first_s=0)
    log = read_log(bag.write(tmp_path))
    assert stacked(log, "action") == pytest.approx(np.concatenate([*(chunk[:25] for chunk in chunks), chunks[-1][25:]]))
    assert log.columns["chunk"].tolist() == np.minimum(np.arange(165) // 25, 5).tolist()
    assert np.array([reply.commands for reply in log.replies]) == pytest.approx(np.array(chunks))
    assert log.measured.dt_s == pytest.approx(0.02, rel=1e-4)


def test_a_stream_of_single_points(tmp_path):
    bag = Bag().states("/joint_states", STATE_S, 0.15)
    for time_s, row in zip(COMMAND_S, motion(COMMAND_S), strict=True):
        bag.trajectory(time_s, [row], first_s=0.1)
    log = read_log(bag.write(tmp_path))
    assert ("chunk" in log.columns, measure_lag(log).lag_ms) == (False, pytest.approx(150, abs=1))


@pytest.mark.parametrize("points", [("reference", "feedback", "error", "output"), ("desired", "actual", "error")])
def test_the_controllers_state(tmp_path, points):
    bag = Bag(points).controller(points[:2])
    bag.trajectory(0, motion([0, 0.1]), first_s=0)  # a move to the start
    log = read_log(bag.write(tmp_path))
    assert (len(log), log.measured, measure_lag(log).lag_ms) == (250, None, pytest.approx(80, abs=0.5))


def test_a_bag_without_definitions_is_read_as_humbles(tmp_path):
    bag = Bag(("reference", "feedback", "error", "output", "desired", "actual"), multi_dof=True)
    file = next(bag.controller(("desired", "actual")).write(tmp_path, "SQLITE3").glob("*.db3"))
    with closing(sqlite3.connect(file)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert measure_lag(read_log(file)).lag_ms == pytest.approx(80, abs=0.5)


def test_a_truncated_bag_and_a_missing_extra(tmp_path, monkeypatch):
    file = next(Bag().states("/command", COMMAND_S).write(tmp_path).glob("*.mcap"))
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(DelaybenchError, match="not a readable ROS bag"):
        read_log(file)
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(DelaybenchError, match="pip install 'rosbags"):
        read_log(file)


def test_foxys_controller_state_without_definitions(tmp_path):
    bag = Bag(("desired", "actual", "error")).controller(("desired", "actual"))
    file = next(bag.write(tmp_path, "SQLITE3").glob("*.db3"))
    with closing(sqlite3.connect(file)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert measure_lag(read_log(file)).lag_ms == pytest.approx(80, abs=0.5)


def test_waypoints_are_no_commands(tmp_path):
    bag = Bag().states("/joint_states", STATE_S)
    for time_s in (0, 2.5):
        points = [bag.point(motion([time_s + ahead_s])[0], ahead_s) for ahead_s in (0, 2.4)]
        bag.add("/arm/joint_trajectory", "trajectory_msgs/msg/JointTrajectory", time_s, JOINTS, points)
    with pytest.raises(DelaybenchError, match=r"only waypoints.*Record the controller's state"):
        read_log(bag.write(tmp_path))
    (tmp_path / "more").mkdir()
    assert len(read_log(bag.controller(("reference", "feedback")).write(tmp_path / "more"))) == 250


def test_a_forward_controllers_array_is_matched_with_the_joints_by_its_values(tmp_path):
    bag, kind = Bag().states("/joint_states", STATE_S, 0.1), "std_msgs/msg/Float64MultiArray"
    for time_s, row in zip(COMMAND_S, motion(COMMAND_S), strict=True):
        message = bag.make(kind, bag.make("std_msgs/msg/MultiArrayLayout", [], 0), row[[2, 0, 1]])
        bag.messages.append((time_s, "/forward_position_controller/commands", kind, message))
    log = read_log(bag.write(tmp_path))
    assert (list(log.group("action")), measure_lag(log).lag_ms) == (["tilt", "pan", "lift"], pytest.approx(100, abs=1))


@pytest.mark.parametrize("skew_s", [0.06, -204])
def test_a_senders_clock_is_no_lag(tmp_path, skew_s):
    bag = Bag().states("/joint_states", STATE_S + 300 + skew_s, 300.1 + skew_s)
    bag.messages = [(time_s - skew_s, *rest) for time_s, *rest in bag.messages]
    log = read_log(bag.states("/command", COMMAND_S + 300, 300).write(tmp_path))
    assert measure_lag(log).lag_ms == pytest.approx(100, abs=1)
    assert any("stamps of /joint_states" in note for note in log.notes)


def test_trajectories_keep_their_start_times_beside_a_topic_with_no_stamps(tmp_path):
    bag = Bag()
    for time_s, row in zip(STATE_S, motion(STATE_S - 0.1), strict=True):
        bag.add("/joint_states", "sensor_msgs/msg/JointState", time_s, JOINTS, row, row[:0], row[:0], stamped=False)
    for start_s in np.arange(1, 5):
        points = [bag.point(row, i / 30) for i, row in enumerate(motion(start_s + COMMAND_S[:40]))]
        bag.add("/arm/joint_trajectory", "trajectory_msgs/msg/JointTrajectory", start_s, JOINTS, points)
        bag.messages[-1] = (start_s - 0.3, *bag.messages[-1][1:])
    assert measure_lag(read_log(bag.write(tmp_path))).lag_ms == pytest.approx(100, abs=3)
