"""The optional key. It lives in the environment alone, so that no manifest, log or shell history holds it."""

import logging
import os
from urllib.parse import urlsplit

from delaybench.errors import DelaybenchError
from delaybench.remote.options import API_KEY_VARIABLE, is_loopback

TRUSTED_HOSTS_VARIABLE = "DELAYBENCH_TRUSTED_HOSTS"
_THIS_MACHINE = ("0.0.0.0", "::")  # as `serve` prints them; a connection to them stays on loopback

# Given to `websockets`, whose debug log would print the headers.
SILENT_LOGGER = logging.Logger("silent", logging.CRITICAL + 1)


def _key() -> str:
    return os.environ.get(API_KEY_VARIABLE, "").strip()


def authorization() -> str | None:
    """The value of the `Authorization` header, if a key is set."""
    key = _key()
    if not (key.isascii() and key.isprintable()):
        raise DelaybenchError(f"{API_KEY_VARIABLE} may hold only printable ASCII characters.")
    return f"Api-Key {key}" if key else None


def authorization_for(address: str) -> str | None:
    """The header to send to `address`. Refuses to let a key cross a network unencrypted, unless the host is trusted."""
    header, parts = authorization(), urlsplit(address)
    host, trusted = parts.hostname or "", os.environ.get(TRUSTED_HOSTS_VARIABLE, "").lower().replace(",", " ").split()
    if header and parts.scheme != "wss" and not (is_loopback(host) or host in (*_THIS_MACHINE, *trusted)):
        raise DelaybenchError(
            f"{address} is not encrypted, so the key in {API_KEY_VARIABLE} would cross the network in the clear. "
            "Use wss:// or an SSH tunnel, or unset the key if this server needs none. "
            f"If you trust the network, set {TRUSTED_HOSTS_VARIABLE}={host}."
        )
    return header


def redact(text: str) -> str:
    """`text` without the key, which a server may have echoed."""
    return text.replace(_key(), "***") if _key() else text
