import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import FlattenObservation, TransformObservation, TransformReward
from point import ID, creep

from delaybench import Runtime
from delaybench.delays.profile import Profile, load_profile
from delaybench.envs import delayed
from delaybench.envs.chunked import ChunkedEnv
from delaybench.envs.delayed import CameraDelay, InferenceDelay, MechanicalDelay
from delaybench.errors import DelaybenchError

pytestmark = pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|is different from the unwrapped|Box obs)")
RAMP = np.arange(1, 41)[:, None] * [0.1, -0.2, 0.3]


def profile(**sections):
    return Profile.model_validate(sections)


def play(env, actions=RAMP, seed=0):
    return [env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)]


def play_chunks(env, policy=creep, seed=0):
    (observation, info), total = env.reset(seed=seed), 0.0
    while "metrics" not in info:
        observation, reward, _, _, info = env.step(policy(observation))
        total += reward
    return info, total


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_ramp_trails_by_the_lag_that_is_added(share):
    delays = profile(mechanical={"lag_ms": 160, "lowpass_share": share})
    seen = np.array(play(MechanicalDelay(gym.make(ID), delays, state="0:3", own_lag_ms=60)))
    np.testing.assert_allclose(seen[11:, :3], RAMP[8:-2])  # 100 ms is two steps


def test_an_action_takes_effect_after_the_latency():
    seen = np.array(play(InferenceDelay(gym.make(ID), 120, state=slice(3))))
    np.testing.assert_array_equal(seen[1:, :3], np.vstack([np.tile(seen[0, :3], (3, 1)), RAMP[:-3]]))


def test_a_late_action_never_replaces_a_newer_one():
    delays = profile(inference={"latency_ms": {"low": 0, "high": 400}})
    x = np.array(play(InferenceDelay(gym.make(ID), delays, state=[0, 1, 2]), 1 + RAMP))[:, 0]
    assert set(np.sign(np.diff(x))) == {0, 1}


def test_each_camera_has_its_own_age_and_the_joints_none():
    delays = profile(camera={"age_ms": 100}, cameras={"wrist": {"age_ms": 240}})
    env = CameraDelay(gym.make(ID, keyed=True), delays)
    for tick, seen in enumerate(play(env)[1:], 1):
        assert [seen["pixels"][name].max() for name in ("top", "wrist")] == [max(tick - 2, 0), max(tick - 5, 0)]
        np.testing.assert_array_equal(seen["agent_pos"], RAMP[tick - 1])
    np.testing.assert_allclose(env.step(RAMP[0])[4]["camera_age_s"], [0.1, 0.25])
    flat = np.array(play(CameraDelay(gym.make(ID), delays, state=":3")))
    np.testing.assert_array_equal(flat[2:], np.c_[RAMP[1:], np.arange(39)])


def test_frames_are_dropped_at_the_profiles_rate():
    env = CameraDelay(gym.make(ID, max_episode_steps=-1), profile(camera={"drop_rate": 0.3}), state="0:3")
    clock = np.array(play(env, np.zeros((1000, 3))))[:, 3]
    assert np.mean(np.diff(clock) == 0) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("wrapper", [MechanicalDelay, CameraDelay, InferenceDelay])
def test_the_profile_none_changes_nothing(wrapper):
    np.testing.assert_allclose(play(wrapper(gym.make(ID), "none", state="0:3")), play(gym.make(ID)), atol=1e-12)


@pytest.mark.parametrize("wrapper", [MechanicalDelay, CameraDelay, InferenceDelay, ChunkedEnv])
@pytest.mark.parametrize("name", ["flat", "keyed", "pusht"])
def test_the_environment_checker(wrapper, name):
    if name == "pusht":
        pytest.importorskip("gym_pusht")
    env = gym.make("gym_pusht/PushT-v0") if name == "pusht" else gym.make(ID, keyed=name == "keyed")
    env = wrapper(env, delays="wide", state={"flat": "0:3", "keyed": None, "pusht": "0:2"}[name])
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("name", ["MechanicalDelay", "CameraDelay", "InferenceDelay"])
def test_a_vector_wrapper_equals_single_ones_through_resets(name, mode):
    make = partial(gym.make_vec, ID, 3, vector_kwargs={"autoreset_mode": mode}, goal=1.0)
    options = {"delays": "wide", "state": "0:3"}
    outside = getattr(delayed, f"Vector{name}")(make(), **options)
    inside = make(wrappers=[partial(getattr(delayed, name), **options)])
    assert data_equivalence(outside.reset(seed=4), inside.reset(seed=4), exact=True)
    ended = 0
    for tick in range(80):
        actions = np.outer([0.05, 0.08, 0.2], [tick % 30, 1, 0])
        ours, theirs = outside.step(actions), inside.step(actions)
        assert data_equivalence(ours[:4], theirs[:4], exact=True)
        if (over := ours[2] | ours[3]).any():
            ended += 1
            if mode is AutoresetMode.SAME_STEP:
                assert data_equivalence(ours[4]["final_obs"], theirs[4]["final_obs"], exact=True)
            if mode is AutoresetMode.DISABLED:
                first, second = (envs.reset(options={"reset_mask": over})[0] for envs in (outside, inside))
                np.testing.assert_array_equal(first, second)
    assert ended > 3


def test_chunks_arrive_late_and_run_at_the_environments_own_rate():
    def line(observation):
        return 0.02 * (observation[3] + np.arange(12))[:, None] * np.ones(3)

    info, _ = play_chunks(ChunkedEnv(gym.make(ID), "naive", 12, delays=150, state="0:3"), line)
    trace = info["trace"]
    np.testing.assert_allclose(trace["action.joint_2"], 0.02 * np.arange(60))
    np.testing.assert_allclose(trace["timestamp"], np.arange(60) / 20)
    asked = np.flatnonzero(np.isfinite(trace["arrival_tick"]))
    assert set(trace["arrival_tick"][asked] - asked) == {3}


def test_smooth_is_smoother_in_an_environment_that_is_not_ours():
    def jerk(method):
        env = ChunkedEnv(CameraDelay(MechanicalDelay(gym.make(ID), 150, state="0:3"), 150, state="0:3"), method, 12)
        return play_chunks(env)[0]["metrics"]["measured_rms_jerk"]

    assert jerk("smooth") < jerk("naive") / 2


@pytest.mark.parametrize("name", [ID, "delaybench/Handover-v0"])
def test_inner_wrappers_observations_and_rewards_are_kept(name):
    inner = FlattenObservation(gym.make(name, max_episode_steps=60))
    inner = TransformObservation(inner, lambda observation: observation + 50, None)
    state = (lambda env: env.unwrapped.position) if name == ID else None
    env = ChunkedEnv(TransformReward(inner, lambda _: 2.0), "smooth", 12, state=state)
    seen = []
    info, total = play_chunks(env, lambda observation: seen.append(observation) or np.zeros(env.action_space.shape))
    assert total == 2 * info["metrics"]["ticks"] == 120
    assert len(seen) > 3
    assert all(observation.shape == inner.observation_space.shape and observation.min() > 40 for observation in seen)


@pytest.mark.parametrize("name", [ID, "delaybench/Handover-v0"])
def test_prefixes_and_traces_of_any_length_pass_through_a_vector_environment(name):
    wrapper = partial(ChunkedEnv, method="shifted", horizon=20, delays="wide", state="0:3")
    envs = gym.make_vec(name, 3, "sync", wrappers=[wrapper], max_episode_steps=40)
    envs.reset(seed=0)
    lengths, traces = set(), 0
    for _ in range(12):
        info = envs.step(np.zeros(envs.action_space.shape))[4]
        lengths |= {len(prefix) for prefix in info.get("prefix", ()) if prefix is not None}
        traces += info.get("_trace", np.zeros(1)).sum()
    assert len(lengths) > 1
    assert traces >= 3


def test_a_prefix_is_used_like_an_array():
    env = ChunkedEnv(gym.make(ID), "shifted", 12, delays=150, state="0:3")
    chunk = creep(env.reset(seed=0)[0])
    info = env.step(chunk)[4]
    prefix, committed = copy.deepcopy(info["prefix"]), np.zeros((12, 3))
    committed[: len(prefix)] = prefix
    assert prefix.shape == (len(prefix), 3)
    np.testing.assert_array_equal(prefix[0], chunk[info["step"]])
    np.testing.assert_array_equal(2 * prefix, 2 * committed[: len(prefix)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"holds the 3 joint positions.*\[0:3\]"),
        ({"state": "0:2"}, "has 2 entries, but"),
        ({"state": "0,1,9"}, "entries 0 to 3"),
        ({"state": "qpos"}, "no vector 'qpos'"),
        ({"state": "0:3", "rate_hz": 0}, "rate_hz"),
        ({"state": "0:3", "delays": -5}, "out of range"),
        ({"state": "0:3", "delays": 0.25}, "For seconds, give 250"),
    ],
)
def test_what_is_missing_is_named(options, message):
    with pytest.raises(DelaybenchError, match=message):
        MechanicalDelay(gym.make(ID), **options)


def test_discrete_actions_are_refused():
    with pytest.raises(DelaybenchError, match="must be a vector"):
        ChunkedEnv(gym.make("CartPole-v1"))


@pytest.mark.parametrize("given", [250, 250.0, "250", " 250 ms", np.int64(250)])
def test_a_number_is_the_default_profile_with_that_latency(given):
    expected = load_profile("trossen").delays_table()
    expected["inference"]["latency_ms"] = 250
    assert load_profile(given).delays_table() == expected
    with Runtime(creep, 20, delays=given) as runtime:
        assert [runtime.step(np.zeros(4), np.zeros(3)).any() for _ in range(9)].index(True) in (5, 6)
