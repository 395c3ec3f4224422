"""From demonstrations through `lerobot-train` to `--policy FOLDER`, with the real LeRobot: make test-lerobot."""

import shutil

import numpy as np
import pytest
from support import delaybench as command

import delaybench
from delaybench import DelaybenchError, content
from delaybench.bench.policies import checkpoint_digest, checkpoint_path, load_policy
from delaybench.control.policy import ChunkRequest
from delaybench.experiment.requests import join, row_of, take

pytestmark = pytest.mark.manual
pytest.importorskip("lerobot")

NAMES = ["ConveyorPick-act", "ConveyorPick-diffusion"]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("lerobot")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(content.ROOT)
        patch.chdir(content.ROOT)
        patch.setenv("HF_HUB_OFFLINE", "1")
        from benchmarks import train_lerobot

        patch.setattr(train_lerobot, "EPISODES", 3)
        train_lerobot.main([str(out), *(f"--only={name}" for name in NAMES), "--steps=3", "--batch_size=4"])
        yield out


def random_request(rows):
    """With (rows, 2, n) observations of the tick before and of the present."""
    rng = np.random.default_rng(0)
    seen = {"agent_pos": rng.uniform(0, 0.04, (rows, 2, 14)), "environment_state": rng.uniform(0, 0.1, (rows, 2, 7))}
    now, before = {key: v[:, 1] for key, v in seen.items()}, {key: v[:, 0] for key, v in seen.items()}
    each = [ChunkRequest().for_predict(row_of(now, row), 50, 1, row, [row_of(before, row)]) for row in range(rows)]
    return join(each), seen


def test_the_batches_in_memory_hold_lerobots_own_samples(out):
    import torch
    from lerobot.datasets import EpisodeAwareSampler, LeRobotDataset

    from benchmarks.lerobot_in_memory import Batches

    windows = {"action": np.arange(-1, 47) / 30, "observation.state": np.array([-1, 0]) / 30}
    dataset = LeRobotDataset("local/x", out / "datasets/ConveyorPick", delta_timestamps=windows)
    ends = dataset.meta.episodes["dataset_from_index"], dataset.meta.episodes["dataset_to_index"]
    frames = [0, 1, 60, ends[1][0] - 1, ends[0][1], len(dataset) - 10]
    batch = Batches(dataset, EpisodeAwareSampler(*ends), 4, "cpu").gather(torch.tensor(frames))
    assert {"action", "action_is_pad", "observation.state", "observation.environment_state"} < set(batch)
    for key, values in batch.items():
        assert torch.equal(values, torch.stack([dataset[frame][key] for frame in frames]))


@pytest.mark.parametrize("name", NAMES)
def test_each_row_of_a_batch_gets_what_select_action_gives_it(out, name):
    import torch
    from lerobot.policies.factory import get_policy_class, make_pre_post_processors

    folder, (request, seen) = out / "policies" / name, random_request(11)
    chunks = load_policy(str(folder)).predict(request)
    policy = get_policy_class(name.partition("-")[2]).from_pretrained(folder)
    before, after = make_pre_post_processors(policy.config, str(folder))
    for row in 0, 10:
        policy.reset()
        for tick in 0, 1:
            state, scene = (torch.tensor(values[[row], tick]).float() for values in seen.values())
            batch = before({"observation.state": state, "observation.environment_state": scene})
            (policy._queues["action"] if "diffusion" in name else policy._action_queue).clear()
            torch.manual_seed(row)
            expected = [after(policy.select_action(dict(batch)))]
        expected += [after(policy.select_action(dict(batch))) for _ in range(19)]
        np.testing.assert_allclose(chunks[row, :20], torch.cat(expected), atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_chunk_is_the_same_to_the_last_bit_in_any_batch(out, name):
    policy, (request, _) = load_policy(str(out / "policies" / name)), random_request(11)
    rows = [9, 2, 5]
    np.testing.assert_array_equal(policy.predict(take(request, rows)), policy.predict(request)[rows])


def test_eval_takes_a_training_run_resumes_and_refuses_other_weights(out, tmp_path):
    run = shutil.copytree(out / "training" / NAMES[1], tmp_path / "training")
    flags = ["eval", "--task", "ConveyorPick", "--policy", run, "--episodes", 2, "--time-limit", 1, "--out", "result"]
    assert command(*flags, cwd=tmp_path).returncode == 0
    assert "2 of the 2 episodes" in command(*flags, cwd=tmp_path).stderr

    folder = checkpoint_path(str(run))
    assert checkpoint_digest(folder) == checkpoint_digest(out / "policies" / NAMES[1])
    weights = bytearray((folder / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (folder / "model.safetensors").write_bytes(weights)
    assert "policy_digest" in command(*flags, cwd=tmp_path).stderr


def test_a_task_with_other_objects_is_refused(out):
    with pytest.raises(DelaybenchError, match="reads 7 values as its environment_state"):
        delaybench.evaluate(task="TrayFill", policy=out / "policies" / NAMES[0], episodes=4)


def test_push_t_demonstrations_and_their_mirror_images_are_seen_and_scored_as_the_environment_does(out, tmp_path):
    env = pytest.importorskip("gym_pusht.envs").PushTEnv(obs_type="environment_state_agent_pos")
    from benchmarks.train_lerobot import pusht_demonstrations

    state = np.array([[100.0, 150, 240, 250, 1.1]])
    np.savez(tmp_path / "pusht.npz", state=state, action=state[:, :2], episode_ends=[1])
    data, coverages = pusht_demonstrations(tmp_path / "pusht.npz"), []
    np.testing.assert_array_equal(data.action, data.state)
    env.reset(seed=0)
    for pose, keypoints in zip([(240, 250, 1.1), (262, 272, np.pi / 2 - 1.1)], data.environment_state, strict=True):
        env.block.angle, env.block.position = pose[2], pose[:2]
        np.testing.assert_allclose(keypoints, env.get_obs()["environment_state"])
        coverages.append(env._get_coverage())
    assert coverages[0] == pytest.approx(coverages[1])
    assert coverages[0] > 0.2
