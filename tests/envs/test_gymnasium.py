import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from support import assert_same_traces, need_opengl

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.envs.chunked import ChunkedEnv
from delaybench.errors import DelaybenchError
from delaybench.rig import CAMERAS, STAGING_POSE
from delaybench.seeding import EpisodeId
from delaybench.sim.renderer import Renderer

IDS = [name for name in gym.registry if name.startswith("delaybench/")]


def wave(tick):
    return STAGING_POSE + 0.1 * np.sin(np.asarray(tick)[..., None] / 9) * (STAGING_POSE > 0)


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("obs", ["state", "pixels"])
@pytest.mark.parametrize("name", IDS)
def test_the_environment_checker(name, obs):
    if obs == "pixels":
        need_opengl()
    with gym.make(name, obs=obs, delays="slow") as env:
        check_env(env.unwrapped, skip_render_check=obs == "state")
        observation, info = env.reset(seed=0)
        assert set(observation) == {"agent_pos", "environment_state" if obs == "state" else "pixels"}
        assert tuple(observation.get("pixels", CAMERAS)) in (CAMERAS, tuple(sorted(CAMERAS)))
        assert info["is_success"] is False
        assert env.unwrapped.model.nu == 14


@pytest.mark.parametrize("name", IDS)
def test_a_seed_replays_exactly_and_starts_vary(name):
    env = gym.make(name)

    def play(seed):
        return [env.reset(seed=seed)] + [env.step(wave(tick)) for tick in range(25)]

    first, other, again = play(3), play(4), play(3)
    assert data_equivalence(first, again, exact=True)
    for key, value in first[0][0].items():
        assert not np.array_equal(value, other[0][0][key])


def test_the_native_vector_env_equals_single_ones_through_a_reset():
    native, serial = (
        gym.make_vec("delaybench/ConveyorPick-v0", 3, mode, max_episode_steps=12) for mode in (None, "sync")
    )
    assert type(native).__name__ == "RigVectorEnv"
    assert data_equivalence(native.reset(seed=5)[0], serial.reset(seed=5)[0], exact=True)
    for tick in range(30):
        actions = wave([tick, tick + 3, tick + 6])
        assert data_equivalence(native.step(actions)[:4], serial.step(actions)[:4], exact=True)


def test_the_native_vector_env_answers_calls_as_gymnasiums_own_does():
    native, serial = (gym.make_vec("delaybench/TrayFill-v0", 4, mode) for mode in (None, "sync"))
    for envs in (native, serial):
        envs.reset(seed=0)
        envs.set_attr("label", [1, 2, 3, 4])
        with pytest.raises(AttributeError):
            envs.call("absent")
    for name in ("task", "task_description", "_max_episode_steps", "render", "action_space", "label"):
        assert native.call(name) == native.get_attr(name) == serial.call(name)
    assert len(set(native.call("task_description"))) > 1


def test_a_limit_of_minus_one_is_no_limit():
    envs = gym.make_vec("delaybench/Handover-v0", 1, max_episode_steps=-1)
    pose = envs.reset(seed=0)[0]["agent_pos"]
    assert not any(envs.step(pose)[3][0] for _ in range(305))


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_the_default_scenes_are_not_those_of_evaluation(make):
    def scenes(**options):
        env = make("delaybench/Handover-v0", **options)
        return {env.reset(seed=seed)[0]["environment_state"].tobytes() for seed in (0, None, 1)}

    assert not scenes() & (scenes(split="test") | scenes(split="validation"))
    with pytest.raises(DelaybenchError, match="Did you mean 'test'"):
        scenes(split="Test")


def test_a_bad_action_is_refused():
    env = gym.make("delaybench/Handover-v0").unwrapped
    env.reset(seed=0)
    for action, message in ((np.zeros(7), "shape"), (np.full(14, np.nan), "NaN")):
        with pytest.raises(ValueError, match=message):
            env.step(action)


class Wave:
    def predict(self, request):
        return wave(request.step[:, None] + np.arange(50))


@pytest.mark.parametrize("method", ["sync", "naive", "shifted"])
def test_the_chunk_wrapper_gives_the_trace_that_eval_does(method):
    env = ChunkedEnv(gym.make("delaybench/Handover-v0", max_episode_steps=120, split="test"), method)
    (_, info), over = env.reset(seed=7), False
    while not over:
        _, _, terminated, truncated, info = env.step(wave(info["step"] + np.arange(50)))
        over = terminated or truncated
    experiment = SimulatedExperiment(
        resolve(Evaluation(task="Handover", policy="wave", method=method, time_limit_s=4), Wave())
    )
    assert truncated
    assert_same_traces([info["trace"]], experiment.run([EpisodeId(7, 0)]))


def test_frames_are_drawn_only_for_requests(monkeypatch):
    need_opengl()
    drawn, draw = [], Renderer.draw
    monkeypatch.setattr(Renderer, "draw", lambda *arguments: drawn.append(1) or draw(*arguments))
    evaluation = Evaluation(task="Handover", policy="wave", obs="pixels", time_limit_s=3)
    (trace,) = SimulatedExperiment(resolve(evaluation, Wave())).run([EpisodeId(0, 0)])
    assert len(drawn) == 4 * (1 + np.isfinite(trace["request_s"]).sum())
