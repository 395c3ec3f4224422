"""Where torch computes."""

import torch
from torch import Tensor

from delaybench.errors import DelaybenchError

_CPU_HAS_BFLOAT16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def find_device(name: str | None) -> torch.device:
    """With no name, a GPU if there is one."""
    try:
        return torch.zeros(1, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError):
        raise DelaybenchError(f"Torch has no device '{name}' here. Leave --device out, or give cpu.") from None


def bfloat16_where_fast(tensor: Tensor, wanted: bool = True) -> torch.autocast:
    """Products in this block run in bfloat16, if the tensor's device has instructions for it."""
    return torch.autocast(tensor.device.type, torch.bfloat16, enabled=wanted and (tensor.is_cuda or _CPU_HAS_BFLOAT16))
