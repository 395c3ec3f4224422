"""One follower behind the `trossen-arm` driver."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from delaybench.errors import DelaybenchError
from delaybench.real.faults import ARM_FROZEN, ARM_LOST, Stopped, require
from delaybench.real.rigfile import ARM_JOINTS, ArmSettings, Timeouts
from delaybench.real.ticker import Watchdog

# The driver's LogicError derives from AssertionError.
_DRIVER_ERRORS = (RuntimeError, AssertionError)
_HANDOVER_S = 0.003  # for the driver's thread to send a goal before the mode changes


class Arm:
    def __init__(self, side: str, settings: ArmSettings, timeouts: Timeouts) -> None:
        self.name = f"the {side} arm ({settings.address})"
        self._address, self._timeouts = settings.address, timeouts
        self._api = require("trossen_arm")
        self._driver = self._api.TrossenArmDriver()
        self._watchdog = Watchdog(timeouts.arm_silence_s)
        self._positions = np.zeros(ARM_JOINTS)
        self._goal: np.ndarray | None = None  # None while braked
        self.details: dict[str, Any] = {}

    def connect(self, *, clear_error: bool = False) -> None:
        """The arm stays braked. A standing error is kept unless `clear_error`: someone should look first."""
        model, address = self._api.Model.wxai_v0, str(self._address)
        # What the driver logs, it also raises.
        logging.getLogger(self._driver.get_logger_name(model, address)).disabled = True
        end_effector = self._api.StandardEndEffector.wxai_v0_follower
        try:
            self._driver.configure(model, end_effector, address, clear_error, self._timeouts.connect_s)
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
        self._positions = positions
        return positions

    def release(self) -> np.ndarray:
        """Leave the brake for position mode; return the (7,) pose that the arm now holds."""
        self._goal = self.read()
        with self._driving():
            self._driver.set_all_modes(self._api.Mode.position)
        return self._goal

    def command(self, goal: np.ndarray, goal_time_s: float) -> None:
        with self._driving():
            self._driver.set_all_positions(goal.tolist(), goal_time_s, False)
        self._goal = goal

    def brake(self) -> None:
        """Stop where the arm is. Blocks for `connect_s` if its controller is frozen."""
        if self._goal is None:
            return
        try:
            # This also ends the driver's feedforward, which outlives a segment. The gripper keeps its goal.
            self.command(np.append(self._positions[:-1], self._goal[-1]), 0.0)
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


def _gist(error: Exception) -> str:
    """The driver's message on one line, without its pointer to the manual."""
    lines = [line.strip(". ") for line in str(error).splitlines() if "troubleshooting" not in line]
    return ". ".join(filter(None, lines)).replace(":.", ":") + "."
