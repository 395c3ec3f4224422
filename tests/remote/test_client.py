import asyncio
import logging
import socket
import threading
import time
from dataclasses import asdict

import numpy as np
import pytest
from remote.fakes import StockServer, hold, make_request
from support import each_chunk

from delaybench.bench.policies import checkpoint_path, load_policy
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.methods.fitting import fit
from delaybench.methods.loading import load_method
from delaybench.remote.options import RemoteOptions

KEY = "s3cret-key-0042"


def is_row(observation, row):
    return observation["prompt"].endswith(f"№ {row}")


def assert_held(chunk, request, row):
    np.testing.assert_allclose(chunk, np.tile(request.observation["agent_pos"][row], (50, 1)), atol=1e-6)


def test_a_stock_server_gets_only_what_its_aloha_config_accepts():
    server, request = StockServer(metadata={"reset_pose": np.zeros(6)}), make_request(2)
    with server.running() as address:
        chunks = load_policy(address).predict(request)
    assert len(server.seen) == 3  # the warm-up, then a message for each row
    sent = server.seen[-1]
    assert set(sent) == {"state", "images", "prompt"}
    assert (sent["state"].dtype, sent["prompt"]) == (np.float32, "pass cube № 1")
    assert set(sent["images"]) == {"cam_high", "cam_left_wrist", "cam_right_wrist"}
    image = sent["images"]["cam_high"]
    assert (image.shape, image.dtype) == ((3, 224, 224), np.uint8)
    assert (image[:, 28:196].transpose(1, 2, 0) == request.observation["pixels"]["cam_high"][1]).all()
    assert not image[:, :28].any()
    assert not image[:, 196:].any()
    assert_held(chunks[1], request, 1)


def test_image_options():
    options = RemoteOptions(image_size=(60, 60), resize="stretch", channel_order="bgr", cameras=("cam_low",))
    server, request = StockServer(), make_request(size=(60, 80))
    request.observation["pixels"]["cam_low"][:] = (255, 128, 0)
    with server.running() as address:
        policy = load_policy(address, options)
        policy.predict(request)
    assert (policy.spec.cameras, policy.spec.image_size) == (("cam_low",), (60, 80))
    (image,) = server.seen[-1]["images"].values()
    assert image.shape == (3, 60, 60)
    assert (image.transpose(1, 2, 0) == (0, 128, 255)).all()


def test_the_horizon_is_learnt_and_can_be_cut():
    with StockServer(lambda seen: hold(seen, 16)).running() as address:
        policy = load_policy(address)
        assert policy.spec.horizon == 16
        assert policy.predict(make_request(horizon=10)).shape == (1, 10, 14)
        with pytest.raises(DelaybenchError, match="16 actions, not 20"):
            policy.predict(make_request(horizon=20))


def test_a_method_that_needs_a_prefix_is_refused_by_name():
    with StockServer().running() as address:
        policy = load_policy(address)
    profile = load_profile("trossen")
    assert fit(load_method("naive"), profile, policy.spec, 1 / 30).horizon == 50
    with pytest.raises(DelaybenchError, match="'shifted' sends a prefix"):
        fit(load_method("shifted"), profile, policy.spec, 1 / 30)
    with pytest.raises(DelaybenchError, match="takes no prefix"):
        policy.predict(make_request(prefix=True))


def test_the_smallest_announcement_brings_the_prefix():
    server = StockServer(metadata={"delaybench": {"version": 1, "horizon": 50, "takes_prefix": True, "new": 1}})
    request = make_request(2, prefix=True)
    with server.running() as address:
        load_policy(address).predict(request)
    extra = server.seen[1]["delaybench"]
    assert (extra["prefix"] == request.prefix[1]).all()
    for name in "prefix_length", "step", "seed":
        assert extra[name] == getattr(request, name)[1]


@pytest.mark.parametrize(
    ("announced", "message"),
    [
        ({"version": 2}, "version 1"),
        (True, "version 1"),
        ({"version": 1, "horizon": 0}, "horizon"),
        ({"version": 1, "obs": "depth"}, "'obs'"),
        ({"version": 1, "image_size": [0, 5]}, "image_size"),
        ({"version": 1, "takes_prefix": True}, "'horizon'"),
    ],
)
def test_bad_metadata_is_refused(announced, message):
    server = StockServer(metadata={"delaybench": announced})
    with server.running() as address, pytest.raises(DelaybenchError, match=message):
        load_policy(address)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"actions": np.zeros((50, 7))}, r"shape \(50, 7\)"),
        ({"actions": np.zeros(14)}, r"shape \(14,\)"),
        ({"actions": "left"}, "not an array"),
        ({"action": np.zeros((50, 14))}, "no 'actions'"),
        (b"\xc1", "does not speak"),
        ([1, 2], "not a map"),
    ],
)
def test_a_wrong_reply_is_found_when_loading(reply, message):
    with StockServer(lambda _: reply).running() as address, pytest.raises(DelaybenchError, match=message):
        load_policy(address)


def test_the_first_call_may_be_slow():
    def infer(seen):
        time.sleep(1.0 if len(server.seen) == 1 else 0)
        return hold(seen)

    server = StockServer(infer)
    with server.running() as address:
        assert load_policy(address, RemoteOptions(reply_timeout_s=0.2)).first_call_ms >= 1000
        server.seen.clear()
        with pytest.raises(DelaybenchError, match="--first-timeout"):
            load_policy(address, RemoteOptions(first_timeout_s=0.5))


def test_a_late_reply_costs_one_row_and_is_never_taken_for_the_next():
    def infer(seen):
        time.sleep(1.2 if is_row(seen, 1) else 0)
        return hold(seen)

    request = make_request(3)
    with StockServer(infer).running() as address:
        chunks = each_chunk(load_policy(address, RemoteOptions(reply_timeout_s=0.7)), request)
    assert "no reply within 0.7 s" in chunks[1]
    assert_held(chunks[0], request, 0)
    assert_held(chunks[2], request, 2)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda seen: 1 / 0, "failed: ZeroDivisionError"),
        (lambda seen: None, "closed the connection"),
        (lambda seen: hold(seen, 49), "49 actions, not 50"),
        (lambda seen: {"actions": np.full((50, 14), np.nan)}, "NaN"),
    ],
)
def test_a_fault_costs_one_row(fault, message):
    request = make_request(3)
    with StockServer(lambda seen: (fault if is_row(seen, 1) else hold)(seen)).running() as address:
        chunks = each_chunk(load_policy(address), request)
    assert message in chunks[1]
    assert_held(chunks[0], request, 0)
    assert_held(chunks[2], request, 2)


def test_a_surplus_reply_is_not_taken_for_the_next():
    server = StockServer(lambda seen: (hold(seen), hold(seen)))
    with server.running() as address:
        policy = load_policy(address)
        time.sleep(0.5)
        with pytest.raises(DelaybenchError, match="two replies"):
            policy.predict(make_request())


def test_a_frozen_server_blocks_no_send_and_is_waited_for_only_once():
    server, thaw = StockServer(), threading.Event()
    options = RemoteOptions(reply_timeout_s=0.2, first_timeout_s=2, image_size=(1500, 2000))
    with server.running() as address:
        policy = load_policy(address, options)  # 27 MB a request: more than the sockets can hold
        server.loop.call_soon_threadsafe(thaw.wait)
        try:
            for silence in "no reply within 0.2", "no metadata within 2", "no metadata within 0.2":
                with pytest.raises(DelaybenchError, match=silence):
                    policy.predict(make_request())
        finally:
            thaw.set()


def test_a_connection_closed_between_requests_costs_nothing_unless_the_policy_changed():
    server, request = StockServer(), make_request()

    async def hang_up():
        await server.connections[-1].close()
        await asyncio.sleep(0.1)

    with server.running() as address:
        policy = load_policy(address)
        server.call(hang_up())
        assert_held(policy.predict(request)[0], request, 0)
        server.metadata = {"delaybench": {"version": 1, "identity": "another"}}
        server.call(hang_up())
        with pytest.raises(DelaybenchError, match="another policy"):
            policy.predict(request)


def test_no_server():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(DelaybenchError, match="No policy server answers"):
            load_policy(f"ws://127.0.0.1:{unused.getsockname()[1]}")


def test_the_key_reaches_the_server_and_nothing_else(monkeypatch, caplog):
    def infer(seen):
        if is_row(seen, 0):
            raise PermissionError(server.headers[-1]["Authorization"])
        return hold(seen)

    monkeypatch.setenv("DELAYBENCH_API_KEY", KEY + "\n")
    caplog.set_level(logging.DEBUG)
    server, options = StockServer(infer), RemoteOptions()
    with server.running() as address:
        policy = load_policy(address, options)
        (fault,) = each_chunk(policy, make_request())
    assert server.headers[0]["Authorization"] == f"Api-Key {KEY}"
    assert "Api-Key ***" in fault
    ours = [record.getMessage() for record in caplog.records if record.name != "websockets.server"]
    assert KEY not in repr((ours, vars(policy), asdict(options)))


@pytest.mark.parametrize("address", [f"ws://me:{KEY}@127.0.0.1:1", f"wss://127.0.0.1:1/?token={KEY}"])
def test_an_address_with_a_secret_is_refused_without_repeating_it(address):
    with pytest.raises(DelaybenchError, match="DELAYBENCH_API_KEY") as caught:
        checkpoint_path(address)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("address", ["ws://", "ws://127.0.0.1:port", "ws://127.0.0.1:99999", "ws://[::1"])
def test_a_malformed_address(address):
    with pytest.raises(DelaybenchError, match="ws://HOST:PORT"):
        load_policy(address)
