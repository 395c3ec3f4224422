"""The runtime: a method in a loop that the caller owns."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delaybench.control.adapter import PolicyAdapter
from delaybench.control.channels import Channel, Channels, Layout
from delaybench.control.clock import PathClock, StallFilter
from delaybench.control.controller import Controller
from delaybench.control.dict_state import DictState
from delaybench.control.limits import Limits
from delaybench.control.log import LogWriter
from delaybench.control.method import CHUNK_METHODS, DEFAULT_METHOD, Method, as_method
from delaybench.control.parts import KnownDelays, Part
from delaybench.control.plan import HELD
from delaybench.control.policy import ChunkRequest
from delaybench.control.screening import require_plausible
from delaybench.control.start import Start
from delaybench.control.worker import PolicyWorker, SimulatedInference
from delaybench.errors import DelaybenchError, MissingPackageError, PolicyError, choices, explain_missing_packages
from delaybench.seeding import EpisodeId

PAUSE_S = 1.0  # after a longer one, and at least four ticks, the robot may have been moved
_UNMOVED = 1.1  # a joint that is no more than this much farther from its command than it was has not been moved

Labelled = tuple[np.ndarray, tuple[int, int]]  # a (joints,) command, with its chunk's number and its row, or HELD

logger = logging.getLogger("delaybench")


class Runtime:
    """Runs a chunking policy smoothly, in a loop that you own.

    with Runtime(policy, rate_hz=30) as runtime:
        while running:
            observation, state = robot.read()
            robot.send(runtime.step(observation, state))
    """

    _start: Start  # from the first step on

    def __init__(
        self,
        policy: Any,
        rate_hz: float,
        *,
        actions: str | None = None,
        method: str | Path | Method | Part | Sequence[Part] = DEFAULT_METHOD,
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
        self.method, self._latency_factor = _load_method(method)
        self._adapter = PolicyAdapter(policy, state_key)
        spec = self._adapter.spec
        self.method.require_served(spec)
        if self.method.schedule.send == "future-state" and not self._adapter.state_key:
            raise DelaybenchError(f"The method '{self.method.name}' replaces the observation's state. Give state_key.")
        self._corrector = self.method.corrector(policy)
        self._known = KnownDelays(trained_ticks=spec.trained_ticks if spec else None)

        self._dt_s = 1 / float(rate_hz)
        self._seed = seed
        self._latency_ms = latency_ms
        self._profile = None if delays is None else _load_profile(delays)
        self._simulated = latency_ms is not None or delays is not None
        self._lockstep = lockstep or self._simulated
        self._stalls = StallFilter(self._dt_s)

        self._declared = actions is not None
        self._knows_positions = self._declared
        names = None if joints is None else tuple(map(str, joints))
        self._layout = Layout(
            joints=names, grippers=grippers, wrapping=wrapping, quaternions=quaternions, relative=relative
        )
        self._given_limits = (low, high, max_speed)
        self._limits: Limits | None = None
        self._dict_state: DictState | None = None
        self._size = 0  # of the state, from the first step on

        self._episode = 0
        self._earlier_chunks = 0  # of the episode, before its last pause
        self._start_s = 0.0
        self._now_s = 0.0
        self._time = 0.0  # in ticks, since the controller began
        self._closed = False
        self._said: set[str] = set()
        self._worker = PolicyWorker(self._adapter, simulated=self._simulated, process=process, timeout_s=timeout_s)
        self._start_episode(resets=False)
        try:
            self._log = None if log is None else LogWriter(log, may_wait=self._simulated)
        except DelaybenchError:
            self._worker.close()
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
            self._adapter.require_state(observation, len(measured), self._dict_state)
            self._begin(measured, now_s)
        elapsed_s = self._dt_s if self._simulated else self._elapsed_s(now_s, measured)
        self._now_s = now_s
        self._steps += 1
        if self._controller is None:
            command, label = self._wait(observation, measured)
        elif self._start.approaches:
            command, label = self._start.approach(elapsed_s), (HELD, HELD)
        else:
            command, label = self._follow(self._controller, observation, measured, age_s, elapsed_s)
        if self._worker.history:
            self._worker.history.append(observation)
        if self._limits:
            command = self._limited(self._limits, command, elapsed_s)
        if self._fault and self._rests(command):
            outcome = "The commands have stopped" if self._controller else "The motion has not started"
            raise PolicyError(
                f"{outcome}, because {self._fault}. Call reset() to try again."
            ) from self._fault.__cause__
        self._last = command
        self._measured = measured.copy()
        self.chunk = HELD if label[0] == HELD else self._earlier_chunks + label[0]
        if self._log:
            time_s = self._now_s - self._start_s
            self._log.add_tick(self._episode, time_s, (self.chunk, label[1]), command.copy(), self._measured)
        return self._dict_state.unpack(command.copy()) if self._dict_state else command.copy()

    def reset(self) -> None:
        """Start a new episode from the next step's state, but keep a grip. Drops a fault or a reply in flight."""
        self._episode += bool(self._steps)
        self._start_episode(resets=True)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._worker.close()
            if self._log:
                self._log.close()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def log_path(self) -> Path | None:
        return self._log.path if self._log else None

    def _start_episode(self, *, resets: bool) -> None:
        self._controller: Controller | None = None
        self._fault: PolicyError | None = None  # why the episode gets no more chunks
        self._steps = 0
        self._chunks = 0
        self.chunk = HELD  # the number of the chunk that the last command came from; -1 while holding
        episode = EpisodeId(self._seed, self._episode)
        self._worker.start(episode, self._simulated_inference(episode), resets=resets)

    def _simulated_inference(self, episode: EpisodeId) -> SimulatedInference | None:
        if self._profile is None:
            return None if self._latency_ms is None else _FixedLatency(self._latency_ms)
        from delaybench.delays.inference import EpisodeInference

        return EpisodeInference(self._profile, episode, self._dt_s, self._latency_factor, lambda: ~self._grippers)

    def _checked(self, state: Any) -> np.ndarray:
        if type(state) is np.ndarray and state.shape == (self._size or -1,) and state.dtype == float:
            return state
        if isinstance(state, Mapping):
            if not self._size:
                self._dict_state = DictState(state)
            if self._dict_state:
                return self._dict_state.pack(state)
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
        layout = self._dict_state.described(self._layout) if self._dict_state else self._layout
        channels = Channels(layout, pose, self._dt_s)
        require_plausible(layout, channels, pose)
        if any(limit is not None for limit in self._given_limits):
            limits = Limits.of(len(pose), *self._given_limits)
            self._limits = limits.wrapped(channels.turns)
            layout = replace(layout, bounds=(limits.low, limits.high))
        self._layout = layout
        self._size = len(pose)
        self._grippers = channels.grippers
        self._last = self._measured = pose.copy()
        if self._log:
            grippers = None if layout.grippers is None else layout.indices("grippers", self._size)
            facts = {"method": self.method.name, "joints": layout.joints, "grippers": grippers}
            self._log.add_header(self._size, rate_hz=round(1 / self._dt_s, 9), **facts)

    def _hold(self, pose: np.ndarray, maybe_grip: np.ndarray | None = None) -> None:
        """Plan afresh from `pose`."""
        self._last = pose
        self._start = Start(self._layout, self._limits, self._dt_s, pose, maybe_grip)
        self._controller = None
        self._worker.pending = None

    def _elapsed_s(self, now_s: float, state: np.ndarray) -> float:
        """The time that this step counts for. After a pause, it also has the plan made afresh."""
        gap_s = now_s - self._now_s
        period_s = max(self._dt_s, self._stalls.usual_s * self._lockstep)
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

    def _wait(self, observation: Any, state: np.ndarray) -> Labelled:
        """Hold the pose until the first chunk, which then starts at its row 0."""
        try:
            chunk = None if self._fault else self._first_chunk(observation, state)
        except PolicyError as fault:
            self._stop(fault)
            chunk = None
        if chunk is None or self._start.takeover is None:
            return self._last, (HELD, HELD)
        self._earlier_chunks = self._chunks - 1
        self._clock = PathClock(self._dt_s)
        self._time = 0.0
        self._controller = Controller(
            self.method,
            self._layout,
            self._known,
            self._dt_s,
            pose=self._start.takeover,
            chunk=chunk,
            waited_s=self._worker.latency_s,
            phase=EpisodeId(self._seed, self._episode).generator("schedule").random() if self._simulated else 0.999,
            asked_at=self._asked_at,
        )
        if self._start.approaches:
            return self._last, (HELD, HELD)
        self._controller.read(0, state)
        return self._command(self._controller, observation)

    def _first_chunk(self, observation: Any, state: np.ndarray) -> np.ndarray | None:
        """Once it has arrived and passed."""
        if self._worker.pending is None:
            self._asked_at = np.where(np.isfinite(state), state, self._last)
            self._submit(observation, ChunkRequest(hints=self.method.hints(self._known, self._dt_s, None)), 0)
        if self._start.takeover is None and (not self._knows_positions or self._start.maybe_grip is not None):
            chunk = self._worker.wait()  # as the pose may be no command to send, or may let go of something
            if not self._simulated:
                self._now_s = time.monotonic()
            try:
                self._accept_first(chunk)
            except PolicyError:
                self._reply(math.inf)  # the log keeps a refused chunk too
                raise
        arrived = self._reply(self._now_s)
        if arrived is not None and self._start.takeover is None:
            self._accept_first(arrived)
        return arrived

    def _accept_first(self, chunk: np.ndarray) -> None:
        self._start.accept(chunk, self._asked_at, declared=self._declared)
        self._knows_positions |= self._start.shows_positions
        if self._start.maybe_grip is not None:
            self._last = self._start.held

    def _follow(
        self, controller: Controller, observation: Any, state: np.ndarray, age_s: float, elapsed_s: float
    ) -> Labelled:
        before = self._time
        self._time = before + 1 if self._lockstep else self._clock.advance(elapsed_s)
        for tick in range(int(before) + 1, int(self._time) + 1):
            controller.read(tick, state, age_s if self._adapter.state_key else 0.0)
        try:
            self._receive(controller)
            if self._time >= controller.next_request:
                self._submit(observation, controller.ask(self._time), int(self._time))
                if self._simulated:  # a reply with no latency is usable at once
                    self._receive(controller)
        except PolicyError as fault:
            self._stop(fault)
        return self._command(controller, observation)

    def _command(self, controller: Controller, observation: Any) -> Labelled:
        command, label = controller.command(self._time)
        if self._corrector is None:
            return command, label
        row = HELD if label[0] == HELD or self._fault else label[1]
        try:
            offset = controller.compensation.correction(self._corrector, observation, self._time, row)
        except PolicyError as fault:
            self._stop(fault)
            offset = controller.compensation.correction(self._corrector, observation, self._time, HELD)
        return command + offset, label

    def _receive(self, controller: Controller) -> None:
        if (chunk := self._reply(self._now_s)) is None:
            return
        plan = controller.plan
        states = plan.states(self._asked_tick - plan.history_ticks + 1, plan.history_ticks)
        self._start.screen.refuse_leap(chunk, self._last)
        self._start.screen.refuse_wrap(states, chunk)
        controller.receive(self._time, chunk)
        slow = controller.ran_out and 2 * self._worker.latency_s > len(chunk) * self._dt_s
        if (slow or controller.pace < 0.9) and not self.method.schedule.blocks:
            self._say_once(
                "The policy takes %.0f ms to answer, and a chunk lasts only %.0f ms, so the robot moves slowly "
                "or in stop-and-go. Longer chunks or a faster policy would keep up its pace.",
                1000 * self._worker.latency_s,
                1000 * len(chunk) * self._dt_s,
            )

    def _stop(self, fault: PolicyError) -> None:
        """Brake, and ask no more. `step` raises once the commands rest."""
        self._fault = fault
        self._worker.pending = None
        if self._controller:
            self._controller.halt(self._time)

    def _submit(self, observation: Any, request: ChunkRequest, tick: int) -> None:
        self._asked_tick = tick
        self._worker.submit(observation, request, self._size, self._dict_state, tick, self._now_s)

    def _reply(self, by_s: float) -> np.ndarray | None:
        worker = self._worker
        if (chunk := worker.poll(by_s)) is not None:
            if self._log:
                self._log.add_chunk(
                    self._episode, self._chunks, worker.asked_s - self._start_s, worker.latency_s, chunk
                )
            self._chunks += 1
        return chunk

    def _limited(self, limits: Limits, command: np.ndarray, elapsed_s: float) -> np.ndarray:
        channels = (self._controller or self._start).channels
        command = limits.clip_position(command, self._last)
        if channels.plain:
            return limits.clip_speed(command, self._last, elapsed_s)
        near = channels.position_of(command, self._last)  # a wrapping angle's speed is along the short way
        return channels.command_of(limits.clip_speed(near, self._last, elapsed_s))

    def _rests(self, command: np.ndarray) -> bool:
        """Whether the plan has ended, and a speed limit leaves nothing to catch up."""
        if self._controller is None:
            return True
        return self._time >= self._controller.plan.end and (self._limits is None or np.array_equal(command, self._last))

    def _say_once(self, message: str, *values: float) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning(message, *values)


@dataclass(frozen=True)
class _FixedLatency:
    milliseconds: float

    def latency_ms(self, tick: int) -> float:
        return self.milliseconds

    def noisy(self, chunk: np.ndarray, tick: int) -> np.ndarray:
        return chunk


def _load_method(given: Any) -> tuple[Method, float]:
    """With the factor on a profile's latency. Only a recipe needs more than numpy."""
    if not isinstance(given, str | Path):
        return as_method(given), 1.0
    if str(given).lower() in CHUNK_METHODS:
        return CHUNK_METHODS[str(given).lower()](), 1.0
    try:
        with explain_missing_packages():
            from delaybench.methods.loading import load_method
    except MissingPackageError as error:
        built_in = choices(str(given), CHUNK_METHODS)
        raise MissingPackageError(f"The method '{given}' is not built in. {built_in} For a recipe: {error}") from None
    loaded = load_method(given)
    return loaded.parts, loaded.recipe.latency_factor


@explain_missing_packages()
def _load_profile(delays: Any) -> Any:
    from delaybench.delays.profile import load_profile

    return load_profile(delays)


def _require_number(name: str, value: Any, least: float, most: float) -> None:
    if not (isinstance(value, int | float | np.number) and least <= value <= most and math.isfinite(value)):
        limit = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:,.0f}"
        raise DelaybenchError(f"{name} is {value!r}; give a number, {limit}.")
