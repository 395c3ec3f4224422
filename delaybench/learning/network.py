"""The shared backbone: predicts the clean chunk from a noisy one, with one flow time per action.

The flow's velocity is (prediction − x) / (1 − τ). A network this small that predicted the velocity itself
would have to carry the noise through every layer, and would leave enough of it to bury the seams.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from delaybench.learning.architecture import Architecture
from delaybench.learning.coding import ChunkCoder, Normaliser
from delaybench.learning.denoiser import INPUT_LIMIT, Denoiser
from delaybench.learning.expert import Expert
from delaybench.learning.keypoints import KeypointEncoders
from delaybench.learning.transformer import Transformer
from delaybench.learning.vision import CameraEncoder, ColourEncoders, Naming

_BACKBONES: dict[str, type[Denoiser | Transformer | Expert]] = {
    "mlp": Denoiser,
    "transformer": Transformer,
    "expert": Expert,
}


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = a = architecture
        joints = len(a.joints)
        self.coder = ChunkCoder(a.horizon, joints, a.representation)
        self.encoders = (
            KeypointEncoders(len(a.cameras), len(a.vocabulary))
            if a.pretrained_vision
            else ColourEncoders(CameraEncoder(a.vision_channels) for _ in a.cameras)
        )
        scene_size = a.environment_size + len(a.cameras) * self.encoders.features
        self.state_normaliser, self.scene_normaliser = Normaliser(joints), Normaliser(scene_size)
        self.observed_size = observed = joints + scene_size + len(a.vocabulary)
        self.naming = Naming(len(a.vocabulary), len(a.cameras)) if a.names_colours else None
        observed += self.naming.features if self.naming else 0
        self.observe = nn.Sequential(nn.Linear(observed, a.width), nn.SiLU(), nn.Linear(a.width, a.width))
        self.denoiser = _BACKBONES[a.backbone](a)

    def see(self, observation: Mapping[str, Tensor], words: Tensor | None = None) -> Tensor:
        """(batch, n) features of the scene, from `environment_state`, or from an image for each camera name."""
        a = self.architecture
        if a.cameras:
            return self.scene_normaliser(self.encoders([observation[name] for name in a.cameras], words))
        if a.environment_size:
            return self.scene_normaliser(observation["environment_state"])
        return observation["agent_pos"][:, :0]

    def observed(self, state: Tensor, scene: Tensor, words: Tensor) -> Tensor:
        """(batch, observed_size), normalised."""
        return torch.cat([self.state_normaliser(state), scene, 2 * words], dim=1).clamp(-INPUT_LIMIT, INPUT_LIMIT)

    def context(self, state: Tensor, scene: Tensor, words: Tensor) -> Tensor:
        """(batch, width), computed once for all denoising steps."""
        return self.observe(self.observed(state, self.naming(scene, words) if self.naming else scene, words))

    def forward(self, x: Tensor, times: Tensor, context: Tensor) -> Tensor:
        """(batch, H, joints) x at (batch, H) flow times → the clean chunk."""
        return self.denoiser(x, times, context)
