"""ROS bags and MCAP files, through `rosbags`: joint states, trajectories, arrays and a controller's state."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.logs.columns import group_named_by
from delaybench.analysis.logs.file import require_size
from delaybench.analysis.logs.log import Columns
from delaybench.analysis.logs.roles import role_by_name
from delaybench.analysis.logs.streams import resample
from delaybench.analysis.logs.tables import Table, as_floats
from delaybench.errors import DelaybenchError, choices, explain_missing_packages

_JOINT_STATE, _TRAJECTORY = "sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory"
_CONTROLLER, _ARRAY = "control_msgs/msg/JointTrajectoryControllerState", "std_msgs/msg/Float64MultiArray"
# Bags up to Humble hold no definitions of their messages. These are the controller's state in Humble, and before.
_POINTS = ("reference", "feedback", "error", "output", "desired", "actual")
_HEAD, _POINT = "std_msgs/Header header\nstring[] joint_names\n", "trajectory_msgs/JointTrajectoryPoint {}\n"
_MULTI_DOF = "".join(f"trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_{name}\n" for name in _POINTS)
_CONTROLLERS = {
    _CONTROLLER: _HEAD + "".join(map(_POINT.format, _POINTS)) + "string[] multi_dof_joint_names\n" + _MULTI_DOF,
    f"{_CONTROLLER}Foxy": _HEAD + "".join(map(_POINT.format, ("desired", "actual", "error"))),
}
_WAYPOINTS_S = 0.3  # points that are further apart are for the controller to interpolate
_SKEW_S, _AHEAD_S = 0.01, 2.0  # by which clocks may differ unremarked; and a trajectory's start from its sending


@dataclass
class _Stream:
    """The messages of one topic that name the same joints. A trajectory gives a row for each point."""

    topic: str
    kind: str
    group: str  # action or state
    joints: tuple[str, ...]
    values: array = field(default_factory=lambda: array("d"))
    times: array = field(default_factory=lambda: array("d"))  # for each row: stamp, receipt, from start, point

    def add(self, names: Sequence[str], positions: np.ndarray, times: tuple[float, float, float, int]) -> None:
        if len(positions) == len(names):
            if tuple(names) != self.joints:
                positions = positions[[names.index(name) for name in self.joints]]
            self.values.frombytes(positions.astype(float).tobytes())
            self.times.extend(times)

    @property
    def clocks(self) -> np.ndarray:
        return np.frombuffer(self.times).reshape(-1, 4).T

    @property
    def skew_s(self) -> float:
        """Of its stamps against the recorder's clock."""
        stamp_s, received_s = self.clocks[:2]
        return float(np.median((stamp_s - received_s)[stamp_s > 0])) if stamp_s.any() else 0.0

    @property
    def holds_waypoints(self) -> bool:
        _, received_s, from_start_s, point = self.clocks
        apart_s = np.diff(from_start_s)[point[1:] > 0] if point.any() else np.diff(received_s)
        return self.kind == _TRAJECTORY and (not len(apart_s) or np.median(apart_s) > _WAYPOINTS_S)

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(self.values).reshape(-1, len(self.joints))

    @property
    def duration_s(self) -> float:
        return float(np.ptp(self.clocks[1] + self.clocks[2]))


def read_bag(path: Path, mapping: Mapping[str, str], joints: tuple[str, ...], notes: list[str]) -> list[Table]:
    """The commands, and the states if there are any. `mapping` may name a topic for `action` and for `state`."""
    streams = [stream for stream in _read_streams(path, mapping) if stream.times]
    states = [stream for stream in streams if stream.group == "state"]
    sparse = [stream for stream in streams if stream.holds_waypoints]
    for stream in (stream for stream in streams if stream.kind == _ARRAY):
        if len(joints) == len(stream.joints):
            stream.joints = joints
        else:
            _name_joints(stream, states, notes)
    commands = _choose([s for s in streams if s.group == "action" and not s.holds_waypoints], preferred=())
    waypoints = f"{_topics(sparse)} holds only waypoints, between which the controller makes the commands. " * bool(
        sparse
    )
    if not commands:
        raise DelaybenchError(
            f"{path}: has no topic of commands; its topics of joints are {_topics(streams) or 'none'}. {waypoints}"
            "Record the controller's state or what is streamed to it, or name a topic with --column action=/TOPIC."
        )
    states = _choose(states, preferred=[stream.topic for stream in commands])
    notes.append(
        f"{waypoints}Commands are from {_topics(commands)}"
        + f", and states from {_topics(states)}" * bool(states)
        + "."
    )
    _put_on_one_clock(commands + states, notes)
    is_named = any(stream.joints is joints for stream in commands)
    tables = [_merge(part, notes) for part in (commands, states) if part]
    if len(tables) == 2 and np.array_equal(tables[0]["timestamp"], tables[1]["timestamp"]):
        tables = [tables[0] | tables[1]]
    return [
        Table(path=path, columns=each, own_names=[], time_unit="s", groups=frozenset({"action"}), takes_joints=is_named)
        for each in tables
    ]


def _name_joints(stream: _Stream, states: list[_Stream], notes: list[str]) -> None:
    """An array has no names, and its order is the controller's own. So each entry is matched with its nearest joint."""
    from scipy.optimize import linear_sum_assignment

    state = max(states, key=lambda each: len(each.joints), default=None)
    if state is None or len(state.joints) < len(stream.joints) or len(state.rows) < 2:
        return
    measured = np.array([np.interp(stream.clocks[1], state.clocks[1], column) for column in state.rows.T])
    if role_by_name(stream.topic) == "velocity":
        measured = np.gradient(measured, axis=1) / np.median(np.diff(stream.clocks[1]))
    misfit = [np.abs(measured - column).mean(axis=1) for column in stream.rows.T]
    stream.joints = tuple(state.joints[i] for i in linear_sum_assignment(np.nan_to_num(misfit, nan=1e9))[1])
    notes.append(
        f"{stream.topic} names no joints. By its values, they are {', '.join(stream.joints)}. If not, pass --joints."
    )


def _put_on_one_clock(streams: list[_Stream], notes: list[str]) -> None:
    """Stamps are kept for their precision, but moved to the recorder's clock where senders' clocks differ."""
    skews_s = [stream.skew_s for stream in streams if stream.kind != _TRAJECTORY or not stream.clocks[3].any()]
    for stream in streams:
        stamp_s, received_s, _, point = stream.clocks
        skew_s = stream.skew_s
        if point.any():  # its stamp is a time to start at, on the clock of some other sender
            nearest_s = min([0.0, *skews_s], key=lambda each: abs(each - stream.skew_s))
            skew_s = nearest_s if abs(nearest_s - skew_s) < _AHEAD_S else skew_s
        elif np.ptp(skews_s) < _SKEW_S:
            skew_s = skews_s[0] if all(skews_s) else skew_s
        elif abs(skew_s) > _SKEW_S:
            notes.append(
                f"The stamps of {stream.topic} are {skew_s:+.3f} s from the times at which it was recorded, and were "
                "moved onto those. If its messages really take that long to arrive, the lag is off by as much."
            )
        stamp_s[:] = np.where(stamp_s > 0, stamp_s - skew_s, received_s)


def _read_streams(path: Path, mapping: Mapping[str, str]) -> list[_Stream]:
    streams: dict[tuple[str, str, frozenset[str]], _Stream] = {}
    size = 0
    for topic, kind, received_s, message in _messages(path, mapping):
        if kind == _ARRAY:
            stamp_s, names = 0.0, [f"joint_{i}" for i in range(len(message.data))]
        else:
            stamp_s, names = (
                _seconds(message.header.stamp),
                message.name if kind == _JOINT_STATE else message.joint_names,
            )
        for group, positions, from_start_s, point in _rows(topic, kind, message, mapping):
            if (key := (topic, group, frozenset(names))) not in streams:
                streams[key] = _Stream(topic, kind, group, tuple(names))
            if names:
                streams[key].add(names, positions, (stamp_s, received_s, from_start_s, point))
            size += len(names)
        require_size(size, path)
    return [s for s in streams.values() if s.topic == _topic(mapping.get(s.group, s.topic))]


def _messages(path: Path, mapping: Mapping[str, str]) -> Iterator[tuple[str, str, float, Any]]:
    with explain_missing_packages():
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore
    types = get_typestore(Stores.ROS2_HUMBLE)
    for kind, fields in _CONTROLLERS.items():
        types.register(get_types_from_msg(fields, kind))

    def decoded(raw: bytes, kind: str) -> Any:
        with suppress(*[Exception] * (kind == _CONTROLLER)):
            return reader.deserialize(raw, kind)
        return types.deserialize_cdr(raw, f"{_CONTROLLER}Foxy")

    try:
        with AnyReader([path], default_typestore=types) as reader:
            wanted = [
                each
                for each in reader.connections
                if each.msgtype in (_JOINT_STATE, _TRAJECTORY, _CONTROLLER)
                or (
                    each.msgtype == _ARRAY and _group_of(each.topic, mapping) == "action" and "effort" not in each.topic
                )
            ]
            topics = [each.topic for each in wanted]
            for standard, own in mapping.items():
                if standard not in ("action", "state") or _topic(own) not in topics:
                    raise DelaybenchError(
                        f"{path}: --column {standard}={own}: for a bag, write action=/TOPIC or state=/TOPIC. "
                        f"{choices(own, topics)}"
                    )
            for each, received_ns, raw in reader.messages(wanted) if wanted else ():
                yield each.topic, each.msgtype, received_ns / 1e9, decoded(raw, each.msgtype)
    except (DelaybenchError, MemoryError):
        raise
    except Exception as error:  # each storage format and codec has errors of its own
        raise DelaybenchError(
            f"{path}: not a readable ROS bag ({error}). If the recorder did not close it, repair it with "
            "`ros2 bag reindex` or `mcap recover`."
        ) from None


def _group_of(topic: str, mapping: Mapping[str, str]) -> str:
    return next((group for group, own in mapping.items() if _topic(own) == topic), group_named_by(topic) or "state")


def _rows(topic: str, kind: str, message: Any, mapping: Mapping[str, str]) -> Iterator[tuple[str, Any, float, int]]:
    """The group, positions, time from the start and number of each point in a message."""
    if kind in (_JOINT_STATE, _ARRAY):
        yield _group_of(topic, mapping), message.data if kind == _ARRAY else message.position, 0, 0
    elif kind == _TRAJECTORY:
        # A lone point is a command of the moment at which it is sent; the time to reach it is part of the lag.
        for i, point in enumerate(message.points):
            yield "action", point.positions, _seconds(point.time_from_start) * (len(message.points) > 1), i
    else:
        for group, fields in (("action", ("reference", "desired")), ("state", ("feedback", "actual"))):
            points = [getattr(message, name).positions for name in fields if hasattr(message, name)]
            yield group, max(points, key=len), 0, 0


def _choose(streams: list[_Stream], preferred: Sequence[str]) -> list[_Stream]:
    """Streams with no joint in common. A controller's state stands in only for what no other topic covers."""
    longest_s = max((stream.duration_s for stream in streams), default=0)

    def rank(stream: _Stream) -> tuple[bool, bool, bool, int]:
        is_brief = stream.duration_s < longest_s / 2  # such as a move to the home pose
        return is_brief, stream.topic not in preferred, stream.kind == _CONTROLLER, -len(stream.joints)

    chosen: list[_Stream] = []
    for stream in sorted(streams, key=rank):
        # Two arms may have the same names for their joints, under different namespaces.
        rivals = [other for other in chosen if {_side(other), _side(stream)} != {"left", "right"}]
        if not any(set(stream.joints) & set(other.joints) for other in rivals):
            chosen.append(stream)
    return [stream for stream in chosen if stream.duration_s >= longest_s / 2]


def _merge(streams: list[_Stream], notes: list[str]) -> Columns:
    """On the rows of the stream with the most joints."""
    streams = sorted(streams, key=lambda stream: -len(stream.joints))
    everyone = [name for stream in streams for name in stream.joints]
    first, *others = (_columns(s, any(everyone.count(name) > 1 for name in s.joints)) for s in streams)
    for stream, columns in zip(streams[1:], others, strict=True):
        time_s, rows = np.unique(columns["timestamp"], return_index=True)
        for name in (name for name in columns if name.startswith(f"{stream.group}.")):
            first[name] = resample(first["timestamp"], time_s, columns[name][rows])
        notes.append(f"{', '.join(stream.joints)} of {stream.topic}: interpolated to the times of {streams[0].topic}.")
    return first


def _columns(stream: _Stream, with_side: bool) -> Columns:
    (start_s, _, from_start_s, point), values = stream.clocks, stream.rows
    columns: Columns = {"timestamp": start_s + from_start_s}
    sent = np.ones(len(point), bool)
    if point.any():  # chunks: each runs until the next one starts
        firsts, chunk = np.flatnonzero(point == 0), np.cumsum(point == 0) - 1
        next_s = np.minimum.accumulate(np.r_[columns["timestamp"][firsts[1:]], np.inf][::-1])[::-1]
        spacing_s = np.median(np.diff(from_start_s)[point[1:] > 0])
        sent = columns["timestamp"] < next_s[chunk] - spacing_s / 2
        reply = np.full(len(point), None)
        reply[firsts] = np.fromiter(np.split(values, firsts[1:]), object, len(firsts))
        asked_s = np.where(point == 0, start_s, np.nan)
        columns |= {"chunk": chunk.astype(float), "counter.point": point, "reply": reply, "request_s": asked_s}
    columns = {name: column[sent] for name, column in columns.items()}
    prefix = f"{stream.group}.{_side(stream)}_" if with_side else f"{stream.group}."
    return columns | {prefix + name: as_floats(values[sent, i], stream.topic) for i, name in enumerate(stream.joints)}


def _side(stream: _Stream) -> str | None:
    return next((side for side in ("left", "right") if side in stream.topic.lower()), None)


def _topic(name: str) -> str:
    return "/" + name.removeprefix("/")


def _topics(streams: list[_Stream]) -> str:
    return ", ".join(dict.fromkeys(stream.topic for stream in streams))


def _seconds(time: Any) -> float:
    return float(time.sec + time.nanosec / 1e9)
