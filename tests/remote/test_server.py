import http.client
import subprocess
import sys
import time
from dataclasses import fields
from urllib.parse import urlsplit

import numpy as np
import pytest
from remote.fakes import Sensitive, make_request
from support import each_chunk
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from delaybench.bench.policies import load_policy
from delaybench.control.policy import Request, map_arrays
from delaybench.errors import DelaybenchError
from delaybench.experiment.requests import take
from delaybench.real.inference import resized
from delaybench.remote import client, codec
from delaybench.remote.lerobot_policy import match_cameras
from delaybench.remote.options import RemoteOptions
from delaybench.remote.server import serving


def assert_same(sent, received):
    assert sent.dtype == received.dtype
    np.testing.assert_array_equal(sent, received)


@pytest.mark.parametrize("rows", [1, 5])
def test_the_spec_and_every_field_of_a_request_arrive_unchanged(rows):
    local = Sensitive(horizon=20, image_size=(12, 16), task="Handover", dt_s=0.02)
    request = make_request(rows, size=(12, 16), horizon=20, prefix=True)
    with serving(local, identity="abc") as address:
        remote = load_policy(address)
        chunks = remote.predict(request)
    assert address.startswith("ws://127.0.0.1:")
    assert (remote.spec, remote.identity) == (local.spec, "abc")
    (received,) = local.requests
    for field in fields(Request):
        if (value := getattr(request, field.name)) is not None:
            map_arrays(assert_same, value, getattr(received, field.name))
    assert_same(chunks, local.predict(request))


def test_whole_frames_from_real_cameras_shrink_as_in_a_local_run():
    local, request = Sensitive(obs="pixels", image_size=(16, 16)), make_request(size=(48, 64))
    with serving(local) as address:
        load_policy(address).predict(request)
    expected = resized(request.observation, (16, 16))["pixels"]
    map_arrays(assert_same, expected, local.requests[0].observation["pixels"])


def test_a_large_batch_travels_in_parts(monkeypatch):
    monkeypatch.setattr(client, "MAX_BATCH_IMAGE_BYTES", 2 * 4 * 8 * 8 * 3)
    local, request = Sensitive(obs="pixels", image_size=(8, 8)), make_request(5, size=(8, 8))
    with serving(local) as address:
        chunks = load_policy(address).predict(request)
    assert [len(part) for part in local.requests] == [2, 2, 1]
    assert_same(chunks, local.predict(request))


@pytest.mark.parametrize(("fault", "message"), [(lambda: 1 / 0, "ZeroDivision"), (lambda: time.sleep(1.2), "no reply")])
def test_a_fault_in_a_batch_costs_one_row(fault, message):
    class Faulty(Sensitive):
        def predict(self, request):
            if "pass cube № 1" in request.prompt:
                fault()
            return super().predict(request)

    request = make_request(3, size=(96, 96))
    with serving(Faulty()) as address:
        remote = load_policy(address, RemoteOptions(reply_timeout_s=0.7))
        remote.predict(take(request, [0]))
        chunks = each_chunk(remote, request)
    assert message in chunks[1]
    assert_same(np.stack(chunks[::2]), Sensitive().predict(request)[::2])


IMAGES = {"cam_high": np.zeros((3, 4, 4), np.uint8)}


@pytest.mark.parametrize(
    ("message", "report"),
    [
        (b"\xc1", "not openpi's"),
        ({}, "'state'"),
        ({"state": np.zeros(7)}, r"shape (7,)"),
        ({"state": np.full(14, np.nan)}, "finite"),
        ({"state": np.zeros(14)}, "lacks cam_high"),
        (
            {"state": np.zeros(14), "images": {"cam_high": np.zeros((4, 4, 3), np.uint8)}},
            "(3, height, width)",
        ),
        ({"state": np.zeros(14), "images": IMAGES, "delaybench": {"prefix_length": 3}}, "needs a 'prefix'"),
        (
            {"state": {b"__ndarray__": True, b"data": bytes(8), b"dtype": "|O", b"shape": [1]}},
            "cannot travel",
        ),
    ],
)
def test_a_bad_request_is_answered_as_openpi_does(message, report):
    with (
        serving(Sensitive(obs="pixels", cameras=("cam_high",), joints=tuple("abcdefghijklmn"))) as address,
        connect(address, proxy=None) as ws,
    ):
        ws.recv(10)
        ws.send(message if isinstance(message, bytes) else codec.pack(message))
        assert report in ws.recv(10)
        with pytest.raises(ConnectionClosedError, match="1011"):
            ws.recv(10)


def test_a_key_is_required_once_set_and_web_pages_are_kept_out(monkeypatch):
    monkeypatch.setenv("DELAYBENCH_API_KEY", "right")
    with serving(Sensitive()) as address:
        assert load_policy(address).spec.takes_prefix
        headers = {"Authorization": "Api-Key right"}
        with pytest.raises(InvalidStatus, match="403"):
            connect(address, origin="http://localhost", additional_headers=headers, proxy=None).__enter__()
        for key in "wrong", "":
            monkeypatch.setenv("DELAYBENCH_API_KEY", key)
            with pytest.raises(DelaybenchError, match=r"HTTP 401.*DELAYBENCH_API_KEY"):
                load_policy(address)
        health = http.client.HTTPConnection(urlsplit(address).netloc, timeout=10)
        health.request("GET", "/healthz")
        assert health.getresponse().status == 200


def test_a_port_in_use_and_the_wrong_scheme():
    with serving(Sensitive()) as address:
        second = serving(Sensitive(), port=urlsplit(address).port)
        with pytest.raises(DelaybenchError, match="another --host or --port"), second:
            pass
        with pytest.raises(DelaybenchError, match=r"ws:// or wss://|no metadata"):
            load_policy(address.replace("ws", "wss"), RemoteOptions(first_timeout_s=1))


def test_the_bridge_imports_nothing_that_lerobot_lacks():
    code = "import sys, delaybench.remote.lerobot_bridge; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"mujoco", "pydantic", "typer", "rich", "scipy", "pandas", "torch"} & set(loaded.split())


def test_the_bridge_matches_cameras_by_name():
    keys = [f"observation.images.{name}" for name in ("top", "cam_low", "spare")]
    assert match_cameras(keys, {"top": "cam_high", "spare": "none"}) == {
        keys[0]: "cam_high",
        keys[1]: "cam_low",
    }
    assert list(match_cameras(keys, {}).values()) == ["top", "cam_low", "spare"]  # the robot may be any
    with pytest.raises(DelaybenchError, match="Did you mean 'top'"):
        match_cameras(keys, {"tpo": "cam_high"})
