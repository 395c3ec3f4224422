"""The runtime: a method in a loop that the caller owns. docs/reference/runtime.md states what it promises.

An episode holds its pose until a first chunk has passed (`start.py`). From then on it is a `Motion`, which is asked
for a position at each step, and whose chunks come through a `PolicyWorker`.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from delaybench.control.adapter import PolicyAdapter
from delaybench.control.calls import CallThread
from delaybench.control.channels import Channel, Layout
from delaybench.control.clock import LoopClock
from delaybench.control.controller import Controller
from delaybench.control.description import Description
from delaybench.control.learnt import Learnt, for_reflex
from delaybench.control.log import LogWriter, open_log
from delaybench.control.method import DEFAULT_METHOD, Method
from delaybench.control.motion import Direct, Followed, Motion, Planned
from delaybench.control.options import Simulation, load_method, require_for_reflex, require_number
from delaybench.control.parts import KnownDelays, Part
from delaybench.control.plan import HELD
from delaybench.control.policy import ChunkRequest
from delaybench.control.recording import Recorder, ahead
from delaybench.control.reflex import Reflex
from delaybench.control.scene import scene_of
from delaybench.control.start import Start
from delaybench.control.status import Status
from delaybench.control.tracking import Tracking
from delaybench.control.trajectory import Labelled
from delaybench.control.view import ViewWriter, require_viewer
from delaybench.control.worker import PolicyWorker
from delaybench.errors import DelaybenchError, PolicyError
from delaybench.seeding import EpisodeId

logger = logging.getLogger("delaybench")
_STATUS_S = 0.1  # between the log's lines of status, unless the phase changes


class Runtime:
    """Runs a chunking policy smoothly, in a loop that you own.

    with Runtime(policy, rate_hz=30) as runtime:
        while running:
            observation, state = robot.read()
            robot.send(runtime.step(observation, state))
    """

    # From the first step on. Each array is (joints,), and holds positions whatever the actions are.
    _start: Start
    _last: np.ndarray  # the last command
    _before: np.ndarray  # the command before it
    _tracking: Tracking
    _unknown: np.ndarray  # bool: positions that are not measured, until a first chunk gives them

    def __init__(
        self,
        policy: Any,
        rate_hz: float,
        *,
        actions: str | Mapping[Any, str] | None = None,
        method: str | Path | Method | Part | Sequence[Part] = DEFAULT_METHOD,
        speed: float | None = None,
        reflex: str | Path | None = None,
        control_hz: float | None = None,
        max_calls_hz: float | None = None,
        history: int = 0,
        latency_ms: float | None = None,
        delays: Any = None,
        log: str | Path | None = None,
        view: bool | str | Path = False,
        record: str | Path | None = None,
        process: bool = False,
        lockstep: bool = False,
        timeout_s: float | None = None,
        joints: Sequence[str] | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        max_speed: ArrayLike | None = None,
        max_acceleration: ArrayLike | None = None,
        max_jerk: ArrayLike | None = None,
        grippers: Sequence[Channel] | None = None,
        wrapping: Sequence[Channel] | Mapping[Channel, float] | None = None,
        quaternions: Sequence[Channel] = (),
        relative: Sequence[Channel] = (),
        state_key: str | None = None,
        seed: int = 0,
    ) -> None:
        """Run `policy`, whose chunks have a row of `actions` for every 1/`rate_hz`.

        Without `actions`, nothing is sent until a first chunk is seen to hold positions that start where the robot is.
        With `control_hz`, each step is exactly that far from the last; `lockstep` sets it to `rate_hz`. `latency_ms`,
        or a profile as `delays`, switches to simulated time. docs/reference/runtime.md explains every keyword.
        """
        require_number("rate_hz", rate_hz, 0.1, 5000)
        require_number("control_hz", control_hz, 0.1, 20_000, optional=True)
        require_number("max_calls_hz", max_calls_hz, 1e-3, optional=True)
        require_number("timeout_s", timeout_s, 1e-3, optional=True)
        self._dt_s = 1 / float(rate_hz)
        self._declared = actions is not None
        self._knows_positions = self._declared
        if not (joints is None or np.iterable(joints)):
            raise DelaybenchError(f"joints is {joints!r}; give a list with a name for each channel.")
        names = None if joints is None else tuple(map(str, joints))
        layout = Layout(joints=names, grippers=grippers, wrapping=wrapping, quaternions=quaternions, relative=relative)
        self._robot = Description(actions, layout, (low, high, max_speed, max_acceleration, max_jerk), self._dt_s)
        self.gives_positions = self._robot.gives_positions  # whether no command is a velocity or a delta
        self._actions = None if self._robot.plain else actions

        self.method, latency_factor = load_method(method, max_calls_hz, speed)
        if reflex is not None or record is not None:
            require_for_reflex(self.method, layout, plain=self._robot.plain)
        self._reflex = None if reflex is None else Reflex.read(reflex)
        if self._reflex:
            self.method = self.method.changed(compensation=for_reflex(self.method.compensation, self._reflex.digest))
        self._adapter = PolicyAdapter(policy, state_key)
        if not self._robot.plain:
            self.method.require_only_chunks()
            self._adapter.state_key = None  # the core's states are not the policy's
        spec = self._adapter.spec
        self.method.require_served(spec)
        if spec and spec.samplers and self.method.requires() and layout.relative:
            raise DelaybenchError(
                f"The method '{self.method.name}' steers the model towards absolute commands. Leave relative out, "
                "and add the state to the actions in the model's unnormalise."
            )
        if self.method.schedule.send == "future-state" and not self._adapter.state_key:
            raise DelaybenchError(f"The method '{self.method.name}' replaces the observation's state. Give state_key.")
        self._corrector = self._reflex or self.method.corrector(policy)
        self._known = KnownDelays(trained_ticks=spec.trained_ticks if spec else None)
        self._least_interval_s = 1 / max_calls_hz if max_calls_hz else 0.0

        self._seed = seed
        self._simulation = Simulation.of(latency_ms, delays, self._dt_s, latency_factor)
        simulated = self._simulation is not None
        exact = max_acceleration is not None or max_jerk is not None
        control_hz = control_hz or (rate_hz if lockstep or simulated else None)
        self._clock = LoopClock(rate_hz, control_hz, simulated=simulated, exact=exact)

        self._episode = 0
        self._motion: Motion | None = None
        self._leaving = False  # whether what moves is left from the episode before, and braking
        self._stepped = False
        self._closed = False
        self._said: set[str] = set()
        self._worker = PolicyWorker(self._adapter, history, simulated=simulated, process=process, timeout_s=timeout_s)
        self._planner = None if simulated else CallThread("delaybench planner")
        self._start_episode(resets=False)
        self._recorder = None
        self._logs: list[LogWriter] = []
        self.log_path: Path | None = None
        try:
            self._recorder = None if record is None else Recorder(record)
            if view:
                require_viewer(view)  # before the log's file is made
            if log is not None:
                self._logs.append(open_log(log, may_wait=simulated))
                self.log_path = Path(self._logs[-1].name)
            if view:
                self._logs.append(ViewWriter(view, may_wait=simulated))
        except DelaybenchError:
            self.close()
            raise

    def step(self, observation: Any, state: ArrayLike | Mapping[str, Any], *, age_s: float = 0.0) -> Any:
        """The (joints,) command to send now, given the measured `state`. A dictionary gets a dictionary.

        `observation` may be a function that gives it, which is called only when the policy needs it. `age_s` is how
        old its images are. A step waits only for a first chunk: until the rows are known to be positions, or to keep
        an unnamed grip.
        """
        if self._closed:
            raise DelaybenchError("This runtime is closed. Make a new one.")
        if age_s != 0:
            require_number("age_s", age_s, -1)  # clocks may differ a little
        measured = self._robot.position_of(state)
        observe = cache(partial(_observed, observation)) if callable(observation) else lambda: observation
        paused_s = self._clock.tick()
        if not self._begun:
            self._begin(observe, measured, still_running=not paused_s)
        elif paused_s:
            self._after_pause(measured, paused_s)
        if self._stopping or self._leaving:
            self._brake()
        if self._leaving and self._rests:
            self._leaving = False
            self._hold(self._last)
        command, label = self._position(observe, measured, age_s)
        if (fault := self._fault) and self._rests and self._has_sent_rest(command):
            outcome = "The commands have stopped" if self._motion else "The motion has not started"
            raise PolicyError(f"{outcome}, because {fault}. Call reset() to try again.") from fault.__cause__
        self._before = self._last
        self._last = command
        self._tracking.note(measured, command, self._clock.elapsed_s)
        self.chunk = HELD if label[0] == HELD or self._leaving else self._earlier_chunks + label[0]
        self.row = HELD if self.chunk == HELD else label[1]
        if self._logs:
            self._log_tick(command, measured)
        return self._robot.command_of(command, self._before, self._clock.path_step)

    def stop(self) -> None:
        """Brake to rest along the path, and keep a grip. Go on calling `step`, which then holds, until `reset`.

        It may be called from another thread or a signal handler.
        """
        self._stopping = True

    def reset(self) -> None:
        """Start a new episode from the next step's state, but keep a grip. A robot that still moves brakes first."""
        self._episode += self._begun
        self._start_episode(resets=True)

    @property
    def status(self) -> Status:
        if not self._stepped:
            raise DelaybenchError("There is no status before the first step.")
        return Status.of(
            None if self._approaches else self._motion,
            phase=self._phase(),
            command=self._last,
            before=self._before,
            elapsed_s=self._clock.elapsed_s,
            worker=self._worker,
            limits=self._robot.limits,
            fault=self._fault,
        )

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            for part in (self._worker, self._planner, self._recorder, *self._logs):
                if part:
                    part.close()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # From a pose to the first chunk.

    def _start_episode(self, *, resets: bool) -> None:
        self._begun = False
        self._stopping = False
        self._start_fault: PolicyError | None = None
        self._chunks = 0
        self._logged_status = (-math.inf, "")  # its time and its phase
        self._earlier_chunks = 0  # of the episode, before its last pause
        self.chunk = HELD  # the number of the chunk that the last command came from; -1 while holding
        self.row = HELD  # in that chunk
        episode = EpisodeId(self._seed, self._episode)
        inference = self._simulation and self._simulation.of_episode(episode, lambda: ~self._robot.grippers)
        self._worker.start(episode, inference, resets=resets)

    def _begin(self, observe: Any, state: np.ndarray, *, still_running: bool) -> None:
        robot = self._robot
        if self._adapter.state_key:
            self._adapter.require_state(observe(), len(state), robot.dict_state)
        if not self._stepped:
            if self._reflex:
                self._reflex.require_robot(robot.layout.joints, robot.size, self._dt_s)
                self._reflex.require_scene(scene_of(observe()))
            self._stepped = True
            self._unknown = np.isnan(state) & ~robot.layout.mask("integrated", robot.size)
            self._last = self._before = np.nan_to_num(state)
            self._tracking = Tracking(self._last)
            self._hold(self._last)
            facts = {
                "rate_hz": round(1 / self._dt_s, 9),
                "method": self.method.name,
                "speed": float(self.method.playback.speed),
            }
            for log in self._logs:
                log.add_header(
                    robot.layout, robot.size, **facts | ({"actions": self._actions} if self._actions else {})
                )
        pose = np.where(robot.loose, self._last, state)
        if not np.isfinite(pose).all():
            raise DelaybenchError("The first state holds NaN or infinity, so there is no pose to hold.")
        # Velocities and deltas alone do not show whether the robot has been placed anew, as a simulator's is.
        seen = robot.limits.bounds_acceleration or not (robot.loose | robot.grippers).all()
        moves = not (self._rests or np.array_equal(self._last, self._before))
        self._leaving = moves and still_running and seen and self._follows(pose)
        if not self._leaving:
            kept = np.where(robot.grippers, self._tracking.unmoved(pose), self._goes_on(pose))
            self._hold(np.where(kept, self._last, pose))
        self._clock.start_episode()
        self._begun = True

    def _after_pause(self, state: np.ndarray, paused_s: float) -> None:
        state = np.where(self._robot.loose, self._last, state)
        pose = np.where(self._goes_on(state) | self._robot.grippers | ~np.isfinite(state), self._last, state)
        maybe_grip = np.where(self._tracking.unmoved(state), self._last, pose)
        self._start_fault = self._fault
        self._leaving = False
        self._hold(
            pose, None if self._start.channels.grippers_known or np.array_equal(maybe_grip, pose) else maybe_grip
        )
        self._say_once("The loop paused for %.1f s, so the runtime plans afresh.", paused_s)

    def _follows(self, state: np.ndarray) -> bool:
        """If not, something has placed the robot anew."""
        travel = (self._last - self._before) / max(self._clock.path_step, 1e-3)
        return self._tracking.follows(state, travel, ~(self._robot.grippers | self._robot.loose))

    def _goes_on(self, state: np.ndarray) -> bool:
        """Whether to go on from the last command. A step to the `state` would pass the limits, and sink by any sag."""
        return self._start.screen.only_sags(state, self._last) and self._follows(state)

    def _has_sent_rest(self, command: np.ndarray) -> bool:
        """A robot that takes velocities must have been sent its zero."""
        return np.array_equal(command, self._last) and (self.gives_positions or np.array_equal(command, self._before))

    def _hold(self, pose: np.ndarray, maybe_grip: np.ndarray | None = None) -> None:
        """Plan afresh from `pose`."""
        self._last = pose
        self._start = Start(self._robot.layout, self._robot.limits, self._dt_s, pose, maybe_grip)
        self._motion = None
        self._recorded_tick = -1
        self._trusted_time = 0.0  # when the reflex last knew the scene
        self._worker.drop()
        if self._recorder:
            self._recorder.cut()

    def _await_first_chunk(self, observe: Any, state: np.ndarray) -> None:
        """Once it has arrived and passed, there is a motion."""
        start = self._start
        if self._worker.pending is None:
            self._asked_at = np.where(np.isfinite(state), state, self._last)
            first = ChunkRequest(hints=self.method.hints(self._known, self._dt_s, None))
            self._worker.submit(observe(), lambda: first, self._robot, self._asked_at, 0, self._clock.now_s)
        if start.takeover is None and (
            not self._knows_positions or start.maybe_grip is not None or self._unknown.any()
        ):
            chunk = self._worker.wait()  # as the pose may be no command to send, or may let go of something
            self._clock.skip_wait()
            try:
                self._accept_first(chunk)
            except PolicyError:
                self._reply(math.inf)  # the log keeps a refused chunk too
                raise
        if not self._stopping and (arrived := self._reply(self._clock.now_s)) is not None:
            if self._start.takeover is None:
                self._accept_first(arrived)
            self._motion = self._first_motion(arrived)
            self._earlier_chunks = self._chunks - 1
            self._clock.start_path()

    def _accept_first(self, chunk: np.ndarray) -> None:
        robot, start, asked_at = self._robot, self._start, self._asked_at
        if self._unknown.any():
            start.screen.refuse_leap(chunk, self._last)
            pose = np.where(self._unknown, robot.limits.clip_position(chunk[0]), self._last)
            asked_at = np.where(self._unknown, pose, asked_at)
            start = Start(robot.layout, robot.limits, self._dt_s, pose, None)
        start.accept(chunk, asked_at, declared=self._declared)
        if self._unknown.any():  # only now, as nothing of a refused chunk may be held
            self._start, self._asked_at = start, asked_at
            self._last = self._before = start.held
            self._unknown[:] = False
        self._knows_positions |= self._start.shows_positions
        if self._start.maybe_grip is not None:
            self._last = self._start.held

    def _first_motion(self, chunk: np.ndarray) -> Motion:
        robot = self._robot
        assert self._start.takeover is not None
        controller = Controller(
            self.method,
            robot.layout,
            self._known,
            self._dt_s,
            pose=self._start.takeover,
            chunk=chunk,
            waited_s=self._worker.latency_s or 0.0,
            phase=EpisodeId(self._seed, self._episode).generator("schedule").random() if self._simulation else 0.999,
            asked_at=self._asked_at,
            limits=robot.limits if robot.limited else None,
            least_interval_s=self._least_interval_s,
        )
        given = controller, self._start.screen, robot.limits, self._dt_s, self._corrector
        if controller.plan.curve and not (controller.compensates or self._corrector):
            return Planned(*given, background=self._planner.queue if self._planner else None)
        return Followed(*given, background=None) if robot.limits.bounds_acceleration else Direct(*given)

    # Under way.

    def _position(self, observe: Any, state: np.ndarray, age_s: float) -> Labelled:
        unverified = self._start.takeover is None and (not self._knows_positions or self._unknown.any())
        if self._motion is None and not self._fault and (unverified or not self._stopping):
            try:
                self._worker.note(observe, self._clock.episode_ticks)
                self._await_first_chunk(observe, state)
            except PolicyError as fault:
                self._start_fault = fault
                self._worker.drop()
        if (motion := self._motion) is None:
            return self._last, (HELD, HELD)
        if self._start.approaches:
            return self._start.approach(self._clock.elapsed_s * min(self.method.playback.speed, 1)), (HELD, HELD)
        if self._start.stopped:
            return self._last, (HELD, HELD)
        motion.advance(self._clock.path_time(), state, age_s if self._adapter.state_key else 0.0)
        if not motion.halted:
            self._exchange(motion, observe, state)
        position, label = motion.position(observe, self._clock.elapsed_s)
        if self._reflex:
            self._watch_reflex(motion)
        if self._clock.uneven and self._robot.limited:  # the path's clock leaves out the loop's jitter; a limit may not
            near = motion.channels.position_of(self._last, position)
            position = self._robot.limits.clip_speed(position, near, self._clock.elapsed_s)
        return position if motion.channels.plain else motion.channels.command_of(position), label

    def _exchange(self, motion: Motion, observe: Any, state: np.ndarray) -> None:
        """Take a reply that has come, and make a request that is due."""
        try:
            may_ask = self._worker.note(observe, self._clock.episode_ticks)
            self._receive(motion)
            asks = may_ask and self._worker.pending is None and motion.due
            if self._recorder and (asks or math.floor(motion.plan_time) > self._recorded_tick):
                self._record(self._recorder, motion, observe(), state, asks=asks)
            if asks:
                ask = partial(motion.ask, motion.time, motion.plan_time)
                then = motion.receive if motion.threaded else None
                position = np.where(np.isfinite(state), state, self._last)
                self._worker.submit(observe(), ask, self._robot, position, int(motion.time), self._clock.now_s, then)
                if self._simulation:  # a reply with no latency is usable at once
                    self._receive(motion)
        except PolicyError as fault:
            motion.fail(fault)

    def _record(self, recorder: Recorder, motion: Motion, observation: Any, state: np.ndarray, *, asks: bool) -> None:
        facts = {"dt_s": self._dt_s, "joints": self._robot.layout.joints, "grippers": motion.channels.grippers}
        recorder.see(motion.plan_time, state, observation, self._episode, **facts)
        self._recorded_tick = math.floor(motion.plan_time)
        if asks:
            plan = motion.report()[0]
            recorder.ask(ahead(plan.rows, self._dt_s, motion.plan_time - plan.first))

    def _watch_reflex(self, motion: Motion) -> None:
        if motion.halted or cast(Learnt, motion.controller.compensation).trust:
            self._trusted_time = motion.time
        elif (motion.time - self._trusted_time) * self._dt_s > 2:
            self._say_once(
                "The reflex has done nothing for 2 s: the scene or the prompt is unlike those it learnt from."
            )

    def _receive(self, motion: Motion) -> None:
        if (chunk := self._reply(self._clock.now_s)) is None:
            return
        if not motion.threaded:
            motion.receive(chunk)
        controller = motion.controller
        if self._recorder:
            self._recorder.answer(chunk, controller.row_asked_for)
        latency_s = self._worker.latency_s or 0.0
        slow = controller.ran_out and 2 * latency_s > len(chunk) * self._dt_s
        if (slow or controller.slowed_to < 0.9) and not controller.blocks:
            self._say_once(
                "The policy takes %.0f ms to answer, and a chunk lasts only %.0f ms, so the robot moves slowly "
                "or in stop-and-go. Longer chunks or a faster policy would keep up its pace.",
                1000 * latency_s,
                1000 * len(chunk) * self._dt_s,
            )
        elif (highest := controller.playback.highest(len(chunk))) < 0.9 * controller.playback.speed:
            message = "The policy takes %.0f ms to answer, so the pace is held to %.1f, and not your speed of %g."
            self._say_once(message, 1000 * latency_s, highest, controller.playback.speed)

    def _reply(self, by_s: float) -> np.ndarray | None:
        worker = self._worker
        if (chunk := worker.poll(by_s)) is not None:
            for log in self._logs:
                asked_s = worker.asked_s - self._clock.now_s + self._clock.episode_s
                log.add_chunk(self._episode, self._chunks, asked_s, worker.latency_s or 0.0, chunk)
            self._chunks += 1
        return chunk

    def _log_tick(self, command: np.ndarray, measured: np.ndarray) -> None:
        time_s, phase, status = self._clock.episode_s, self._phase(), None
        if time_s - self._logged_status[0] > 0.99 * _STATUS_S or phase != self._logged_status[1]:
            self._logged_status, status = (time_s, phase), self.status
        for log in self._logs:
            if status:
                log.add_status(self._episode, time_s, status)
            log.add_tick(self._episode, time_s, (self.chunk, self.row), command, measured)

    def _brake(self) -> None:
        if self._approaches:
            self._start.stop()
        elif self._motion and not self._start.stopped:
            self._motion.halt()

    @property
    def _approaches(self) -> bool:
        """Whether the motion, if there is one, is still to begin."""
        return self._motion is not None and (self._start.approaches or self._start.stopped)

    @property
    def _rests(self) -> bool:
        if self._motion is None or self._approaches:
            return self._motion is None or not self._start.approaches
        return self._motion.rests

    @property
    def _fault(self) -> PolicyError | None:
        return self._start_fault or (self._motion.fault if self._motion and self._begun and not self._leaving else None)

    def _phase(self) -> str:
        if self._stopping or self._leaving or self._fault:
            halted = self._motion is None or self._motion.halted or self._approaches
            return "stopped" if halted and self._rests and self._has_sent_rest(self._last) else "braking"
        return "waiting" if self._motion is None else "approaching" if self._approaches else "moving"

    def _say_once(self, message: str, *values: float) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning(message, *values)


def _observed(observation: Callable[[], Any]) -> Any:
    """A camera that fails stops the robot as a policy that fails does. An exception from `step` would stop it dead."""
    try:
        return observation()
    except Exception as error:
        raise PolicyError(f"the observation raised {type(error).__name__}: {error}") from error
