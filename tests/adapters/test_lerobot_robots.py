"""LeRobot's own robots under the strategy, with nothing connected: make test-lerobot."""

import dataclasses
import inspect
import itertools
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from delaybench import Runtime
from delaybench.remote.lerobot_chunks import Chunks

pytestmark = pytest.mark.manual
pytest.importorskip("lerobot")

POSE = [10.0, -40, 50, 20, 0, 30]
DRIVE = {"forward": [0.2, 0, 15], "left": [0, 0.1, 0]}  # in m/s and degrees a second


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors

    inputs = {"observation.state": FeatureType.STATE, "observation.environment_state": FeatureType.ENV}
    config = make_policy_config(
        "act",
        input_features={key: PolicyFeature(kind, (9,)) for key, kind in inputs.items()},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (9,))},
        **{"dim_model": 8, "dim_feedforward": 8, "device": "cpu"},
    )
    folder = tmp_path_factory.mktemp("lekiwi")
    for part in get_policy_class("act")(config), *make_pre_post_processors(config):
        part.save_pretrained(folder)
    return folder


@pytest.fixture
def lekiwi(checkpoint, monkeypatch, tmp_path):
    """`run` is lerobot-rollout with a LeKiwi that keeps its last command. `at` has what happens at some ticks."""
    from lerobot.robots.lekiwi.lekiwi import LeKiwi
    from lerobot.scripts import lerobot_rollout

    from delaybench.adapters.lerobot.engine import SmoothEngine

    robot = SimpleNamespace(sent=[[*POSE, 0, 0, 0]], at={}, fault=None, engine=None, asked=[])
    ticks = itertools.count()

    def observe(self):
        robot.at.get(next(ticks), int)()
        return dict(zip(self.action_features, map(float, robot.sent[-1]), strict=True))

    def predict(_, frames, task):
        if robot.fault:
            raise robot.fault
        robot.asked.append(time.monotonic())
        chunk = np.tile([*frames[-1]["observation.state"][:6], *DRIVE[task]], (40, 1))
        chunk[:, 0] += 0.5 * np.arange(1, 41)
        return chunk

    def run(*flags, seconds=2):
        robot_flags = ["--robot.type=lekiwi", f"--robot.calibration_dir={tmp_path}", "--robot.cameras={}"]
        quiet = ["--return_to_initial_position=false", "--play_sounds=false"]
        others = [f"--policy.path={checkpoint}", "--strategy.type=smooth", "--task=forward", f"--duration={seconds}"]
        monkeypatch.setattr(sys, "argv", ["lerobot-rollout", *robot_flags, *quiet, *others, *flags])
        lerobot_rollout.main()
        return np.array(robot.sent)

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(LeKiwi, "connect", lambda *_: None)
    monkeypatch.setattr(LeKiwi, "get_observation", observe)
    monkeypatch.setattr(LeKiwi, "send_action", lambda _, action: robot.sent.append([*action.values()]) or action)
    monkeypatch.setattr(Chunks, "predict", predict)
    monkeypatch.setattr(SmoothEngine, "start", lambda engine: setattr(robot, "engine", engine))
    robot.run = run
    return robot


def assert_drove_and_braked(sent):
    sent = np.array(sent)
    assert sent[:, 6].max() == pytest.approx(0.2, rel=0.1)
    assert np.abs(np.diff(sent[:, 6])).max() < 0.07
    assert sent[-1, 6:].tolist() == [0, 0, 0]
    assert sent[-1, 0] > POSE[0] + 5
    np.testing.assert_allclose(sent[-1, 1:6], POSE[1:], atol=0.01)


def test_a_lekiwi_drives_with_one_flag_and_brakes_at_the_end(lekiwi):
    sent = lekiwi.run()
    assert sent[1].tolist() == sent[0].tolist()
    np.testing.assert_allclose(sent[50, 6:], DRIVE["forward"], rtol=0.1)
    assert_drove_and_braked(sent)


def test_it_brakes_between_recorded_episodes(lekiwi, tmp_path):
    settings = {"repo_id": "local/rollout_test", "root": tmp_path / "data", "single_task": "forward", "video": "false"}
    settings |= {"num_episodes": 2, "push_to_hub": "false", "reset_time_s": 0}
    flags = (f"--dataset.{key}={value}" for key, value in settings.items())
    sent = lekiwi.run("--strategy.reset_to_initial_position=false", *flags)
    assert_drove_and_braked(sent)
    assert np.count_nonzero(np.diff(sent[:, 6] > 0.01)) == 4


@pytest.mark.parametrize("failing", ["policy", "camera"])
def test_it_brakes_after_a_failure(lekiwi, failing):
    def fail():
        lekiwi.fault = OSError("unplugged")
        if failing == "camera":
            raise lekiwi.fault

    lekiwi.at[45] = fail
    with pytest.raises(SystemExit if failing == "policy" else OSError):
        lekiwi.run(seconds=20)
    assert_drove_and_braked(lekiwi.sent)


def test_the_base_gets_zero_even_if_the_braking_is_interrupted(lekiwi, monkeypatch):
    monkeypatch.setattr("delaybench.adapters.lerobot.strategy.send_next_action", lambda *_: sys.exit(1))
    with pytest.raises(SystemExit):
        lekiwi.run()
    assert lekiwi.sent[-2][6] > 0.15
    assert lekiwi.sent[-1] == pytest.approx([*lekiwi.sent[-2][:6], 0, 0, 0])


@pytest.mark.parametrize("wait_s", [None, 0, 1])
def test_after_a_change_of_task_or_a_planners_hold_the_old_plan_only_brakes(lekiwi, wait_s):
    def hold():
        lekiwi.engine.external_text = lambda *_, **__: time.sleep(wait_s) or "left"
        lekiwi.engine.start_autosteer("tidy up", 99)

    lekiwi.at[45] = hold if wait_s is not None else lambda: lekiwi.engine.set_task("left")
    sent = lekiwi.run(seconds=4.5)
    assert sent[44, 6] > 0.15
    assert np.abs(np.diff(sent[:, 6])).max() < 0.07
    assert not sent[62:, 6].any()
    assert not sent[: 45 + 25 * (wait_s or 0), 7].any()
    assert sent[:, 7].max() == pytest.approx(0.1, rel=0.1)


def test_a_hold_that_ends_with_the_same_task_plans_afresh(lekiwi):
    lekiwi.at[45] = lambda: (lekiwi.engine.pause(), lekiwi.engine.resume())
    speeds = lekiwi.run(seconds=4)[:, 6]
    assert speeds[45:65].min() == 0 < 0.15 < speeds[90:].max()


@pytest.mark.parametrize("multiplier", [1, 2])
def test_limits_and_the_call_rate_hold_to_the_end(lekiwi, multiplier):
    limits = ["low=-100", "max_speed={x.vel: 0.1, arm_gripper: .inf, others: 90}", "max_acceleration={x.vel: 0.15}"]
    others = ["max_calls_hz=2", "cutoff_hz=2", "lockstep=true"]
    flags = [f"--interpolation_multiplier={multiplier}", *(f"--strategy.{flag}" for flag in limits + others)]
    speeds = lekiwi.run(*flags, seconds=3)[:, 6]
    assert 0.08 < speeds.max() < 0.1 + 1e-6
    assert np.abs(np.diff(speeds)).max() * 30 * multiplier < 0.15 * 1.001
    assert len(lekiwi.asked) <= 7
    assert lekiwi.engine.runtime.method.splice.cutoff_hz == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--strategy.delays=trossen"], "for --robot.type=sim"),
        (["--strategy.cutoff_hz=2", "--strategy.method=naive"], "belongs to"),
        (["--strategy.cutoff_hz=0"], "out of range"),
        (["--strategy.actions=deltas:5, gripper, velocities:3"], "'arm_shoulder_pan.pos' takes positions"),
        (["--strategy.actions=positions"], "'x.vel' takes velocities"),
        (["--strategy.high={x.vel: 0.1}"], "1"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_command(lekiwi, flags, message):
    with pytest.raises(SystemExit, match=message):
        lekiwi.run(*flags)
    assert len(lekiwi.sent) == 1


def test_a_motor_with_a_position_and_a_velocity_as_an_openarm_has_keeps_its_gripper(lekiwi, monkeypatch):
    from lerobot.robots.lekiwi.lekiwi import LeKiwi

    keys = [*(f"joint_{i}.pos" for i in range(5)), "gripper.pos", "joint_0.vel", "joint_1.vel", "gripper.vel"]
    monkeypatch.setattr(LeKiwi, "_state_ft", dict.fromkeys(keys, float))
    assert_drove_and_braked(lekiwi.run())


def test_each_keyword_of_the_runtime_is_an_option_or_is_settled_by_lerobot():
    from delaybench.adapters.lerobot.strategy import SmoothStrategyConfig

    options = {field.name for field in dataclasses.fields(SmoothStrategyConfig)}
    settled = {"policy", "rate_hz", "control_hz", "joints", "history", "state_key", "relative", "process"}
    assert inspect.signature(Runtime).parameters.keys() - options == settled
