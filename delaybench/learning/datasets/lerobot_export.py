"""Demonstrations as a LeRobot v3.0 dataset."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from delaybench import files
from delaybench.analysis.logs.lerobot import INFO
from delaybench.errors import DelaybenchError
from delaybench.experiment.embodiment import Embodiment
from delaybench.learning.datasets import statistics, video
from delaybench.learning.datasets.joints import plugin_names
from delaybench.learning.datasets.layout import CAPTURE, IMAGES, ORIGIN, SCENE
from delaybench.learning.demonstrations import Demonstrations
from delaybench.progress import Progress

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_PER_CHUNK = 1000
# LeRobot finds a frame by its time to within 0.1 ms, which float32 can tell only so far into a video.
MAX_FILE_S = 400


def export_lerobot(demonstrations: Demonstrations, out: Path, rig: Embodiment) -> None:
    """Write the new folder `out`. It appears only once it is complete. The joints of `rig` get its recorder's names."""
    if out.is_file() or any(out.glob("*")):
        raise DelaybenchError(f"{out} exists already. Give a new folder as --out.")
    if not len(demonstrations.lengths):
        raise DelaybenchError("There are no demonstrations to export.")
    out = out.resolve()
    scratch = out.with_name(f".{out.name}.{os.getpid()}.partial")
    try:
        _Export(demonstrations, scratch, rig).write()
        if out.is_dir():
            out.rmdir()
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class _Export:
    def __init__(self, data: Demonstrations, root: Path, rig: Embodiment) -> None:
        self._data, self._root, self._rig = data, root, rig
        fps = round(1 / data.dt_s, 6)
        self._fps = int(fps) if fps.is_integer() else fps
        self._starts = np.cumsum([0, *data.lengths])
        self._tasks = {prompt: index for index, prompt in enumerate(dict.fromkeys(data.prompts))}
        self._columns = self._tabulate()
        self._videos = {IMAGES + name: frames for name, frames in data.images.items()}
        self._histograms = {key: np.zeros((3, 256), np.int64) for key in self._videos}
        self._streams: dict[str, Any] = {}

    def write(self) -> None:
        data, listing = self._data, []
        progress = Progress("export", len(data.lengths), "episodes")
        for number, episodes in enumerate(self._files()):
            chunk, file = divmod(number, FILES_PER_CHUNK)
            place = {"chunk_index": chunk, "file_index": file}
            self._write_file(episodes, place)
            listing += [self._describe(episode, episodes.start, place) for episode in episodes]
            progress.update(episodes.stop)
        meta = self._root / "meta"
        _write_table(pa.Table.from_pylist(listing), meta / "episodes/chunk-000/file-000.parquet")
        tasks = pd.Index(list(self._tasks), name="task")
        pd.DataFrame({"task_index": range(len(tasks))}, index=tasks).to_parquet(meta / "tasks.parquet")
        files.write_json(meta / "stats.json", self._statistics(slice(0, self._starts[-1]), self._histograms))
        files.write_json(self._root / INFO, self._info())
        files.write_json(self._root / ORIGIN, {"version": 1, "task": data.task, "source": data.source})

    def _tabulate(self) -> dict[str, np.ndarray]:
        data = self._data
        episode = np.repeat(np.arange(len(data.lengths), dtype=np.int64), data.lengths)
        index = np.arange(len(episode), dtype=np.int64)
        frame = index - self._starts[episode]
        vectors = {"action": data.action, "observation.state": data.state}
        if data.obs == "state" and data.environment_state is not None:
            vectors[SCENE] = data.environment_state
        if data.cameras:
            vectors[CAPTURE] = data.capture_s
        return {key: values.astype(np.float32) for key, values in vectors.items()} | {
            "timestamp": (frame / self._fps).astype(np.float32),
            "frame_index": frame,
            "episode_index": episode,
            "index": index,
            "task_index": np.array([self._tasks[prompt] for prompt in data.prompts], np.int64)[episode],
        }

    def _files(self) -> Iterator[range]:
        """The episodes of each file."""
        first, count = 0, len(self._data.lengths)
        for episode in range(1, count):
            if self._starts[episode + 1] - self._starts[first] > MAX_FILE_S * self._fps:
                yield range(first, episode)
                first = episode
        yield range(first, count)

    def _write_file(self, episodes: range, place: dict[str, int]) -> None:
        rows = slice(self._starts[episodes.start], self._starts[episodes.stop])
        table = pa.table({key: _arrow(values[rows]) for key, values in self._columns.items()})
        _write_table(table, self._root / DATA_PATH.format(**place))
        for key, frames in self._videos.items():
            path = self._root / VIDEO_PATH.format(video_key=key, **place)
            self._streams[key] = video.write_frames(path, frames[rows], self._fps)

    def _describe(self, episode: int, first_in_file: int, place: dict[str, int]) -> dict[str, Any]:
        """The episode's row in meta/episodes. Also adds its images to the dataset's histograms."""
        start, stop, offset = (int(self._starts[i]) for i in (episode, episode + 1, first_in_file))
        row: dict[str, Any] = {
            "episode_index": episode,
            "tasks": [self._data.prompts[episode]],
            "length": stop - start,
            **{f"data/{name}": value for name, value in place.items()},
            "dataset_from_index": start,
            "dataset_to_index": stop,
        }
        span = {"from_timestamp": (start - offset) / self._fps, "to_timestamp": (stop - offset) / self._fps}
        histograms = {key: statistics.histogram(frames[start:stop]) for key, frames in self._videos.items()}
        for key, counts in histograms.items():
            row |= {f"videos/{key}/{name}": value for name, value in (place | span).items()}
            self._histograms[key] += counts
        for key, table in self._statistics(slice(start, stop), histograms).items():
            row |= {f"stats/{key}/{name}": value for name, value in table.items()}
        return row | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}

    def _statistics(self, rows: slice, histograms: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        count = int(rows.stop - rows.start)
        tables = {key: statistics.of_values(values[rows]) for key, values in self._columns.items()}
        return tables | {key: statistics.of_histogram(counts, count) for key, counts in histograms.items()}

    def _info(self) -> dict[str, Any]:
        data = self._data
        joints = plugin_names(data.joints) if data.joints == self._rig.joints else [f"{j}.pos" for j in data.joints]
        names = {"action": joints, "observation.state": joints, CAPTURE: list(data.cameras)}
        features = {
            key: {"dtype": values.dtype.name, "shape": list(values.shape[1:]) or [1], "names": names.get(key)}
            for key, values in self._columns.items()
        }
        for key, frames in self._videos.items():
            layout = {"shape": list(frames.shape[1:]), "names": ["height", "width", "channels"]}
            features[key] = {"dtype": "video", **layout, "info": self._streams[key]}
        return {
            "codebase_version": "v3.0",
            "robot_type": "delaybench_simulated_rig" if data.task else data.source.get("robot_type"),
            "fps": self._fps,
            "total_episodes": len(data.lengths),
            "total_frames": int(self._starts[-1]),
            "total_tasks": len(self._tasks),
            "splits": {"train": f"0:{len(data.lengths)}"},
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if self._videos else None,
            "features": features,
        }


def _arrow(values: np.ndarray) -> pa.Array:
    """LeRobot stores a vector as a list of fixed size, and one of length 1 as a plain number."""
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _write_table(table: pa.Table, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)
