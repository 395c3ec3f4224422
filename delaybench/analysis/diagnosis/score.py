"""`delaybench.score`: a log's metrics, and why it jerks."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from delaybench.analysis.diagnosis.boundaries import first_rows
from delaybench.analysis.diagnosis.causes.delivery import WholeChunks
from delaybench.analysis.diagnosis.causes.progress import rests
from delaybench.analysis.diagnosis.diagnose import diagnose
from delaybench.analysis.diagnosis.finding import Cause, Diagnosis, counted
from delaybench.analysis.diagnosis.motion import Motion, examine
from delaybench.analysis.diagnosis.scores import episode_rows
from delaybench.analysis.logs.log import Log, log_options
from delaybench.analysis.logs.reader import Source, read_log
from delaybench.analysis.metrics import METRICS_VERSION, Row, summarise
from delaybench.errors import DelaybenchError

SCORE_VERSION = 2
_TOLD = 3  # causes in the verdict


@dataclass(frozen=True, kw_only=True, repr=False)
class Score:
    """`score["position_jump"]` reads any key of the JSON."""

    log: Log
    motions: list[Motion]  # one for each rate in the log, the main one first
    episodes: list[Row]  # each one's metrics
    diagnoses: list[Diagnosis]
    untested: list[Cause]
    notes: list[str]
    chunks: WholeChunks | None

    @property
    def motion(self) -> Motion:
        return self.motions[0]

    @cached_property
    def metrics(self) -> Row:
        return summarise(self.episodes)

    @property
    def causes(self) -> list[Cause]:
        return list(dict.fromkeys(diagnosis.cause for diagnosis in self.diagnoses))

    @property
    def is_frozen(self) -> bool:
        return rests(self.log)

    @property
    def is_too_short(self) -> bool:
        """Or too broken, to be called smooth."""
        return "noise_inside_chunks" in self.untested and self.motion.track.measurable.sum() < 100

    @property
    def verdict(self) -> str:
        """One sentence."""
        if kind := self.log.looks_like:
            return f"These commands seem to be {kind}, and not positions: score them again with --actions {kind}."
        if self.diagnoses:
            first, *others = (f"{each.title} ({each.size})" for each in self.diagnoses[:_TOLD])
            more = len(self.diagnoses) - _TOLD
            others += [f"and {counted(more, 'more finding')}"] * (more > 0)
            return "; ".join([first, *(other[0].lower() + other[1:] for other in others)]) + "."
        if self.is_frozen:
            return "The commands never change, or next to never, so there is no motion to judge."
        if self.is_too_short:
            return "The log is too short, or too broken, to tell whether the motion is smooth."
        smooth = "the commands are smooth" if "ringing" in self.untested else "the motion is smooth"
        holes = sum(int(motion.cut.sum()) - len(motion.log.starts) for motion in self.motions)
        return (
            f"No cause of jerk was found: {smooth}"
            + f", outside {counted(holes, 'gap')} in the log" * bool(holes)
            + "."
        )

    def as_json(self) -> dict[str, Any]:
        return dict(self._json)

    @cached_property
    def _json(self) -> dict[str, Any]:
        motion = self.motion
        return {
            "version": SCORE_VERSION,
            "metrics_version": METRICS_VERSION,
            "source": str(self.log.source),
            "verdict": self.verdict,
            "fps": 1 / motion.dt_s,
            "joints": motion.joints,
            "roles": self.log.roles,
            **self.metrics,
            "boundary_source": motion.boundaries.source,
            "boundary_confidence": motion.boundaries.confidence,
            "boundary_rows": np.sort(np.concatenate(list(map(self._boundary_rows, self.motions)))).tolist(),
            "diagnoses": [asdict(diagnosis) for diagnosis in self.diagnoses],
            "chunks": self.chunks and asdict(self.chunks),
            "looks_like": self.log.looks_like,
            "untested": self.untested,
            "notes": self.notes,
        }

    def _boundary_rows(self, motion: Motion) -> np.ndarray:
        rows = np.repeat(self.log.episode_dt_s == motion.log.dt_s, np.diff([*self.log.starts, len(self.log)]))
        return np.flatnonzero(rows)[first_rows(motion.boundaries.ticks, motion.track)]

    def __getitem__(self, key: str) -> Any:
        return self._json[key]

    def __repr__(self) -> str:
        return f"<Score of {self.log.source}: {self.verdict}>"


def score(
    source: Source,
    *,
    execution_horizon: int | None = None,
    first_boundary: int | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    joints: Sequence[str] | None = None,
    fps: float | None = None,
    time_unit: str | None = None,
    actions: str | None = None,
) -> Score:
    """Score a log of commands, and say why it jerks. `source` is a path, or a table with a row for each tick.

    The keywords are the options of `delaybench score`.
    """
    if first_boundary is not None and not (
        isinstance(first_boundary, int | np.integer) and 0 <= first_boundary < 2**31
    ):
        raise DelaybenchError(f"The first boundary is {first_boundary!r}; give a whole number of ticks, 0 or more.")
    if first_boundary is not None and execution_horizon is None:
        raise DelaybenchError("--first-boundary places the boundaries of --execution-horizon. Give that too.")
    options = log_options(columns, joints, fps, time_unit, actions, execution_horizon)
    log = read_log(source, options, needs=("action",))
    motions = [examine(part, execution_horizon, first_boundary) for part in log.by_rate()]
    findings = list(map(diagnose, motions))
    diagnoses, notes = findings[0].diagnoses, list(log.notes)
    if len(motions) > 1:
        diagnoses = [
            _at_rate(each, log, m) for m, found in zip(motions, findings, strict=True) for each in found.diagnoses
        ]
        rates = " and ".join(f"{1 / motion.dt_s:.4g}" for motion in motions)
        notes.append(f"Episodes run at {rates} Hz. Each is scored at its own rate, and the scores depend on the rate.")
    notes += [note for motion, found in zip(motions, findings, strict=True) for note in (*motion.notes, *found.notes)]
    return Score(
        log=log,
        motions=motions,
        episodes=[row for each in motions for row in episode_rows(each, as_written=len(motions) == 1 and not columns)],
        diagnoses=diagnoses,
        untested=[cause for cause in findings[0].untested if all(cause in found.untested for found in findings)],
        notes=list(dict.fromkeys(notes)),
        chunks=findings[0].chunks,
    )


def _at_rate(diagnosis: Diagnosis, log: Log, motion: Motion) -> Diagnosis:
    """The diagnosis of the episodes at one rate, as it reads for the whole log."""
    numbers = np.flatnonzero(log.episode_dt_s == motion.log.dt_s)
    where = [replace(place, episode=int(numbers[place.episode])) for place in diagnosis.where]
    return replace(diagnosis, title=f"{diagnosis.title} at {1 / motion.dt_s:.4g} Hz", where=where)
