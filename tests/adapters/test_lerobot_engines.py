"""Our versions of LeRobot's engines, command for command against its own code: make test-lerobot."""

import numpy as np
import pytest
from support import profile, run_loop

from delaybench import content
from delaybench.control.names import is_gripper
from delaybench.control.policy import PolicySpec
from delaybench.rig import DT_S, JOINTS

pytestmark = pytest.mark.manual
pytest.importorskip("lerobot")

TICKS, HORIZON = 200, 50
ARMS = [place for place, joint in enumerate(JOINTS) if not is_gripper(joint)]


class Noise:
    """Chunks that share nothing, so that any slip of one entry shows."""

    spec = PolicySpec(horizon=HORIZON, takes_prefix=False)

    def __init__(self):
        self.ticks, self.chunks = [], []

    def predict(self, request):
        self.ticks.append(int(request.step[0]))
        self.chunks.append(np.random.default_rng(len(self.chunks)).uniform(0, 0.04, request.prefix.shape))
        return self.chunks[-1]


def ours(method, wait_ticks, **options):
    """The (ticks, joints) commands, and the policy with what it was asked and answered."""
    policy, delays = Noise(), profile(inference={"latency_ms": max(1000 * DT_S * (wait_ticks - 0.5), 0)})
    (trace,) = run_loop(policy, method, delays, episodes=[0], ticks=TICKS, spec=policy.spec, **options)
    return np.column_stack([trace[f"action.{joint}"] for joint in JOINTS])[:TICKS], policy


def recipe(name):
    return content.ROOT / "policies" / "lerobot" / f"{name}.toml"


def steps_of(commands):
    """With the ticks of waiting left out."""
    return commands[np.r_[True, np.diff(commands, axis=0).any(axis=1)]]


def selected(chunks, count, **settings):
    """What ACT's `select_action`, which the sync engine calls at each step, makes of these chunks."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy

    config = ACTConfig(
        input_features={"observation.environment_state": PolicyFeature(FeatureType.ENV, (1,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (len(JOINTS),))},
        **{"chunk_size": HORIZON, "dim_model": 8, "dim_feedforward": 8, "device": "cpu"} | settings,
    )
    policy, replies = ACTPolicy(config), iter(chunks)
    policy.predict_action_chunk = lambda batch: torch.tensor(next(replies))
    return np.concatenate([policy.select_action({}).clone() for _ in range(count)])


@pytest.mark.parametrize("wait_ticks", [0, 3])
def test_temporal_ensembling(wait_ticks):
    commands, policy = ours(recipe("lerobot-ensemble"), wait_ticks)
    steps = steps_of(commands[:, ARMS])  # a gripper that snaps keeps its levels here, where LeRobot averages them
    assert len(steps) >= TICKS // max(wait_ticks, 1) > HORIZON
    theirs = selected(policy.chunks, len(steps), n_action_steps=1, temporal_ensemble_coeff=0.01)
    np.testing.assert_allclose(steps, theirs[:, ARMS], atol=1e-6)


@pytest.mark.parametrize("n_action_steps", [15, HORIZON])
def test_the_sync_engine(n_action_steps):
    commands, policy = ours("sync", 3, s=n_action_steps)
    steps = steps_of(commands[policy.ticks[1] - 1 :])[1:]  # our first chunk is cut at a random entry
    assert len(steps) > 2 * n_action_steps
    np.testing.assert_allclose(steps, selected(policy.chunks[1:], len(steps), n_action_steps=n_action_steps))


@pytest.mark.parametrize("wait_ticks", [3, 20])
@pytest.mark.parametrize("blends", [False, True])
def test_the_remote_engine(blends, wait_ticks):
    import torch
    from lerobot.inference.contracts import ActionChunk, ActionProvenance, ExecutionMode, ObservationSnapshot
    from lerobot.inference.execution import ChunkRuntime

    commands, policy = ours(recipe("lerobot-remote" + "-blend" * blends), wait_ticks)
    now_s = 0.0
    runtime = ChunkRuntime(
        mode=ExecutionMode.CHUNK,
        action_interval=DT_S,
        refill_seconds=0.5,
        **dict.fromkeys(["max_observation_age_s", "action_timeout_s", "startup_timeout_s"], 10),
        chunk_merge="aligned",
        **({"blend_steps": 3, "blend_indices": tuple(ARMS)} if blends else {}),
        clock=lambda: now_s,
    )
    runtime.activate()
    replies, asked, theirs, request = iter(policy.chunks), [], [], None
    for tick in range(-wait_ticks, TICKS):
        if request and tick == asked[-1] + wait_ticks:
            now_s, actions = now_s + DT_S / 2, torch.tensor(next(replies)[0])
            chunk = ActionChunk(
                canonical_actions=actions,
                model_actions=None,
                execution_steps=HORIZON,
                provenance=ActionProvenance(capture_time=0.0, task=""),
            )
            assert runtime.accept(request, chunk, task_version=0)
        now_s = (tick + wait_ticks) * DT_S
        seen = runtime.anchor_observation(ObservationSnapshot(features={}, capture_time=now_s, task=""))
        if tick >= 0:
            theirs.append(runtime.pop()[0])
        # We ask for the second chunk at a random tick, so that boundaries fall anywhere in a task.
        runtime.refill_seconds = 10 if tick == policy.ticks[1] else 0.5
        if begun := runtime.begin(seen):
            request, asked = begun, [*asked, tick]
    assert len(asked) > 4
    assert asked[1:] == policy.ticks[1:]
    np.testing.assert_allclose(commands, np.stack(theirs))
