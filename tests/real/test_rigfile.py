import re

import numpy as np
import pytest

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.experiment import Experiment
from delaybench.bench.policies import PolicyFacts
from delaybench.bench.resolve import resolve
from delaybench.control.policy import PolicySpec
from delaybench.errors import DelaybenchError
from delaybench.real.rigfile import TEMPLATE, load_rig
from delaybench.rig import JOINTS

# These files are only read; nothing connects.
ARMS = '[left]\naddress = "127.0.0.2"\n[right]\naddress = "127.0.0.3"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "rig.toml").write_text(text)
        return load_rig(tmp_path / "rig.toml")

    return load


def test_the_template_has_no_usable_address():
    with pytest.raises(DelaybenchError, match=r"(?s)left\.address.*right\.address.*serial"):
        load_rig(TEMPLATE)


def test_the_template_shows_the_defaults(load):
    numbers = iter(range(2, 9))
    text = re.sub('address = ""', lambda _: f'address = "127.0.0.{next(numbers)}"', TEMPLATE.read_text())
    filled, bare = (
        load(re.sub('serial = ""', lambda _: f"serial = {next(numbers)}", text)),
        load("version = 2\n" + ARMS),
    )
    assert (filled.motion, filled.timeouts) == (bare.motion, bare.timeouts)
    assert filled.motion.max_speed_rad_s == 0.5
    assert filled.cameras["cam_high"].serial == "4"
    for key in ("staging_pose", "low", "high"):
        np.testing.assert_allclose(filled.both(key), bare.both(key), atol=1e-4)


@pytest.mark.parametrize("version", ["", "version = 1\n"])
@pytest.mark.parametrize(
    ("motion", "speeds"),
    [("", (3, 0.2)), ("[motion]\npark = false", (3, 0.2)), ("[motion]\nMAX_SPEED_RAD_S = 0.5", (0.5, 0.2))],
)
def test_a_file_of_version_1_keeps_its_speeds(load, version, motion, speeds):
    motion = load(version + ARMS + motion).motion
    assert (motion.max_speed_rad_s, motion.max_gripper_speed_m_s) == speeds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[left]\n[right]\n", "left.address: is missing"),
        (ARMS.replace("127.0.0.3", "127.0.0.2"), "the same"),
        (ARMS.replace("127.0.0.3", "0.0.0.0"), "not one host"),
        (ARMS + "staging_pose = [0, 60, 30, 36, 0, 0, 0]", "joint 1 at 60"),
        (ARMS + "staging_pose = [0, 1, 1]", "right.staging_pose"),
        (ARMS + "high = [3, 3, 2, 1, 1, 3, 1]", "joint 6 the range 0 to 1"),
        (ARMS + "[motion]\ngoal_time = 0.1", "Did you mean 'goal_time_s'"),
        (ARMS + "[motion]\ngoal_time_s = 2", "0.033 to 0.2"),
        (ARMS + "[motion]\nmax_speed_rad_s = nan", "max_speed_rad_s"),
        (ARMS + "[cameras]\na.serial = 1\nb.serial = '1'", "same serial"),
        (ARMS + "[cameras]\n" + "".join(f"c{i}.serial = {i + 1}\n" for i in range(5)), "at most 4"),
        (ARMS.replace("127.0.0.3", "192.0.2.1") + "[cameras.a]\nrecording = 'a.db3'", "steer real arms"),
    ],
)
def test_a_bad_file_is_refused_by_name(load, text, message):
    with pytest.raises(DelaybenchError, match=message):
        load(text)


def cameras_for(spec, obs, rig, source):
    facts = PolicyFacts(spec=spec, digest=None, trained=None, identity="")
    return Experiment(resolve(Evaluation(task="towel", policy=source, obs=obs), object(), rig), facts).spec.cameras


@pytest.mark.parametrize(
    ("spec", "obs", "message"),
    [
        (PolicySpec(obs="state"), None, "object poses"),
        (PolicySpec(), "state", "object poses"),
        (PolicySpec(obs="pixels", cameras=("cam_low", "cam_high")), None, "cameras cam_low, and"),
        (PolicySpec(joints=JOINTS[::-1]), None, "in that order"),
        (PolicySpec(dt_s=0.02), None, "50 Hz"),
    ],
)
def test_needs_that_the_rig_cannot_meet(load, spec, obs, message):
    with pytest.raises(DelaybenchError, match=message):
        cameras_for(spec, obs, load(ARMS + "[cameras.cam_high]\nserial = 1"), "p")


def test_needs_that_it_can(load):
    rig = load(ARMS + "[cameras]\ncam_high.serial = 1\ncam_low.serial = 2")
    lerobot = tuple(name.replace("gripper", "left_carriage_joint") + ".pos" for name in JOINTS)
    assert cameras_for(PolicySpec(joints=lerobot), None, rig, "p") == ("cam_high", "cam_low")
    assert cameras_for(PolicySpec(obs="pixels", cameras=("cam_low",)), None, rig, "p") == ("cam_low",)
    assert cameras_for(PolicySpec(obs="joints"), None, rig, "p") == ()
