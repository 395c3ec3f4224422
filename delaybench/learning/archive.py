"""Arrays with a versioned JSON header in one safetensors file: the form of demonstrations and checkpoints."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from delaybench.errors import DelaybenchError
from delaybench.files import atomic


@dataclass(frozen=True)
class Archive:
    kind: str
    version: int
    made_by: str  # the command that writes such files

    def write(self, path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        text = json.dumps({"kind": self.kind, "version": self.version, **header}, sort_keys=True)
        with atomic(path) as scratch:
            try:
                save_file({k: np.asarray(v, order="C") for k, v in arrays.items()}, scratch, {"delaybench": text})
            except SafetensorError as error:
                raise DelaybenchError(
                    f"{path} could not be written: {error}. If the disk is full, free some space and run again."
                ) from None

    def read_header(self, path: Path) -> dict[str, Any]:
        if not path.is_file():
            raise DelaybenchError(f"There is no file {path}. Give one from `{self.made_by}`.")
        try:
            with safe_open(path, "numpy") as file:
                header: dict[str, Any] = json.loads((file.metadata() or {}).get("delaybench", "{}"))
        except (SafetensorError, OSError, ValueError) as error:
            raise DelaybenchError(f"{path} is unreadable ({error}). Give a file from `{self.made_by}`.") from None
        if header.pop("kind", None) != self.kind:
            raise DelaybenchError(f"{path} is not a delaybench {self.kind} file. Give one from `{self.made_by}`.")
        if (version := header.pop("version")) > self.version:
            raise DelaybenchError(f"{path} has {self.kind} format {version}, newer than this delaybench; upgrade.")
        return header

    def read(self, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self.read_header(path), load_file(path)


DEMONSTRATIONS = Archive("demonstrations", 1, "delaybench collect")
CHECKPOINT = Archive("checkpoint", 1, "delaybench train")
TRAINING_STATE = Archive("training state", 1, "delaybench train")
FEATURES = Archive("image features", 1, "delaybench run")
