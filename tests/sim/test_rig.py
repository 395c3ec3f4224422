import time

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from delaybench.rig import CAMERAS, JOINT_HIGH, JOINT_LOW, JOINTS, SIDES
from delaybench.sim.model import build_model, set_joints
from delaybench.sim.world import World
from delaybench.tasks import kinematics

MODEL = build_model(None, {})
# Forward kinematics of Trossen Robotics' own model: joints, left tool point, its x and y axes, right tool point.
TROSSEN = [
    ([0] * 6, [-0.02, 0.2038, 0.2026], [0, -1, 0], [1, 0, 0], [-0.02, -0.2038, 0.2026]),
    (
        [0, np.pi / 3, np.pi / 6, np.pi / 5, 0, 0],
        [-0.02, 0.076, 0.3271],
        [0, -0.995, 0.105],
        [1, 0, 0],
        [-0.02, -0.076, 0.3271],
    ),
    (
        [0.5, 1.2, 0.9, -0.7, 0.3, -1],
        [0.0798, 0.1608, 0.1679],
        [-0.012, -0.595, -0.804],
        [0.155, 0.793, -0.589],
        [-0.1198, -0.1608, 0.1679],
    ),
    (
        [-0.8, 2, 1.6, 0.4, -0.9, 2],
        [-0.3219, -0.0377, 0.3425],
        [0.1, -0.995, 0],
        [-0.414, -0.042, 0.909],
        [0.282, 0.0377, 0.3425],
    ),
]


def posed(arm):
    data = mujoco.MjData(MODEL)
    set_joints(MODEL, data.qpos, np.tile([*arm, 0], 2))
    mujoco.mj_forward(MODEL, data)
    return data


@pytest.mark.parametrize(("arm", "left", "x_axis", "y_axis", "right"), TROSSEN)
def test_tool_points_match_trossens_model(arm, left, x_axis, y_axis, right):
    data = posed(arm)
    np.testing.assert_allclose([data.site("left_tool").xpos, data.site("right_tool").xpos], [left, right], atol=2e-4)
    np.testing.assert_allclose(data.site("left_tool").xmat.reshape(3, 3).T[:2], [x_axis, y_axis], atol=2e-3)


def test_limits_actuators_and_cameras():
    np.testing.assert_allclose([MODEL.joint(name).range for name in JOINTS], np.c_[JOINT_LOW, JOINT_HIGH], atol=1e-6)
    assert tuple(MODEL.actuator(i).name for i in range(MODEL.nu)) == JOINTS
    assert [MODEL.camera(name).fovy[0] for name in CAMERAS] == [65, 125, 87, 87]
    looks_along = -posed([0] * 6).camera("cam_high").xmat.reshape(3, 3)[:, 2]
    np.testing.assert_allclose(looks_along, [0.422, 0, -0.906], atol=1e-3)


@given(seed=st.integers(0, 10_000), side=st.sampled_from(SIDES))
def test_closed_form_kinematics_agree_with_mujoco(seed, side):
    arm = np.random.default_rng(seed).uniform([-1, 1.1, 0.4, -1, -1, -1], [1, 2.2, 1.5, 0.5, 1, 1])
    (pose,), tool = kinematics.forward(side, arm[None]), posed(arm).site(f"{side}_tool")
    np.testing.assert_allclose(pose[:3], tool.xpos, atol=1e-6)
    turned = kinematics.FACING[side] * Rotation.from_euler("ZYX", pose[3:])
    np.testing.assert_allclose(turned.as_matrix().flatten(), tool.xmat, atol=1e-6)
    solved = posed(kinematics.inverse(side, pose[None])[0]).site(f"{side}_tool")
    np.testing.assert_allclose([*solved.xpos, *solved.xmat], [*tool.xpos, *tool.xmat], atol=1e-5)


def test_a_world_stops_mujocos_profiler_unless_the_user_has_set_its_clock():
    model = build_model(None, {})

    def timed_s():
        World(model, 1)
        mujoco.mj_step(model, data := mujoco.MjData(model))
        return data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration

    try:
        mujoco.set_mjcb_time(time.perf_counter)
        assert timed_s() > 0
    finally:
        mujoco.set_mjcb_time(None)
    assert timed_s() == 0
