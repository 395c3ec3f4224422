"""Serves any policy to delaybench and to stock openpi clients. Runs without MuJoCo, torch and pydantic."""

import asyncio
import hmac
import itertools
import logging
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from http import HTTPStatus

from websockets import http11
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from delaybench.control.policy import Policy, PolicySpec, as_chunks, spec_of
from delaybench.errors import DelaybenchError, printable
from delaybench.remote import api_key, codec, messages
from delaybench.remote.options import API_KEY_VARIABLE, LOOPBACK, is_loopback

MAX_REQUEST_BYTES = 2**28

logger = logging.getLogger(__name__)


class _Service:
    """Runs the policy in one thread, a call at a time, while the event loop keeps answering pings."""

    def __init__(self, policy: Policy, spec: PolicySpec, batches: bool, identity: str) -> None:
        self._policy, self._spec = policy, spec
        self._metadata = messages.announce(self._spec, batches=batches, identity=identity)
        self._authorization = api_key.authorization()
        self._worker = ThreadPoolExecutor(1, "policy")

    async def run(self, listener: socket.socket, stop: threading.Event) -> None:
        try:
            async with serve(
                self._converse,
                sock=listener,
                compression=None,
                max_size=MAX_REQUEST_BYTES,
                max_queue=1,
                origins=[None],  # web pages can reach loopback too
                process_request=self._screen,
                close_timeout=1,
                logger=api_key.SILENT_LOGGER,
            ):
                await asyncio.to_thread(stop.wait)
        finally:
            self._worker.shutdown(wait=False, cancel_futures=True)

    def _screen(self, connection: ServerConnection, request: http11.Request) -> http11.Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        given = ",".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if self._authorization and not hmac.compare_digest(given, self._authorization.encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "A valid API key is needed.\n")
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        loop = asyncio.get_running_loop()
        with suppress(ConnectionClosed):
            # Greeting through the worker makes a client that has timed out wait until the policy is free.
            await connection.send(await loop.run_in_executor(self._worker, codec.pack, self._metadata))
            for count in itertools.count():
                frame = await connection.recv(decode=False)
                try:
                    reply = await loop.run_in_executor(self._worker, self._answer, frame, count)
                except (Exception, SystemExit) as error:
                    # Another error's text and traceback may show paths, code and secrets, so they stay here.
                    is_ours = isinstance(error, DelaybenchError)
                    logger.warning("A request failed: %s", printable(str(error) if is_ours else traceback.format_exc()))
                    report = str(error) if is_ours else f"{type(error).__name__}. The server's log has the details."
                    await connection.send(printable(report))
                    await connection.close(CloseCode.INTERNAL_ERROR, "The request failed.")
                    return
                await connection.send(reply)

    def _answer(self, frame: bytes, count: int) -> bytes:
        start_s = time.perf_counter()
        try:
            message = codec.unpack(frame)
        except ValueError as error:
            raise DelaybenchError(f"The request is {error}.") from None
        batched = isinstance(message, dict) and messages.BATCH in message
        request = messages.to_request(message[messages.BATCH] if batched else [message], self._spec, count)
        shape, call_s = request.prefix.shape, time.perf_counter()
        chunks = as_chunks(self._policy.predict(request))
        end_s = time.perf_counter()
        if chunks.shape != shape:
            raise DelaybenchError(f"The policy returned shape {chunks.shape}, not (batch, horizon, joints) = {shape}.")
        return codec.pack(
            {
                "actions": chunks if batched else chunks[0],
                "policy_timing": {"infer_ms": 1000 * (end_s - call_s)},
                "server_timing": {"infer_ms": 1000 * (end_s - start_s)},
            }
        )


@contextmanager
def serving(
    policy: Policy,
    host: str = LOOPBACK,
    port: int = 0,
    *,
    spec: PolicySpec | None = None,
    batches: bool = True,
    identity: str = "",
    allow_anyone: bool = False,
) -> Iterator[str]:
    """Serve `policy` in the background, and yield its address. Port 0 takes any free one.

    `spec` replaces its own. `batches` invites several requests in one message. `identity` lets
    clients notice a change of policy. `allow_anyone` permits a `host` beyond loopback with no key.
    """
    check_host(host, allow_anyone)
    service, stop = _Service(policy, spec or spec_of(policy), batches, identity), threading.Event()
    with _listen(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        thread = threading.Thread(target=lambda: asyncio.run(service.run(listener, stop)), daemon=True)
        thread.start()
        try:
            yield f"ws://[{bound}]:{port}" if ":" in bound else f"ws://{bound}:{port}"
        finally:
            stop.set()
            thread.join()


def serve_until_interrupted(server: AbstractContextManager[str]) -> None:
    """Start what `serving` returned, print its address on standard output, and serve until Ctrl-C."""
    with suppress(KeyboardInterrupt), server as address:
        print(address, flush=True)
        logger.info("Serving. Use it with --policy %s; stop it with Ctrl-C.", address)
        while True:
            time.sleep(3600)


def check_host(host: str, allow_anyone: bool) -> None:
    """Refuse to let other machines in without a key. Commands call it before they load a model."""
    if not host.strip():  # an empty host would mean every interface
        raise DelaybenchError(f"--host is empty. Give {LOOPBACK}, or 0.0.0.0 to let other machines in.")
    if not (is_loopback(host) or api_key.authorization() or allow_anyone):
        raise DelaybenchError(
            f"On {host}, anyone who can reach this machine could use the policy. Put a key in {API_KEY_VARIABLE}, "
            f"or stay on {LOOPBACK} and use an SSH tunnel. If you trust the network, give --allow-anyone."
        )


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise DelaybenchError(
            f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port."
        ) from None
