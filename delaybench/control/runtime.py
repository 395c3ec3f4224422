"""The runtime: a method in a loop that the caller owns."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from delaybench.control.asking import Asker, arrays_of, offsets_of
from delaybench.control.calls import Fault, answer
from delaybench.control.channels import Channel, Channels, Layout
from delaybench.control.clock import PathClock, StallFilter
from delaybench.control.controller import Controller, first_ask
from delaybench.control.groups import Groups
from delaybench.control.journal import Journal
from delaybench.control.limits import Limits
from delaybench.control.link import Injector, Link
from delaybench.control.method import CHUNK_METHODS, Method
from delaybench.control.parts import Ask, Part, Prior
from delaybench.control.plan import HELD
from delaybench.control.screening import require_plausible
from delaybench.control.start import Start
from delaybench.errors import DelaybenchError, PolicyError, choices
from delaybench.seeding import EpisodeId

PAUSE_S = 1.0  # after a longer one, and at least four ticks, the robot may have been moved
_UNMOVED = 1.1  # a joint that is no more than this much farther from its command than it was has not been moved

Self = TypeVar("Self", bound="CoreRuntime")

logger = logging.getLogger("delaybench")


class CoreRuntime:
    """`delaybench.Runtime`, less the recipes and delay profiles, which need more than numpy."""

    _start: Start  # from the first step on

    def __init__(
        self,
        policy: Any,
        rate_hz: float,
        *,
        actions: str | None = None,
        method: str | Path | Method | Part | Sequence[Part] = "smooth",
        latency_ms: float | None = None,
        delays: Any = None,
        log: str | Path | None = None,
        process: bool = False,
        lockstep: bool = False,
        timeout_s: float | None = None,
        joints: Sequence[str] | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        max_speed: ArrayLike | None = None,
        grippers: Sequence[Channel] | None = None,
        wrapping: Sequence[Channel] | Mapping[Channel, float] | None = None,
        quaternions: Sequence[Channel] = (),
        relative: Sequence[Channel] = (),
        state_key: str | None = None,
        seed: int = 0,
    ) -> None:
        """Run `policy`, which gives (H, joints) absolute commands that lie 1/`rate_hz` apart.

        Without `actions="positions"`, nothing is sent until a first chunk has been seen to start where the robot is.
        `latency_ms`, or a profile as `delays`, switches to simulated time. With `lockstep`, each step is one tick
        although the policy runs on the wall clock. docs/reference/runtime.md explains every keyword.
        """
        _require_number("rate_hz", rate_hz, 0.1, 5000)
        for name, value, least in (("timeout_s", timeout_s, 1e-3), ("latency_ms", latency_ms, 0)):
            _require_number(name, least if value is None else value, least, math.inf)
        if latency_ms is not None and delays is not None:
            raise DelaybenchError("Give latency_ms or delays, not both.")
        if actions not in (None, "positions"):
            raise DelaybenchError(f'actions is {actions!r}. Only "positions" can be run, not velocities or deltas.')
        self._declared = self._knows_positions = actions is not None
        self.method, self._dt_s, self._seed = self._method(method), 1 / float(rate_hz), seed
        self._asker = asker = Asker(policy, self.method.sampler, state_key)
        self.method.require_served(asker.spec)
        if self.method.schedule.send == "future-state" and not asker.state_key:
            raise DelaybenchError(f"The method '{self.method.name}' replaces the observation's state. Give state_key.")
        self._corrector, self._sets_state = self.method.corrector(policy), bool(asker.state_key)
        self._prior = Prior(trained_ticks=asker.spec.trained_ticks if asker.spec else None)
        names = None if joints is None else tuple(map(str, joints))
        self._layout = Layout(
            joints=names, grippers=grippers, wrapping=wrapping, quaternions=quaternions, relative=relative
        )
        self._given_limits = (low, high, max_speed)
        self._limits: Limits | None = None
        self._groups: Groups | None = None
        self._size = self._episode = self._steps = self._chunks = self._earlier_chunks = 0
        self._start_s = self._now_s = self._time = 0.0
        self._closed = False
        self._said: set[str] = set()
        self._controller: Controller | None = None
        self._stalls = StallFilter(self._dt_s)
        self.chunk = HELD  # the number of the chunk that the last command came from; -1 while holding

        injector = self._injector_of(delays) if delays is not None else _fixed(latency_ms)
        self._simulated = injector is not None
        self._lockstep = lockstep or self._simulated
        self._link = Link(asker, injector, process=process, timeout_s=timeout_s)
        self._link.start(EpisodeId(seed, 0), resets=False)
        try:
            self._journal = None if log is None else Journal(log, may_wait=self._simulated)
        except DelaybenchError:
            self._link.close()
            raise

    def step(self, observation: Any, state: ArrayLike | Mapping[str, Any], *, age_s: float = 0.0) -> Any:
        """The (joints,) command to send now, given the measured `state`.

        It waits only for a first chunk: until the rows are known to be positions, or to keep an unnamed grip.
        A state that is a dictionary gets a dictionary.
        `age_s` is how old the observation's images are, where that is known.
        """
        if self._closed:
            raise DelaybenchError("This runtime is closed. Make a new one.")
        measured = self._checked(state)
        now_s = self._steps * self._dt_s if self._simulated else time.monotonic()
        if not self._steps:
            self._asker.require_state(observation, len(measured), self._groups)
            self._begin(measured, now_s)
        elapsed_s = self._dt_s if self._simulated else self._elapsed_s(now_s, measured)
        self._now_s, self._steps = now_s, self._steps + 1
        if self._controller is None:
            command, label = self._wait(observation, measured)
        elif self._start.approaches:
            command, label = self._start.approach(elapsed_s), (HELD, HELD)
        else:
            command, label = self._follow(self._controller, observation, measured, age_s, elapsed_s)
        if self._link.history:
            self._link.history.note(arrays_of(observation))
        if self._limits:
            command = self._limited(self._limits, command, elapsed_s)
        if self._link.fault is not None and self._rests(command):
            raise self._error()
        self._last, self._measured = command, measured.copy()
        self.chunk = HELD if label[0] == HELD else self._earlier_chunks + label[0]
        if self._journal:
            self._journal.tick(
                self._episode, self._now_s - self._start_s, (self.chunk, label[1]), command.copy(), self._measured
            )
        return self._groups.command(command.copy()) if self._groups else command.copy()

    def reset(self) -> None:
        """Start a new episode from the next step's state, but keep a grip. Drops a fault or a reply in flight."""
        self._episode += bool(self._steps)
        self._controller, self._steps, self._chunks, self.chunk = None, 0, 0, HELD
        self._link.start(EpisodeId(self._seed, self._episode), resets=True)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._link.close()
            if self._journal:
                self._journal.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def log_path(self) -> Path | None:
        return self._journal.path if self._journal else None

    def _named_method(self, name: str | Path) -> Method:
        if str(name).lower() not in CHUNK_METHODS:
            raise DelaybenchError(f"The method '{name}' is unknown here. {choices(str(name), CHUNK_METHODS)}")
        return CHUNK_METHODS[str(name).lower()]()

    def _injector_of(self, delays: Any) -> Injector:
        raise DelaybenchError("A delay profile needs the whole of delaybench. Install it, or give latency_ms.")

    def _method(self, given: Any) -> Method:
        if isinstance(given, str | Path):
            return self._named_method(given)
        if isinstance(given, list | tuple):
            return CHUNK_METHODS["smooth"]().with_parts(*(part() if isinstance(part, type) else part for part in given))
        made = given() if isinstance(given, type) else given
        return made if isinstance(made, Method) else self._method([made])

    def _checked(self, state: Any) -> np.ndarray:
        if type(state) is np.ndarray and state.shape == (self._size or -1,) and state.dtype == float:
            return state
        if isinstance(state, Mapping):
            if not self._size:
                self._groups = Groups(state)
            if self._groups:
                return self._groups.state(state)
        try:
            measured = np.asarray(state.detach().cpu() if hasattr(state, "detach") else state, float)
        except (TypeError, ValueError):
            raise DelaybenchError(f"The state must be an array of positions, not a {type(state).__name__}.") from None
        if measured.ndim != 1 or not len(measured) or (self._size and len(measured) != self._size):
            raise DelaybenchError(f"The state has shape {measured.shape}; give ({self._size or 'joints'},) positions.")
        return measured

    def _begin(self, pose: np.ndarray, now_s: float) -> None:
        if not np.isfinite(pose).all():
            raise DelaybenchError("The first state holds NaN or infinity, so there is no pose to hold.")
        if not self._size:
            self._describe(pose)
        self._hold(np.where(self._grippers & self._unmoved(pose), self._last, pose))
        self._start_s = self._now_s = now_s

    def _describe(self, pose: np.ndarray) -> None:
        """Resolve what the user has said of the channels, now that their number is known."""
        layout, size = self._groups.described(self._layout) if self._groups else self._layout, len(pose)
        channels = Channels(layout, pose, self._dt_s)
        require_plausible(layout, channels, pose)
        if any(limit is not None for limit in self._given_limits):
            limits = Limits.of(size, *self._given_limits)
            self._limits, layout = limits.wrapped(channels.turns), replace(layout, bounds=(limits.low, limits.high))
        self._layout, self._size, self._grippers = layout, size, channels.grippers
        self._last = self._measured = pose.copy()
        if self._journal:
            grippers = None if layout.grippers is None else layout.indices("grippers", size)
            facts = {"method": self.method.name, "joints": layout.joints, "grippers": grippers}
            self._journal.header(size, rate_hz=round(1 / self._dt_s, 9), **facts)

    def _hold(self, pose: np.ndarray, maybe_grip: np.ndarray | None = None) -> None:
        """Plan afresh from `pose`."""
        self._last, self._start = pose, Start(self._layout, self._limits, self._dt_s, pose, maybe_grip)
        self._controller = self._link.call = None

    def _elapsed_s(self, now_s: float, state: np.ndarray) -> float:
        """The time that this step counts for. After a pause, it also has the plan made afresh."""
        gap_s, period_s = now_s - self._now_s, max(self._dt_s, self._stalls.usual_s * self._lockstep)
        if gap_s > PAUSE_S and gap_s > 4 * period_s:
            pose = np.where(self._grippers | ~np.isfinite(state), self._last, state)
            kept = np.where(self._unmoved(state), self._last, pose)
            self._hold(pose, None if self._start.channels.grippers_known or np.array_equal(kept, pose) else kept)
            self._say_once("The loop paused for %.1f s, so the runtime starts again from the measured state.", gap_s)
        credited_s = self._stalls.credited_s(gap_s) if self._steps else 0.0
        return self._dt_s if self._lockstep else credited_s

    def _unmoved(self, state: np.ndarray) -> np.ndarray:
        """(joints,) those that nothing has taken from their last command, such as fingers that an object stops."""
        return np.abs(state - self._last) <= _UNMOVED * np.abs(self._measured - self._last)

    def _wait(self, observation: Any, state: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        """Hold the pose until the first chunk, which then starts at its entry 0."""
        link, start = self._link, self._start
        if link.call is None and link.fault is None:
            self._asked_at = np.where(np.isfinite(state), state, self._last)
            self._submit(observation, first_ask(self.method, self._prior, self._dt_s), 0)
        if start.takeover is None and (not self._knows_positions or start.maybe_grip is not None):
            self._screen_first(link.wait())  # as the pose may be no command to send, or may let go of something
            self._now_s = self._now_s if self._simulated else time.monotonic()
        reply = self._reply(self._now_s if link.fault is None else math.inf)  # the log keeps a refused chunk too
        self._screen_first(reply)
        if reply is None or start.takeover is None:
            return self._last, (HELD, HELD)
        self._earlier_chunks, self._clock, self._time = self._chunks - 1, PathClock(self._dt_s), 0.0
        self._controller = controller = Controller(
            self.method,
            self._layout,
            self._prior,
            self._dt_s,
            pose=start.takeover,
            chunk=reply,
            waited_s=link.latency_s,
            phase=EpisodeId(self._seed, self._episode).generator("schedule").random() if self._simulated else 0.999,
            asked_at=self._asked_at,
        )
        if start.approaches:
            return self._last, (HELD, HELD)
        controller.read(0, state)
        return self._command(controller, observation)

    def _screen_first(self, chunk: np.ndarray | None) -> None:
        start, link = self._start, self._link
        if chunk is not None and start.takeover is None and link.fault is None:
            link.fault = start.accept(chunk, self._asked_at, declared=self._declared)
            self._knows_positions |= start.shows_positions
            self._last = self._last if start.maybe_grip is None else start.held

    def _follow(
        self, controller: Controller, observation: Any, state: np.ndarray, age_s: float, elapsed_s: float
    ) -> tuple[np.ndarray, tuple[int, int]]:
        before = self._time
        self._time = now = before + 1 if self._lockstep else self._clock.advance(elapsed_s)
        for tick in range(int(before) + 1, int(now) + 1):
            controller.read(tick, state, age_s if self._sets_state else 0.0)
        if self._link.call:
            self._receive(controller)
        if now >= controller.next_request:
            self._submit(observation, controller.ask(now), int(now))
            if self._simulated:  # a reply with no latency is usable at once
                self._receive(controller)
        return self._command(controller, observation)

    def _command(self, controller: Controller, observation: Any) -> tuple[np.ndarray, tuple[int, int]]:
        if (corrector := self._corrector) is None:
            return controller.command(self._time)
        command, label = controller.command(self._time)
        wanted, correction = None, controller.correction
        if label[0] != HELD and self._link.fault is None:
            wanted = answer(partial(offsets_of, corrector, observation), correction.glance(self._time, label[1]))
        if isinstance(offset := correction.offset(self._time, wanted), str):
            self._link.call, self._link.fault = None, offset
            controller.halt(self._time)
            offset = correction.offset(self._time, None)
        return command + offset, label

    def _receive(self, controller: Controller) -> None:
        if (reply := self._reply(self._now_s)) is not None:
            plan = controller.plan
            states = plan.states(self._asked_tick - plan.history_ticks + 1, plan.history_ticks)
            screen = self._start.screen
            self._link.fault = screen.leap(reply, self._last) or screen.wrap(states, reply)
        if self._link.fault is not None:
            controller.halt(self._time)
        elif reply is not None:
            controller.receive(self._time, reply)
            slow = controller.ran_out and 2 * self._link.latency_s > len(reply) * self._dt_s
            if (slow or controller.pace < 0.9) and not self.method.schedule.blocks:
                self._say_once(
                    "The policy takes %.0f ms to answer, and a chunk lasts only %.0f ms, so the robot moves slowly "
                    "or in stop-and-go. Longer chunks or a faster policy would keep up its pace.",
                    *(1000 * self._link.latency_s, 1000 * len(reply) * self._dt_s),
                )

    def _submit(self, observation: Any, ask: Ask, tick: int) -> None:
        self._asked_tick = tick
        self._link.submit(observation, ask, joints=self._size, groups=self._groups, tick=tick, now_s=self._now_s)

    def _reply(self, by_s: float) -> np.ndarray | None:
        link = self._link
        if (chunk := link.reply(by_s)) is not None:
            if self._journal:
                self._journal.chunk(self._episode, self._chunks, link.asked_s - self._start_s, link.latency_s, chunk)
            self._chunks += 1
        return chunk

    def _limited(self, limits: Limits, command: np.ndarray, elapsed_s: float) -> np.ndarray:
        channels, last = (self._controller or self._start).channels, self._last
        command = limits.placed(command, last)
        if channels.plain:
            return limits.slowed(command, last, elapsed_s)
        near = channels.state(command, last)  # a wrapping angle's speed is along the short way
        return channels.command(limits.slowed(near, last, elapsed_s))

    def _rests(self, command: np.ndarray) -> bool:
        """Whether the plan has ended, and a speed limit leaves nothing to catch up."""
        if self._controller is None:
            return True
        return self._time >= self._controller.plan.end and (self._limits is None or np.array_equal(command, self._last))

    def _say_once(self, message: str, *values: float) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning(message, *values)

    def _error(self) -> PolicyError:
        outcome = "The commands have stopped" if self._controller else "The motion has not started"
        error = PolicyError(f"{outcome}, because {self._link.fault}. Call reset() to try again.")
        error.__cause__ = self._link.fault.cause if isinstance(self._link.fault, Fault) else None
        return error


def _fixed(latency_ms: float | None) -> Injector | None:
    return None if latency_ms is None else lambda episode: lambda tick, reply: (latency_ms, reply)


def _require_number(name: str, value: Any, least: float, most: float) -> None:
    if not (isinstance(value, int | float | np.number) and least <= value <= most and math.isfinite(value)):
        limit = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:,.0f}"
        raise DelaybenchError(f"{name} is {value!r}; give a number, {limit}.")
