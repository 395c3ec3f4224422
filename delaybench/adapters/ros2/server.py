"""A policy in an openpi server."""

from typing import Any

import numpy as np

from delaybench.adapters.ros2.settings import Settings
from delaybench.errors import DelaybenchError
from delaybench.remote.channel import Channel
from delaybench.remote.images import fit
from delaybench.remote.messages import EXTENSION
from delaybench.remote.options import RemoteOptions


def connect(settings: Settings) -> Any:
    """delaybench's own server announces what it needs, which its own client follows."""
    if settings.runtime.get("process"):
        raise DelaybenchError("A server is a process of its own already. Leave process out.")
    timeout_s = settings.runtime.get("timeout_s")
    options = RemoteOptions(reply_timeout_s=timeout_s, first_timeout_s=timeout_s) if timeout_s else RemoteOptions()
    channel = Channel(settings.policy, options.first_timeout_s)
    if EXTENSION in channel.metadata:
        channel.close()
        from delaybench.remote.client import RemotePolicy

        return RemotePolicy(settings.policy, options, tuple(settings.joints))
    if settings.runtime.get("history"):
        channel.close()
        raise DelaybenchError("An openpi server takes one observation at a time. Leave history out.")
    return StockPolicy(settings, channel, options)


class StockPolicy:
    """Sends the keys that one of openpi's configs reads. After a fault, it connects anew for the next request."""

    def __init__(self, settings: Settings, channel: Channel, options: RemoteOptions) -> None:
        self._settings, self._channel, self._options = settings, channel, options
        self._timeout_s = options.first_timeout_s

    def infer(self, observation: dict[str, Any]) -> dict[str, Any]:
        if not self._channel.is_open:
            self._channel.close()
            self._timeout_s = self._options.first_timeout_s
            self._channel = Channel(self._settings.policy, self._timeout_s)
        reply = self._channel.exchange(self._message(observation), self._timeout_s, "timeout_s")
        self._timeout_s = self._options.reply_timeout_s
        return reply

    def _message(self, observation: dict[str, Any]) -> dict[str, Any]:
        settings = self._settings
        state = observation[settings.state_key].astype(np.float32)
        images = {
            name: fit(image, settings.server_image_size, "pad") if image.ndim == 3 else image[..., None]
            for name, image in observation["images"].items()
        }
        if settings.server_layout == "aloha":
            message = {"state": state, "images": {name: image.transpose(2, 0, 1) for name, image in images.items()}}
        else:
            droid = {"joint_position": state[:-1], "gripper_position": state[-1:]}
            fields = (droid if settings.server_layout == "droid" else {"state": state}) | images
            message = {f"observation/{key}": value for key, value in fields.items()}
        return message | ({"prompt": settings.prompt} if settings.prompt else {})  # without one, openpi has its own
