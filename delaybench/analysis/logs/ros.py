"""ROS bags and MCAP files, through `rosbags`: joint states, joint trajectories and a controller's state."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from delaybench.analysis.logs.columns import group_named_by
from delaybench.analysis.logs.file import require_size
from delaybench.analysis.logs.log import Columns
from delaybench.analysis.logs.streams import resample
from delaybench.analysis.logs.tables import Table, as_floats
from delaybench.errors import DelaybenchError, choices, explain_missing_packages

_JOINT_STATE, _TRAJECTORY = "sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory"
_CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"
# Bags up to Humble hold no definitions of their messages. These are the fields of the controller's state in Humble.
_POINTS = ("reference", "feedback", "error", "output", "desired", "actual")
_HUMBLE_CONTROLLER = "\n".join(
    [
        "std_msgs/Header header",
        "string[] joint_names",
        *(f"trajectory_msgs/JointTrajectoryPoint {name}" for name in _POINTS),
        "string[] multi_dof_joint_names",
        *(f"trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_{name}" for name in _POINTS),
    ]
)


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
    def duration_s(self) -> float:
        return float(np.ptp(self.clocks[1] + self.clocks[2]))


def read_bag(path: Path, mapping: Mapping[str, str], notes: list[str]) -> list[Table]:
    """The commands, and the states if there are any. `mapping` may name a topic for `action` and for `state`."""
    streams = [stream for stream in _read_streams(path, mapping) if stream.times]
    commands = _choose([stream for stream in streams if stream.group == "action"], preferred=())
    if not commands:
        raise DelaybenchError(
            f"{path}: has no topic of commands; its topics of joints are "
            f"{', '.join(dict.fromkeys(stream.topic for stream in streams)) or 'none'}. Record the JointTrajectory "
            "that is sent or the controller's state, or name a JointState topic with --column action=/TOPIC."
        )
    states = [stream for stream in streams if stream.group == "state"]
    states = _choose(states, preferred=[stream.topic for stream in commands])
    # One clock for all: the senders' if each of them stamps its messages, else the recorder's.
    is_stamped = all((stream.clocks[0] > 0).mean() > 0.9 for stream in commands + states)
    notes.append(
        f"Commands are from {_topics(commands)}" + (f", and states from {_topics(states)}." if states else ".")
    )
    tables = [_merge(part, is_stamped, notes) for part in (commands, states) if part]
    if len(tables) == 2 and np.array_equal(tables[0]["timestamp"], tables[1]["timestamp"]):
        tables = [tables[0] | tables[1]]
    return [
        Table(path=path, columns=each, own_names=[], time_unit="s", groups=frozenset({"action"})) for each in tables
    ]


def _read_streams(path: Path, mapping: Mapping[str, str]) -> list[_Stream]:
    streams: dict[tuple[str, str, frozenset[str]], _Stream] = {}
    size = 0
    for topic, kind, received_s, message in _messages(path, mapping):
        stamp_s = _seconds(message.header.stamp)
        names = message.name if kind == _JOINT_STATE else message.joint_names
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
    types.register(get_types_from_msg(_HUMBLE_CONTROLLER, _CONTROLLER))
    try:
        with AnyReader([path], default_typestore=types) as reader:
            wanted = [each for each in reader.connections if each.msgtype in (_JOINT_STATE, _TRAJECTORY, _CONTROLLER)]
            topics = [each.topic for each in wanted]
            for standard, own in mapping.items():
                if standard not in ("action", "state") or _topic(own) not in topics:
                    raise DelaybenchError(
                        f"{path}: --column {standard}={own}: for a bag, write action=/TOPIC or state=/TOPIC. "
                        f"{choices(own, topics)}"
                    )
            for each, received_ns, raw in reader.messages(wanted) if wanted else ():
                yield each.topic, each.msgtype, received_ns / 1e9, reader.deserialize(raw, each.msgtype)
    except (DelaybenchError, MemoryError):
        raise
    except Exception as error:  # each storage format and codec has errors of its own
        raise DelaybenchError(
            f"{path}: not a readable ROS bag ({error}). If the recorder did not close it, repair it with "
            "`ros2 bag reindex` or `mcap recover`."
        ) from None


def _rows(topic: str, kind: str, message: Any, mapping: Mapping[str, str]) -> Iterator[tuple[str, Any, float, int]]:
    """The group, positions, time from the start and number of each point in a message."""
    if kind == _JOINT_STATE:
        given = [group for group, own in mapping.items() if _topic(own) == topic]
        yield given[0] if given else group_named_by(topic) or "state", message.position, 0, 0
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


def _merge(streams: list[_Stream], is_stamped: bool, notes: list[str]) -> Columns:
    """On the rows of the stream with the most joints."""
    streams = sorted(streams, key=lambda stream: -len(stream.joints))
    everyone = [name for stream in streams for name in stream.joints]
    first, *others = (_columns(s, is_stamped, any(everyone.count(name) > 1 for name in s.joints)) for s in streams)
    for stream, columns in zip(streams[1:], others, strict=True):
        time_s, rows = np.unique(columns["timestamp"], return_index=True)
        for name in (name for name in columns if name.startswith(f"{stream.group}.")):
            first[name] = resample(first["timestamp"], time_s, columns[name][rows])
        notes.append(f"{', '.join(stream.joints)} of {stream.topic}: interpolated to the times of {streams[0].topic}.")
    return first


def _columns(stream: _Stream, is_stamped: bool, with_side: bool) -> Columns:
    stamp_s, received_s, from_start_s, point = stream.clocks
    values = np.frombuffer(stream.values).reshape(len(point), -1)
    start_s = stamp_s if is_stamped else received_s
    columns: Columns = {"timestamp": start_s + from_start_s}
    sent = np.ones(len(point), bool)
    if point.any():  # chunks: each runs until the next one starts
        firsts, chunk = np.flatnonzero(point == 0), np.cumsum(point == 0) - 1
        next_s = np.minimum.accumulate(np.r_[columns["timestamp"][firsts[1:]], np.inf][::-1])[::-1]
        spacing_s = np.median(np.diff(from_start_s)[point[1:] > 0])
        sent = columns["timestamp"] < next_s[chunk] - spacing_s / 2
        reply = np.full(len(point), None)
        reply[firsts] = np.fromiter(np.split(values, firsts[1:]), object, len(firsts))
        number = np.where(point == 0, chunk, np.nan)
        columns |= {"chunk": chunk.astype(float), "counter.point": point, "reply": reply, "reply_chunk": number}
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
