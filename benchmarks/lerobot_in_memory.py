"""`lerobot-train`, with a dataset that has no images held in the device's memory. It takes the same flags.

    python -m benchmarks.lerobot_in_memory --dataset.root=DATASET --policy.type=act ...

LeRobot's loader converts each row of each chunk on its own, which takes longer than the training of a small policy
does on a GPU. This one gathers the same samples by indexing. The model, the optimiser and the loop are LeRobot's.
"""

import numpy as np
import torch
from lerobot.scripts import lerobot_train

_lerobot_loaders = lerobot_train.make_dataloaders


class Batches:
    """Shuffled whole batches of the frames that `sampler` draws from."""

    def __init__(self, dataset, sampler, batch_size, device):
        self.sampler, self._batch_size, self._epoch = sampler, batch_size, 0
        self._frames = torch.tensor(sampler.indices, device=device)
        table, episodes = dataset.hf_dataset.data, dataset.meta.episodes
        episode = torch.tensor(table.column("episode_index").to_numpy(), device=device)
        self._first = torch.tensor(list(episodes["dataset_from_index"]), device=device)[episode]
        self._last = torch.tensor(list(episodes["dataset_to_index"]), device=device)[episode] - 1
        self._values = {
            key: torch.tensor(np.stack(table.column(key).to_numpy()), device=device)
            for key in dataset.features
            if key.startswith(("action", "observation."))
        }
        self._windows = {key: torch.tensor(ticks, device=device) for key, ticks in dataset.reader.delta_indices.items()}

    def set_epoch(self, epoch):
        self._epoch = epoch

    def __iter__(self):
        generator = torch.Generator().manual_seed(self.sampler.seed + self._epoch)
        self._epoch += 1
        order = self._frames[torch.randperm(len(self._frames), generator=generator).to(self._frames.device)]
        return map(self.gather, order[len(order) % self._batch_size :].split(self._batch_size))

    def gather(self, frames):
        """A window that reaches past an end of its episode repeats that end, and is marked as padded there."""
        batch = {key: values[frames] for key, values in self._values.items() if key not in self._windows}
        for key, window in self._windows.items():
            wanted = frames[:, None] + window
            held = wanted.clamp(self._first[frames, None], self._last[frames, None])
            batch[key], batch[f"{key}_is_pad"] = self._values[key][held], held != wanted
        return batch


def make_dataloaders(config, dataset, *others):
    loader, held_out = _lerobot_loaders(config, dataset, *others)
    return Batches(dataset, loader.sampler, config.batch_size, config.policy.device), held_out


def main():
    torch.set_flush_denormal(True)  # they slow a CPU down
    lerobot_train.make_dataloaders = make_dataloaders
    lerobot_train.main()


if __name__ == "__main__":
    main()
