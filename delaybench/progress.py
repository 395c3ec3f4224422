"""Progress on standard error, as plain lines that suit terminals, logs and several workers alike."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

_EVERY_S = 10
_brief = ContextVar("brief", default=False)


@contextmanager
def briefly() -> Iterator[None]:
    """For the parts of a larger run: one that is quick prints nothing."""
    token = _brief.set(True)
    try:
        yield
    finally:
        _brief.reset(token)


def say_reused(what: str) -> None:
    """A larger run counts what its parts reuse, and says so once."""
    if not _brief.get():
        print(f"Reusing {what}, made earlier with the same settings and code.", file=sys.stderr, flush=True)


class Progress:
    def __init__(self, label: str, total: int, unit: str, done: int = 0, work: float | None = None) -> None:
        """Where units differ in size, `work` is what all that are left add up to."""
        self._label, self._total, self._unit, self._done = label, total, unit, done
        self._work, self._work_done = total - done if work is None else work, 0.0
        self._start_s = self._shown_s = time.monotonic()
        self._shown = not _brief.get()
        if self._shown:
            print(f"{label}: {done}/{total} {unit}", file=sys.stderr, flush=True)

    def update(self, done: int, note: str = "", work: float | None = None) -> None:
        """`work` is that done since the last call."""
        self._work_done += done - self._done if work is None else work
        self._done, now_s, last = done, time.monotonic(), done >= self._total
        if now_s - self._shown_s < _EVERY_S and not (last and self._shown):
            return
        self._shown, self._shown_s, spent_s = True, now_s, now_s - self._start_s
        left_s = spent_s * (self._work / max(self._work_done, 1e-9) - 1)
        clock = f"took {timedelta(seconds=round(spent_s))}" if last else f"{timedelta(seconds=round(left_s))} left"
        parts = (f"{done}/{self._total} {self._unit}", note, clock)
        print(f"{self._label}: {', '.join(filter(None, parts))}", file=sys.stderr, flush=True)
