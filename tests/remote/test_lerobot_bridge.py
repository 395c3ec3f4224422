"""The bridge with the real LeRobot: make test-lerobot."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from remote.fakes import make_request

from delaybench.bench.policies import load_policy

PYTHON = os.environ.get("LEROBOT_PYTHON", "")
BRIDGE = [PYTHON, "-m", "delaybench.remote.lerobot_bridge", "--port", "0"]
REQUEST = make_request(size=(48, 64), horizon=20)

pytestmark = [pytest.mark.manual, pytest.mark.skipif(not PYTHON, reason="LEROBOT_PYTHON is not set")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, seen = tmp_path_factory.mktemp("act"), REQUEST.observation
    np.savez(folder / "observation.npz", agent_pos=seen["agent_pos"], **seen["pixels"])
    subprocess.run([PYTHON, Path(__file__).with_name("make_act.py"), folder], check=True)
    return folder


def test_the_bridge_answers_as_lerobot_itself_does(folder):
    command = [*BRIDGE, folder / "pretrained_model", "--camera", "top=cam_high"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as bridge:
        try:
            policy = load_policy(bridge.stdout.readline().strip())
            (chunk,) = policy.predict(REQUEST)
        finally:
            bridge.terminate()
    spec = policy.spec
    assert (spec.horizon, spec.image_size, spec.takes_prefix) == (20, (48, 64), False)
    assert set(spec.cameras) == {"cam_high", "cam_left_wrist"}
    np.testing.assert_allclose(chunk, np.load(folder / "expected.npy"), atol=1e-5)


def test_the_bridge_says_what_to_mend(folder):
    result = subprocess.run([*BRIDGE, folder], capture_output=True, text=True, timeout=300)
    assert result.returncode == 2
    assert "config.json" in result.stderr
    assert "Traceback" not in result.stderr
