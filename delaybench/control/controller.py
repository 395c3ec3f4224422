"""One episode of a method. It does no waiting and no I/O: its caller brings the ticks, the states and the replies."""

import math
from dataclasses import replace

import numpy as np

from delaybench.control.agreement import Agreement
from delaybench.control.brake import BRAKE_S, COAST_S, brake, coast
from delaybench.control.channels import Channels, Layout
from delaybench.control.correction import Correction
from delaybench.control.easing import advanced, resampling
from delaybench.control.estimator import LAG_WINDOW_S, MAX_LAG_S, USUAL_LAG_S, DelayEstimator
from delaybench.control.method import Method
from delaybench.control.parts import Arrival, Ask, Compensation, Context, Prior
from delaybench.control.plan import HELD, Plan
from delaybench.errors import DelaybenchError

NEVER = 2**62  # a tick


class Controller:
    """It starts with the first chunk, at tick 0. At each tick: `read`, perhaps `receive`, perhaps `ask`, `command`.

    On the wall clock, the times given to the last three may lie between ticks. A caller that keeps to whole ticks
    may take `commands` for several at once, and `catch_up` on their states only when it next has something to do.
    """

    def __init__(
        self,
        method: Method,
        layout: Layout,
        prior: Prior,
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
        self._method, self._dt_s, self._phase = method, dt_s, phase
        self.plan = plan = Plan(pose, math.ceil((LAG_WINDOW_S + MAX_LAG_S + 0.1) / dt_s) + 4)
        # The first call may have compiled a model, so it is not taken to prove that replies are too slow.
        waited = min(math.ceil(waited_s / dt_s - 1e-9), len(chunk) // 3)
        first_wait = method.schedule.first_wait_ticks(prior, waited, dt_s)
        self._asked_at = pose if asked_at is None else asked_at
        self.delays, self.channels = DelayEstimator(plan, dt_s, first_wait), Channels(layout, self._asked_at, dt_s)
        self._context = context = Context(
            dt_s=dt_s,
            horizon=len(chunk),
            plan=plan,
            delays=self.delays,
            channels=self.channels,
            agreement=Agreement(dt_s),
            prior=prior,
        )
        self._schedule, self._splice = method.schedule.bound(context), method.splice.bound(context)
        self._compensation = method.compensation.bound(context)
        self._compensates = type(method.compensation).command is not Compensation.command
        self._watches = any(part.watches for part in method.parts().values())
        self.chunks = 0  # received so far
        self.pace = 1.0  # of the last chunk, against the policy's own
        self.ran_out = False  # whether the last reply came after the plan's end
        self._ask, self._asked, self._progress = Ask(), 0.0, 0.0
        self._brake_tick = NEVER
        chunk = self._positions(chunk)
        context.agreement.note(chunk, 0, 0, self.channels)
        self._join(chunk, 0.0, 0)
        self._last, self._last_time = plan.at(0)[0].copy(), -1.0
        self._set_next(self._schedule.first_request(phase))

    @property
    def correction(self) -> Correction:
        """Of a method that needs the policy's corrections. The caller adds its offset to each `command`."""
        assert isinstance(self._compensation, Correction)
        return self._compensation

    def read(self, tick: int, state: np.ndarray, age_s: float = 0.0) -> None:
        """Begin `tick`, at which the robot is at (joints,) `state` and its newest frame is `age_s` old."""
        self.plan.note(tick, state)
        self.delays.age_s = age_s
        if not self.channels.plain:
            self.plan.note(tick, self.channels.state(state, self.plan.at(tick)[0]))

    def catch_up(self, tick: int, states: np.ndarray, age_s: float) -> None:
        """`read` every tick since the last that was read, up to `tick`, from their (n, joints) `states`."""
        if len(states) > 1:
            self.plan.note_earlier(tick, states[:-1])
        self.read(tick, states[-1], age_s)

    def ask(self, time: float) -> Ask:
        """Make the request that is due once the tick has reached `next_request`."""
        tick = self.plan.tick
        ask = self._schedule.ask(tick)
        if self._method.told:
            ask = replace(ask, told=tuple(self._measurement(name) for name in self._method.told))
        state = self.plan.states(tick, 1)[0] if ask.state is None else ask.state
        state = np.where(np.isfinite(state), state, self.plan.at(tick - 1)[0])  # a sensor may drop out
        ask = ask if ask.state is None else replace(ask, state=state)
        self._ask, self._asked, self._asked_at = ask, time, state
        self._progress, self.next_request = self._progress_at(time + min(ask.offset, 0)), NEVER
        return ask

    def receive(self, time: float, chunk: np.ndarray) -> None:
        """Take the (H, joints) reply to the last request."""
        plan, ask, now, asked_tick = self.plan, self._ask, math.ceil(time), math.floor(self._asked)
        self.delays.note_wait(math.ceil(time - self._asked - 1e-9))
        origin, start = self._asked + ask.offset, max(now, asked_tick + ask.committed)
        chunk = self._paced(self._positions(chunk))
        self._context.horizon, self.ran_out = len(chunk), now > plan.end
        lead = self._compensation.lead_ticks(chunk, origin)
        if self._schedule.blocks:
            origin = start
        elif self._method.brake_s or start - origin >= len(chunk):
            # The robot is only as far into the chunk as it has moved since the request.
            origin = start - max(plan.progress(start) - self._progress - max(ask.offset, 0), 0)
        if self._watches:
            self._context.agreement.note(chunk, round(origin - max(lead, 0)), start, self.channels)
        end = self._join(chunk, min(origin - lead, start), start)
        self._set_next(self._schedule.next_request(asked_tick, end))

    def command(self, time: float) -> tuple[np.ndarray, tuple[int, int]]:
        """(joints,) to send, which the caller must not change, with its chunk's number and its entry, or HELD."""
        tick = self.plan.tick
        if tick + 2 >= self._brake_tick:  # a command between ticks reads two ahead
            self._brake(max(self._brake_tick, tick), self.plan.end)
        command, label = self.plan.at(tick)
        if time != tick and tick < self.plan.end:
            command = self.plan.between(tick, time - tick)
            if self.channels.snaps:
                np.copyto(command, self.plan.at(round(time))[0], where=self.channels.snapping)
        if self._compensates:
            if label[0] != HELD:
                self._last = self._compensation.command(command, self._last, time - self._last_time)
            command, self._last_time = self._last, time
        return command if self.channels.plain else self.channels.command(command), label

    def commands(self, most: int) -> tuple[np.ndarray, list[int], list[int]]:
        """What `command` gives from the present tick on, as far as only a request or a reply could change it.

        They are (n, joints) for 1 to `most` ticks, with the chunk and the entry of each.
        """
        tick, until = self.plan.tick, self._brake_tick - 2
        if until > tick and self.channels.plain and not self._compensates:
            return self.plan.ahead(min(until, tick + most))
        command, (chunk, entry) = self.command(tick)
        return command[None], [chunk], [entry]

    def halt(self, time: float) -> None:
        """Brake from now on, whatever the method, and ask no more."""
        plan, ticks, start, self.next_request = self.plan, self._context.ticks, math.ceil(time), NEVER
        if start > plan.end or (self._brake_tick == NEVER and self._method.brake_s):  # it rests, or brakes already
            return
        if (lacking := max(ticks(COAST_S), 2) - plan.remaining(start)) > 0:
            coast(plan, lacking, ~self.channels.grippers)
        self._brake(start, start + max(ticks((self._method.brake_s or BRAKE_S) / 2), 2))
        if self._compensates:  # a filter trails the plan, and stops with it
            coast(plan, max(ticks(BRAKE_S), 1), np.zeros_like(self.channels.grippers))

    def _positions(self, chunk: np.ndarray) -> np.ndarray:
        watch = self._watches or self._asked % 1 > 0  # no step may be read between its entries
        return self.channels.chunk(chunk, self._asked_at, self.plan.at(self.plan.tick)[0], watch=watch)

    def _paced(self, chunk: np.ndarray) -> np.ndarray:
        """A chunk must last two waits, its own and the next one's. One that nearly does is slowed until it does."""
        wait, length, self.pace = self.delays.wait_ticks, len(chunk), 1.0
        slowable = self._method.brake_s and not (
            self._schedule.blocks or self._method.requires() or self._ask.committed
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
        if allowance := self._context.prior.allowance:
            latest = None if self._schedule.blocks else plan.end - self.delays.worst_wait_ticks
            tick = allowance.granted(tick, latest, self.chunks - 1, self._phase)
        self.next_request = tick
        if self._schedule.blocks and tick < plan.end:
            plan.write(tick, plan.commands(tick, 0), HELD, HELD)
        if self._brake_tick != NEVER:
            longest = min(self._context.ticks(self._method.brake_s / 2), 2 * plan.remaining(plan.tick) // 3)
            spare = plan.end - max(tick, plan.tick) - self.delays.worst_wait_ticks
            # A brake loses little in its first quarter, so it may begin that much before the reply is due.
            entries = longest if spare < 0 else 4 * spare // 3
            self._brake_tick = plan.end - max(min(entries, longest), 1)

    def _brake(self, start: int, end: int) -> None:
        brake(self.plan, start, max(end - start, 0), self.channels.snapping)
        self._brake_tick = NEVER

    def _progress_at(self, time: float) -> float:
        tick = math.floor(time)
        return (tick + 1 - time) * self.plan.progress(tick) + (time - tick) * self.plan.progress(tick + 1)

    def _measurement(self, name: str) -> float:
        if name == "lag_s":
            return self.delays.lag_s(~self.channels.grippers) or USUAL_LAG_S
        if name == "age_s":
            return self.delays.age_s
        if name == "delay_ticks":
            return self._schedule.delay_ticks
        assert name == "wait_share"
        return _wait_share(self._context.prior, self.delays.wait_ticks, self._schedule.interval_ticks)


def _wait_share(prior: Prior, measured_ticks: int, interval_ticks: int) -> float:
    return (measured_ticks if prior.wait_ticks is None else prior.wait_ticks) / interval_ticks


def first_ask(method: Method, prior: Prior, dt_s: float) -> Ask:
    """For an episode's first chunk, when nothing is planned or measured yet."""
    share = _wait_share(prior, 0, max(round(method.schedule.interval_s / dt_s), 1))
    usual = {"lag_s": USUAL_LAG_S, "wait_share": share}
    return Ask(told=tuple(usual.get(name, 0.0) for name in method.told))
