"""`lerobot-rollout --strategy.type=smooth`. A plugin cannot register an engine, so a strategy swaps its own in."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from lerobot.robots.sim_robot import SimRobot
from lerobot.rollout.configs import EpisodicStrategyConfig, RolloutStrategyConfig
from lerobot.rollout.strategies import BaseStrategy, EpisodicStrategy

from delaybench.adapters.lerobot.engine import STATE, SmoothEngine
from delaybench.adapters.lerobot.limits import Given, limits_of
from delaybench.errors import DelaybenchError
from delaybench.remote.lerobot_chunks import Chunks


@RolloutStrategyConfig.register_subclass("smooth")
@dataclass
class SmoothStrategyConfig(EpisodicStrategyConfig):
    """Runs the policy through delaybench's runtime. With --dataset.repo_id it records, as `episodic` does."""

    supports_interactive: ClassVar[bool] = True
    dataset_mode: ClassVar[str] = "optional"

    # Any of delaybench's methods that needs only chunks.
    method: str = "smooth"
    # A .jsonl or .csv file, or a folder, for the runtime's log.
    log: str | None = None
    # For a simulated robot: withhold each reply for this long in simulated time, whatever the policy takes.
    latency_ms: float | None = None
    # Limits, in the actions' units and those a second: a number, a list, or {joint: number}. The robot's own hold too.
    low: Given = None
    high: Given = None
    max_speed: Given = None
    # "positions" lets an arm with a max_speed start far from where the policy does.
    actions: str | None = None
    # The joints that are grippers, if their names do not say so.
    grippers: list[str] | None = None
    # {joint: its full turn} for each angle that wraps.
    wrapping: dict[str, float] | None = None

    def extra_dataset_features(self) -> dict[str, dict[str, Any]]:
        return {"chunk": {"dtype": "int64", "shape": (1,), "names": None}}


class SmoothStrategy(EpisodicStrategy, BaseStrategy):
    """LeRobot's own loops, `episodic` with a dataset and `base` without, around our engine."""

    def setup(self, ctx: Any) -> None:
        try:
            ctx.policy.inference = _engine(ctx, self.config)
        except DelaybenchError as error:
            raise SystemExit(f"--strategy.type=smooth: {error}") from None
        _loop(ctx).setup(self, ctx)

    def run(self, ctx: Any) -> None:
        _loop(ctx).run(self, ctx)

    def teardown(self, ctx: Any) -> None:
        _loop(ctx).teardown(self, ctx)

    def _policy_loop(self, *, dataset: Any, **others: Any) -> None:
        def add_frame(frame: dict[str, Any]) -> None:
            dataset.add_frame(frame | {"chunk": np.array([self._engine.runtime.chunk], np.int64)})

        super()._policy_loop(dataset=SimpleNamespace(add_frame=add_frame), **others)


def _loop(ctx: Any) -> Any:
    return BaseStrategy if ctx.data.dataset is None else EpisodicStrategy


def _engine(ctx: Any, config: SmoothStrategyConfig) -> SmoothEngine:
    cfg, robot, replaced = ctx.runtime.cfg, ctx.hardware.robot_wrapper, ctx.policy.inference
    is_sim = isinstance(robot.inner, SimRobot)
    if cfg.inference.type != "sync":
        raise DelaybenchError(f"It replaces the inference engine. Leave --inference.type={cfg.inference.type} out.")
    if cfg.interactive and cfg.dataset:
        raise DelaybenchError("It cannot record in an interactive session. Leave --interactive or --dataset.* out.")
    if config.latency_ms is not None and not is_sim:
        raise DelaybenchError("--strategy.latency_ms is for --robot.type=sim: a real robot would wait for each call.")
    if is_sim and (mode := robot.inner.descriptor.control_mode) != "position":
        raise DelaybenchError(f"It needs position commands, and this simulator's control mode is '{mode}'.")
    keys = ctx.data.ordered_action_keys
    joints = [key.removesuffix(".pos") for key in keys]
    engine = SmoothEngine(
        Chunks(ctx.policy.policy, ctx.policy.preprocessor, ctx.policy.postprocessor, robot.robot_type),
        replaced.task,
        _places(keys, ctx.data.dataset_features.get(STATE, {}).get("names") or []),
        ctx.runtime.shutdown_event,
        cfg.fps,
        method=config.method,
        log=config.log,
        latency_ms=config.latency_ms,
        lockstep=is_sim,  # a simulator advances by one tick for each command, however long that takes
        joints=joints,
        actions=config.actions,
        grippers=config.grippers,
        wrapping=config.wrapping,
        **limits_of(robot.inner, joints, cfg.fps, low=config.low, high=config.high, max_speed=config.max_speed),
    )
    engine.external_text, engine.external_history = replaced.external_text, replaced.external_history
    return engine


def _places(actions: list[str], states: list[str]) -> list[int]:
    """Where in the state each action's measured position is."""
    for name in actions:
        if name.endswith(".vel"):  # holding the last command, as the brake does, would keep it moving
            raise DelaybenchError(f"It needs position commands, and the action '{name}' is a velocity.")
        if name not in states:
            raise DelaybenchError(f"It needs each action's measured position, and the robot's state has no '{name}'.")
    return [states.index(name) for name in actions]
