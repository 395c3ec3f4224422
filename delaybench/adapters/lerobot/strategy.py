"""`lerobot-rollout --strategy.type=smooth`. A plugin cannot register an engine, so a strategy swaps its own in."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from lerobot.robots.sim_robot import SimRobot
from lerobot.rollout.configs import EpisodicStrategyConfig, RolloutStrategyConfig
from lerobot.rollout.strategies import BaseStrategy, EpisodicStrategy
from lerobot.rollout.strategies.core import send_next_action
from lerobot.utils.cycle_timer import CycleTimer

from delaybench.adapters.lerobot.actions import VELOCITY, actions_of, require_taken
from delaybench.adapters.lerobot.engine import STATE, SmoothEngine
from delaybench.adapters.lerobot.limits import NO_LIMIT, Given, limits_of
from delaybench.control.channels import Layout
from delaybench.control.commands import command_channels
from delaybench.control.names import is_gripper
from delaybench.control.smooth import Smooth
from delaybench.errors import DelaybenchError
from delaybench.remote.lerobot_chunks import Chunks

_AS_THEY_ARE = (
    "speed",
    "reflex",
    "record",
    "max_calls_hz",
    "timeout_s",
    "log",
    "latency_ms",
    "delays",
    "seed",
    "wrapping",
)


@RolloutStrategyConfig.register_subclass("smooth")
@dataclass
class SmoothStrategyConfig(EpisodicStrategyConfig):
    """Runs the policy through delaybench's runtime. With --dataset.repo_id it records, as `episodic` does."""

    supports_interactive: ClassVar[bool] = True
    dataset_mode: ClassVar[str] = "optional"

    # What the actions are, if .pos and .vel do not say. "positions" lets an arm with a max_speed start far away.
    actions: str | None = None
    # Any of delaybench's methods that needs only chunks.
    method: str = "smooth"
    # The lowest cut-off of the method "smooth". A higher one reacts sooner and is less smooth.
    cutoff_hz: float | None = None
    # Up to how many times faster than its demonstrations the policy runs. Below 1, it runs slower.
    speed: float | None = None
    # A file from `delaybench distill`, and a folder in which to record what that learns from.
    reflex: str | None = None
    record: str | None = None
    # The most calls of the policy a second.
    max_calls_hz: float | None = None
    # After how long a policy that has not answered counts as hung.
    timeout_s: float | None = None
    # A .jsonl or .csv file, or a folder, for the runtime's log.
    log: str | None = None
    # A live view in Rerun: true for a window, or an .rrd file, or a running viewer's URL.
    view: str | None = None
    # Limits, in the actions' units and seconds: a number, a list, or {joint: number, others: number}.
    low: Given = None
    high: Given = None
    max_speed: Given = None
    max_acceleration: Given = None
    max_jerk: Given = None
    # The joints that are grippers, if their names do not say so.
    grippers: list[str] | None = None
    # {joint: its full turn} for each angle that wraps.
    wrapping: dict[str, float] | None = None
    # The first joint of each quaternion.
    quaternions: list[str] | None = None
    # Whether each command counts as one tick, whenever it comes. By default it does for a simulated robot.
    lockstep: bool | None = None
    # For a simulated robot: withhold each reply for this long in simulated time, whatever the policy takes.
    latency_ms: float | None = None
    # For a simulated robot: a delay profile in place of that latency, and the seed of its draws.
    delays: str | None = None
    seed: int = 0

    def extra_dataset_features(self) -> dict[str, dict[str, Any]]:
        return {"chunk": {"dtype": "int64", "shape": (1,), "names": None}}


class SmoothStrategy(EpisodicStrategy, BaseStrategy):
    """LeRobot's own loops, `episodic` with a dataset and `base` without, around our engine."""

    _engine: SmoothEngine
    _seen: tuple[Any, Any]  # the last observation, processed and raw

    def setup(self, ctx: Any) -> None:
        try:
            ctx.policy.inference = _engine(ctx, self.config)
        except DelaybenchError as error:
            raise SystemExit(f"--strategy.type=smooth: {error}") from None
        _loop(ctx).setup(self, ctx)

    def run(self, ctx: Any) -> None:
        with self._ending_at_rest(ctx):
            _loop(ctx).run(self, ctx)

    def teardown(self, ctx: Any) -> None:
        _loop(ctx).teardown(self, ctx)

    def _policy_loop(self, *, ctx: Any, dataset: Any, **others: Any) -> None:
        def add_frame(frame: dict[str, Any]) -> None:
            dataset.add_frame(frame | {"chunk": np.array([self._engine.runtime.chunk], np.int64)})

        with self._ending_at_rest(ctx):
            super()._policy_loop(ctx=ctx, dataset=SimpleNamespace(add_frame=add_frame), **others)

    def _process_observation_and_notify(self, processors: Any, obs_raw: Any) -> Any:
        self._seen = super()._process_observation_and_notify(processors, obs_raw), obs_raw
        return self._seen[0]

    @contextmanager
    def _ending_at_rest(self, ctx: Any) -> Iterator[None]:
        """LeRobot's loops end in mid-motion. A simulator then stands still, but a real robot must be braked."""
        try:
            yield
        finally:
            if not isinstance(ctx.hardware.robot_wrapper.inner, SimRobot):
                try:
                    self._brake(ctx)
                finally:
                    self._zero_velocities(ctx)

    def _brake(self, ctx: Any) -> None:
        """It reads nothing more, as a camera may be what has failed."""
        self._engine.pause()
        timer = CycleTimer(ctx.runtime.cfg.fps, self._interpolator.multiplier, records_data=False)
        while self._engine.moves and not ctx.hardware.robot_wrapper.hardware_failure:
            timer.tick(new_cycle=self._interpolator.needs_new_action())
            send_next_action(*self._seen, ctx, self._interpolator)
            timer.wait()

    def _zero_velocities(self, ctx: Any) -> None:
        """Whatever has cut the braking short."""
        keys, command, self._engine.command = ctx.data.ordered_action_keys, self._engine.command, None
        if command is not None and any(key.endswith(VELOCITY) for key in keys):
            action = {key: 0.0 if key.endswith(VELOCITY) else float(command[i]) for i, key in enumerate(keys)}
            ctx.hardware.robot_wrapper.send_action(ctx.processors.robot_action_processor((action, self._seen[1])))


def _loop(ctx: Any) -> Any:
    return BaseStrategy if ctx.data.dataset is None else EpisodicStrategy


def _engine(ctx: Any, config: SmoothStrategyConfig) -> SmoothEngine:
    cfg, robot, replaced = ctx.runtime.cfg, ctx.hardware.robot_wrapper, ctx.policy.inference
    is_sim = isinstance(robot.inner, SimRobot)
    _require_fitting(cfg, config, is_sim=is_sim)
    keys = ctx.data.ordered_action_keys
    states = ctx.data.dataset_features.get(STATE, {}).get("names") or []
    mode = robot.inner.descriptor.control_mode if is_sim else "position"
    actions, places = actions_of(keys, states, config.actions, mode)
    joints = [key.removesuffix(".pos") for key in keys]
    grippers = config.grippers
    if grippers is None and any(is_gripper(key) for key in keys if key.endswith(VELOCITY)):
        grippers = [joint for joint in joints if is_gripper(joint) and not joint.endswith(VELOCITY)]
    channels = command_channels(actions, Layout(joints=joints, grippers=grippers))
    require_taken(keys, states, channels, mode)
    adds_up = any(channel.kind == "deltas" and channel.group.anchor == "target" for channel in channels)
    if adds_up and cfg.interpolation_multiplier > 1:
        raise DelaybenchError("Each delta would be sent several times over. Leave --interpolation_multiplier out.")
    engine = SmoothEngine(
        Chunks(ctx.policy.policy, ctx.policy.preprocessor, ctx.policy.postprocessor, robot.robot_type),
        replaced.task,
        places,
        ctx.runtime.shutdown_event,
        cfg.fps,
        actions=actions,
        method=config.method if config.cutoff_hz is None else Smooth(cutoff_hz=config.cutoff_hz),
        lockstep=is_sim if config.lockstep is None else config.lockstep,
        joints=joints,
        grippers=grippers,
        quaternions=config.quaternions or (),
        view={"true": True, "false": False, "none": False}.get(str(config.view).lower(), config.view),
        **{key: getattr(config, key) for key in _AS_THEY_ARE},
        **limits_of(robot.inner, joints, cfg.fps, **{key: getattr(config, key) for key in NO_LIMIT}),
    )
    engine.external_text, engine.external_history = replaced.external_text, replaced.external_history
    return engine


def _require_fitting(cfg: Any, config: SmoothStrategyConfig, *, is_sim: bool) -> None:
    if cfg.inference.type != "sync":
        raise DelaybenchError(f"It replaces the inference engine. Leave --inference.type={cfg.inference.type} out.")
    if cfg.interactive and cfg.dataset:
        raise DelaybenchError("It cannot record in an interactive session. Leave --interactive or --dataset.* out.")
    if not is_sim and (config.latency_ms is not None or config.delays):
        raise DelaybenchError("latency_ms and delays are for --robot.type=sim: a real robot would wait for each call.")
    if config.cutoff_hz is not None and config.method != "smooth":
        raise DelaybenchError(f"cutoff_hz belongs to the method 'smooth', and not to '{config.method}'.")
