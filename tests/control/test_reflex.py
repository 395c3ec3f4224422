"""A reflex that is learnt from a runtime's recordings, and then runs in it."""

import io
import json
import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from chase import JOINTS, LATENCY_MS, RATE_HZ, camera_of, chase, dot, picture, policy, pose_of
from contract import assert_within
from PIL import Image
from support import PerfectRobot, profile, run_loop

import delaybench
from delaybench import DelaybenchError, PolicyError, Runtime
from delaybench.control.recording import Recording
from delaybench.control.reflex import Reflex
from delaybench.control.scene import scene_of
from delaybench.learning.student import Course, gaps
from delaybench.methods.loading import load_method


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """The verdict for each way of seeing, beside the folder of its recordings."""
    folder, verdicts = tmp_path_factory.mktemp("reflex"), {}
    for see in (pose_of, camera_of):
        chase(range(16), see=see, record=folder / see.__name__)
        verdicts[see] = delaybench.distill(folder / f"{see.__name__}.reflex", recordings=folder / see.__name__)
    return verdicts


@pytest.mark.parametrize("see", [pose_of, camera_of])
def test_it_follows_a_moving_scene_more_closely_and_leaves_the_gripper_alone(taught, see):
    verdict = taught[see]
    assert (verdict.helps, verdict.episodes, verdict.success) == (True, 16, None)
    commands, miss = chase([100, 101], see=see, reflex=verdict.out)
    assert miss < 0.65 * chase([100, 101], see=see)[1]
    assert set(commands[:, 2]) == {50}


def test_recording_changes_no_command(tmp_path):
    np.testing.assert_array_equal(chase([0], 2, record=tmp_path)[0], chase([0], 2)[0])


@pytest.mark.parametrize(("lag_ticks", "speed"), [(1, 0), (4, 1)])
def test_a_scene_that_tells_nothing_gives_no_gain(tmp_path, lag_ticks, speed):
    rng = np.random.default_rng(0)

    def noisy(observation):
        return (observation["state"] + np.arange(30)[:, None]) * speed + rng.normal(0, 0.02, 3)

    with Runtime(noisy, RATE_HZ, latency_ms=200, actions="positions", record=tmp_path / "r") as runtime:
        for _ in range(12):
            runtime.reset()
            sent = [np.zeros(3)] * lag_ticks
            for _ in range(100):
                sent.append(runtime.step({"state": sent[-lag_ticks], "noise": rng.normal(size=5)}, sent[-lag_ticks]))
    assert delaybench.distill(tmp_path / "reflex", recordings=tmp_path / "r").helps is not True
    last = Recording.read(max((tmp_path / "r").iterdir()))
    assert abs(np.median(last.answers - last.planned)) < 0.5  # the answer's row is the one that was played


def test_what_the_plan_alone_foretells_bends_no_command(tmp_path):
    chase(range(8), record=tmp_path)
    course = Course(sorted(tmp_path.iterdir()))
    planned = course.lessons.planned
    scenes = np.random.default_rng(0).normal(size=course.lessons.scenes.shape)
    lessons = replace(course.lessons, scenes=scenes, wanted=0.1 * (planned[:, :4] - planned[:, :1].mean(axis=0)))
    assert gaps(course.fit(lessons), lessons).mean() > 0.9 * np.linalg.norm(lessons.wanted, axis=2).mean()


def test_the_benchmarks_loop_corrects_as_a_users_does(tmp_path):
    def seen(tick, state):
        return {"agent_pos": state, "environment_state": np.sin(np.asarray(tick)[..., None] / [9, 14])}

    class Follower:
        def predict(self, request):
            state, goal = request.observation["agent_pos"], request.observation["environment_state"][:, :1]
            return (0.2 * goal)[:, None] + np.exp(-np.arange(50) / 4)[:, None] * (state - 0.2 * goal)[:, None]

    class Seeing(PerfectRobot):
        def observe(self, rows):
            return seen(self.tick[rows], self.state[rows])

    def users_loop(starts, **options):
        with Runtime(Follower(), 30, delays=delays, joints=PerfectRobot.joints, actions="positions", **options) as own:
            for start in starts:
                own.reset()
                commands = [np.zeros(14)]
                for tick in range(-9, 150):  # the benchmark's clock starts with the first chunk
                    commands.append(own.step(seen(start + max(tick, 0), commands[-1]), commands[-1]))
        return np.array(commands)[10:, 3]

    delays = profile(inference={"latency_ms": 300})
    users_loop(range(0, 80, 10), record=tmp_path / "r")
    reflex = Reflex.read(delaybench.distill(tmp_path / "reflex", recordings=tmp_path / "r").out)
    method = load_method("smooth", reflex=reflex.digest).recipe
    (trace,) = run_loop(Follower(), method, delays, episodes=[0], ticks=150, robot=Seeing, corrector=reflex)
    corrected = users_loop([0], reflex=tmp_path / "reflex")
    assert np.abs(corrected - users_loop([0])).max() > 0.02
    np.testing.assert_allclose(corrected, trace["action.left_joint_3"], atol=1e-6)


def offsets(file, **options):
    """What a reflex adds to the commands of a policy that stands still."""
    commands, _ = chase([100], 4, policy=lambda _: np.tile([*dot(100, 0), 50], (30, 1)), reflex=file, **options)
    return commands - commands[0]


def spoilt(taught, path, **changes):
    reflex = Reflex.read(taught[pose_of].out)
    changes = {key: factor * getattr(reflex.student, key) for key, factor in changes.items()}
    replace(reflex, student=replace(reflex.student, **changes)).write(path)
    return path, reflex.student.bound


def test_wild_weights_move_the_robot_by_little_more_than_the_bound(taught, tmp_path):
    file, bound = spoilt(taught, tmp_path / "wild", weights=1e6, strange=1e6)
    rng = np.random.default_rng(0)
    reached = np.abs(offsets(file, see=lambda place, state: pose_of(rng.normal(0, 30, 2), state))).max(axis=0)
    assert ((0.5 * bound <= reached) & (reached <= 1.5 * bound)).all()


@pytest.mark.parametrize("key", ["max_speed", "max_acceleration", "max_jerk", "high"])
def test_every_limit_holds_with_wild_weights_in_a_fast_loop(taught, tmp_path, key):
    limits = {key: {"max_speed": 10, "max_acceleration": 40, "max_jerk": 300, "high": [*dot(100, 0) + 1, 50]}[key]}
    file, _ = spoilt(taught, tmp_path / "wild", weights=1e6, strange=1e6)
    commands, _ = chase([100], 3, reflex=file, control_hz=100, **limits)
    assert_within(commands, limits, 100)
    assert np.ptp(commands[:, 0]) > 0.5


@pytest.mark.parametrize(
    ("usual", "strange"),
    [
        (pose_of, lambda place, state: pose_of(place + 200, state)),
        (pose_of, lambda place, state: pose_of(place * np.nan, state)),
        (camera_of, lambda place, state: camera_of(place, state) | {"task": "flee"}),
        (
            camera_of,
            lambda place, state: camera_of(place, state) | {"observation.images.top": picture(place, (30, 30, 220))},
        ),
    ],
)
def test_it_fades_out_on_scenes_unlike_those_it_learnt_from(taught, usual, strange, caplog):
    assert np.abs(offsets(taught[usual].out, see=usual)).max() > 2
    assert np.abs(offsets(taught[usual].out, see=strange)).max() < 0.01
    assert caplog.text.count("The reflex has done nothing") == 1


def test_a_fast_loop_is_looked_at_once_for_each_of_the_policys_ticks_and_stays_continuous(taught):
    looks = []

    def see(place, state):
        looks.append(place)
        return pose_of(place, state)

    commands, miss = chase([100], 3, see=see, reflex=taught[pose_of].out, control_hz=500)
    assert 3 * RATE_HZ - 10 < len({tuple(place) for place in looks}) < 3 * RATE_HZ + 13
    assert miss == pytest.approx(chase([100], 3, reflex=taught[pose_of].out)[1], rel=0.3)
    usual = chase([100], 3, control_hz=500)[0]
    assert np.abs(np.diff(commands, 3, axis=0)).max() < 3 * np.abs(np.diff(usual, 3, axis=0)).max()


def test_what_it_sees_counts_only_from_the_next_tick_on(taught):
    def run(jump):
        def see(place, state):
            return pose_of(place + jump * np.array_equal(place, dot(100, 2)), state)

        return offsets(taught[pose_of].out, see=see)

    assert np.flatnonzero((run(0) != run(3)).any(axis=1))[0] == 2 * RATE_HZ + 2  # the first is the starting pose


def test_a_gripper_that_is_named_only_later_is_left_alone_too(tmp_path):
    def gripping(observation):
        return (
            policy(observation) * [1, 1, 0]
            + np.outer(np.arange(30) > 2, [0, 0, 100 * (observation["dot"][0] > 0) - 50])
            + [0, 0, 50]
        )

    chase(range(8), policy=gripping, joints=None, record=tmp_path / "r")
    verdict = delaybench.distill(tmp_path / "reflex", recordings=tmp_path / "r")
    assert set(chase([100], policy=gripping, reflex=verdict.out)[0][:, 2]) == {0, 50, 100}


def test_clocks_ids_dropped_frames_and_what_is_no_array_cost_nothing(tmp_path):
    ticks = iter(range(10**6))

    def see(place, state):
        tick = next(ticks)
        odd = {
            "stamp": 1.7e9 + tick / 20,
            "id": f"run {tick}",
            "found": [[1]] * (tick % 3) + [[1, 2]],
            "n": [0] * (tick % 3),
        }
        odd |= {"half": torch.ones(2, dtype=torch.bfloat16), "pixels": {"top": picture(place) if tick % 50 else None}}
        return {"state": state, "dot": place} | odd

    chase(range(8), see=see, record=tmp_path / "r")
    verdict = delaybench.distill(tmp_path / "reflex", recordings=tmp_path / "r")
    assert verdict.sees == ("top", "dot", "half")
    assert chase([100], see=see, reflex=verdict.out)[1] < 0.9 * chase([100])[1]


def test_an_image_reads_the_same_in_any_layout_and_under_any_usual_key():
    image = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    tensor = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
    forms = [
        {"pixels": {"top": image}},
        {"observation/images/top": tensor},
        ({"observation.images.top": image / 1}, ""),
    ]
    first, *others = (scene_of(form).values["top"] for form in forms)
    assert all(np.array_equal(first, other) for other in others)
    assert first[0, 0].tolist() == image[0, 1].tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"joints": ["pan", "roll", "gripper"]}, "made for pan, tilt, gripper"),
        ({"see": pose_of}, "the camera 'top'"),
        ({"speed": 1.5}, "Leave speed out"),
        ({"wrapping": [0]}, "plain positions"),
        ({"actions": "velocities"}, "plain positions"),
        ({"method": "lowpass"}, "use 'smooth'"),
    ],
)
def test_a_file_for_another_robot_is_refused_before_any_command(taught, options, words):
    with pytest.raises(DelaybenchError, match=words) as refusal:
        chase([0], 0.05, **{"see": camera_of, "reflex": taught[camera_of].out} | options)
    assert not isinstance(refusal.value, PolicyError)


def test_another_rate_or_a_damaged_file_is_refused(taught, tmp_path):
    with pytest.raises(DelaybenchError, match="20 Hz"), Runtime(policy, 30, reflex=taught[pose_of].out) as runtime:
        runtime.step(pose_of(np.zeros(2), np.zeros(3)), np.zeros(3))
    whole = spoilt(taught, tmp_path / "nan", weights=np.nan)[0].read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    for name, words in [("nan", "NaN"), ("cut", "no whole delaybench reflex"), ("absent", "cannot be read")]:
        with pytest.raises(DelaybenchError, match=f"{name}.*{words}"):
            Runtime(policy, RATE_HZ, reflex=tmp_path / name)


def test_without_its_camera_it_lets_go_and_the_status_says_so(taught):
    with Runtime(policy, RATE_HZ, latency_ms=LATENCY_MS, reflex=taught[camera_of].out) as runtime:
        state, trusts = np.append(dot(100, 0), 50), []
        for tick in range(60):
            state = runtime.step((camera_of if tick < 40 else pose_of)(dot(100, tick / RATE_HZ), state), state)
            trusts.append(runtime.status.reflex)
    assert (trusts[0], max(trusts[20:40]), max(trusts[41:])) == (None, 1, 0)


def test_a_long_episode_is_cut_into_files_and_a_full_disk_costs_only_those(tmp_path, monkeypatch, caplog):
    chase([0], 35, record=tmp_path, method="naive")
    first, second = map(Recording.read, sorted(tmp_path.iterdir()))
    assert (first.episode, first.times[-1] + 1) == (second.episode, second.times[0])
    with pytest.raises(DelaybenchError, match="only 1 episodes"):
        delaybench.distill(tmp_path / "reflex", recordings=tmp_path)

    def fail(_):
        raise OSError("No space left")

    monkeypatch.setattr("os.fsync", fail)
    with caplog.at_level(logging.WARNING):
        chase([0], 2, record=tmp_path / "full")
    assert ("The robot goes on" in caplog.text, list((tmp_path / "full").iterdir())) == (True, [])


def test_it_learns_from_a_lerobot_dataset_of_someone_who_kept_up(tmp_path):
    def row(episode, frame):
        place, png = dot(episode, frame / RATE_HZ), io.BytesIO()
        Image.fromarray(picture(place)).save(png, "png")
        seen = {"observation.state": np.append(place, 50), "observation.images.top": {"bytes": png.getvalue()}}
        return seen | {"episode_index": episode, "frame_index": frame, "timestamp": frame / RATE_HZ}

    for folder in ("data", "meta"):
        (tmp_path / folder).mkdir()
    for file in range(2):
        rows = [row(episode, frame) for episode in range(6 * file, 6 * file + 6) for frame in range(100)]
        pd.DataFrame(rows).to_parquet(tmp_path / f"data/file-{file}.parquet")
    features = {"observation.state": {"dtype": "float32", "shape": [3], "names": [f"{name}.pos" for name in JOINTS]}}
    features["observation.images.top"] = {"dtype": "image", "shape": [48, 64, 3]}
    (tmp_path / "meta/info.json").write_text(json.dumps({"fps": RATE_HZ, "features": features}))
    verdict = delaybench.distill(tmp_path / "reflex", dataset=tmp_path, policy=policy, delays=LATENCY_MS)
    assert (verdict.helps, verdict.episodes) == (True, 12)
    assert chase([100], see=camera_of, reflex=verdict.out)[1] < 0.8 * chase([100], see=camera_of)[1]
