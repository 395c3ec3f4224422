"""The one control loop. At each tick: read, perhaps request, then send."""

from collections.abc import Sequence
from threading import Event

import numpy as np

from delaybench import seeding
from delaybench.analysis.trace import Trace
from delaybench.control.outcomes import DIVERGED, POLICY_ERROR, TIMEOUT
from delaybench.control.plan import HELD
from delaybench.control.policy import Corrector, Request
from delaybench.control.recorder import Recorder
from delaybench.control.replies import Replies, Reply
from delaybench.control.robot import Robot
from delaybench.methods.rule import Arrival, Ask, Rule, Timing
from delaybench.seeding import EpisodeId

_IN_FLIGHT = np.iinfo(np.int64).max


class ControlLoop:
    """Runs one episode in each row of `robot`. Rows keep their own ticks."""

    def __init__(
        self,
        robot: Robot,
        replies: Replies,
        rule: type[Rule],
        timing: Timing,
        episodes: Sequence[EpisodeId],
        max_ticks: int,
        corrector: Corrector | None = None,
    ) -> None:
        self._robot, self._replies, self._timing = robot, replies, timing
        self._episodes, self._max_ticks, self._corrector = episodes, max_ticks, corrector
        size = len(episodes)
        self._log = Recorder(robot, size, max_ticks + 3 * timing.horizon)
        self._rules = [rule(timing, self._log.plan(row)) for row in range(size)]
        self._noise_keys = seeding.stream_keys(episodes, "policy")
        self._tick = np.zeros(size, int)
        self._live = np.ones(size, bool)
        self._next_request = np.zeros(size, np.int64)
        self._request_tick = np.zeros(size, int)
        self._asks = [Ask()] * size
        self._chunks_received = np.zeros(size, int)
        self._last_command = np.zeros((size, len(robot.joints)))
        self._endings: dict[int, tuple[str, str]] = {}

    @property
    def running(self) -> bool:
        return bool(self._live.any())

    def run(self, stop: Event | None = None) -> list[Trace]:
        """To the end of every episode, or until another thread sets `stop`."""
        self.start()
        while self.running and not (stop and stop.is_set()):
            self.advance()
        return self.traces()

    def start(self) -> None:
        """Get the first chunks, then start the clock."""
        rows = np.arange(len(self._episodes))
        self._plan_first_chunks(rows)
        self._begin_tick(rows)

    def advance(self) -> None:
        """Send this tick's commands, and take the next tick as far as its requests."""
        self._begin_tick(self._finish_tick(self._replies.runnable(np.flatnonzero(self._live))))

    def traces(self) -> list[Trace]:
        """Every episode so far, also after `run` has raised."""
        traces = []
        for row, episode in enumerate(self._episodes):
            ending, message = self._endings.get(row, ("interrupted", ""))
            length = max(self._tick[row], 1)  # an episode that never began keeps one held tick
            traces.append(self._log.trace(row, length, episode=episode.index, outcome=ending, error=message))
        return traces

    def _plan_first_chunks(self, rows: np.ndarray) -> None:
        request = self._compose(rows)
        self._last_command[:] = self._log.commands[:, 0] = request.observation["agent_pos"]
        for reply in self._replies.first(rows, request):
            row = reply.row
            self._log.first_latency_ms[row] = reply.latency_ms
            if isinstance(reply.chunk, str):
                self._end(row, POLICY_ERROR, reply.chunk)
                continue
            phase = self._episodes[row].generator("schedule").random()
            self._next_request[row] = self._rules[row].start(reply.chunk, phase)
            self._chunks_received[row] = 1

    def _begin_tick(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        reading = self._robot.read(rows)
        self._log.add_reading(rows, self._tick[rows], reading)
        for row, outcome in reading.ended.items():
            self._end(row, outcome, "the simulation diverged" if outcome == DIVERGED else "")
        for row in rows[self._tick[rows] >= self._max_ticks]:
            self._end(row, TIMEOUT)
        rows = self._receive(rows)
        due = rows[self._next_request[rows] <= self._tick[rows]]
        if len(due):
            ticks = self._tick[due]
            request = self._compose(due)
            self._next_request[due], self._request_tick[due] = _IN_FLIGHT, ticks
            self._log.request["request_s"][due, ticks] = self._log.time_s[due, ticks]
            self._log.request["prefix_length"][due, ticks] = request.prefix_length + request.lead
            self._replies.submit(due, request)

    def _finish_tick(self, rows: np.ndarray) -> np.ndarray:
        rows = self._receive(rows)  # a reply with no latency is usable at the tick of its request
        if len(rows):
            ticks = self._tick[rows]
            held = self._log.chunk[rows, ticks] == HELD
            commands = np.where(held[:, None], self._last_command[rows], self._log.commands[rows, ticks])
            if self._corrector and not held.all():
                commands[~held] = self._corrected(self._corrector, rows[~held], commands[~held])
            sent = self._robot.send(rows, commands)
            self._last_command[rows] = self._log.commands[rows, ticks] = sent.commands
            self._log.add_columns(rows, ticks, sent.extra)
            self._tick[rows] += 1
        return rows

    def _corrected(self, corrector: Corrector, rows: np.ndarray, commands: np.ndarray) -> np.ndarray:
        entries = self._log.entry[rows, self._tick[rows]]
        corrected = corrector.correct(self._robot.observe(rows), self._prompts(rows), commands, entries)
        sound = np.isfinite(corrected).all(axis=1)
        for row in rows[~sound]:
            self._end(row, POLICY_ERROR, "the policy's correction was NaN or infinite")
        return np.where(sound[:, None], corrected, commands)

    def _prompts(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self._robot.prompt(row) for row in rows], object)

    def _compose(self, rows: np.ndarray) -> Request:
        observation, ticks = self._robot.observe(rows), self._tick[rows]
        state = observation["agent_pos"].astype(float)
        prefix = np.repeat(state[:, None], self._timing.horizon, axis=1)
        asks = [self._rules[row].ask(int(tick)) for row, tick in zip(rows, ticks, strict=True)]
        for i, (row, ask) in enumerate(zip(rows, asks, strict=True)):
            self._asks[row], plan = ask, self._rules[row].plan
            if length := min(max(ask.prefix_length, ask.planned_length), self._timing.horizon):
                planned = plan.upcoming(ticks[i], length)
                prefix[i, :length], prefix[i, length:] = planned, planned[-1]
            if ask.lead:
                state[i] = prefix[i] = plan.upcoming(ticks[i], ask.lead)[-1]
        return Request(
            observation=observation | {"agent_pos": state},
            step=ticks,
            lead=np.array([ask.lead for ask in asks]),
            prompt=self._prompts(rows),
            prefix=prefix,
            prefix_length=np.array([ask.prefix_length for ask in asks]),
            seed=seeding.mix(self._noise_keys[rows], ticks),
            planned_length=np.array([max(ask.prefix_length, ask.planned_length) for ask in asks]),
            conditioning=np.array([ask.conditioning for ask in asks], float),
            sampler=np.full(len(rows), self._timing.sampler, object),
        )

    def _receive(self, rows: np.ndarray) -> np.ndarray:
        """Hand arrived replies to their rules; return the rows that are still live."""
        rows = rows[self._live[rows]]
        for reply in self._replies.arrived(rows, self._tick[rows]):
            self._splice(reply)
        return rows[self._live[rows]]

    def _splice(self, reply: Reply) -> None:
        row = reply.row
        tick, request_tick = int(self._tick[row]), int(self._request_tick[row])
        request = {name: values[row] for name, values in self._log.request.items()}
        request["latency_ms"][request_tick] = reply.latency_ms
        request["arrival_s"][request_tick] = request["request_s"][request_tick] + reply.latency_ms / 1000
        request["arrival_tick"][request_tick] = tick
        if isinstance(reply.chunk, str):
            self._end(row, POLICY_ERROR, reply.chunk)
            return
        arrival = Arrival(
            chunk=reply.chunk,
            number=int(self._chunks_received[row]),
            request_tick=request_tick,
            tick=tick,
            ask=self._asks[row],
        )
        self._chunks_received[row] += 1
        self._next_request[row] = self._rules[row].splice(arrival)

    def _end(self, row: int, outcome: str, error: str = "") -> None:
        self._endings.setdefault(int(row), (outcome, error))
        self._live[row] = False
