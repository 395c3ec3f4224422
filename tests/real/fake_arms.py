"""A stand-in for the arms' driver and for the clock, so that whole runs take no real time and open no socket."""

import itertools
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from delaybench.rig import JOINT_HIGH, JOINT_LOW


@dataclass
class Command:
    start: np.ndarray  # the goal before it, or where the arm was released
    goal: np.ndarray
    goal_time_s: float


class Driver:
    """An ideal arm. `told` holds each `Command`, and the name of each mode that was set."""

    driver_version = firmware = "1.11.0"

    def __init__(self, clock, positions):
        self._clock, self.positions, self.told = clock, np.array(positions, float), []
        self.jammed = self.frozen = self.lost = False
        self._count, self._command, self._sent_s = itertools.count(), None, 0.0

    @property
    def commands(self):
        return [told for told in self.told if isinstance(told, Command)]

    def get_robot_output(self):
        if self.lost:
            raise RuntimeError("lost")
        if (command := self._command) and not self.jammed:
            t = min((self._clock.now_s - self._sent_s) / command.goal_time_s, 1) if command.goal_time_s > 0.2 else 1
            self.positions = command.start + (10 * t**3 - 15 * t**4 + 6 * t**5) * (command.goal - command.start)
        header = SimpleNamespace(id=0 if self.frozen else next(self._count), timestamp=1e6 * self._clock.now_s)
        return SimpleNamespace(header=header, joint=SimpleNamespace(all=SimpleNamespace(positions=self.positions)))

    def set_all_positions(self, goal, goal_time_s, blocking):
        start = self._command.goal if self._command else self.positions
        self._command, self._sent_s = Command(start, np.array(goal), goal_time_s), self._clock.now_s
        self.told.append(self._command)

    def set_all_modes(self, mode):
        self._command = None
        self.told.append(mode)
        if self.lost or self.frozen:
            raise RuntimeError("no answer")

    def get_joint_limits(self):
        return [SimpleNamespace(position_min=JOINT_LOW[i], position_max=min(JOINT_HIGH[i], 3.05)) for i in range(7)]

    def get_driver_version(self):
        return self.driver_version

    def get_controller_version(self):
        return self.firmware

    def get_logger_name(self, *_):
        return "fake arm"

    def configure(self, *_):
        pass

    def cleanup(self):
        pass


class FakeArms:
    """Also the clock: `on_sleep` is called once for each tick."""

    def __init__(self, monkeypatch, pose):
        self.now_s, self.on_sleep = 0.0, lambda: None
        self.drivers = [Driver(self, half) for half in np.split(pose, 2)]
        api = SimpleNamespace(
            TrossenArmDriver=itertools.cycle(self.drivers).__next__,
            Model=SimpleNamespace(wxai_v0=None),
            StandardEndEffector=SimpleNamespace(wxai_v0_follower=None),
            Mode=SimpleNamespace(position="position", idle="idle"),
        )
        monkeypatch.setattr("delaybench.real.arm.require", lambda _: api)
        monkeypatch.setattr("delaybench.real.arm.time", SimpleNamespace(monotonic=self.monotonic, sleep=lambda _: None))
        for module in ("ticker", "station", "robot"):
            monkeypatch.setattr(f"delaybench.real.{module}.time", self)

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds
        self.on_sleep()
