"""The plugins and the bridge with the real LeRobot, in its own environment: make test-lerobot."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import delaybench
from delaybench import content
from delaybench.analysis.logs.reader import read_log
from delaybench.bench.policies import load_policy
from delaybench.remote.lerobot_policy import LeRobotPolicy
from delaybench.remote.server import serving
from delaybench.rig import STAGING_POSE

pytestmark = pytest.mark.manual
pytest.importorskip("lerobot")

BIN = Path(sys.executable).parent
SMOOTH = ("--strategy.type=smooth", "--strategy.latency_ms=250")
tiny = SimpleNamespace(**runpy.run_path(str(content.ROOT / "benchmarks" / "tiny_lerobot.py")))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for kind in tiny.SETTINGS:
        tiny.train(kind, folder / kind, steps=250)
    return folder


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)


def recording(folder, ticks=150, episodes=1):
    settings = {"repo_id": "local/rollout_test", "root": folder, "single_task": "circle", "num_episodes": episodes}
    settings |= {"push_to_hub": "false", "video": "false", "reset_time_s": 0}
    return [f"--robot.env.episode_length={ticks}", *(f"--dataset.{key}={value}" for key, value in settings.items())]


def recorded(folder):
    table = pd.read_parquet(Path(folder) / "data", columns=["action"])
    return np.stack(table["action"])


def jerk(commands):
    return np.sqrt(np.square(np.diff(commands[45:], 3, axis=0)).sum(axis=1).mean())


def test_the_real_command_records_chunks_that_score_finds(trained):
    flags = [*tiny.rollout_flags(trained / "act"), *SMOOTH, "--strategy.log=log.csv", *recording("data", 70, 2)]
    far = ["--strategy.actions=positions", "--strategy.max_speed=5"]  # as the command draws its own starting poses
    subprocess.run([BIN / "lerobot-rollout", *flags, *far], check=True)
    rows, log = pd.read_parquet("data/data"), pd.read_csv("log.csv")
    assert rows["chunk"].tolist() == log["chunk"].tolist()
    np.testing.assert_allclose(np.stack(rows["action"]), log.filter(like="action."), atol=1e-6)
    for _, episode in rows.groupby("episode_index"):
        assert episode["chunk"].tolist()[:8] == [-1] * 8
        assert episode["chunk"].max() >= 1
    assert read_log("data").columns["chunk"].tolist() == log["chunk"].tolist()


@pytest.mark.parametrize("kind", tiny.SETTINGS)
def test_it_moves_as_far_as_lerobots_own_engine_with_far_less_jerk(trained, kind):
    """The simulator waits for `sync`, so that has no pauses here. benchmarks/adapters.py counts those too."""
    tiny.rollout(trained / kind, "--strategy.type=episodic", *recording("sync"))
    tiny.rollout(trained / kind, *SMOOTH, *recording("smooth"))
    theirs, ours = recorded("sync"), recorded("smooth")
    assert jerk(ours) < jerk(theirs) / 5
    assert np.ptp(ours[:, 5]) > 0.7 * np.ptp(theirs[:, 5]) > 0.2


def test_a_blocking_method_sends_what_lerobots_own_engine_does(trained):
    tiny.rollout(trained / "act", "--strategy.type=episodic", *recording("sync", 12))
    blocking = ("--strategy.type=smooth", "--strategy.method=sync", "--strategy.latency_ms=0")
    tiny.rollout(trained / "act", *blocking, *recording("ours", 12))
    first = pd.read_parquet("ours/data")["chunk"] == 0  # the two ask again at different ticks
    assert first.any()
    np.testing.assert_allclose(recorded("ours")[first], recorded("sync")[first], atol=1e-5)


def test_one_flag_runs_on_the_wall_clock_and_a_failing_policy_ends_at_rest(trained, monkeypatch):
    from lerobot.policies.act.modeling_act import ACTPolicy

    predict, calls = ACTPolicy.predict_action_chunk, iter(range(3))
    monkeypatch.setattr(ACTPolicy, "predict_action_chunk", lambda *given: (next(calls), predict(*given))[1])
    with pytest.raises(SystemExit, match="1"):
        tiny.rollout(trained / "act", "--strategy.type=smooth", "--strategy.log=log.csv", "--duration=60")
    log = pd.read_csv("log.csv")
    speed = np.linalg.norm(np.diff(log.filter(like="action."), axis=0), axis=1)
    assert log["chunk"].max() == 2
    assert speed[-1] < speed.max() / 10


@pytest.mark.parametrize(
    ("flag", "message"), [("--strategy.method=smoth", "smooth"), ("--interactive=true", "cannot record")]
)
def test_what_does_not_fit_is_refused_before_any_motion(trained, flag, message):
    with pytest.raises(SystemExit, match=message):
        tiny.rollout(trained / "act", *SMOOTH, flag, *recording("data"))


@pytest.mark.parametrize("high", ["{left_joint_5: 0.1}", str([9] * 5 + [0.1] + [9] * 8)])
def test_the_limits_that_are_given_hold(trained, high):
    limits = ["--strategy.low=-9", f"--strategy.high={high}", "--strategy.max_speed=0.15"]
    tiny.rollout(trained / "act", *SMOOTH, *limits, *recording("data", 70))
    commands = recorded("data")
    assert 0.0999 < commands[:, 5].max() <= np.float32(0.1)
    assert 0.14 < np.abs(np.diff(commands, axis=0)).max() * 30 < 0.1501


def test_a_simulator_with_delta_control_is_refused_until_its_actions_are_given(trained, monkeypatch):
    """Our rig stands in, under names like LIBERO's. Only the commands are looked at."""
    from delaybench.adapters.lerobot.environment import DelaybenchEnvConfig
    from delaybench.remote.lerobot_chunks import Chunks

    names = [*(f"eef.delta.{axis}" for axis in range(13)), "gripper.command"]
    settings, own = DelaybenchEnvConfig.sim_settings, {"control_mode": "delta", "action_names": names}
    monkeypatch.setattr(DelaybenchEnvConfig, "sim_settings", lambda config: settings(config) | own)
    monkeypatch.setattr(Chunks, "predict", lambda *_: np.full((30, 14), 0.02))
    with pytest.raises(SystemExit, match="control mode is 'delta'"):
        tiny.rollout(trained / "act", *SMOOTH)
    given = ["--strategy.actions=deltas:13 state=0, gripper state=none", "--strategy.delays=trossen"]
    with pytest.raises(SystemExit, match="several times"):
        tiny.rollout(trained / "act", SMOOTH[0], *given, "--interpolation_multiplier=2", "--fps=15")
    tiny.rollout(trained / "act", SMOOTH[0], *given, *recording("data", 70))
    np.testing.assert_allclose(recorded("data")[[0, -1]], [[0] * 13 + [0.02], [0.02] * 14], atol=0.005)


def test_a_far_start_is_refused_unless_it_is_asked_for(trained, monkeypatch, capfd):
    from delaybench.remote.lerobot_chunks import Chunks

    far = np.tile(STAGING_POSE + 0.5 * np.eye(14)[5], (50, 1))
    monkeypatch.setattr(Chunks, "predict", lambda *_: far)
    with pytest.raises(SystemExit, match="1"):
        tiny.rollout(trained / "act", "--strategy.type=smooth", "--strategy.log=log.csv", "--duration=5")
    assert pd.read_csv("log.csv").empty
    assert "'left_joint_5' is at" in capfd.readouterr().err
    tiny.rollout(trained / "act", *SMOOTH, "--strategy.actions=positions", "--strategy.max_speed=1", *recording("data"))
    np.testing.assert_allclose(recorded("data")[-1], far[0], atol=1e-5)


def test_a_robots_own_limits_are_read_and_only_tightened(tmp_path):
    """The robots are made, and never connected."""
    from lerobot.motors import MotorCalibration
    from lerobot.robots import make_robot_from_config
    from lerobot.robots.bi_so_follower import BiSOFollowerConfig
    from lerobot.robots.so_follower import SOFollowerConfig

    from delaybench.adapters.lerobot.limits import limits_of

    left = SOFollowerConfig(port=str(tmp_path / "left"), use_degrees=True, max_relative_target=2.0)
    right = SOFollowerConfig(port=str(tmp_path / "right"), use_degrees=False)
    robot = make_robot_from_config(
        BiSOFollowerConfig(left_arm_config=left, right_arm_config=right, calibration_dir=tmp_path)
    )
    for bus in robot.left_arm.bus, robot.right_arm.bus:
        ends = dict.fromkeys(bus.motors, (1000, 3000)) | {"wrist_roll": (0, 4095)}
        bus.calibration = {name: MotorCalibration(bus.motors[name].id, 0, 0, *ends[name]) for name in ends}
    robot.right_arm.config.joint_limits = {"elbow_flex": (-64, 143)}
    joints = ["left_elbow_flex", "left_wrist_roll", "left_gripper", "right_elbow_flex"]
    limits = limits_of(robot, joints, 30, low=None, high={"left_gripper.pos": 80}, max_speed=[50, 99, 99, 99])
    end = robot.left_arm.bus._normalize({3: 3000})[3]
    np.testing.assert_allclose(limits["low"], [-end, -np.inf, 0, -64])
    np.testing.assert_allclose(limits["high"], [end, np.inf, 80, 100])
    assert limits["max_speed"].tolist() == [50, 60, 99, 99]
    for given, message in ({"left_elbow": 1}, "Did you mean"), ([1, 2], "one for each"), (120, "from 120 to 87.9"):
        with pytest.raises(delaybench.DelaybenchError, match=message):
            limits_of(robot, joints, 30, low=given, high=None, max_speed=None)


def test_lerobot_eval_runs_our_task(trained):
    flags = [f"--policy.path={trained / 'act'}", *tiny.environment("--env"), "--env.task=Handover", "--output_dir=out"]
    episodes = ["--eval.n_episodes=2", "--eval.batch_size=2", "--eval.use_async_envs=false", "--env.episode_length=20"]
    subprocess.run([BIN / "lerobot-eval", *flags, *episodes], check=True)
    overall = json.loads(Path("out/eval_info.json").read_text())["overall"]
    assert (overall["n_episodes"], overall["pc_success"]) == (2, 0)  # a circle hands nothing over


def test_eval_runs_a_diffusion_policy_through_the_bridge(trained):
    with serving(LeRobotPolicy(str(trained / "diffusion")), batches=False) as address:
        flags = ["--task", "Handover", "--policy", address, "--method", "smooth", "--episodes", "1", "--out", "run"]
        subprocess.run([BIN / "delaybench", "eval", *flags, "--time-limit", "3"], check=True)
    (trace,) = Path("run").rglob("traces/*.parquet")
    assert abs(pd.read_parquet(trace)["action.left_joint_5"] - STAGING_POSE[5]).max() > 0.1


@pytest.mark.parametrize("kind", ["diffusion", "vqbet"])
def test_a_history_reaches_the_policy_as_lerobot_itself_would_give_it(kind, tmp_path, monkeypatch):
    """From a runtime, through the bridge, for six joints in degrees. Each answer is compared with `select_action`'s."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

    small = {"gpt_input_dim": 16, "gpt_output_dim": 16, "gpt_hidden_dim": 16, "gpt_n_layer": 1, "gpt_n_head": 1}
    settings = tiny.SETTINGS[kind] | {"n_obs_steps": 3} if kind == "diffusion" else small | {"crop_shape": None}
    image = {"observation.image": PolicyFeature(FeatureType.VISUAL, (3, 64, 64))}
    config = make_policy_config(
        kind,
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, (6,)), **image},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        pretrained_backbone_weights=None,
        device="cpu",
        **settings,
    )
    joints, colours = {"min": torch.full((6,), -90.0), "max": torch.full((6,), 120.0)}, torch.full((3, 1, 1), 0.3)
    statistics = {"observation.state": joints, "action": joints, "observation.image": {"mean": colours, "std": colours}}
    policy = get_policy_class(kind)(config).eval()
    before, after = make_pre_post_processors(config, dataset_stats=statistics)
    for part in policy, before, after:
        part.save_pretrained(tmp_path)

    rng, bridge, answers = np.random.default_rng(0), LeRobotPolicy(str(tmp_path)), []
    states, images = rng.uniform(-90, 90, (18, 6)), rng.integers(0, 256, (18, 64, 64, 3), np.uint8)
    predict = bridge.predict
    monkeypatch.setattr(
        bridge, "predict", lambda request: answers.append((request, predict(request))) or answers[-1][1]
    )
    with serving(bridge) as address:
        anywhere = {"actions": "positions", "max_speed": 1000}  # the policy is untrained
        method = delaybench.Runtime(load_policy(address), 10, latency_ms=0, method="naive", **anywhere)
        for state, frame in zip(states, images, strict=True):
            method.step({"agent_pos": state, "pixels": {"image": frame}}, state)
    assert len(answers) > 1
    for request, (chunk,) in answers[0], answers[-1]:
        tick = np.abs(states - request.observation["agent_pos"]).sum(axis=1).argmin()
        policy.reset()
        for state, frame in zip(states[: tick + 1], images, strict=False):
            batch = {"observation.state": torch.tensor(state).float()[None]}
            batch = before(batch | {"observation.image": torch.tensor(frame).permute(2, 0, 1)[None] / 255})
            policy._queues["action"].clear()
            torch.manual_seed(int(request.seed[0]))
            expected = [after(policy.select_action(dict(batch)))]
        expected += [after(policy.select_action(dict(batch))) for _ in range(4)]
        np.testing.assert_allclose(chunk[:5], torch.cat(expected), atol=1e-3)
