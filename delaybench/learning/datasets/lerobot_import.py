"""A LeRobot dataset, v2.x or v3.0, as demonstrations to train on."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from delaybench import config
from delaybench.analysis.logs.lerobot import ACTION_KEYS, INFO, STATE_KEYS, Dataset, open_dataset
from delaybench.errors import DelaybenchError
from delaybench.experiment.embodiment import Embodiment
from delaybench.learning.datasets.episodes import Episode, find_episodes, read_prompts
from delaybench.learning.datasets.frames import choose_cameras, read_images
from delaybench.learning.datasets.joints import find_joints, unit_factors
from delaybench.learning.datasets.layout import CAPTURE, IMAGES, ORIGIN, SCENE
from delaybench.learning.demonstrations import Demonstrations

MIN_FPS = 1

logger = logging.getLogger(__name__)


class _Origin(BaseModel):
    version: Literal[1] = 1
    task: str | None = None


def import_lerobot(
    root: Path, rig: Embodiment, *, image_size: tuple[int, int], cameras: Sequence[str] | None = None
) -> Demonstrations:
    """Recordings of the rig come in its joint order, units and rate; other robots' stay as they are.

    `cameras` holds the dataset's names, or NAME=RIG_NAME. None takes all; an empty list, or "none", no images.
    """
    dataset = open_dataset(root)
    info, origin = dataset.info, _read_origin(root)
    if info.fps < MIN_FPS:
        raise DelaybenchError(f"{root / INFO}: fps is {info.fps:g}; it must be at least {MIN_FPS}.")
    action_key, state_key = dataset.key(ACTION_KEYS), dataset.key(STATE_KEYS)
    joints = find_joints(dataset, action_key, state_key, rig)
    for_rig = joints.names == rig.joints
    chosen = choose_cameras(dataset, cameras, rig if for_rig else None)
    # Object poses mean something only in the task that they come from.
    poses = [SCENE] if origin.task and not chosen else []
    optional = [key for key in ("task_index", CAPTURE, *poses) if key in info.features]
    table = dataset.rows([action_key, state_key, "episode_index", "frame_index", "timestamp", *optional])

    series = {
        "action": _vectors(dataset, table, action_key)[:, joints.action],
        "state": _vectors(dataset, table, state_key)[:, joints.state],
        **({"environment_state": _vectors(dataset, table, SCENE)} if SCENE in table else {}),
    }
    episodes = find_episodes(dataset, table, np.isfinite(np.hstack(list(series.values()))).all(axis=1))
    if for_rig:
        kept = np.concatenate([episode.rows for episode in episodes])
        factors = unit_factors(dataset, series["action"][kept], series["state"][kept], rig)
        series |= {name: series[name] * factors for name in ("action", "state")}

    rate_hz = round(1 / rig.dt_s, 6) if for_rig else info.fps
    if rate_hz != info.fps:
        logger.warning("%s is at %g Hz; resampling it to the rig's %g Hz.", root, info.fps, rate_hz)
    step = info.fps / rate_hz
    # Each tick's place among its episode's frames, and the newest frame by then.
    places = [step * np.arange(math.floor((len(episode.rows) - 1) / step + 1e-6) + 1) for episode in episodes]
    frames = [(place + 1e-6).astype(int) for place in places]
    names, capture_s = _capture_times(dataset, table, chosen, episodes, frames, rig)
    prompts, tasks = read_prompts(root), table.get("task_index", np.full(len(table["timestamp"]), -1)).ravel()
    resampled = {name: _resample(values, episodes, places) for name, values in series.items()}
    return Demonstrations(
        action=resampled["action"],
        state=resampled["state"],
        environment_state=resampled.get("environment_state"),
        lengths=np.array([len(place) for place in places]),
        prompts=tuple(prompts.get(tasks[episode.rows[0]], "") for episode in episodes),
        cameras=names,
        capture_s=capture_s,
        images=read_images(dataset, chosen, episodes, frames, image_size),
        joints=joints.names,
        dt_s=1 / rate_hz,
        task=origin.task,
        source={"lerobot": info.codebase_version, "robot_type": info.robot_type, "fps": info.fps},
    )


def _read_origin(root: Path) -> _Origin:
    path = root / ORIGIN
    try:
        return config.parse(_Origin, json.loads(path.read_bytes()) if path.is_file() else {}, path)
    except ValueError as error:
        raise DelaybenchError(f"{path}: not valid JSON ({error}). Restore it, or delete it.") from None


def _vectors(dataset: Dataset, table: dict[str, np.ndarray], key: str) -> np.ndarray:
    """(frames, n), checked against the metadata, on which the names rest."""
    values, shape = table[key], dataset.info.features[key].shape
    values = values[:, None] if values.ndim == 1 else values
    if len(values) and ([values.shape[1]] != shape or values.dtype.kind not in "iuf"):
        raise DelaybenchError(
            f"{dataset.root / INFO}: gives '{key}' the shape {shape}, but data/ holds {values.shape[1]} "
            f"{values.dtype} values a row. Fix the shape and the names."
        )
    return values.reshape(len(values), *shape).astype(float)


def _resample(values: np.ndarray, episodes: Sequence[Episode], places: Sequence[np.ndarray]) -> np.ndarray:
    parts = [
        np.column_stack([np.interp(place, np.arange(len(column)), column) for column in values[episode.rows].T])
        for episode, place in zip(episodes, places, strict=True)
    ]
    return np.concatenate(parts).astype(np.float32)


def _capture_times(
    dataset: Dataset,
    table: dict[str, np.ndarray],
    chosen: dict[str, str],
    episodes: Sequence[Episode],
    frames: Sequence[np.ndarray],
    rig: Embodiment,
) -> tuple[tuple[str, ...], np.ndarray]:
    """Camera names and (ticks, cameras) times. Only our own exports record any; else a frame has its row's."""
    recorded = (dataset.joints(CAPTURE) or []) if CAPTURE in table else []
    own_names = {name: key.removeprefix(IMAGES) for name, key in chosen.items()}
    if SCENE in table:  # poses are as old as the first camera's frame
        own_names = {name: name for name in recorded or rig.cameras[:1]}
    rows = np.concatenate([episode.rows[numbers] for episode, numbers in zip(episodes, frames, strict=True)])
    capture_s = np.tile(np.concatenate(frames)[:, None] / dataset.info.fps, (1, len(own_names)))
    for column, name in enumerate(own_names.values()):
        if name in recorded:
            known_s = _vectors(dataset, table, CAPTURE)[rows, recorded.index(name)]
            capture_s[:, column] = np.where(np.isfinite(known_s), known_s, capture_s[:, column])
    return tuple(own_names), capture_s.astype(np.float32)
