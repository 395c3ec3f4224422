"""One episode of a method. It does no waiting and no I/O: its caller brings the ticks, the states and the replies."""

import math
from dataclasses import replace

import numpy as np

from delaybench.control.agreement import Agreement
from delaybench.control.brake import BRAKE_S, COAST_S, brake, coast
from delaybench.control.channels import Channels, Layout
from delaybench.control.easing import advanced, resampling
from delaybench.control.estimator import LAG_WINDOW_S, MAX_LAG_S, DelayEstimator
from delaybench.control.method import Method
from delaybench.control.parts import Arrival, Compensation, Context, KnownDelays
from delaybench.control.plan import HELD, Plan
from delaybench.control.policy import ChunkRequest
from delaybench.errors import DelaybenchError

NEVER = 2**62  # a tick


class Controller:
    """It starts with the first chunk, at tick 0. At each tick: `read`, perhaps `receive`, perhaps `ask`, `command`.

    Times are in ticks. On the wall clock, those given to the last three may lie between ticks.
    """

    def __init__(
        self,
        method: Method,
        layout: Layout,
        known: KnownDelays,
        dt_s: float,
        *,
        pose: np.ndarray,
        chunk: np.ndarray,
        waited_s: float,
        phase: float,
        asked_at: np.ndarray | None = None,
    ) -> None:
        """The robot is held at `pose`, and has waited for its first `chunk`. `phase` places the next request.

        `asked_at` is the state that the chunk answers, if that is not `pose`.
        """
        self._method = method
        self._asked_at = pose if asked_at is None else asked_at
        self.plan = Plan(pose, math.ceil((LAG_WINDOW_S + MAX_LAG_S + 0.1) / dt_s) + 4)
        # The first call may have compiled a model, so it is not taken to prove that replies are too slow.
        waited = min(math.ceil(waited_s / dt_s - 1e-9), len(chunk) // 3)
        self.delays = DelayEstimator(self.plan, dt_s, method.schedule.first_wait_ticks(known, waited))
        self.channels = Channels(layout, self._asked_at, dt_s)
        self._context = Context(
            dt_s=dt_s,
            horizon=len(chunk),
            plan=self.plan,
            delays=self.delays,
            channels=self.channels,
            agreement=Agreement(dt_s),
            known=known,
        )
        self._schedule = method.schedule.bound(self._context)
        self._splice = method.splice.bound(self._context)
        self.compensation = method.compensation.bound(self._context)
        self._compensates = type(method.compensation).command is not Compensation.command
        self._watches = any(part.watches for part in method.parts().values())
        self.chunks = 0  # received so far
        self.pace = 1.0  # of the last chunk, against the policy's own
        self.ran_out = False  # whether the last reply came after the plan's end
        self._request = ChunkRequest()
        self._asked_time = 0.0
        self._asked_progress = 0.0
        self._brake_tick = NEVER
        chunk = self._positions(chunk)
        self._context.agreement.update(chunk, 0, 0, self.channels)
        self._join(chunk, 0.0, 0)
        self._last = self.plan.at(0).copy()
        self._last_time = -1.0
        self._set_next(self._schedule.first_request(phase))

    def read(self, tick: int, state: np.ndarray, age_s: float = 0.0) -> None:
        """Begin `tick`, at which the robot is at (joints,) `state` and its newest frame is `age_s` old."""
        self.plan.record_state(tick, state)
        self.delays.age_s = age_s
        if not self.channels.plain:
            self.plan.record_state(tick, self.channels.position_of(state, self.plan.at(tick)))

    def ask(self, time: float) -> ChunkRequest:
        """Make the request that is due once the tick has reached `next_request`."""
        tick = self.plan.tick
        request = self._schedule.ask(tick)
        state = self.plan.states(tick, 1)[0] if request.state is None else request.state
        self._asked_at = np.where(np.isfinite(state), state, self.plan.at(tick - 1))  # a sensor may drop out
        self._asked_time = time
        self._asked_progress = self._progress_at(time + min(request.offset, 0))
        self._request = replace(
            request,
            state=None if request.state is None else self._asked_at,
            hints={**request.hints, **self._method.hints(self._context.known, self._context.dt_s, self._schedule)},
        )
        self.next_request = NEVER
        return self._request

    def receive(self, time: float, chunk: np.ndarray) -> None:
        """Take the (H, joints) reply to the last request."""
        now = math.ceil(time)
        asked_tick = math.floor(self._asked_time)
        origin = self._asked_time + self._request.offset  # the time of the chunk's row 0
        start = max(now, asked_tick + self._request.committed)  # the first tick that may change
        self.delays.record_wait(math.ceil(time - self._asked_time - 1e-9))
        self.ran_out = now > self.plan.end
        chunk = self._paced(self._positions(chunk))
        self._context.horizon = len(chunk)
        lead = self.compensation.lead_ticks(chunk, origin)
        if self._schedule.blocks:
            origin = start
        elif self._method.brake_s or start - origin >= len(chunk):
            # The robot is only as far into the chunk as it has moved since the request.
            origin = start - max(self.plan.progress(start) - self._asked_progress - max(self._request.offset, 0), 0)
        if self._watches:
            self._context.agreement.update(chunk, round(origin - max(lead, 0)), start, self.channels)
        end = self._join(chunk, min(origin - lead, start), start)
        self._set_next(self._schedule.next_request(asked_tick, end))

    def command(self, time: float) -> tuple[np.ndarray, tuple[int, int]]:
        """(joints,) to send, which the caller must not change, with its chunk's number and its row, or HELD."""
        tick = self.plan.tick
        if tick + 2 >= self._brake_tick:  # a command between ticks reads two ahead
            self._brake(max(self._brake_tick, tick), self.plan.end)
        command = self.plan.at(tick)
        label = self.plan.label(tick)
        if time != tick and tick < self.plan.end:
            command = self.plan.between(tick, time - tick)
            if self.channels.snaps:
                np.copyto(command, self.plan.at(round(time)), where=self.channels.snapping)
        if self._compensates:
            if label[0] != HELD:
                self._last = self.compensation.command(command, self._last, time - self._last_time)
            self._last_time = time
            command = self._last
        return command if self.channels.plain else self.channels.command_of(command), label

    def halt(self, time: float) -> None:
        """Brake from now on, whatever the method, and ask no more."""
        ticks = self._context.ticks
        start = math.ceil(time)
        self.next_request = NEVER
        if start > self.plan.end or (self._brake_tick == NEVER and self._method.brake_s):  # it rests, or brakes already
            return
        if (lacking := max(ticks(COAST_S), 2) - self.plan.remaining(start)) > 0:
            coast(self.plan, lacking, ~self.channels.grippers)
        self._brake(start, start + max(ticks((self._method.brake_s or BRAKE_S) / 2), 2))
        if self._compensates:  # a filter trails the plan, and stops with it
            coast(self.plan, max(ticks(BRAKE_S), 1), np.zeros_like(self.channels.grippers))

    def _positions(self, chunk: np.ndarray) -> np.ndarray:
        watch = self._watches or self._asked_time % 1 > 0  # no step may be read between its rows
        return self.channels.positions_of(chunk, self._asked_at, self.plan.at(self.plan.tick), watch=watch)

    def _paced(self, chunk: np.ndarray) -> np.ndarray:
        """A chunk must last two waits, its own and the next one's. One that nearly does is slowed until it does."""
        wait = self.delays.wait_ticks
        length = len(chunk)
        self.pace = 1.0
        slowable = self._method.brake_s and not (
            self._schedule.blocks or self._method.requires() or self._request.committed
        )
        if not (slowable and 3 <= length < 2 * wait + 2 and wait < length):
            return chunk
        unit = max(length // 8, 1)  # few lengths, as a splice may prepare for each
        places = np.linspace(0, length - 1, length + unit * math.ceil((2 * wait + 2 - length) / unit))
        self.pace = float(places[1])
        return np.where(self.channels.snapping, chunk[places.round().astype(int)], resampling(places, length) @ chunk)

    def _join(self, chunk: np.ndarray, origin: float, start: int) -> int:
        """Splice `chunk` in from `start` on; return the tick at which it ends."""
        first = math.ceil(origin - 1e-6)
        if first - origin > 1e-6 and len(chunk) > 1:
            between = advanced(chunk, first - origin)
            if self.channels.snaps:
                np.copyto(between, chunk[1:] if first - origin > 0.5 else chunk[:-1], where=self.channels.snapping)
            chunk = between
        if start - first < len(chunk):
            joined = self._splice.join(Arrival(chunk=chunk, origin=first, start=start, number=self.chunks))
            if getattr(joined, "shape", ())[1:] != chunk.shape[1:] or not math.isfinite(joined.sum()):
                raise DelaybenchError(f"{type(self._splice).__name__}.join must return finite (n, joints) commands.")
            self.plan.write(start, joined, self.chunks, start - first)
            self._brake_tick = self.plan.end if self._method.brake_s else NEVER
        self.chunks += 1
        return first + len(chunk)

    def _set_next(self, tick: int) -> None:
        """Set the next request, and brake as late as lets its reply come first."""
        plan = self.plan
        self.next_request = tick
        if self._schedule.blocks and tick < plan.end:
            plan.write(tick, plan.commands(tick, 0), HELD, HELD)
        if self._brake_tick != NEVER:
            longest = min(self._context.ticks(self._method.brake_s / 2), 2 * plan.remaining(plan.tick) // 3)
            spare = plan.end - max(tick, plan.tick) - self.delays.worst_wait_ticks
            # A brake loses little in its first quarter, so it may begin that much before the reply is due.
            rows = longest if spare < 0 else 4 * spare // 3
            self._brake_tick = plan.end - max(min(rows, longest), 1)

    def _brake(self, start: int, end: int) -> None:
        brake(self.plan, start, max(end - start, 0), self.channels.snapping)
        self._brake_tick = NEVER

    def _progress_at(self, time: float) -> float:
        tick = math.floor(time)
        return (tick + 1 - time) * self.plan.progress(tick) + (time - tick) * self.plan.progress(tick + 1)
