import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from identification.recordings import recording
from typer.testing import CliRunner
from websockets.sync.server import serve

from delaybench.cli.app import app
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.remote import codec
from delaybench.remote.server import serving


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording(0.094, joints=["pan $x^$"]).assign(**{"action.idle": 1, "state.idle": 1}).to_csv("log.csv", index=False)


def identify(*arguments):
    return CliRunner().invoke(app, ["identify", *map(str, arguments)], catch_exceptions=False).stdout


def test_writes_a_marked_profile_and_a_figure_with_neither_mujoco_nor_torch():
    before = Path("log.csv").read_bytes()
    code = (
        "import atexit, sys; from delaybench.cli.main import main;"
        "atexit.register(lambda: print(sorted({'mujoco', 'torch'} & set(sys.modules)), file=sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "identify", "log.csv", "--json"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "[]")
    result = json.loads(done.stdout)
    assert result["lag_ms"] == result["joints"]["pan $x^$"]["lag_ms"] == pytest.approx(94, abs=1)
    assert result["joints"]["idle"]["lag_ms"] is result["latency_ms"] is result["camera_age_ms"] is None
    assert (result["delay_ticks"], result["execution_horizon"]) == (5, 45)
    profile = load_profile(result["profile_path"], simulated=True)
    assert profile.mechanical.lag_ms == pytest.approx(94, abs=1)
    assert (profile.provenance["mechanical.lag_ms"], profile.provenance["camera.age_ms"]) == ("measured", "assumed")
    assert Path(result["figure"]).read_bytes().startswith(b"\x89PNG")
    assert Path("log.csv").read_bytes() == before


def test_replaces_no_file_unless_told_to():
    assert "runs/identify/log/profile.toml" in identify("log.csv")
    assert "runs/identify/log-2/profile.toml" in identify("log.csv")
    Path("mine.toml").write_text("[mechanical]\nlag_ms = 80\n")
    with pytest.raises(DelaybenchError, match="--force"):
        identify("log.csv", "--out", "mine.toml")
    with pytest.raises(DelaybenchError, match="is an input"):
        identify("log.csv", "--out", "mine.toml", "--base", "mine.toml", "--force")
    with pytest.raises(DelaybenchError, match="is a file"):
        identify("log.csv", "--out", "log.csv", "--force")
    assert load_profile("mine.toml").mechanical.lag_ms == 80
    identify("log.csv", "--out", "mine.toml", "--force")
    assert load_profile("mine.toml").mechanical.lag_ms == pytest.approx(94, abs=1)


def test_with_nothing_measurable_it_says_so():
    recording(seconds=0.5).to_csv("log.csv", index=False)
    printed = identify("log.csv", "--out", "out")
    assert "too little data" in printed
    assert "every value in it is assumed" in printed
    assert set(load_profile("out/profile.toml", simulated=True).provenance.values()) == {"assumed"}


def test_times_a_factory_that_prints():
    Path("sleepy_policy.py").write_text(
        "import time\n"
        "class Sleepy:\n"
        "    def predict(self, request):\n"
        "        print(request.observation['environment_state'].shape, list(request.observation['pixels']))\n"
        "        time.sleep(0.02 if request.step[0] else 0.2)\n"
        "        return request.prefix\n"
    )
    result = json.loads(identify("--policy", "sleepy_policy:Sleepy", "--calls", 5, "--json"))
    assert result["lag_ms"] is result["figure"] is None
    assert result["latency_ms"] >= 20
    assert load_profile(result["profile_path"]).inference.cold_start_ms >= 100


def test_times_a_server():
    class Still:
        def predict(self, request):
            return np.zeros((len(request), 50, 14))

    with serving(Still()) as address:
        result = json.loads(identify("--policy", address, "--calls", 5, "--json"))
    assert result["profile"]["provenance"]["inference.latency_ms"] == "measured"
    assert result["inference"]["calls"] + result["inference"]["cold_calls"] == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Nothing to measure"),
        (["absent.csv"], "no such file"),
        (["log.csv", "--fps", "0"], "--fps is 0"),
        (["log.csv", "--time-unit", "min"], "Choose from"),
        (["log.csv", "--robot", "rig.toml"], "not both"),
    ],
)
def test_bad_input_leaves_nothing_behind(arguments, message):
    with pytest.raises(DelaybenchError, match=message):
        identify(*arguments)
    assert not Path("runs").exists()


def test_an_empty_base_profile_is_not_read_as_no_delay():
    Path("empty.toml").touch()
    with pytest.raises(DelaybenchError, match="holds no settings"):
        identify("log.csv", "--base", "empty.toml")


def test_says_which_channels_it_used():
    table = recording(0.094, joints=["elbow", "Jaw"]).assign(action_idx=0, **{"action.elbow_vel": 1})
    table.rename(columns={"action_idx": "action.idx"}).to_csv("log.csv", index=False)
    printed = identify("log.csv")
    assert printed.startswith("Joints: elbow. Left out as grippers: Jaw. Left out as counters: idx. Left out as veloc")
    assert "It is the weighted median of: elbow." in printed


def test_a_factory_is_timed_on_the_logs_joints():
    Path("two_joints.py").write_text(
        "class Two:\n"
        "    def predict(self, request):\n"
        "        assert request.observation['agent_pos'].tolist()[0][1:] == [1]\n"
        "        return request.prefix\n"
    )
    assert json.loads(identify("log.csv", "--policy", "two_joints:Two", "--calls", 5, "--json"))["latency_ms"] >= 0
    np.savez("sample.npz", state=[0.5, 1.0], prompt="pick")
    assert json.loads(identify("--policy", "two_joints:Two", "--observation", "sample.npz", "--json"))["horizon"] == 50


@contextmanager
def stock_server(seen, horizon, joints):
    """Speaks openpi's protocol with no extension, and keeps what it is sent."""

    def answer(connection):
        connection.send(codec.pack({}))
        for message in connection:
            seen.append(codec.unpack(message))
            connection.send(codec.pack({"actions": np.zeros((horizon, joints))}))

    with serve(answer, "127.0.0.1", 0, max_size=None) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_stock_server_is_timed_on_the_logs_joints():
    with stock_server(seen := [], horizon=16, joints=2) as address:
        result = json.loads(identify("log.csv", "--policy", address, "--calls", 5, "--json"))
    assert (result["horizon"], {message["state"].shape for message in seen}) == (16, {(2,)})


def test_a_server_gets_a_sample_observation_as_it_is():
    image = np.zeros((8, 8, 3), np.uint8)
    np.savez("sample.npz", prompt="pick", **{"observation/joint_position": np.ones(7), "images.top": image})
    with stock_server(seen := [], horizon=10, joints=8) as address:
        result = json.loads(identify("--policy", address, "--observation", "sample.npz", "--calls", 5, "--json"))
    assert (result["horizon"], len(seen), seen[0]["prompt"]) == (10, 6, "pick")
    assert (seen[0]["observation/joint_position"].tolist(), seen[0]["images"]["top"].shape) == ([1] * 7, (8, 8, 3))
    with pytest.raises(DelaybenchError, match="not readable as an observation"):
        identify("--policy", address, "--observation", "log.csv")
