"""A series of trials on the rig: refuse what cannot run, confirm, then stage, reset, run and mark each."""

import logging
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from delaybench.analysis.metrics import LATE_MS
from delaybench.analysis.trace import Trace
from delaybench.bench.arms.entrant import STOPPED, Entrant
from delaybench.bench.policies import PolicyFacts
from delaybench.bench.storage import Result
from delaybench.experiment.outcomes import POLICY_ERROR, SUCCESS, TIMEOUT, UNMARKED
from delaybench.real.episode import RigEpisode
from delaybench.real.faults import ARM_BLOCKED, ARM_LOST, INTERRUPTED, Stopped
from delaybench.real.inference import PolicyLine
from delaybench.real.needs import probe
from delaybench.real.operator import Operator
from delaybench.real.rigfile import RigFile
from delaybench.real.robot import RealRobot, clamped_shares, marked, run_episode
from delaybench.real.station import Station
from delaybench.seeding import EpisodeId

logger = logging.getLogger(__name__)

FAILURE = "failure"
# Any other outcome is an attempt that was cut short through no known fault of the policy.
_FINAL = (SUCCESS, FAILURE, TIMEOUT, UNMARKED, POLICY_ERROR)
# A policy that drives an arm into something causes these, so only an operator may have them repeated.
_SUSPECT = (ARM_BLOCKED, ARM_LOST)
_MARKS = {"s": SUCCESS, "success": SUCCESS, "f": FAILURE, "failure": FAILURE}


@dataclass(frozen=True)
class Trial:
    entrant: Entrant
    episode: EpisodeId


class Series:
    """Until it is over, it tells the operator a trial's number and round, and never its method."""

    def __init__(self, rig: RigFile, entrants: Sequence[Entrant], trials: Sequence[Trial], operator: Operator):
        self.station, self.entrants = Station(rig), entrants
        self._rig, self._trials, self._operator = rig, trials, operator

    def run(self, on_claimed: Callable[[], None] = lambda: None) -> list[Result]:
        """Run the trials that have no result yet. `on_claimed` is called before the first folder is made."""
        with ExitStack() as stack:
            self._load_policies(stack)
            folders = stack.enter_context(ExitStack())  # held until the arms are at rest
            station = stack.enter_context(self.station.connected())
            for entrant in self.entrants:
                probe(entrant.policy, entrant.experiment.spec, station, entrant.testbed.prompt)
            on_claimed()
            for entrant in self.entrants:
                folders.enter_context(entrant.claimed(station.details))
            if waiting := [pair for pair in enumerate(self._trials, 1) if self._must_run(*pair)]:
                self._run_trials(waiting)
            return [self._finish(entrant) for entrant in self.entrants]

    def _load_policies(self, stack: ExitStack) -> None:
        loaded: dict[str, tuple[PolicyLine, PolicyFacts]] = {}
        for entrant in self.entrants:
            source = entrant.resolved.source.name
            if source not in loaded:
                logger.info("Loading the policy %s", source)
                policy = stack.enter_context(closing(entrant.start_policy()))
                loaded[source] = policy, policy.load(self._rig.timeouts.first_reply_s)
            entrant.adopt(*loaded[source])

    def _must_run(self, number: int, trial: Trial) -> bool:
        trace = trial.entrant.stored(trial.episode.index)
        if trace is None or trace["outcome"][0] in _FINAL:
            return trace is None
        if self._operator.present:
            # Repeating every trial that was stopped because it went badly would flatter its method.
            question = (
                f"Trial {number} was cut short: {trace['error'][0]}.\n"
                "Count it as a success or a failure, or repeat it? [s/f/r]"
            )
            answer = self._operator.choose(question, _MARKS | {"r": "repeat"}, self.station.hold)
            if answer != "repeat":
                trial.entrant.store(marked(trace, answer, trace["error"][0]))
                return False
        elif trace["outcome"][0] in _SUSPECT:
            logger.warning("Trial %d counts as a failure: %s", number, trace["error"][0])
            return False
        return True

    def _run_trials(self, waiting: list[tuple[int, Trial]]) -> None:
        given, first = {entrant.testbed.prompt for entrant in self.entrants}, self.entrants[0].experiment
        prompts = sorted(f"the prompt '{prompt}'" if prompt else "no prompt" for prompt in given)
        self._operator.confirm(
            f"{len(waiting)} of {len(self._trials)} trials are to run, for up to {first.max_ticks * first.dt_s:g} s "
            f"each, at up to {self._rig.motion.max_speed_rad_s:g} rad/s, with {' or '.join(prompts)}. "
            f"Both arms first move slowly to the staging pose.{self.station.outside_note}",
            self.station.hold,
        )
        folder = os.path.commonpath([entrant.folder for entrant in self.entrants])
        logger.info("Traces are saved in %s. If the run stops, repeat it with that --out to go on.", folder)
        for number, trial in waiting:
            self._run_trial(number, trial)

    def _run_trial(self, number: int, trial: Trial) -> None:
        station, operator, entrant = self.station, self._operator, trial.entrant
        title = f"Trial {number} of {len(self._trials)} (round {trial.episode.index + 1})"
        station.monitor = entrant.policy.require_alive
        station.stage()
        self._await_scene(title)
        entrant.policy.discard(station.hold)
        if entrant.stored(trial.episode.index):
            entrant.set_aside(trial.episode.index)
        station.hold()
        logger.info("%s is running.%s", title, " Enter ends it; Ctrl-C stops." if operator.present else "")

        def keep(trace: Trace) -> None:
            if trace["error"][0]:
                entrant.store(trace)
            elif operator.present:  # until the mark replaces it
                entrant.store(marked(trace, INTERRUPTED, "the run stopped before it was marked"))
            else:
                entrant.store(marked(trace, UNMARKED))

        experiment, spec = entrant.experiment, entrant.experiment.spec
        robot = RealRobot(
            station, prompt=entrant.testbed.prompt, shown=spec.cameras or (), wants_end=operator.wants_end
        )
        loop = RigEpisode(
            robot, entrant.policy, experiment.setup, spec, trial.episode, experiment.max_ticks, entrant.corrector
        )
        trace = run_episode(station, loop, keep)
        if operator.present:
            question = "Success or failure? Keep clear: the arms then move to the staging pose. [s/f]"
            mark = operator.choose(question, _MARKS, station.hold)
            timed_out = mark == FAILURE and trace["outcome"][0] == TIMEOUT
            entrant.store(marked(trace, TIMEOUT if timed_out else mark))

    def _await_scene(self, title: str) -> None:
        if not self._operator.present:
            return
        parks = self._rig.motion.park
        question = f"{title}. Reset the scene and step back. Enter starts; q {'parks and ' * parks}quits."
        if self._operator.choose(question, {"": "start", "q": "quit"}, self.station.hold) == "quit":
            if parks:
                self.station.park()
            raise Stopped(INTERRUPTED, "the operator quit", signal=signal.SIGINT)

    def _finish(self, entrant: Entrant) -> Result:
        result = entrant.finish()
        total = {
            key: sum(row[key] for row in result.rows)
            for key in ("position_clamps", "speed_clamps", "late_ticks", "ticks")
        }
        shares = list(clamped_shares(result.traces()).items())
        most = ", ".join(f"{joint} at {share:.0%} of ticks" for joint, share in shares[:3])
        logger.info(
            "%s: %d position and %d speed clamps%s; %d of %d ticks over %g ms late; %d attempts repeated.",
            entrant.resolved.method.name,
            total["position_clamps"],
            total["speed_clamps"],
            f" (most: {most})" if most else "",
            total["late_ticks"],
            total["ticks"],
            LATE_MS,
            len(list((entrant.folder / STOPPED).glob("*.parquet"))),
        )
        if unmarked := sum(row["outcome"] == UNMARKED for row in result.rows):
            logger.warning("Nobody marked %d of its episodes, so they say nothing of success.", unmarked)
        return result
