"""Absolute deadlines, and watchdogs that a late control process cannot set off."""

import time

from delaybench.rig import DT_S


class Deadlines:
    """A grid of deadlines, one tick apart, on the monotonic clock."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Begin a new grid at the next `wait`."""
        self._next_s: float | None = None

    def wait(self) -> float:
        """Sleep until the next deadline, and return it.

        Deadlines that were missed whole are dropped: a burst of ticks would pass the speed limit.
        """
        due_s = time.monotonic() if self._next_s is None else self._next_s
        time.sleep(max(due_s - time.monotonic(), 0))
        missed = int((time.monotonic() - due_s) / DT_S)
        self._next_s = due_s + (missed + 1) * DT_S
        return due_s


class Watchdog:
    """Notices that a counter has stopped.

    It counts only the silence that it was there to see, at most two ticks for each look. When the whole
    computer pauses, the threads that advance the counter pause too, and that is not the device's fault.
    """

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._count: int | None = None
        self._looked_s = self._silent_s = 0.0

    def expired(self, count: int, now_s: float) -> bool:
        seen_s = min(now_s - self._looked_s, 2 * DT_S)
        self._silent_s = self._silent_s + seen_s if count == self._count else 0.0
        self._count, self._looked_s = count, now_s
        return self._silent_s >= self._limit_s
