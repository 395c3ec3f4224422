"""One follower behind the `trossen-arm` driver."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from delaybench.errors import DelaybenchError
from delaybench.real.faults import ARM_FROZEN, ARM_LOST, Stopped, require
from delaybench.real.rigfile import ARM_JOINTS, ArmSettings, Timeouts
from delaybench.real.ticker import Watchdog
from delaybench.rig import JOINT_HIGH, JOINT_LOW, JOINTS

# The driver's LogicError derives from AssertionError.
_DRIVER_ERRORS = (RuntimeError, AssertionError)
_HANDOVER_S = 0.003  # for the driver's thread to send a goal before the mode changes
_NEAR = np.array([0.01] * 6 + [0.001])  # rad or m outside the limits that count as sensor noise
_CONNECT_TRIES = 5
_OLDEST = (1, 9, 3)


class Arm:
    def __init__(self, side: str, settings: ArmSettings, timeouts: Timeouts) -> None:
        self.name = f"the {side} arm ({settings.address})"
        self._address, self._timeouts = settings.address, timeouts
        self._joints = [name for name in JOINTS if name.startswith(side)]
        # Once connected, the controller's own limits narrow these too, so that no clamp is unseen.
        self.low = np.maximum(settings.low, JOINT_LOW[:ARM_JOINTS])
        self.high = np.minimum(settings.high, JOINT_HIGH[:ARM_JOINTS])
        self._api = require("trossen_arm")
        self._driver = self._api.TrossenArmDriver()
        self._watchdog = Watchdog(timeouts.arm_silence_s)
        self._positions = np.zeros(ARM_JOINTS)
        self.measured_s = 0.0  # when they were measured, on the controller's own clock
        self.commanded_s = 0.0  # when the driver had taken the last command, on the monotonic clock
        self._goal: np.ndarray | None = None  # None while braked
        self.details: dict[str, Any] = {}

    def connect(self, *, clear_error: bool = False) -> None:
        """The arm stays braked. A standing error is kept unless `clear_error`: someone should look first."""
        model, address = self._api.Model.wxai_v0, str(self._address)
        # What the driver logs, it also raises.
        logging.getLogger(self._driver.get_logger_name(model, address)).disabled = True
        try:
            self._configure(model, address, clear_error)
            limits = self._driver.get_joint_limits()
            self.details = {
                "driver": self._driver.get_driver_version(),
                "firmware": self._driver.get_controller_version(),
                "low": [limit.position_min for limit in limits],
                "high": [limit.position_max for limit in limits],
                "position_gains": self._position_gains(),
            }
        except AssertionError as error:
            raise DelaybenchError(
                f"Cannot use {self.name}: {_gist(error)} Driver and firmware must share major.minor: "
                "pip install the trossen-arm release that matches the firmware."
            ) from None
        except RuntimeError as error:
            raise DelaybenchError(
                f"Cannot connect to {self.name}: {_gist(error)} Check its power, cable and address, and "
                "that no other program holds it. If it reports an error, look at the arm, then run "
                "`delaybench robot check RIG.toml --clear-errors`."
            ) from None
        self._require_recent()
        self._narrow_limits()

    def _configure(self, model: Any, address: str, clear_error: bool) -> None:
        """The driver gives its first reading only a moment, which a busy computer can miss."""
        end_effector = self._api.StandardEndEffector.wxai_v0_follower
        for attempt in range(1, _CONNECT_TRIES + 1):
            try:
                self._driver.configure(model, end_effector, address, clear_error, self._timeouts.connect_s)
                return
            except RuntimeError as error:
                if attempt == _CONNECT_TRIES or "initial joint outputs" not in str(error):
                    raise
                self._driver.cleanup()

    def _require_recent(self) -> None:
        if _too_old(self.details["driver"]):
            raise DelaybenchError(
                f"trossen-arm {self.details['driver']} is too old: it interpolates differently, and its brake can "
                "hang. Install 1.9.3 or later, with the same major.minor as the firmware."
            )
        # A simulated controller reports no patch number.
        if _too_old(self.details["firmware"]) and not self._address.is_loopback:
            raise DelaybenchError(
                f"Cannot use {self.name}: its firmware {self.details['firmware']} can hang if this program is "
                "killed. Update the firmware to 1.9.3 or later."
            )

    def _narrow_limits(self) -> None:
        self.low, self.high = np.maximum(self.low, self.details["low"]), np.minimum(self.high, self.details["high"])
        if (empty := self.low > self.high).any():
            joint = int(empty.argmax())
            raise DelaybenchError(
                f"Cannot use {self.name}: its controller keeps {self._joints[joint]} within "
                f"{self.details['low'][joint]:.4g} to {self.details['high'][joint]:.4g}, and the rig file allows "
                "none of that. Change low and high in the rig file."
            )

    def _position_gains(self) -> list[float] | None:
        if self._address.is_loopback:  # the question kills the simulated controller
            return None
        return [joint[self._api.Mode.position].position.kp for joint in self._driver.get_motor_parameters()]

    def read(self) -> np.ndarray:
        """(7,) measured positions. A frozen controller raises nothing in the driver, so watch its counter."""
        with self._driving():
            output = self._driver.get_robot_output()
        positions = np.array(output.joint.all.positions, float)
        if positions.shape != (ARM_JOINTS,) or not np.isfinite(positions).all():
            raise Stopped(ARM_LOST, f"{self.name} reports no valid joint positions")
        if self._watchdog.expired(output.header.id, time.monotonic()):
            raise Stopped(
                ARM_FROZEN,
                f"the controller of {self.name} is frozen or cut off: "
                f"no new state for {1000 * self._timeouts.arm_silence_s:.0f} ms",
            )
        self._positions, self.measured_s = positions, output.header.timestamp / 1e6
        return positions

    def release(self) -> np.ndarray:
        """Leave the brake for position mode; return the (7,) pose that the arm now holds."""
        self._goal = self.read()
        with self._driving():
            self._driver.set_all_modes(self._api.Mode.position)
        return self._goal

    def command(self, goal: np.ndarray, goal_time_s: float) -> None:
        """The only way to the driver, which would pass on anything."""
        if not ((self.low <= goal) & (goal <= self.high)).all():
            raise ValueError(f"A command for {self.name} is outside its limits, and was not sent: {goal}")
        with self._driving():
            self._driver.set_all_positions(goal.tolist(), goal_time_s, False)
        self._goal, self.commanded_s = goal, time.monotonic()

    def brake(self) -> None:
        """Stop where the arm is. Blocks for `connect_s` if its controller is frozen."""
        if self._goal is None:
            return
        try:
            # This also ends the driver's feedforward, which outlives a segment. The gripper keeps its goal.
            here = np.append(self._positions[:-1], self._goal[-1])
            allowed = np.clip(here, self.low, self.high)
            if (np.abs(allowed - here) <= _NEAR).all():  # from farther outside, it would be a jump
                self.command(allowed, 0.0)
                time.sleep(_HANDOVER_S)
        finally:
            self._goal = None
            with self._driving():
                self._driver.set_all_modes(self._api.Mode.idle)

    def close(self) -> None:
        with self._driving():
            self._driver.cleanup()

    @contextmanager
    def _driving(self) -> Iterator[None]:
        try:
            yield
        except _DRIVER_ERRORS as error:
            raise Stopped(ARM_LOST, f"{self.name} is lost or in error: {_gist(error).rstrip('.')}") from None


def _too_old(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:3])) < _OLDEST


def _gist(error: Exception) -> str:
    """The driver's message on one line, without its pointer to the manual."""
    lines = [line.strip(". ") for line in str(error).splitlines() if "troubleshooting" not in line]
    return ". ".join(filter(None, lines)).replace(":.", ":") + "."
