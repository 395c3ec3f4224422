import time

import pytest


class FakeTime:
    """Stands in for the `time` module, so that the wall-clock path runs the same on any machine."""

    now_s = 100.0

    def monotonic(self):
        return self.now_s

    def step(self, runtime, time_s, observation, state):
        """A step at that time, after which the policy's thread has answered."""
        self.now_s = 100 + time_s
        command = runtime.step(observation, state)
        while (pending := runtime._worker.pending) and not pending.done():
            time.sleep(0.0005)
        return command


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("delaybench.control.runtime.time", fake := FakeTime())
    monkeypatch.setattr("delaybench.control.calls.time", fake)
    return fake
