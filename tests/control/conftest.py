import time

import pytest


class FakeTime:
    """Stands in for the `time` module, so that the wall-clock path runs the same on any machine."""

    now_s = 100.0

    def monotonic(self):
        return self.now_s

    def step(self, runtime, time_s, observation, state, policy_answers=True):
        """A step at that time, after which the other threads have done their work."""
        self.now_s = 100 + time_s
        command = runtime.step(observation, state)
        while (pending := runtime._worker.pending) and not pending.done() and (policy_answers or not runtime._motion):
            time.sleep(0.0005)
        if runtime._planner:
            runtime._planner.queue(lambda: None).result()
        return command


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("delaybench.control.clock.time", fake := FakeTime())
    monkeypatch.setattr("delaybench.control.calls.time", fake)
    return fake
