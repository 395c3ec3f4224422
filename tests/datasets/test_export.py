import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from delaybench.errors import DelaybenchError
from delaybench.learning.datasets import lerobot_export
from delaybench.learning.datasets.lerobot_export import export_lerobot
from delaybench.learning.datasets.lerobot_import import import_lerobot
from delaybench.learning.demonstrations import Demonstrations
from delaybench.rig import CAMERAS, DT_S, JOINTS, TROSSEN

from .recordings import LENGTHS, PLUGIN, PROMPTS, pictures, pose

PYTHON = os.environ.get("LEROBOT_PYTHON", "")


def demonstrations(cameras=("cam_high", "cam_left_wrist")):
    rng, frames = np.random.default_rng(0), np.concatenate([np.arange(n) for n in LENGTHS])
    action = np.concatenate([pose(e, range(n)) for e, n in enumerate(LENGTHS)]).astype(np.float32)
    return Demonstrations(
        joints=JOINTS,
        dt_s=DT_S,
        action=action,
        state=0.9 * action,
        lengths=np.array(LENGTHS),
        prompts=PROMPTS,
        cameras=CAMERAS,
        capture_s=(frames[:, None] / 30 - rng.uniform(0.005, 0.03, (28, 4))).astype(np.float32),
        images={name: np.concatenate([pictures(e, i) for e in range(3)]) for i, name in enumerate(cameras)},
        environment_state=rng.normal(size=(28, 7)).astype(np.float32),
        task="Handover",
        source={"leader": "scripted"},
    )


@pytest.fixture
def _several_files(monkeypatch):
    monkeypatch.setattr(lerobot_export, "MAX_FILE_S", 20 / 30)
    monkeypatch.setattr(lerobot_export, "FILES_PER_CHUNK", 1)


@pytest.mark.usefixtures("_several_files")
@pytest.mark.parametrize("size", [(48, 64), (15, 21)])
def test_images_come_back_on_their_own_rows(tmp_path, size):
    data = demonstrations()
    data = replace(data, images={name: images[:, : size[0], : size[1]] for name, images in data.images.items()})
    export_lerobot(data, tmp_path / "set", TROSSEN)
    back = import_lerobot(tmp_path / "set", TROSSEN, image_size=size)
    assert len(list(tmp_path.rglob("*.mp4"))) == 4
    assert (back.prompts, back.task, back.lengths.tolist()) == (PROMPTS, "Handover", list(LENGTHS))
    assert back.environment_state is None  # a policy with cameras must not be handed the answer
    np.testing.assert_array_equal(back.action, data.action)
    np.testing.assert_array_equal(back.capture_s, data.capture_s[:, [0, 2]])
    for name, images in data.images.items():
        assert np.abs(back.images[name].astype(int) - images).max() <= 4


def test_state_demonstrations_come_back_exactly(tmp_path):
    data = demonstrations(cameras=())
    export_lerobot(data, tmp_path, TROSSEN)
    assert import_lerobot(tmp_path, TROSSEN, image_size=(8, 8)).digest() == data.digest()


def test_names_and_statistics(tmp_path):
    data = demonstrations(["cam_high"])
    export_lerobot(data, tmp_path, TROSSEN)
    info, stats = (json.loads((tmp_path / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert (info["codebase_version"], info["fps"], info["total_frames"]) == ("v3.0", 30, 28)
    assert info["features"]["action"]["names"] == PLUGIN
    pixels = data.images["cam_high"].reshape(-1, 3) / 255
    for name in "min", "max", "mean", "std":
        np.testing.assert_allclose(stats["action"][name], getattr(data.action, name)(axis=0), atol=1e-6)
        expected = getattr(pixels, name)(axis=0).reshape(3, 1, 1)
        np.testing.assert_allclose(stats["observation.images.cam_high"][name], expected, atol=1e-9)
    listing = pd.read_parquet(tmp_path / "meta/episodes/chunk-000/file-000.parquet")
    assert listing["dataset_from_index"].tolist() == [0, 7, 19]
    np.testing.assert_allclose(listing["stats/action/max"][1], pose(1, [11])[0], atol=1e-6)


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space")

    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(DelaybenchError, match="exists already"):
        export_lerobot(demonstrations(), tmp_path, TROSSEN)
    monkeypatch.setattr("delaybench.learning.datasets.video.write_frames", full_disk)
    with pytest.raises(OSError, match="no space"):
        export_lerobot(demonstrations(), tmp_path / "set", TROSSEN)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.manual
@pytest.mark.skipif(not PYTHON, reason="LEROBOT_PYTHON is not set")
@pytest.mark.usefixtures("_several_files")
def test_the_real_lerobot_opens_the_export_and_we_read_what_it_writes(tmp_path):
    data = demonstrations()
    export_lerobot(data, tmp_path / "ours", TROSSEN)
    export_lerobot(demonstrations(cameras=()), tmp_path / "poses", TROSSEN)
    script = Path(__file__).with_name("copy_with_lerobot.py")
    subprocess.run([PYTHON, script, tmp_path], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})

    seen = np.load(tmp_path / "seen.npz")
    copy = import_lerobot(tmp_path / "theirs", TROSSEN, image_size=(48, 64))
    assert tuple(seen["task"]) == tuple(np.repeat(PROMPTS, LENGTHS))
    assert copy.prompts == PROMPTS
    for action in seen["action"], copy.action:
        np.testing.assert_array_equal(action, data.action)
    np.testing.assert_array_equal(seen["poses"], data.environment_state)
    for name, images in data.images.items():  # neighbouring frames differ by 17 levels
        assert np.abs(255 * seen[f"observation.images.{name}"].transpose(0, 2, 3, 1) - images).max() <= 5
        assert np.abs(copy.images[name].astype(int) - images).max() <= 8
