"""Draws whole chunks from a LeRobot policy, for the bridge and the rollout plugin. It imports LeRobot on first use."""

import importlib.metadata
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from delaybench.errors import DelaybenchError

Frame = Mapping[str, np.ndarray]  # one observation under LeRobot's keys; images are (height, width, 3) uint8

# These read their last observations from queues, which only `select_action` fills.
_QUEUED = ("diffusion", "multi_task_dit", "vqbet")
_GLOBAL_GENERATOR = threading.Lock()


def require_fitting_lerobot() -> None:
    """What is used of LeRobot is not a promised interface, and has changed with each minor release."""
    try:
        found = importlib.metadata.version("lerobot")
    except importlib.metadata.PackageNotFoundError:
        found = "none"
    if not re.match(r"0\.7\.[1-9]", found):
        raise DelaybenchError(
            f"delaybench fits LeRobot 0.7.1 and later 0.7 releases, and this environment has {found}. "
            "Install it with: pip install 'lerobot>=0.7.1,<0.8'"
        )


class Chunks:
    """Preprocessor, `predict_action_chunk`, postprocessor. It changes a diffusion policy's config to get every row."""

    def __init__(self, policy: Any, preprocessor: Any, postprocessor: Any, robot_type: str = "") -> None:
        self._policy, self._pre, self._post, self._robot_type = policy, preprocessor, postprocessor, robot_type
        config = policy.config
        self.history: int = config.n_obs_steps - 1  # how many ticks before the present it looks at
        self._queued = config.type in _QUEUED
        # DDIM draws nothing but its first noise, which it can be given. Others draw from torch's global generator.
        self._takes_noise = config.type == "diffusion" and config.noise_scheduler_type == "DDIM"
        self.draws_batches: bool = self._takes_noise or config.type == "act"
        if config.type == "vqbet":
            self.horizon: int = config.action_chunk_size
        elif self._queued:
            self.horizon = config.n_action_steps = config.horizon - self.history
        else:
            if hasattr(config, "temporal_ensemble_coeff"):  # it belongs to `select_action`
                config.temporal_ensemble_coeff = None
            try:
                self.horizon = policy.chunk_inference_spec().prediction_steps
            except ValueError as error:
                raise DelaybenchError(f"A '{config.type}' policy cannot be asked for whole chunks: {error}") from None

    def reset(self) -> None:
        for stage in self._policy, self._pre, self._post:
            stage.reset()

    def predict(self, frames: Sequence[Frame], task: str) -> np.ndarray:
        """(horizon, joints) for the last of `frames`, which lie one tick apart. Too few repeat the first."""
        chunk: np.ndarray = self._predict([frames], [task])[0]
        return chunk

    def predict_seeded(self, rows: Sequence[Sequence[Frame]], tasks: list[str], seeds: list[int]) -> np.ndarray:
        """(rows, horizon, joints), each from its own seed alone. Give one row, unless it `draws_batches`."""
        import torch

        if self._takes_noise:
            shape = self._policy.config.horizon, self._policy.config.action_feature.shape[0]
            noise = [torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
            return self._predict(rows, tasks, noise=torch.stack(noise))
        if self.draws_batches:
            return self._predict(rows, tasks)
        with _GLOBAL_GENERATOR:
            torch.manual_seed(*seeds)
            return self._predict(rows, tasks)

    def _predict(self, rows: Sequence[Sequence[Frame]], tasks: list[str], **options: Any) -> np.ndarray:
        import torch

        config = self._policy.config
        mixed = torch.autocast("cuda", enabled=torch.device(config.device).type == "cuda" and config.use_amp)
        windows = [[*[frames[0]] * self.history, *frames][-1 - self.history :] for frames in rows]
        with torch.inference_mode(), mixed:
            for frames in zip(*windows, strict=True):
                batch = self._pre(self._prepared(frames, tasks))
                if self._queued:
                    batch = self._enqueued(batch)
            output = self._policy.predict_action_chunk(batch, **options)
            chunks: np.ndarray = (
                self._post(output["action"] if isinstance(output, Mapping) else output).cpu().double().numpy()
            )
        return chunks

    def _prepared(self, frames: Sequence[Frame], tasks: list[str]) -> dict[str, Any]:
        """One tick of each row, as a batch."""
        import torch
        from lerobot.policies.utils import prepare_observation_for_inference as prepare

        if len(frames) == 1:
            return dict(prepare(dict(frames[0]), torch.device(self._policy.config.device), tasks[0], self._robot_type))
        rows = [prepare(dict(frame), torch.device("cpu")) for frame in frames]  # the preprocessor moves the batch
        batch = {key: torch.cat([row[key] for row in rows]) for key in frames[0]}
        return batch | {"task": tasks, "robot_type": self._robot_type}

    def _enqueued(self, batch: dict[str, Any]) -> dict[str, Any]:
        import torch
        from lerobot.policies.utils import populate_queues

        batch = {key: value for key, value in batch.items() if key != "action"}
        if cameras := self._policy.config.image_features:
            batch["observation.images"] = torch.stack([batch[key] for key in cameras], dim=-4)
        populate_queues(self._policy._queues, batch)
        return batch
