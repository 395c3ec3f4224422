"""A connection to a policy server on which nothing waits for ever.

The protocol has no request ids. So a connection on which anything has gone wrong is dropped, and a late reply
can never pass for the next request's.
"""

import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State
from websockets.sync.client import connect

from delaybench.errors import DelaybenchError, printable
from delaybench.remote import api_key, codec
from delaybench.remote.options import API_KEY_VARIABLE, DEFAULT_PORT

CONNECT_TIMEOUT_S = 10.0
MAX_REPLY_BYTES = 2**27
MAX_QUOTE = 500  # characters of a server's error in a message

logger = logging.getLogger(__name__)


class RemoteError(DelaybenchError):
    """A policy server failed, or cannot be reached. The message may quote the server, so it is made safe to show."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(api_key.redact(message)))


class RemoteTimeout(RemoteError):
    pass


class Channel:
    """Open until its first fault. `metadata` is the server's first frame."""

    def __init__(self, address: str, timeout_s: float) -> None:
        self._address = address
        self._resources = ExitStack()
        authorization = api_key.authorization_for(address)
        parts = urlsplit(address)
        port = parts.port or (443 if parts.scheme == "wss" else DEFAULT_PORT)
        try:
            stream = socket.create_connection((parts.hostname, port), min(timeout_s, CONNECT_TIMEOUT_S))
        except (OSError, UnicodeError) as error:
            raise RemoteError(
                f"No policy server answers at {address} ({error}). Start it, or check the host and port."
            ) from None
        self._resources.enter_context(stream)
        stream.settimeout(None)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._handle = self._resources.enter_context(stream.dup())  # outlives the wrapping in TLS
        with self._guard(timeout_s, "sent no metadata", "--first-timeout"):
            opening = connect(
                address,
                sock=stream,  # also rules out proxies and redirects, which would take the key elsewhere
                compression=None,
                max_size=MAX_REPLY_BYTES,
                additional_headers={"Authorization": authorization} if authorization else None,
                open_timeout=None,
                ping_interval=None,  # a stock server answers no ping while it computes
                close_timeout=1,
                logger=api_key.SILENT_LOGGER,
            )
            self._connection = self._resources.enter_context(opening)
            self.metadata = _printable_values(self._receive())

    @property
    def is_open(self) -> bool:
        return self._connection.state is State.OPEN

    def exchange(self, message: dict[str, Any], timeout_s: float, flag: str) -> dict[str, Any]:
        """Send `message` and return the reply. `flag` is the option that sets `timeout_s`."""
        frame = codec.pack(message)
        with self._guard(timeout_s, "sent no reply", flag):
            with suppress(TimeoutError):
                self._receive(timeout_s=0)
                raise RemoteError(f"The server at {self._address} sent two replies to one request.")
            self._connection.send(frame)
            return self._receive()

    def close(self) -> None:
        self._resources.close()

    def _receive(self, timeout_s: float | None = None) -> dict[str, Any]:
        frame = self._connection.recv(timeout_s)
        if isinstance(frame, str):
            lines = api_key.redact(frame).strip().splitlines() or ["no reason given"]
            logger.debug("The server's traceback:\n%s", printable("\n".join(lines)))
            # A traceback's indented lines are its frames; the error follows the last of them.
            start = max((i + 1 for i, line in enumerate(lines[:-1]) if line.startswith("  ")), default=0)
            raise RemoteError(f"The server at {self._address} failed: {' '.join(lines[start:])[:MAX_QUOTE]}")
        message = codec.unpack(frame)
        if not isinstance(message, dict):
            raise ValueError(f"it sent a {type(message).__name__}, not a map")
        return message

    @contextmanager
    def _guard(self, timeout_s: float, silence: str, flag: str) -> Iterator[None]:
        """Cut the connection at the deadline, which also ends a send that a frozen server never takes."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._cut()

        timer = threading.Timer(timeout_s, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
            timer.cancel()
            timer.join()
            if expired.is_set():
                raise TimeoutError
        except BaseException as error:
            timer.cancel()
            self._cut()
            self.close()
            if not isinstance(error, OSError | EOFError | ValueError | WebSocketException):
                raise
            if expired.is_set():
                raise RemoteTimeout(
                    f"The server at {self._address} {silence} within {timeout_s:g} s. If it is only slow, raise {flag}."
                ) from None
            raise RemoteError(f"The server at {self._address} {_explain(error)}") from None

    def _cut(self) -> None:
        with suppress(OSError):
            self._handle.shutdown(socket.SHUT_RDWR)


def _printable_values(value: Any) -> Any:
    """Names in the metadata end up in messages, tables and results."""
    if isinstance(value, dict):
        return {key: _printable_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_printable_values(item) for item in value]
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return printable(value) if isinstance(value, str) else value


def _explain(error: BaseException) -> str:
    if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
        return f"refused access (HTTP {error.response.status_code}). Put its key in {API_KEY_VARIABLE}."
    if isinstance(error, ConnectionClosed):
        return f"closed the connection ({error}). See its log."
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"has a TLS certificate that is not trusted ({error.verify_message}). Use the host name that it was "
            "issued for; if it is self-signed or from your own authority, set SSL_CERT_FILE to that certificate's file."
        )
    if isinstance(error, OSError):
        return f"could not be talked to ({error}). Check that it runs, and whether it is ws:// or wss://."
    return f"does not speak openpi's protocol: {error}."
