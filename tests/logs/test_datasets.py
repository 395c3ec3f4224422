import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from delaybench.analysis.logs.lerobot import rig_joint
from delaybench.analysis.logs.log import LogOptions
from delaybench.analysis.logs.reader import read_log
from delaybench.errors import DelaybenchError
from delaybench.rig import JOINTS

ACTIONS = np.random.default_rng(0).random((2, 40, 2)).astype(np.float32)  # episodes, frames, joints


def episode(index, action_key="action", state_key="observation.state"):
    """The state holds the joints in the other order, doubled, and an effort between them."""
    state = np.column_stack([2 * ACTIONS[index, :, 1], np.zeros(40), 2 * ACTIONS[index, :, 0]])
    frames = np.arange(40)
    columns = {action_key: list(ACTIONS[index]), state_key: list(state), "timestamp": (frames / 30).astype("float32")}
    return pd.DataFrame(columns | {"frame_index": frames, "episode_index": index})


def write_dataset(root, version="v2.1", names=lambda names: names, **info):
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    if version == "v3.0":
        pd.concat(map(episode, range(2)), ignore_index=True).to_parquet(root / "data/chunk-000/file-000.parquet")
    else:
        for index in range(2):
            episode(index).to_parquet(root / f"data/chunk-000/episode_{index:06d}.parquet")
    features = {
        "action": {"dtype": "float32", "shape": [2], "names": names(["pan.pos", "lift.pos"])},
        "observation.state": {"dtype": "float32", "shape": [3], "names": names(["lift.pos", "lift.eff", "pan.pos"])},
    }
    (root / "meta/info.json").write_text(
        json.dumps({"codebase_version": version, "fps": 30, "features": features} | info)
    )
    return root


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
@pytest.mark.parametrize("names", [list, lambda names: {"motors": names}, lambda names: [names]])
def test_lerobot_joints_are_matched_by_name(tmp_path, version, names):
    log = read_log(write_dataset(tmp_path, version, names))
    assert log.columns["action.lift"] == pytest.approx(ACTIONS[..., 1].ravel())
    assert log.columns["state.lift"] == pytest.approx(2 * ACTIONS[..., 1].ravel())
    assert (log.clock, log.dt_s, list(log.starts)) == ("synthetic", 1 / 30, [0, 40])


def test_metadata_that_is_wrong_about_its_files(tmp_path):
    write_dataset(tmp_path, total_episodes=50, data_path="data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet")
    assert read_log(tmp_path).notes == ["meta/info.json lists 50 episodes, but the data holds 2."]


def test_one_file_of_a_dataset_keeps_its_names_and_fps_corrects_the_rate(tmp_path):
    log = read_log(write_dataset(tmp_path) / "data/chunk-000/episode_000001.parquet", LogOptions(fps=25))
    assert log.columns["action.pan"] == pytest.approx(ACTIONS[1, :, 0])
    assert log.columns["timestamp"][-1] == pytest.approx(39 / 25)


def test_a_bare_parquet_file(tmp_path):
    table = episode(0, "actions", "state")
    table.assign(state=table.actions * 2).to_parquet(tmp_path / "log.parquet")
    assert list(read_log(tmp_path / "log.parquet").group("state")) == ["joint_0", "joint_1"]
    log = read_log(tmp_path / "log.parquet", LogOptions(joints=("pan", "gripper")))
    assert log.columns["state.gripper"] == pytest.approx(2 * ACTIONS[0, :, 1])
    assert log.dt_s == 1 / 30


def test_unnamed_vectors_of_different_lengths_are_not_matched(tmp_path):
    shutil.rmtree(write_dataset(tmp_path) / "meta")
    log = read_log(tmp_path)
    assert not log.group("state")
    assert "2 entries and the state 3" in log.notes[0]


@pytest.mark.parametrize("name", ["data/chunk-000/episode_000001.parquet", "meta/info.json"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = write_dataset(tmp_path) / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DelaybenchError, match=path.name):
        read_log(tmp_path)


def test_trossens_names_for_grippers():
    names = ["left_left_carriage_joint.pos", "right_left_carriage_joint.pos", "right_joint_6", "left_joint_5.pos"]
    assert list(map(rig_joint, names)) == ["left_gripper", "right_gripper", "right_gripper", "left_joint_5"]


def test_aloha_episodes(tmp_path):
    for index in (2, 10):
        with h5py.File(tmp_path / f"episode_{index}.hdf5", "w") as file:
            file["action"], file["observations/qpos"] = np.full((30, 14), index), np.tile(np.arange(14.0), (30, 1))
            file["observations/qvel"], file["observations/images/top"] = np.ones((30, 14)), np.zeros((30, 4, 4, 3))
    with pytest.raises(DelaybenchError, match="ALOHA records at 50"):
        read_log(tmp_path)
    log = read_log(tmp_path, LogOptions(fps=50))
    assert tuple(log.group("action")) == JOINTS
    assert log.columns["action.left_joint_0"][log.starts].tolist() == [2, 10]
    assert (log.columns["state.right_gripper"][0], log.dt_s, log.clock) == (13, 0.02, "synthetic")

    path = tmp_path / "episode_2.hdf5"
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(DelaybenchError, match=r"episode_2\.hdf5.*truncated"):
        read_log(tmp_path, LogOptions(fps=50))
