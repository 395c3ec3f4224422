"""A policy that lives in a server: a stock openpi one, or one that announces the extension."""

import logging
import time
import weakref
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from delaybench import config
from delaybench.control.policy import PolicySpec, Request
from delaybench.errors import DelaybenchError
from delaybench.remote import messages
from delaybench.remote.channel import Channel, RemoteError, RemoteTimeout
from delaybench.remote.images import capture_size, fit
from delaybench.remote.options import MAX_HORIZON, MAX_IMAGE_SIDE, RemoteOptions, Resize

# openpi's ALOHA configs accept `cam_low`, but it never reaches the model.
STOCK = PolicySpec(
    obs="pixels",
    cameras=("cam_high", "cam_left_wrist", "cam_right_wrist"),
    image_size=(224, 224),
    takes_prefix=False,
)
_ALOHA_WIDTH = 14  # of the state in a first call, where neither the caller nor the server names the joints
MAX_BATCH_IMAGE_BYTES = 2**26
MAX_HISTORY = 100  # ticks

logger = logging.getLogger(__name__)


class _Announcement(BaseModel):
    """The extension's metadata. Keys that are not known here are ignored."""

    batches: bool = False
    spec: PolicySpec
    horizon: int | None = Field(default=None, ge=1, le=MAX_HORIZON)
    history: int = Field(default=0, ge=0, le=MAX_HISTORY)
    dt_s: float = Field(default=1, gt=0, allow_inf_nan=False)


class RemotePolicy:
    """Connects when made. After a fault it raises, and connects anew for the next request."""

    def __init__(self, address: str, options: RemoteOptions | None = None, joints: tuple[str, ...] = ()) -> None:
        """`joints` are the robot's, for a server that does not announce its own."""
        self._stock = replace(STOCK, joints=joints)
        self.address, self._options = address, options or RemoteOptions()
        self.first_call_ms: float | None = None  # the server's cold start, once a call has been made
        self._owned = ExitStack()
        weakref.finalize(self, self._owned.close)
        self._stuck = False
        self._channel = self._connect(self._options.first_timeout_s)
        self._announced = self._channel.metadata.get(messages.EXTENSION)
        try:
            self._negotiate()
        except BaseException:
            self.close()
            raise

    @property
    def identity(self) -> str:
        """What the server says that it serves, such as a checkpoint's digest; empty if it does not say."""
        return str((self._announced or {}).get("identity", ""))

    def predict(self, request: Request) -> np.ndarray:
        if request.prefix_length.any() and not self.spec.takes_prefix:
            raise DelaybenchError(f"The server at {self.address} takes no prefix.")
        horizon = request.prefix.shape[1]
        if self._is_horizon_fixed and horizon != self.spec.horizon:
            raise DelaybenchError(f"{self.address} has a horizon of {self.spec.horizon}. Leave out --horizon.")
        request = self._prepare(request)
        images = request.observation.get("pixels", {}).values()
        row_bytes = (1 + self.spec.history) * sum(batch[0].nbytes for batch in images)
        size = max(MAX_BATCH_IMAGE_BYTES // max(row_bytes, 1), 1) if self._batches else 1
        rows = range(len(request))
        parts = [self._ask(request, rows[start : start + size]) for start in rows[::size]]
        if (length := min(part.shape[1] for part in parts)) < horizon:
            raise RemoteError(f"The server at {self.address} sent {length} actions, not {horizon}.")
        return np.concatenate([part[:, :horizon] for part in parts])

    def close(self) -> None:
        self._owned.close()

    def _negotiate(self) -> None:
        """Settle `spec` from the options, the server's metadata and openpi's conventions, in that order."""
        options, announcement = self._options, self._read_announcement()
        spec, self._batches = announcement.spec, announcement.batches
        if options.cameras is not None and spec.obs != "state":
            spec = replace(spec, cameras=options.cameras, obs="pixels" if options.cameras else "joints")
        self._image_size = options.image_size or spec.image_size
        is_sized = "image_size" in (self._announced or {})
        self._resize: Resize = options.resize or ("stretch" if is_sized else "pad")
        if options.image_size or options.resize == "pad" or not is_sized:
            spec = replace(spec, image_size=capture_size(self._image_size, self._resize))
        self.spec, self._is_horizon_fixed = spec, announcement.horizon is not None
        if not self._is_horizon_fixed:
            self.spec = replace(spec, horizon=self._probe_horizon())

    def _read_announcement(self) -> _Announcement:
        announced, source = self._announced, f"The metadata of {self.address}"
        if announced is None:
            return _Announcement(spec=self._stock)
        if not isinstance(announced, dict) or announced.get("version") != messages.VERSION:
            raise RemoteError(
                f"{source} announces the extension, but not its version {messages.VERSION}. "
                "Use the same release of delaybench on both sides."
            )
        result = config.parse(_Announcement, {**announced, "spec": asdict(self._stock) | announced}, source)
        if announced.get(messages.ANY_CAMERAS):
            result.spec = replace(result.spec, cameras=None)
        spec = result.spec
        if spec.obs not in (None, "pixels", "state", "joints"):
            raise RemoteError(f"{source}: 'obs' must be 'pixels', 'state', 'joints' or nil.")
        if not all(1 <= side <= MAX_IMAGE_SIDE for side in spec.image_size):
            raise RemoteError(f"{source}: 'image_size' must be 1 to {MAX_IMAGE_SIDE} pixels a side.")
        if result.horizon is None and (spec.takes_prefix or spec.obs == "state"):
            raise RemoteError(f"{source}: a policy that takes a prefix or object poses must give its 'horizon'.")
        return result

    def _probe_horizon(self) -> int:
        """Ask once, about black images. This warms the server up, and finds faults before anything moves."""
        logger.info("Making a first call to %s, which may take a while.", self.address)
        request = messages.blank_request(self.spec, len(self.spec.joints) or _ALOHA_WIDTH, "hold still", {})
        length = self._ask(self._prepare(request), range(1)).shape[1]
        return min(length, MAX_HORIZON)

    def _prepare(self, request: Request) -> Request:
        """`request` with the images that the server is to get."""
        options, observation = self._options, dict(request.observation)
        pixels = observation.pop("pixels", {})
        declared = self.spec.cameras if self.spec.obs == "pixels" else None if self.spec.obs is None else ()
        names = pixels if declared is None else declared
        if missing := [name for name in names if name not in pixels]:
            raise DelaybenchError(f"The server at {self.address} needs images from {', '.join(missing)}.")
        channels = slice(None, None, -1 if options.channel_order == "bgr" else 1)

        def fitted(images: np.ndarray) -> np.ndarray:
            """(..., height, width, 3)."""
            if images.ndim > 3:
                return np.stack([fitted(each) for each in images])
            return fit(images, self._image_size, self._resize)[..., channels]

        observation["pixels"], hints = {name: fitted(pixels[name]) for name in names}, dict(request.hints)
        if history := hints.get("history"):
            hints["history"] = history | {"pixels": {name: fitted(history["pixels"][name]) for name in names}}
        return replace(request, observation=observation, hints=hints)

    def _ask(self, request: Request, rows: range) -> np.ndarray:
        """(rows, any horizon, joints)."""
        extended = self._announced is not None
        batch = [messages.to_observation(request, row, extended=extended) for row in rows]
        try:
            reply = self._exchange(batch[0] if len(rows) == 1 else {messages.BATCH: batch})
        except RemoteTimeout:
            self._batches &= len(rows) == 1  # a timeout is meant for one request
            raise
        if "actions" not in reply:
            raise RemoteError(f"The reply from {self.address} has no 'actions'.")
        try:
            actions = np.array(reply["actions"], float)
        except (TypeError, ValueError):
            raise RemoteError(f"The 'actions' from {self.address} are not an array of numbers.") from None
        chunks, joints = actions[None] if len(rows) == 1 else actions, request.prefix.shape[2]
        if chunks.ndim != 3 or chunks.shape[::2] != (len(rows), joints) or not chunks.size:
            raise RemoteError(
                f"The server at {self.address} sent actions of shape {actions.shape}, where a request "
                f"needs (horizon, {joints}). Serve a policy that was trained for this robot."
            )
        return chunks

    def _exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        if not self._channel.is_open:
            self._reconnect()
        if self.first_call_ms is not None:
            return self._channel.exchange(message, self._options.reply_timeout_s, "--reply-timeout")
        start_s = time.perf_counter()
        try:
            return self._channel.exchange(message, self._options.first_timeout_s, "--first-timeout")
        finally:
            self.first_call_ms = 1000 * (time.perf_counter() - start_s)

    def _connect(self, timeout_s: float) -> Channel:
        self._owned.close()
        channel = Channel(self.address, timeout_s)
        self._owned.callback(channel.close)
        return channel

    def _reconnect(self) -> None:
        """A server greets nobody while it works on an abandoned request. Wait for it, but once in vain."""
        timeout_s = self._options.reply_timeout_s if self._stuck else self._options.first_timeout_s
        logger.info("Connecting to %s again, for up to %g s.", self.address, timeout_s)
        self._stuck = True
        channel = self._connect(timeout_s)
        self._stuck = False
        if repr(channel.metadata.get(messages.EXTENSION)) != repr(self._announced):
            self.close()
            raise RemoteError(f"The server at {self.address} now serves another policy than at the start.")
        self._channel = channel
