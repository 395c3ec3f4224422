"""Where torch computes."""

import torch

from delaybench.errors import DelaybenchError


def find_device(name: str | None) -> torch.device:
    """With no name, a GPU if there is one."""
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):
        raise DelaybenchError(f"Torch has no device '{name}' here. Leave --device out, or give cpu.") from None
