"""Both arms and the cameras, connected and watched. Whatever ends a run, this stops the arms."""

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from delaybench.control.outcomes import POLICY_ERROR
from delaybench.real.arm import Arm
from delaybench.real.camera import Camera, Frame
from delaybench.real.faults import ARM_BLOCKED, ARM_FROZEN, CAMERA_STALLED, INTERRUPTED, LOOP_STALLED, Stopped
from delaybench.real.limits import Limits
from delaybench.real.rigfile import RigFile
from delaybench.real.signals import Signals
from delaybench.real.ticker import Deadlines
from delaybench.rig import DT_S, JOINT_HIGH, JOINT_LOW, JOINTS

logger = logging.getLogger(__name__)

SLEEP_POSE = np.zeros(len(JOINTS))
PARK_WARNING_S = 1.5  # time for a second Ctrl-C
_GRIPPER_MOVE_M_S = 0.04
# A slow move waits for an arm that trails it by more than this, and gives up after `_BLOCKED_TICKS`.
_TRAIL_RAD = 0.2
_BLOCKED_TICKS = 45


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
        self.late_s = 0.0  # how long after its deadline the last tick began
        self._braking: dict[Arm, Future[None]] = {}
        self._released = False  # whether the arms have left the pose they were found in
        self._safe_to_park = True
        self._settling_ticks = math.ceil(rig.motion.goal_time_s / DT_S) + 2  # until the driver's last slope has ended

    @contextmanager
    def connected(self) -> Iterator["Station"]:
        """Connect, moving nothing. On the way out: brake, park if that is safe, and disconnect."""
        with self.signals.caught(), ExitStack() as stack:
            for camera in self.cameras.values():
                stack.callback(camera.close)
                camera.connect()
                self.signals.check()
            stack.callback(self._disconnect_arms)
            for arm in self.arms.values():
                arm.connect()
                self.signals.check()
            self.tick()
            try:
                yield self
            except BaseException as error:
                self.brake()
                self._leave(error)
                raise
            self._leave(None)

    @property
    def limits(self) -> Limits:
        """The tightest of the rig file's, the model's and the controllers', so that no clamp is unseen."""
        low, high = (np.concatenate([a.details[key] for a in self.arms.values()]) for key in ("low", "high"))
        motion = self.rig.motion
        return Limits(
            low=np.max([self.rig.both("low"), JOINT_LOW, low], axis=0),
            high=np.min([self.rig.both("high"), JOINT_HIGH, high], axis=0),
            max_step=self.rig.per_joint(motion.max_speed_rad_s, motion.max_gripper_speed_m_s) * DT_S,
        )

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
        self.late_s = time.monotonic() - due_s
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
        parts = dict(zip(self.arms.values(), np.split(goal, len(self.arms)), strict=True))
        self._both(lambda arm: arm.command(parts[arm], self.rig.motion.goal_time_s))
        self.goal = goal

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
        with self.no_parking():  # parking would repeat the very move that was stopped
            self._move(self._staging_pose(), "the staging pose", arms_only=False)

    @contextmanager
    def no_parking(self) -> Iterator[None]:
        """If the run stops inside this block, the arms stay braked where they are."""
        self._safe_to_park = False
        yield
        self._safe_to_park = True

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

    def _staging_pose(self) -> np.ndarray:
        limits = self.limits
        return np.clip(self.rig.both("staging_pose"), limits.low, limits.high)

    def _move(self, target: np.ndarray, name: str, *, arms_only: bool) -> None:
        self.deadlines.restart()
        self.tick(arms_only=arms_only)
        start = self._release() if self.goal is None else self.goal
        speed = self.rig.per_joint(self.rig.motion.move_speed_rad_s, _GRIPPER_MOVE_M_S)
        speed = np.minimum(speed, self.limits.max_step / DT_S)
        # Half a cosine, whose peak speed is π/2 of its mean; then repeats, to end the driver's slope.
        ticks = math.ceil(np.pi / 2 * (np.abs(target - start) / speed).max() / DT_S)
        shares = (1 - np.cos(np.linspace(0, np.pi, ticks + 1))) / 2
        rest = np.ones(self._settling_ticks)
        allowed = self.rig.per_joint(_TRAIL_RAD + speed[0] * self.rig.motion.goal_time_s, np.inf)
        for share in np.concatenate([shares, rest]):
            goal = start + share * (target - start)
            for _ in range(_BLOCKED_TICKS):
                self.require_punctual(self.tick(arms_only=arms_only))
                self.command(goal)
                if not (trailing := np.abs(self.state - goal) > allowed).any():
                    break
            else:
                joint = JOINTS[int(trailing.argmax())]
                raise Stopped(ARM_BLOCKED, f"{joint} does not follow the move to {name}; is it blocked?")

    def _release(self) -> np.ndarray:
        self._released, self._braking = True, {}
        return np.concatenate([arm.release() for arm in self.arms.values()])

    def _braked(self) -> bool:
        """Wait for the brakes, and say which arm did not confirm."""
        silent = [arm.name for arm, braking in self._braking.items() if braking.exception()]
        for name in silent:
            logger.warning("The brake was not confirmed by %s. Keep clear, and support it to power it off.", name)
        return not silent

    def _leave(self, error: BaseException | None) -> None:
        if not self._released:
            return
        if isinstance(error, Stopped):
            logger.warning("Stopping both arms: %s.", error)
        if self._braked() and self.rig.motion.park and self._safe_to_park and _allows_parking(error):
            try:
                self._park(warn=error is not None)
            except Stopped as stop:
                self.brake()
                logger.warning("Parking stopped: %s.", stop)
                self._braked()
            else:
                logger.info("The arms are parked.")
                return
        self.brake()
        logger.warning("The arms are not parked. Support them before you switch off the power.")

    def _park(self, *, warn: bool) -> None:
        logger.info("Parking%s. Ctrl-C leaves the arms braked.", f" in {PARK_WARNING_S:g} s" if warn else "")
        for _ in range(round(PARK_WARNING_S / DT_S) if warn else 0):
            self.tick(arms_only=True)
        self._move(self._staging_pose(), "the staging pose", arms_only=True)
        self._move(SLEEP_POSE, "the sleep pose", arms_only=True)

    def _disconnect_arms(self) -> None:
        self.brake()
        for arm, thread in self._threads.items():
            thread.submit(arm.close)
        for thread in self._threads.values():
            thread.shutdown()


def _allows_parking(error: BaseException | None) -> bool:
    """Only with sound arms, a sound control process, and a terminal from which to stop it."""
    if not isinstance(error, Stopped):
        return error is None
    if error.cause == INTERRUPTED:
        return error.signal in (signal.SIGINT, signal.SIGTERM)
    return error.cause in (CAMERA_STALLED, POLICY_ERROR)
