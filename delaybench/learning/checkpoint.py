"""A trained policy with the record of how it was trained. Weights are stored at half precision."""

from pathlib import Path
from typing import Any

import torch

from delaybench import config
from delaybench.errors import DelaybenchError
from delaybench.learning import catalogue
from delaybench.learning.architecture import Architecture
from delaybench.learning.archive import CHECKPOINT
from delaybench.learning.flow import Flow
from delaybench.learning.network import Network


def build_flow(network: Network, objective: str, options: dict[str, Any]) -> Flow:
    """`network` under the named objective; with no name, under the plain one."""
    kind: type[Flow] = catalogue.find("objective", objective or catalogue.PLAIN)
    if kind.needs_attention and network.architecture.backbone == "mlp":
        raise DelaybenchError(f"'{objective}' works on attention. Train with the backbone expert or transformer.")
    return kind(network, config.parse(kind.Options, options, f"the options of '{objective}'"))


def save_checkpoint(path: Path, flow: Flow, record: dict[str, Any]) -> None:
    tensors = dict(flow.named_buffers()) | {name: p.detach().half() for name, p in flow.named_parameters()}
    header = {"architecture": flow.network.architecture.as_table(), "record": record}
    CHECKPOINT.write(path, header, {name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def load_checkpoint(path: Path) -> tuple[Flow, dict[str, Any]]:
    header, arrays = CHECKPOINT.read(path)
    network, training = Network(config.parse(Architecture, header["architecture"], path)), header["record"]["training"]
    options = dict(training["options"])
    if training["flow"] == "adaptive":  # 0.2.0 stored the sampler's setting here
        options.pop("temperature", None)
    try:
        flow = build_flow(network, training["flow"], options)
        flow.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except DelaybenchError as error:
        raise DelaybenchError(f"{path}: {error}") from None
    except RuntimeError:
        raise DelaybenchError(f"{path}: its weights do not fit its own header. Train it again.") from None
    return flow, header["record"]
