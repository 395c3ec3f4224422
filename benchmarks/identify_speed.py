"""Times `delaybench.identify` on one and ten hours of 14 joints at 30 Hz, in every format that it reads.

python benchmarks/identify_speed.py [FORMAT ...]

Each log is read in a fresh process. Memory is the peak beyond the imports, over the log's numbers as float64.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

JOINTS, RATE_HZ, LAG_S = [f"j{i}" for i in range(14)], 30, 0.085
FORMATS = ("log.parquet", "episodes.parquet", "log.csv", "lists.csv", "log.jsonl", "log.npz", "bag")


def write_log(path: Path, hours: int) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng, time_s = np.random.default_rng(0), np.arange(hours * 3600 * RATE_HZ) / RATE_HZ
    omegas = rng.uniform(0.5, 6, (4, len(JOINTS)))
    action, state = (np.sum([np.sin(np.outer(time_s - lag_s, w)) / w for w in omegas], 0) for lag_s in (0, LAG_S))
    state += rng.normal(0, 0.002, state.shape)
    rows = ((t, a.tolist(), s.tolist()) for t, a, s in zip(time_s.tolist(), action, state, strict=True))
    if path.name == "bag":
        write_bag(path, time_s, {"/joint_commands": action, "/joint_states": state})
    elif path.name == "log.npz":
        np.savez(path, timestamp=time_s, action=action, state=state)
    elif path.name == "log.jsonl":
        with path.open("w") as file:
            file.writelines(json.dumps({"timestamp": t, "action": a, "state": s}) + "\n" for t, a, s in rows)
    elif path.name == "lists.csv":
        with path.open("w") as file:
            file.write("timestamp,action,state\n")
            file.writelines(f'{t},"{a}","{s}"\n' for t, a, s in rows)
    else:
        columns = {"episode": (time_s // (10 if path.stem == "episodes" else np.inf)).astype(int), "timestamp": time_s}
        for i, name in enumerate(JOINTS):
            columns |= {f"action.{name}": action[:, i], f"state.{name}": state[:, i]}
        (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(pa.table(columns), path)


def write_bag(path: Path, time_s: np.ndarray, topics: dict[str, np.ndarray]) -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/JointState"
    types: dict[str, Any] = store.types
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {topic: writer.add_connection(topic, kind, typestore=store) for topic in topics}
        for row, time_ns in enumerate((1e9 * (1 + time_s)).astype(int).tolist()):
            header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9)), "")
            for topic, values in topics.items():
                message = types[kind](header, JOINTS, values[row], np.zeros(0), np.zeros(0))
                writer.write(connections[topic], time_ns, store.serialize_cdr(message, kind))


def measure(path: Path) -> tuple[float, float, float, float, float]:
    """Processor seconds and peak bytes, after reading and after identifying; and the lag that was read."""
    import pandas  # noqa: F401  Arrow imports it when first used

    from delaybench.analysis.identification.findings import identify_log
    from delaybench.analysis.logs.reader import read_log

    def used() -> np.ndarray:
        return np.array([time.process_time(), 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])

    start = used()
    log = read_log(path)
    read = used() - start
    lag_ms = identify_log(log).mechanical.lag_ms or np.nan
    whole = used() - start
    return read[0], read[1], whole[0], whole[1], lag_ms


def in_a_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    print("log               hours  read s  memory  identify s  memory  lag ms  time against one hour")
    for name in sys.argv[1:] or FORMATS:
        one_hour_s = 0.0
        for hours in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                in_a_fresh_process(write_log, Path(folder) / name, hours)
                read_s, read_bytes, whole_s, whole_bytes, lag_ms = in_a_fresh_process(measure, Path(folder) / name)
            size, one_hour_s = 8 * hours * 3600 * RATE_HZ * (1 + 2 * len(JOINTS)), one_hour_s or whole_s
            print(
                f"{name:18}{hours:5}{read_s:8.1f}{read_bytes / size:7.1f}×{whole_s:12.1f}{whole_bytes / size:7.1f}×"
                f"{lag_ms:8.1f}{whole_s / one_hour_s:10.1f}×",
                flush=True,
            )
