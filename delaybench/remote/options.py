"""What a user can say about a policy server. It holds no secret, so it may go into a manifest."""

import ipaddress
import math
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from delaybench.errors import DelaybenchError

API_KEY_VARIABLE = "DELAYBENCH_API_KEY"
LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8000
MAX_IMAGE_SIDE = 4096
MAX_HORIZON = 1000
MAX_TIMEOUT_S = 86_400

Resize = Literal["pad", "stretch"]
ChannelOrder = Literal["rgb", "bgr"]


@dataclass(frozen=True, kw_only=True)
class RemoteOptions:
    """None leaves a choice to the server's metadata, or else to the conventions of openpi's ALOHA configs."""

    reply_timeout_s: float = 10.0
    first_timeout_s: float = 300.0  # a server's first call may compile its model
    image_size: tuple[int, int] | None = None  # height, width
    resize: Resize | None = None  # stretch to a size that the server announces, as a local run does; else pad
    channel_order: ChannelOrder = "rgb"
    cameras: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for flag, value in (
            ("--reply-timeout", self.reply_timeout_s),
            ("--first-timeout", self.first_timeout_s),
        ):
            if not (math.isfinite(value) and 0 < value <= MAX_TIMEOUT_S):
                raise DelaybenchError(f"{flag} is {value}; give seconds, above 0 and up to {MAX_TIMEOUT_S}.")
        if self.image_size and not all(1 <= side <= MAX_IMAGE_SIDE for side in self.image_size):
            raise DelaybenchError(f"--image-size is {self.image_size}; give 1 to {MAX_IMAGE_SIDE} pixels a side.")
        if self.resize not in (None, "pad", "stretch"):
            raise DelaybenchError(f"--resize is '{self.resize}'; give 'pad' or 'stretch'.")
        if self.channel_order not in ("rgb", "bgr"):
            raise DelaybenchError(f"--channel-order is '{self.channel_order}'; give 'rgb' or 'bgr'.")


def is_loopback(host: str) -> bool:
    """Judged by its spelling alone, as what another name resolves to may change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_server(source: str) -> bool:
    """Whether `--policy` names a server. Addresses are logged and stored, so one with a secret is refused."""
    if not source.lower().startswith(("ws://", "wss://")):
        return False
    if any(mark in source for mark in "@?#"):
        raise DelaybenchError(
            "A server's address is stored with the results, so it may hold no password or query. "
            f"Give ws://HOST:PORT, and put the key in the environment variable {API_KEY_VARIABLE}."
        )
    try:
        parts = urlsplit(source)
        valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise DelaybenchError(f"'{source}' is no server's address. Give ws://HOST:PORT or wss://HOST:PORT.")
    return True
