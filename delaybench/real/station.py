"""Both arms and the cameras, connected and watched. Whatever ends a run, this stops the arms."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from delaybench.control.easing import minimum_jerk
from delaybench.control.limits import Limits
from delaybench.experiment.outcomes import POLICY_ERROR
from delaybench.real.arm import Arm
from delaybench.real.camera import Camera, Frame
from delaybench.real.faults import ARM_BLOCKED, ARM_FROZEN, ARM_LOST, LOOP_STALLED, Stopped
from delaybench.real.rigfile import RigFile
from delaybench.real.signals import Signals
from delaybench.real.ticker import Deadlines
from delaybench.rig import DT_S, IS_ARM, JOINTS

logger = logging.getLogger(__name__)

SLEEP_POSE = np.zeros(len(JOINTS))
_AT_POSE_RAD = 0.05
_GRIPPER_MOVE_M_S = 0.04
# A slow move waits for an arm that trails it by more than this, and gives up after `_BLOCKED_TICKS`.
_TRAIL_RAD = 0.2
_BLOCKED_TICKS = 45
_QUINTIC_TICKS = 8  # the driver takes a quintic for a goal_time of over 0.2 s


class Station:
    """While the arms are powered, call `tick` or `hold` at the control rate."""

    def __init__(self, rig: RigFile) -> None:
        self.rig, self.signals, self.deadlines = rig, Signals(), Deadlines()
        self.arms = {side: Arm(side, arm, rig.timeouts) for side, arm in rig.arms.items()}
        self.cameras = {name: Camera(name, camera, rig.timeouts) for name, camera in rig.cameras.items()}
        self.state = np.zeros(len(JOINTS))  # measured at the last tick
        self.frames: dict[str, Frame] = {}
        self.goal: np.ndarray | None = None  # the last command; None while braked
        self.monitor: Callable[[], None] = lambda: None  # a further check, made with the cameras'
        # Every driver call waits for the controller, so each arm has a thread: neither can delay the other.
        self._threads = {arm: ThreadPoolExecutor(1, side) for side, arm in self.arms.items()}
        self.ticked_s = 0.0  # when the last tick began, on the monotonic clock
        self._braking: dict[Arm, Future[None]] = {}
        self._moved = False  # since the arms were found, or parked
        self.unconfirmed: list[str] = []  # the sides whose controller did not confirm the last brake
        self._settling_ticks = math.ceil(rig.motion.goal_time_s / DT_S) + 2  # until the driver's last slope has ended

    @contextmanager
    def connected(self) -> Iterator["Station"]:
        """Connect, moving nothing. A block that runs to its end parks the arms; after any other they stay braked."""
        with self.signals.caught(), ExitStack() as stack:
            for camera in self.cameras.values():
                stack.callback(camera.close)
                camera.connect(self.signals.check)
                self.signals.check()
            stack.callback(self._disconnect_arms)
            for arm in self.arms.values():
                arm.connect()
                self.signals.check()
            self.tick()
            try:
                yield self
                if self._moved and self.rig.motion.park:
                    self.park()
            except BaseException as error:
                self.brake()
                if self._moved and isinstance(error, Stopped):
                    logger.warning("Stopping both arms: %s", error)
                raise
            finally:
                self._leave_braked()

    @cached_property
    def limits(self) -> Limits:
        """Known once the arms are connected."""
        motion = self.rig.motion
        return Limits.of(
            len(JOINTS),
            np.concatenate([arm.low for arm in self.arms.values()]),
            np.concatenate([arm.high for arm in self.arms.values()]),
            self.rig.per_joint(motion.max_speed_rad_s, motion.max_gripper_speed_m_s),
        )

    @property
    def outside_note(self) -> str:
        """For whoever confirms a move: which joints stand outside the limits, if any."""
        outside = IS_ARM & (np.abs(self.limits.clip_position(self.state) - self.state) > _AT_POSE_RAD)
        names = ", ".join(np.array(JOINTS)[outside])
        return names and f" These joints are outside the limits, and first go straight to the nearest one: {names}."

    @property
    def details(self) -> dict[str, Any]:
        """What a measurement on this rig depends on. It holds no address or serial."""
        return {
            "simulated_controllers": self.rig.simulated,
            **self.rig.motion.model_dump(),
            "arms": {side: arm.details for side, arm in self.arms.items()},
            "cameras": {name: camera.details for name, camera in self.cameras.items()},
        }

    def tick(self, *, arms_only: bool = False) -> float:
        """Wait for the next deadline and return it, with `state` and `frames` fresh. Raises `Stopped`."""
        due_s = self.deadlines.wait()
        self.ticked_s = time.monotonic()
        self.signals.check()
        self.state = np.concatenate(self._both(Arm.read))
        if not arms_only:
            self.monitor()
            self.frames = {name: camera.read() for name, camera in self.cameras.items()}
        return due_s

    def require_punctual(self, due_s: float) -> None:
        """After a long stall, the next command was meant for a scene that is gone."""
        if (late_s := time.monotonic() - due_s) > self.rig.timeouts.loop_stall_s:
            raise Stopped(LOOP_STALLED, f"the control process stood still for {late_s:.1f} s")

    def command(self, goal: np.ndarray) -> None:
        """One tick's command, kept within the limits of position and speed."""
        self._send(self.limited(goal), self.rig.motion.goal_time_s)

    def limited(self, goal: np.ndarray) -> np.ndarray:
        """What `command` would send. The driver passes on anything, NaN included."""
        assert self.goal is not None
        if not (finite := np.isfinite(goal)).all():
            joint = JOINTS[int(finite.argmin())]
            raise Stopped(POLICY_ERROR, f"the command for {joint} is NaN or infinite, and was not sent")
        return self.limits.clip_speed(self.limits.clip_position(goal), self.goal, DT_S)

    def hold(self) -> None:
        """One tick at rest. The goal is repeated, or the driver would go on sending its last slope."""
        self.tick()
        if self.goal is not None:
            self.command(self.goal)

    def settle(self) -> None:
        for _ in range(self._settling_ticks):
            self.hold()

    def stage(self) -> None:
        """Move slowly to the staging pose."""
        self._move(self.rig.both("staging_pose"), "the staging pose", arms_only=False)

    def park(self) -> None:
        """Move slowly through the staging pose to the sleep pose, or as near as the limits allow, and brake.

        The grippers stay as they are: they may hold something.
        """
        self.tick(arms_only=True)
        rest = self.limits.clip_position(SLEEP_POSE)
        if self.goal is None and _alike(self.state, SLEEP_POSE):
            rest = SLEEP_POSE
        elif self.goal is not None or not _alike(self.state, rest):
            logger.info("Parking. Ctrl-C leaves the arms braked.")
            grippers = self.state if self.goal is None else self.goal
            for pose, name in ((self.rig.both("staging_pose"), "the staging pose"), (rest, "the sleep pose")):
                self._move(np.where(IS_ARM, pose, grippers), name, arms_only=True)
        if silent := self._await_brakes():
            raise Stopped(ARM_LOST, f"{self.arms[silent[0]].name} did not confirm its brake")
        self._moved = False
        if _alike(rest, SLEEP_POSE):
            logger.info("The arms are parked.")
        else:
            logger.warning(
                "The rig file's limits exclude the sleep pose, so the arms are braked at the nearest pose within "
                "them. Support them before you switch off the power."
            )

    def brake(self) -> None:
        """Stop both arms now. Does not wait for them to answer."""
        if not self._braking:
            self._braking = {arm: thread.submit(arm.brake) for arm, thread in self._threads.items()}
        self.goal = None

    def _both(self, call: Callable[[Arm], Any]) -> list[Any]:
        """Call on both arms at once. A call that hangs counts as a frozen controller."""
        calls = {arm: thread.submit(call, arm) for arm, thread in self._threads.items()}
        # Counted in short waits, so that a pause of the whole computer counts once.
        for _ in range(math.ceil(self.rig.timeouts.arm_silence_s / DT_S)):
            done, waiting = wait(calls.values(), DT_S, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if not waiting:
                return [future.result() for future in calls.values()]
        name = next(arm.name for arm, future in calls.items() if future in waiting)
        raise Stopped(ARM_FROZEN, f"the controller of {name} is frozen or cut off: its driver does not answer")

    def _send(self, goal: np.ndarray, goal_time_s: float) -> None:
        parts = dict(zip(self.arms.values(), goal.reshape(len(self.arms), -1), strict=True))
        self._both(lambda arm: arm.command(parts[arm], goal_time_s))
        self.goal = goal

    @cached_property
    def _move_step(self) -> np.ndarray:
        """(joints,) how far a slow move may go in one tick."""
        speed = self.rig.per_joint(self.rig.motion.move_speed_rad_s, _GRIPPER_MOVE_M_S)
        return np.minimum(speed, self.limits.max_speed) * DT_S

    def _trailing(self, goal: np.ndarray) -> str:
        """A joint that is too far from where a slow move should have brought it, if any."""
        allowed = _TRAIL_RAD + self._move_step * self.rig.motion.goal_time_s / DT_S
        trailing = IS_ARM & (np.abs(self.state - goal) > allowed)
        return JOINTS[int(trailing.argmax())] if trailing.any() else ""

    def _move(self, target: np.ndarray, name: str, *, arms_only: bool) -> None:
        self.deadlines.restart()
        self.tick(arms_only=arms_only)
        start = self._release(arms_only) if self.goal is None else self.goal
        way = self.limits.clip_position(target) - start
        # Half a cosine, whose peak speed is π/2 of its mean; then repeats, to end the driver's slope.
        ticks = math.ceil(np.pi / 2 * (np.abs(way) / self._move_step).max())
        shares = (1 - np.cos(np.linspace(0, np.pi, ticks + 1))) / 2
        for share in np.concatenate([shares, np.ones(self._settling_ticks)]):
            goal = start + share * way
            for _ in range(_BLOCKED_TICKS):
                self.require_punctual(self.tick(arms_only=arms_only))
                self.command(goal)
                if not (joint := self._trailing(goal)):
                    break
            else:
                raise Stopped(ARM_BLOCKED, f"{joint} does not follow the move to {name}; is it blocked?")

    def _release(self, arms_only: bool) -> np.ndarray:
        """Leave the brakes, and return the first goal: the nearest pose within the limits.

        Arms that stand outside get that goal once, with a long `goal_time`. The driver then leads them in
        along a quintic, whose peak speed is 15/8 of its mean.
        """
        self._moved, self._braking = True, {}
        found = np.concatenate([arm.release() for arm in self.arms.values()])
        goal = self.limits.clip_position(found)
        if (goal == found).all():
            self.goal = goal
            return goal
        ticks = max(math.ceil(15 / 8 * (np.abs(goal - found) / self._move_step).max()), _QUINTIC_TICKS)
        self.signals.check()
        self._send(goal, ticks * DT_S)
        sent_s, done = time.monotonic(), 0.0
        while done < 1:
            self.require_punctual(self.tick(arms_only=arms_only))
            done = min((time.monotonic() - sent_s) / (ticks * DT_S), 1)
            expected = found + minimum_jerk(np.float64(done)) * (goal - found)
            if joint := self._trailing(expected):
                raise Stopped(ARM_BLOCKED, f"{joint} does not follow the move into its limits; is it blocked?")
        return goal

    def _await_brakes(self) -> list[str]:
        self.brake()
        self.unconfirmed = [side for side, arm in self.arms.items() if self._braking[arm].exception()]
        return self.unconfirmed

    def _leave_braked(self) -> None:
        if not self._moved:
            return
        silent = self._await_brakes()
        for side, arm in self.arms.items():
            if side in silent:
                logger.warning("The brake was NOT confirmed by %s. Keep clear of it.", arm.name)
        logger.warning(
            "The arms are %snot parked. Support them before you switch off the power, or clear the workspace and run "
            "`delaybench robot park` with the rig file.",
            "" if silent else "braked, and ",
        )

    def _disconnect_arms(self) -> None:
        self.brake()
        for arm, thread in self._threads.items():
            thread.submit(arm.close)
        for thread in self._threads.values():
            thread.shutdown()


def _alike(pose: np.ndarray, other: np.ndarray) -> bool:
    return bool((np.abs(pose - other)[IS_ARM] <= _AT_POSE_RAD).all())
