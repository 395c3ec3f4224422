"""What must not cross the network or reach a terminal. No socket beyond loopback is ever opened here."""

import shutil
import socket
import ssl
import subprocess
import sys
import threading

import pytest
from remote.fakes import Sensitive, StockServer, hold, make_request
from websockets.sync.server import serve

from delaybench.bench.policies import load_policy
from delaybench.errors import DelaybenchError
from delaybench.remote import codec, lerobot_bridge
from delaybench.remote.server import serving

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m"


class Opened(Exception):
    """Raised in place of opening a socket."""


@pytest.fixture
def no_sockets(monkeypatch):
    def refuse(*_, **__):
        raise Opened

    for name in "create_connection", "create_server", "getaddrinfo":
        monkeypatch.setattr(socket, name, refuse)


@pytest.mark.parametrize(
    ("address", "key", "trusted", "allowed"),
    [
        ("ws://gpu.invalid:8000", "secret", "", False),
        ("WS://192.0.2.1", "secret", "gpu.invalid", False),
        ("ws://[2001:db8::1]:8000", "secret", "", False),
        ("ws://localhost.invalid", "secret", "", False),
        ("ws://127.0.0.1.invalid", "secret", "", False),
        ("ws://GPU.invalid:8000", "secret", "other.invalid, gpu.invalid", True),
        ("ws://gpu.invalid:8000", "", "", True),
        ("wss://gpu.invalid", "secret", "", True),
        ("ws://localhost:8000", "secret", "", True),
        ("ws://[::1]:8000", "secret", "", True),
    ],
)
def test_a_key_stays_off_unencrypted_networks(no_sockets, monkeypatch, address, key, trusted, allowed):
    monkeypatch.setenv("DELAYBENCH_API_KEY", key)
    monkeypatch.setenv("DELAYBENCH_TRUSTED_HOSTS", trusted)
    with pytest.raises(Opened) if allowed else pytest.raises(DelaybenchError, match="in the clear") as caught:
        load_policy(address)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1", "gpu.invalid"])
def test_listening_beyond_loopback_takes_a_key_or_the_users_word(no_sockets, monkeypatch, host):
    with pytest.raises(DelaybenchError, match="--allow-anyone"), serving(Sensitive(), host):
        pass
    with pytest.raises(Opened), serving(Sensitive(), host, allow_anyone=True):
        pass
    monkeypatch.setenv("DELAYBENCH_API_KEY", "secret")
    with pytest.raises(Opened), serving(Sensitive(), host):
        pass


def test_both_commands_refuse_before_they_load_a_model(no_sockets, command, monkeypatch, capfd):
    status, _, messages = command("serve", "absent:factory", "--host", "0.0.0.0")
    assert (status, "--allow-anyone" in messages) == (2, True)
    assert "Opened" in command("serve", "remote.fakes:Sensitive", "--host", "0.0.0.0", "--allow-anyone")[2]
    monkeypatch.setattr(sys, "argv", ["bridge", "absent", "--host", "0.0.0.0"])
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    with pytest.raises(SystemExit, match="2"):
        lerobot_bridge.main()
    assert "--allow-anyone" in capfd.readouterr().err


def test_a_policys_traceback_stays_in_the_servers_log(caplog):
    class Faulty(Sensitive):
        def predict(self, request):
            raise OSError(f"/private/weights {ESCAPES}")

    with serving(Faulty()) as address:
        caplog.set_level("DEBUG", "delaybench")  # the client then logs all that it was sent
        with pytest.raises(DelaybenchError, match="OSError"):
            load_policy(address).predict(make_request())
    server, client = (
        "".join(r.getMessage() for r in caplog.records if part in r.name) for part in ("server", "channel")
    )
    assert ("/private/weights" in server, __file__ in server, "\x1b" in server) == (True, True, False)
    assert ("OSError" in client, "/private" in client, __file__ in client) == (True, False, False)


def test_a_server_cannot_drive_the_terminal():
    class Noisy(Exception):
        def __repr__(self):
            return f"broken {ESCAPES}"

    def infer(seen):
        if seen["prompt"].startswith("pass"):
            raise Noisy
        return hold(seen)

    metadata = {"delaybench": {"version": 1, "identity": ESCAPES, "task": ESCAPES, "words": [ESCAPES.encode()]}}
    with StockServer(infer, metadata).running() as address:
        policy = load_policy(address)
        with pytest.raises(DelaybenchError, match="broken") as caught:
            policy.predict(make_request())
    assert all(
        text.isprintable() for text in (str(caught.value), policy.identity, policy.spec.task, *policy.spec.words)
    )


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_untrusted_certificate_is_named_and_the_advice_works(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def greet(connection):
        connection.send(codec.pack({"delaybench": {"version": 1, "horizon": 7}}))
        list(connection)

    with serve(greet, "127.0.0.1", 0, ssl=context) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"wss://127.0.0.1:{server.socket.getsockname()[1]}"
        with pytest.raises(DelaybenchError, match=r"certificate that is not trusted.*SSL_CERT_FILE"):
            load_policy(address)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        policy = load_policy(address)
        assert policy.spec.horizon == 7
        policy.close()
