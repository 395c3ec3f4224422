"""Draws training batches from demonstrations, with a method's delays and augmentations."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from delaybench.delays.profile import Profile, load_profile
from delaybench.delays.quantity import mean_ms
from delaybench.learning import augment
from delaybench.learning.archive import FEATURES
from delaybench.learning.coding import bag_of_words
from delaybench.learning.demonstrations import Demonstrations
from delaybench.learning.keypoints import KeptMaps, KeypointEncoders
from delaybench.learning.network import Network
from delaybench.learning.settings import Training

USUAL_OFFSET_TICKS = 8  # VLASH's own
# Simulated poses are exact, and a policy would learn to read its progress from a tilt of a thousandth of a degree.
POSE_NOISE = (0.002,) * 3 + (0.03,) * 4  # position in m, then quaternion
FEATURE_NOISE = 0.02  # the same for images, in standard deviations of each feature


@dataclass(frozen=True)
class Batch:
    rows: Tensor  # (batch,) where in the demonstrations each example is
    state: Tensor  # (batch, joints)
    scene: Tensor  # (batch, n) features of objects or images
    words: Tensor  # (batch, vocabulary)
    delays: augment.Delays
    state_lag_s: Tensor  # (batch,) how far `state` is behind the commands, as recorded and injected
    frame_age_s: Tensor  # (batch,) of the first camera's frame


class Examples:
    def __init__(self, demonstrations: Demonstrations, network: Network, training: Training, profile: Profile) -> None:
        self._network, self._training = network, training
        self._recorded_lag_s = mean_ms(profile.mechanical.lag_ms) / 1000
        self._profile = profile = load_profile(training.delays or profile)
        self.device = device = network.coder.mean.device
        self.dt_s, lengths = demonstrations.dt_s, demonstrations.lengths
        self.action = torch.tensor(demonstrations.action, device=device)
        self.state = torch.tensor(demonstrations.state, device=device)
        ends = np.cumsum(lengths)
        self._first = torch.tensor(np.repeat(ends - lengths, lengths), device=device)
        self._last = torch.tensor(np.repeat(ends - 1, lengths), device=device)
        self._episode = torch.tensor(np.repeat(np.arange(len(lengths)), lengths), device=device)
        self._words = bag_of_words(demonstrations.prompts, network.architecture.vocabulary).to(device)

        self._images = {name: torch.from_numpy(frames) for name, frames in demonstrations.images.items()}
        poses = demonstrations.environment_state if network.architecture.environment_size else None
        self._poses = self.state[:, :0] if poses is None else torch.tensor(poses, device=device)
        size = self._poses.shape[1]
        simulated = demonstrations.task is not None and size % 7 == 0
        self._pose_noise = self._poses.new_tensor(POSE_NOISE * (size // 7) if simulated else [0] * size)
        self._cameras = network.architecture.cameras or demonstrations.cameras[:1]
        columns = [demonstrations.cameras.index(name) for name in self._cameras]
        self._capture_s = torch.tensor(demonstrations.capture_s[:, columns], dtype=torch.float32, device=device)
        self._history = augment.history_ticks(profile, self.dt_s)
        self._frozen_features: Tensor | None = None
        self._kept: KeptMaps | None = None

    def fit_normalisers(self) -> None:
        """The same for every method, as no augmentation enters."""
        rows = torch.arange(0, len(self.state), max(len(self.state) // 10_000, 1), device=self.device)
        self._network.coder.fit_chunks(self.chunks(rows), self.state[rows])
        self._network.state_normaliser.fit(self.state, 0.01)
        if self._poses.shape[1]:
            self._network.scene_normaliser.fit(self._poses, 0.05)
        if self._network.architecture.cameras:
            frames = torch.linspace(0, len(self.state) - 1, 700, device=self.device).long()
            self._network.encoders.fit([self._frames(name, frames) for name in self._cameras])
            with torch.no_grad():
                self._network.scene_normaliser.fit(self._features_of(frames), 0.1)

    def keep_maps(self) -> None:
        """While encoders learn on a frozen ResNet, draw from a share of the frames, whose maps are computed once."""
        if isinstance(encoders := self._network.encoders, KeypointEncoders):
            self._kept = KeptMaps(encoders, [self._images[name] for name in self._cameras])

    def freeze_vision(self, cache: Path | None = None) -> None:
        """Stop the camera encoders' training, and compute every frame's features once.

        `cache` is a folder for these demonstrations alone. Encoders that agree on a sample share what it holds.
        """
        if self._frozen_features is not None or not self._network.architecture.cameras:
            return
        self._network.encoders.requires_grad_(False)
        self._kept = None
        if isinstance(self._network.encoders, KeypointEncoders):  # as stored, so that fine-tuning shares the cache
            for weights in self._network.encoders.parameters():
                weights.copy_(weights.half())
        rows = torch.arange(len(self.state), device=self.device)
        sample = self._features_of(rows[:: max(len(rows) // 64, 1)]).cpu().numpy()
        path = cache and cache / f"{hashlib.sha256(sample.data).hexdigest()[:16]}.safetensors"
        if path and path.exists():
            features = torch.from_numpy(FEATURES.read(path)[1]["features"]).to(self.device)
        else:
            features = self._features_of(rows)
            if path:
                FEATURES.write(path, {}, {"features": features.cpu().numpy()})
        self._frozen_features = features.view(len(rows), -1, self._network.encoders.features)

    def around(self, rows: Tensor, offsets: Tensor) -> Tensor:
        """`rows` + `offsets`, kept inside each row's episode; `rows` gains axes to match."""
        rows = rows.view(-1, *[1] * (offsets.dim() - 1))
        return (rows + offsets).clamp(self._first[rows], self._last[rows])

    def chunks(self, rows: Tensor) -> Tensor:
        """(batch, H, joints) commands from `rows` on. Past an episode's end the last is held."""
        entries = torch.arange(self._network.architecture.horizon, device=self.device)
        return torch.nn.functional.embedding(self.around(rows, entries[None]), self.action)

    def uniform_delays(self, size: int) -> Tensor:
        """(size,) ticks from 0 to the recipe's `max_delay_ticks`, if it has one."""
        return torch.randint((self._training.max_delay_ticks or USUAL_OFFSET_TICKS) + 1, (size,), device=self.device)

    def draw(self, size: int, rng: np.random.Generator) -> Batch:
        rows, stride = rng.integers(len(self.state), size=size), self._kept.stride if self._kept else 1
        return self.at(torch.tensor(rows - rows % stride, device=self.device), rng)

    def at(self, rows: Tensor, rng: np.random.Generator) -> Batch:
        training, delays = self._training, self._delays(len(rows), rng)
        history = self.around(rows, torch.arange(1 - self._history, 1, device=self.device)[None])
        state, frames = self.state[rows], rows[:, None].expand(-1, len(self._cameras))
        chosen = torch.tensor(rng.random(len(rows)) < training.augmented_share, device=self.device)
        lag_s, now_s = delays.lag_s * chosen * training.lag_injection, (rows - self._first[rows]) * self.dt_s
        if training.lag_injection:
            state = augment.lagged_state(self.state[history], lag_s, self.dt_s)
        if training.camera_perturbation and self._cameras:
            ages_s = now_s[:, None, None] - self._capture_s[history]
            frames = history.gather(1, augment.perturbed_frames(ages_s, delays.age_s * chosen[:, None]))
        age_s = now_s - self._capture_s[frames[:, 0], 0] if self._cameras else 0 * now_s
        words = self._words[self._episode[rows]]
        scene = self._scene(frames)
        if self._network.architecture.cameras:
            scene = scene + FEATURE_NOISE * torch.randn_like(scene)
        if isinstance(self._network.encoders, KeypointEncoders):
            scene = self._network.encoders.thinned(scene)
        return Batch(rows, state, scene, words, delays, self._recorded_lag_s + lag_s, age_s)

    def _features_of(self, rows: Tensor) -> Tensor:
        """Of those rows' own frames, a few at a time."""
        pieces = rows.split(8 if self.device.type == "cpu" else 512)
        return torch.cat([self._scene(some[:, None].expand(-1, len(self._cameras))) for some in pieces])

    def _frames(self, camera: str, rows: Tensor) -> Tensor:
        return self._images[camera][rows.cpu()].to(self.device)

    def _delays(self, size: int, rng: np.random.Generator) -> augment.Delays:
        training = self._training
        delays = augment.draw_delays(
            self._profile,
            size,
            rng,
            cameras=self._cameras or ("camera",),
            dt_s=self.dt_s,
            no_prefix_share=training.no_prefix_share if training.prefix else 1.0,
            composite=training.delay_ticks != "inference",
            device=self.device,
        )
        ticks = delays.ticks
        if isinstance(training.delay_ticks, int):
            ticks = training.delay_ticks * (ticks > 0)
        elif training.max_delay_ticks is not None:
            drawn = rng.integers(training.max_delay_ticks, size=size) + 1
            ticks = torch.tensor(drawn, device=self.device) * (ticks > 0)
        return replace(delays, ticks=ticks.clamp(max=self._network.architecture.horizon - 1))

    def _scene(self, frames: Tensor) -> Tensor:
        """Features of the (batch, cameras) rows whose frames are shown."""
        if self._frozen_features is not None:
            return self._frozen_features[frames, torch.arange(frames.shape[1], device=self.device)].flatten(1)
        if self._network.architecture.cameras:
            words = self._words[self._episode[frames[:, 0]]]
            if self._kept:
                return self._network.scene_normaliser(self._kept.features(frames, words))
            shown = zip(self._cameras, frames.T, strict=True)
            return self._network.see({name: self._frames(name, rows) for name, rows in shown}, words)
        if self._poses.shape[1]:
            poses = self._poses[frames[:, 0]]
            return self._network.see({"environment_state": poses + self._pose_noise * torch.randn_like(poses)})
        return self._poses[: len(frames)]
