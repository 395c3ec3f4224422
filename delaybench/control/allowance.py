"""The rule that makes a comparison level: every method gets the same calls, and keeps the same reserve."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """A call is earned every `interval_ticks`. It may be saved for later, but never spent before it is earned."""

    interval_ticks: int
    reserve_ticks: int

    def granted(self, wanted: int, latest: int | None, calls: int, phase: float) -> int:
        """The tick of the request that follows `calls` others on the clock, for which a schedule `wanted` that tick.

        A request at `latest` would be answered just as the plan runs out. `phase`, in [0, 1), places the first call.
        """
        if latest is not None:
            wanted = min(wanted, latest - self.reserve_ticks)
        return max(wanted, 1 + int(phase * self.interval_ticks) + calls * self.interval_ticks)
