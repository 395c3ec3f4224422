import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from delaybench.errors import DelaybenchError
from delaybench.learning.datasets import video
from delaybench.learning.datasets.lerobot_import import import_lerobot
from delaybench.rig import JOINTS, TROSSEN

from .recordings import FORK, LENGTHS, PLUGIN, PROMPTS, colour, encode, pose, record

KOCH = Path(__file__).parents[3] / "shared/recordings/koch-screwdriver-v21"
STATE = "observation.state"
OLD_UNITS = np.tile([180 / np.pi] * 6 + [10_000], 2)


def load(root, **options):
    return import_lerobot(root, TROSSEN, **{"image_size": (16, 24), **options})


def assert_joints(data, episodes=(0, 1, 2)):
    assert data.joints == JOINTS
    assert data.lengths.tolist() == [LENGTHS[e] for e in episodes]
    for values, shift in (data.action, 0), (data.state, 2):
        expected = np.concatenate([pose(e, np.arange(LENGTHS[e]) - shift) for e in episodes])
        np.testing.assert_allclose(values, expected, atol=1e-6)


def assert_colours(images, expected):
    """Neighbouring frames differ by 17 levels."""
    assert np.abs(images.astype(int) - np.concatenate(expected)[:, None, None]).max() <= 6


def scaled(factors, keys=("action", STATE)):
    return lambda table, _: table.assign(**{key: [row * factors for row in table[key]] for key in keys})


@pytest.mark.parametrize(
    ("version", "codec"), [("v2.1", "libaom-av1"), ("v3.0", "libaom-av1"), ("v3.0", "libx264"), ("v2.0", "png")]
)
def test_every_row_gets_its_own_frame(tmp_path, version, codec):
    def shuffle(table, _):
        return table.sample(frac=1, random_state=0)

    cameras = ("cam_high", "cam_right_wrist")
    root = record(tmp_path, version, cameras=cameras, codec=codec, edit=shuffle)
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    data = load(root)
    assert_joints(data)
    assert (data.prompts, data.cameras, data.obs, data.dt_s) == (PROMPTS, cameras, "pixels", 1 / 30)
    for camera, name in enumerate(cameras):
        assert data.images[name].shape == (28, 16, 24, 3)
        assert_colours(data.images[name], [colour(e, range(n), camera) for e, n in enumerate(LENGTHS)])
    np.testing.assert_allclose(data.capture_s[5:9, 1], np.array([5, 6, 0, 1]) / 30, atol=1e-6)
    assert before == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_videos_shrink_as_the_rigs_cameras_do(tmp_path):
    rng = np.random.default_rng(0)
    scene = Image.fromarray(rng.integers(0, 256, (30, 40), np.uint8)).convert("RGB").resize((640, 480))
    encode(tmp_path / "a.mp4", np.asarray(scene)[None])
    (frame,) = video.read_frames(tmp_path / "a.mp4", 30, (64, 64), 1)
    assert np.abs(frame.astype(int) - scene.resize((64, 64), Image.Resampling.BILINEAR)).mean() < 1.5


def test_a_hole_in_a_video_is_not_papered_over(tmp_path):
    path = tmp_path / "a.mp4"
    encode(path, np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8), codec="libaom-av1")
    data = path.read_bytes()
    path.write_bytes(data[:3000] + bytes(4000) + data[7000:])
    with pytest.raises(DelaybenchError, match=r"a\.mp4"):
        list(video.read_frames(path, 30, (8, 8), 12))


def test_joints_are_found_by_name_among_velocities_and_in_any_order(tmp_path):
    def mix(table, features):
        names = [*PLUGIN, *(name.replace(".pos", kind) for kind in (".vel", ".ext_eff") for name in PLUGIN)]
        order = np.random.default_rng(0).permutation(42)
        features[STATE] |= {"shape": [42], "names": [names[i] for i in order]}
        features["action"] |= {"names": PLUGIN[::-1]}
        states = [np.append(row, np.full(28, np.nan))[order] for row in table[STATE]]
        return table.assign(**{STATE: states, "action": [row[::-1] for row in table["action"]]})

    assert_joints(load(record(tmp_path, edit=mix)))


@pytest.mark.parametrize(("factors", "mark"), [(1, "v1.0"), (OLD_UNITS, None), (1, None)])
def test_the_forks_names_and_units(tmp_path, factors, mark):
    info = {"robot_type": "trossen_ai_stationary", "trossen_subversion": mark}
    assert_joints(load(record(tmp_path, "v2.1", names=FORK, edit=scaled(factors), **info)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edit": scaled(OLD_UNITS)}, "action of left_joint_0 .* cannot be radians"),
        ({"edit": scaled(np.tile([1] * 6 + [25], 2))}, "left_gripper .* cannot be metres"),
        ({"edit": scaled(OLD_UNITS, ["action"]), "names": FORK, "robot_type": "trossen_ai"}, "cannot be radians"),
        ({"names": None}, "never guessed"),
        ({"names": FORK}, "no 'robot_type'"),
        ({"names": [*PLUGIN[:13], "right_claw.pos"]}, "no position of right_gripper"),
        ({"names": [*PLUGIN[:13], PLUGIN[0]]}, "twice"),
        ({"edit": lambda table, _: table.assign(action=[row[:13] for row in table["action"]])}, "holds 13"),
        ({"edit": lambda table, _: table.iloc[[*range(28), 9]]}, "episode 1 has some frames twice"),
        ({"edit": lambda table, _: table.iloc[::2]}, "every episode"),
        ({"edit": lambda table, _: table.iloc[:0]}, "no frames"),
    ],
)
def test_what_cannot_be_trusted_is_refused_by_name(tmp_path, options, message):
    with pytest.raises(DelaybenchError, match=message):
        load(record(tmp_path, **options))


def test_broken_episodes_are_left_out_and_the_rest_keep_their_frames(tmp_path, caplog):
    def spoil(table, _):
        table.at[3, "action"] = np.full(14, np.nan, np.float32)
        return table.drop(index=22)

    data = load(record(tmp_path, cameras=["cam_low"], edit=spoil))
    assert_joints(data, [1])
    assert_colours(data.images["cam_low"], [colour(1, range(12))])
    assert "missing frames or values: 0, 2" in caplog.text


@pytest.mark.parametrize(("fps", "ticks"), [(15, 23), (50, 7)])
def test_another_rate_is_resampled_and_no_image_comes_from_the_future(tmp_path, fps, ticks):
    root = record(tmp_path, cameras=["cam_high"], fps=fps, edit=lambda table, _: table.iloc[7:19])
    data, frames = load(root), np.arange(ticks) * fps // 30
    assert (data.dt_s, data.lengths.tolist()) == (1 / 30, [ticks])
    np.testing.assert_allclose(data.action, pose(1, np.arange(ticks) * fps / 30), atol=1e-6)
    np.testing.assert_allclose(data.capture_s[:, 0], frames / fps, atol=1e-6)
    assert_colours(data.images["cam_high"], [colour(1, frames)])


def test_cameras_are_chosen_and_renamed(tmp_path):
    root = record(tmp_path, cameras=["cam_low", "top"], codec="png")
    data = load(root, cameras=["top=cam_high"])
    assert data.cameras == tuple(data.images) == ("cam_high",)
    assert_colours(data.images["cam_high"][:7], [colour(0, range(7), camera=1)])
    assert load(root, cameras=["none"]).obs == load(root, cameras=[]).obs == "joints"
    for cameras, message in [
        (None, "--cameras top=cam_high"),
        (["cam_lo"], "Did you mean 'cam_low'"),
        (["cam_low", "top=cam_low"], "two cameras"),
    ]:
        with pytest.raises(DelaybenchError, match=message):
            load(root, cameras=cameras)


def test_damaged_videos_and_metadata_are_named(tmp_path, monkeypatch):
    root = record(tmp_path, cameras=["cam_high"])
    first, second = sorted(root.rglob("*.mp4"))
    info = json.loads((root / "meta/info.json").read_text())
    for path, content, message in [
        (first, second.read_bytes(), r"file-000.mp4: only 9 of the 19 frames"),
        (first, first.read_bytes()[:900], r"file-000.mp4: only 0 of"),
        (second, b"version https://git-lfs.github.com/spec/v1\n", r"file-001.mp4: .* Git LFS"),
        (root / "meta/tasks.parquet", b"PAR1", r"tasks.parquet"),
        (root / "meta/info.json", json.dumps(info | {"video_path": "../{video_key}"}).encode(), "video_path"),
    ]:
        original = path.read_bytes()
        path.write_bytes(content)
        with pytest.raises(DelaybenchError, match=message):
            load(root)
        path.write_bytes(original)
    (listing,) = (root / "meta/episodes").rglob("*.parquet")
    ends = {"videos/observation.images.cam_high/to_timestamp": np.array([7, 18, 9]) / 30}
    pd.read_parquet(listing).assign(**ends).to_parquet(listing)
    with pytest.raises(DelaybenchError, match="shorter than the 12 rows of episode 1"):
        load(root)
    first.unlink()
    with pytest.raises(DelaybenchError, match=r"file-000.mp4: missing"):
        load(root)
    shutil.rmtree(root / "meta/episodes")
    with pytest.raises(DelaybenchError, match="where episode 0 lies"):
        load(root)
    monkeypatch.setattr("delaybench.learning.datasets.frames.MAX_MEMORY_SHARE", 1e-12)
    with pytest.raises(DelaybenchError, match="smaller --image-size"):
        load(root)


def test_another_robot_keeps_its_names_units_and_rate(tmp_path, caplog):
    names = [*(f"motor_{i}.pos" for i in range(13)), "wheel.vel"]
    data = load(record(tmp_path, names=names, fps=50, cameras=["top"], codec="png", edit=scaled(100)))
    assert (data.joints[-1], data.dt_s, data.cameras) == ("motor_12", 0.02, ("top",))
    np.testing.assert_allclose(data.action[:7], 100 * pose(0, range(7))[:, :13], atol=1e-4)
    assert "will not run on the rig" in caplog.text
    assert "will not command wheel.vel" in caplog.text


@pytest.mark.parametrize("names", [FORK, list(JOINTS)])
def test_another_robot_with_the_rigs_numbering_is_not_the_rig(tmp_path, names):
    data = load(record(tmp_path, names=names, fps=50, robot_type="bi_piper"))
    assert set(data.joints) != set(JOINTS)
    assert all(joint.endswith(name) for joint, name in zip(data.joints, names, strict=True))
    assert (data.dt_s, data.lengths.tolist()) == (0.02, list(LENGTHS))


@pytest.mark.skipif(not KOCH.is_dir(), reason="the real recordings are absent")
def test_a_real_recording():
    data = load(KOCH, cameras=["none"])
    assert (data.action.shape, len(data.lengths), data.joints[0]) == ((1217, 5), 5, "shoulder_pan")
    assert data.prompts[0].startswith("Move towards the silver screw")
