import os

import numpy as np
import pytest
from support import need_opengl


@pytest.mark.parametrize("task", ["Handover", "ConveyorPick"])
def test_the_dm_env_has_alohas_layout_and_its_expert_earns_the_reward(task, monkeypatch):
    need_opengl()
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "MUJOCO_GL", "off")  # dm_control's own renderer is not needed
        pytest.importorskip("dm_control.mujoco")
    from delaybench.envs.dm import RigEnvironment

    env = RigEnvironment(task, seed=0, cameras=["cam_high"], image_size=(24, 32))
    step, spec = env.reset(), env.observation_spec()
    assert list(step.observation) == ["qpos", "qvel", "images"]
    assert step.observation["images"]["cam_high"].shape == (24, 32, 3)
    tested = RigEnvironment(task, seed=0, obs="joints", split="test").reset()
    assert not np.array_equal(step.observation["qpos"], tested.observation["qpos"])
    speeds = []
    while not step.last():
        before, step = step, env.step(env.action_spec().validate(env.expert_action(step)))
        spec["qvel"].validate(step.observation["qvel"])
        spec["images"]["cam_high"].validate(step.observation["images"]["cam_high"])
        travelled = (step.observation["qpos"] - before.observation["qpos"]) * 30
        speeds.append((step.observation["qvel"], travelled))
    assert np.corrcoef(np.hstack(speeds))[0, 1] > 0.95
    assert (step.reward, step.discount) == (env.task.max_reward, 0)
    np.testing.assert_array_equal(env.physics.data.qpos[:7], step.observation["qpos"][:7])
    assert env.step(np.zeros(14)).first()
    env.close()
