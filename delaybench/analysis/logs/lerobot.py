"""A LeRobot dataset (v2.x or v3.0), read without LeRobot: its metadata, joint names and rows."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from delaybench import config
from delaybench.analysis.logs import parquet
from delaybench.errors import DelaybenchError

INFO = Path("meta/info.json")
ACTION_KEYS = ("action", "actions")
STATE_KEYS = ("observation.state", "state")

_NOT_POSITION = re.compile(r"\.(vel|velocity|eff|ext_eff|effort|torque|current)$", re.IGNORECASE)


class Feature(BaseModel):
    dtype: str = ""
    shape: list[int] = Field(default_factory=list)
    names: Any = None  # a list, a list in a list, or {"motors": list}


class Info(BaseModel):
    """The keys of `meta/info.json` that are used here."""

    codebase_version: str = ""
    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, Feature] = Field(default_factory=dict)
    robot_type: str | None = None
    trossen_subversion: str | None = None
    total_episodes: int | None = None
    chunks_size: int = Field(default=1000, gt=0)
    data_path: str | None = None
    video_path: str | None = None


def joint_name(name: str) -> str:
    """A channel's name without LeRobot's `.pos`."""
    return re.sub(r"\.(pos|position)$", "", name.strip(), flags=re.IGNORECASE)


def is_position(name: str) -> bool:
    """False for the velocities and efforts that some robots record among their positions."""
    return not _NOT_POSITION.search(name)


def rig_joint(name: str) -> str:
    """The rig's name for a joint as any of Trossen's recorders names it; other names are left alone."""
    return re.sub(r"^(left|right)_(left_carriage_joint|joint_6)$", r"\1_gripper", joint_name(name))


@dataclass(frozen=True)
class Dataset:
    root: Path
    info: Info
    files: list[Path]  # the parquet files that exist, whatever the metadata lists

    @property
    def cameras(self) -> list[str]:
        """The keys of the image and video features."""
        return [key for key, feature in self.info.features.items() if feature.dtype in ("image", "video")]

    def key(self, candidates: Sequence[str]) -> str:
        """The first of ACTION_KEYS or STATE_KEYS that the dataset has."""
        for key in candidates:
            if key in self.info.features:
                return key
        raise DelaybenchError(
            f"{self.root / INFO}: has no feature '{candidates[0]}', only {', '.join(self.info.features)}."
        )

    def joints(self, key: str) -> list[str] | None:
        """The name of each entry of a vector feature, or None where the metadata gives none."""
        feature = self.info.features.get(key, Feature())
        names = [joint_name(name) for name in _flatten(feature.names)]
        if not names or [len(names)] != feature.shape:
            return None
        # Only in Trossen's own recordings is joint 6 known to be a gripper.
        is_trossen = (self.info.robot_type or "").startswith("trossen_ai")
        return [re.sub(r"joint_6$", "gripper", name) for name in names] if is_trossen else names

    def rows(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        """Those columns of every frame, in file order: (frames,), or (frames, n) for vectors."""
        parts = [parquet.read_columns(path, keys) for path in self.files]
        for path, part in zip(self.files, parts, strict=True):
            if odd := [key for key in keys if part[key].shape[1:] != parts[0][key].shape[1:]]:
                raise DelaybenchError(
                    f"{path}: '{odd[0]}' has another length than in {self.files[0].name}. Remove one of them."
                )
        return {key: np.concatenate([part[key] for part in parts]) for key in keys}


def find_root(path: Path) -> Path | None:
    """The dataset that `path` is, or whose `data` folder it lies in."""
    if (path / INFO).is_file():
        return path
    for folder in (path.absolute(), *path.absolute().parents[:2]):
        if folder.name == "data" and (folder.parent / INFO).is_file():
            return folder.parent
    return None


def open_dataset(root: Path) -> Dataset:
    path = root / INFO
    if not path.is_file():
        raise DelaybenchError(f"{root}: not a LeRobot dataset (no {INFO}). Give the folder that holds meta/.")
    try:
        info = config.parse(Info, json.loads(path.read_bytes()), path)
    except ValueError as error:
        raise DelaybenchError(f"{path}: not valid JSON ({error}). Copy or download it again.") from None
    if not re.match(r"v?[23]\b|$", info.codebase_version):
        raise DelaybenchError(
            f"{path}: codebase_version is {info.codebase_version}; convert the dataset to v2.x or v3.0."
        )
    files = sorted((root / "data").rglob("[!.]*.parquet"))
    if not files:
        raise DelaybenchError(f"{root / 'data'}: holds no parquet files. Download the dataset's data folder.")
    return Dataset(root, info, files)


def _flatten(names: Any) -> list[str]:
    if isinstance(names, dict):
        if all(isinstance(index, int) for index in names.values()):
            return sorted(names, key=names.__getitem__)
        names = list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _flatten(part)]
    return [] if names is None else [str(names)]
