"""Against the real `openpi-client` package: pip install --no-deps openpi-client==0.1.2 typing_extensions."""

from types import SimpleNamespace

import numpy as np
import pytest
from remote.fakes import Sensitive, StockServer, make_request

from delaybench.bench.policies import load_policy
from delaybench.remote import codec
from delaybench.remote.images import fit
from delaybench.remote.server import serving

theirs = pytest.importorskip("openpi_client.msgpack_numpy")
image_tools = pytest.importorskip("openpi_client.image_tools")
Client = pytest.importorskip("openpi_client.websocket_client_policy").WebsocketClientPolicy

pytestmark = pytest.mark.filterwarnings("ignore:connect.. must be used:DeprecationWarning")


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2", "u1", "<i8", "<u8", "?", "<U3"])
def test_both_encode_to_the_same_bytes(dtype):
    rng = np.random.default_rng(0)
    for shape in (), (0,), (14,), (3, 5, 4):
        array = np.asarray(rng.integers(0, 100, shape)).astype(dtype).T
        message = {"array": array, "nested": {"scalar": np.ones(1, dtype)[0], "text": "é", "none": None}}
        frame = theirs.packb(message)
        assert codec.pack(message) == frame
        np.testing.assert_equal(codec.unpack(frame), theirs.unpackb(frame))


def test_padding_is_the_same_to_the_pixel():
    rng = np.random.default_rng(1)
    for source, target in [((480, 640), (224, 224)), *rng.integers(30, 200, (20, 2, 2)).tolist()]:
        image = rng.integers(0, 256, (*source, 3), np.uint8)
        assert (fit(image, tuple(target), "pad") == image_tools.resize_with_pad(image, *target)).all()


def test_their_client_uses_our_server(monkeypatch):
    monkeypatch.setenv("DELAYBENCH_API_KEY", "key")
    policy = Sensitive(obs="pixels", cameras=("cam_high",))
    red = np.zeros((3, 224, 224), np.uint8)
    red[0] = 255
    observation = {"state": np.arange(14.0), "images": {"cam_high": red}, "prompt": "pass the cube"}
    with serving(policy) as address:
        client = Client(address, api_key="key")
        assert client.get_server_metadata()["delaybench"]["takes_prefix"] is True
        reply = client.infer(observation)
        np.testing.assert_allclose(reply["actions"], np.tile(np.arange(14), (50, 1)), atol=1.1e-3)
        assert reply["server_timing"]["infer_ms"] >= reply["policy_timing"]["infer_ms"] > 0
        assert (policy.requests[0].observation["pixels"]["cam_high"] == np.tile([255, 0, 0], (1, 96, 96, 1))).all()

        prefix = np.linspace(0, 1, 700).reshape(50, 14)
        reply = client.infer({**observation, "delaybench": {"prefix": prefix, "prefix_length": 4}})
        np.testing.assert_allclose(reply["actions"], prefix, atol=1.1e-3)
        assert policy.requests[1].prefix_length.tolist() == [4]

        with pytest.raises(RuntimeError, match="lacks cam_high"):
            client.infer({"state": np.zeros(14)})


def test_our_client_uses_a_server_that_speaks_through_their_codec():
    request = make_request()
    with StockServer(wire=SimpleNamespace(pack=theirs.packb, unpack=theirs.unpackb)).running() as address:
        chunks = load_policy(address).predict(request)
    np.testing.assert_allclose(chunks[0, -1], request.observation["agent_pos"][0], atol=1e-6)
