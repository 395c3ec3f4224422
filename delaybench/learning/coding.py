"""Between physical units and what the network sees: normalisation, the flow's variable, and prompts."""

import re
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MAX_VOCABULARY = 512
LEAST_STEP = 1e-3  # the least scale of a command, in rad or m, so that an idle joint's dither is not magnified


class Normaliser(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def fit(self, values: Tensor, least_std: float) -> None:
        self.mean[:], self.std[:] = values.mean(dim=0), values.std(dim=0, correction=0).clamp(min=least_std)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


class ChunkCoder(Normaliser):
    """Absolute commands (batch, H, joints) ↔ the flow's variable.

    As "increments", entry 0 is the first command less the joint state, and entry i is command i less command
    i − 1. As "positions", each entry is its command.
    """

    def __init__(self, horizon: int, joints: int, representation: str) -> None:
        super().__init__(horizon, joints)
        self._increments = representation == "increments"

    def fit_chunks(self, commands: Tensor, state: Tensor) -> None:
        raw = self._raw(commands, state)
        self.fit((raw[:, 1:] if self._increments else raw).flatten(0, 1), LEAST_STEP)
        if self._increments:  # entry 0 spans the follower's lag, so it has a scale of its own
            self.mean[0] = raw[:, 0].mean(dim=0)
            self.std[0] = raw[:, 0].std(dim=0, correction=0).clamp(min=LEAST_STEP)

    def encode(self, commands: Tensor, state: Tensor) -> Tensor:
        return self(self._raw(commands, state))

    def decode(self, variable: Tensor, state: Tensor) -> Tensor:
        raw = variable * self.std + self.mean
        return state[:, None] + raw.cumsum(dim=1) if self._increments else raw

    def _raw(self, commands: Tensor, state: Tensor) -> Tensor:
        return commands.diff(dim=1, prepend=state[:, None]) if self._increments else commands


def _words(prompt: str) -> set[str]:
    return set(re.findall(r"\w+", prompt.lower()))


def vocabulary_of(prompts: Sequence[str]) -> tuple[str, ...]:
    """The commonest words that some prompts have and others lack."""
    counts = Counter(word for prompt in prompts for word in sorted(_words(prompt)))
    return tuple(sorted([word for word, count in counts.most_common() if count < len(prompts)][:MAX_VOCABULARY]))


def bag_of_words(prompts: Sequence[str], vocabulary: Sequence[str]) -> Tensor:
    """(prompts, vocabulary): 1 where a prompt has the word."""
    return torch.tensor([[word in words for word in vocabulary] for words in map(_words, prompts)]).float()
