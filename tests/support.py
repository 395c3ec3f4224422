"""Small working stand-ins, and independent measurements, that several tests share."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from delaybench.bench import batches
from delaybench.bench.resolve import resolve
from delaybench.control.policy import PolicySpec
from delaybench.delays.profile import Profile
from delaybench.delays.replies import SimulatedReplies
from delaybench.errors import PolicyError
from delaybench.experiment.loop import ControlLoop
from delaybench.experiment.requests import predict_each, take
from delaybench.experiment.robot import Reading, Sent
from delaybench.methods.fitting import fit
from delaybench.methods.loading import load_method
from delaybench.rig import DT_S, JOINTS
from delaybench.seeding import EpisodeId
from delaybench.sim import opengl

COMMAND = [sys.executable, "-c", "from delaybench.cli.main import main; main()"]


def profile(**sections):
    return Profile.model_validate(sections)


def need_opengl():
    if opengl.backend() is None:
        pytest.skip("no headless OpenGL")


def delaybench(*arguments, cwd, env=None):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


def fitted_lag_ms(commands, states):
    """The least-squares lag of one joint's tick log."""
    time_ms = np.arange(len(commands)) * DT_S * 1000
    settled = time_ms > 1000

    def misfit(lag_ms):
        return np.square(states - np.interp(time_ms - lag_ms, time_ms, commands))[settled].sum()

    return minimize_scalar(misfit, bounds=(0, 600), method="bounded").x


class Ramp:
    """Its action is the tick that the action is meant for."""

    def __init__(self):
        self.requests = []

    def predict(self, request):
        self.requests.append(request)
        ticks = (request.step + request.hints.get("lead", 0))[:, None] + np.arange(request.prefix.shape[1])
        return np.repeat(ticks[:, :, None], len(JOINTS), axis=2)


class Still:
    def predict(self, request):
        return request.prefix


class PerfectRobot:
    """Is where it was last told to be."""

    joints, cameras = JOINTS, ()

    def __init__(self, size):
        self.state, self.tick = np.zeros((size, len(JOINTS))), np.zeros(size)

    def prompt(self, row):
        return "move"

    def read(self, rows):
        return Reading(time_s=self.tick[rows] * DT_S, state=self.state[rows], capture_s=np.zeros((len(rows), 0)))

    def observe(self, rows):
        return {"agent_pos": self.state[rows]}

    def send(self, rows, commands):
        self.state[rows] = commands
        self.tick[rows] += 1
        return Sent(commands=commands)


def spec_for(method):
    """As of a checkpoint that was trained by `method`'s recipe for every delay up to its longest."""
    training = method.recipe.training
    return PolicySpec(flow=training.flow, trained_ticks=training.max_delay_ticks and (0, training.max_delay_ticks))


def run_loop(
    policy,
    method,
    delays,
    *,
    believed=None,
    episodes=range(3),
    ticks=200,
    s=None,
    d=None,
    corrector=None,
    robot=PerfectRobot,
    spec=None,
    rules=None,
):
    """Traces of the control loop on a perfect robot."""
    ids, method = [EpisodeId(0, index) for index in episodes], load_method(method)
    setup = fit(method, believed or delays, spec or spec_for(method), DT_S, s, d, rules=rules)
    replies = SimulatedReplies(policy, ids, delays, DT_S, latency_factor=method.recipe.latency_factor)
    return ControlLoop(robot(len(ids)), replies, setup, ids, ticks, corrector).run()


def evaluate(evaluation, out, policy=None, **options):
    return batches.evaluate(resolve(evaluation, policy), out, **options)


def each_chunk(policy, request):
    """For each row its chunk, or its fault in words."""
    chunks = predict_each(policy, [take(request, [row]) for row in range(len(request))])
    return [str(chunk) if isinstance(chunk, PolicyError) else chunk for chunk in chunks]


def assert_same_traces(first, second):
    for one, other in zip(first, second, strict=True):
        assert one.keys() == other.keys()
        for column in one:
            np.testing.assert_array_equal(one[column], other[column], err_msg=column)
