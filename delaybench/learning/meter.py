"""Counts what a sampler asks of the network, so that none costs more than it is charged."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from delaybench.errors import DelaybenchError
from delaybench.learning.flow import DENOISING_STEPS
from delaybench.learning.network import Network
from delaybench.learning.sampler import Sampler, network_time


@contextmanager
def metered(sampler: Sampler, network: Network, rows: int) -> Iterator[None]:
    """Refuse a `sampler` that, for `rows` requests, takes more of the network's time than its `cost()` says."""
    steps: list[tuple[float, bool]] = []  # each denoising step: its samples a request, and whether it has a gradient

    def count(layer: object, inputs: object, output: Tensor) -> None:
        steps.append((len(output) / rows, output.requires_grad))

    with network.denoiser.get_submodule("write").register_forward_hook(count):
        yield
    passes = len(steps) / DENOISING_STEPS
    used = network_time(
        passes=passes,
        backward_passes=sum(backward for _, backward in steps) / DENOISING_STEPS,
        batch=sum(samples for samples, _ in steps) / len(steps) if steps else 1,
    )
    if used > max(sampler.cost(), 1) + 0.01:
        raise DelaybenchError(
            f"{type(sampler).__name__} takes {used:.2f} times the network's time for a plain sample, but its cost() "
            f"is {sampler.cost():.2f}. Have cost() return network_time(...) for what it does."
        )
