"""One method with its policy in a series of trials, and the result folder that it fills."""

import itertools
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from delaybench import config, content, files
from delaybench.analysis.trace import Trace, read_traces, write_traces
from delaybench.bench import storage
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import checkpoint_path, load_policy
from delaybench.bench.storage import Conditions, Manifest, Result
from delaybench.control.method import Method
from delaybench.control.parts import CORRECTION
from delaybench.control.policy import with_horizon
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.methods.fitting import fit, timing_table
from delaybench.methods.loading import load_method
from delaybench.provenance import code_behind
from delaybench.real.inference import LocalCorrector, PolicyProcess
from delaybench.real.needs import cameras_for, require_understood
from delaybench.real.rigfile import RigFile
from delaybench.remote.options import is_server
from delaybench.rig import DT_S

DEFAULT_TIME_LIMIT_S = 30.0
STOPPED = "stopped"  # the folder for attempts that were cut short and then repeated


class Entrant:
    def __init__(self, evaluation: Evaluation, folder: Path) -> None:
        self.evaluation, self.folder = evaluation, folder
        self.method, self._profile = load_method(evaluation.method), load_profile(evaluation.delays)
        checkpoint = checkpoint_path(evaluation.policy)
        self._policy_digest = files.file_digest(checkpoint) if checkpoint else None
        self._task, task = _task_named(evaluation.task)
        # Any prompt would replace a server's trained default, so it gets only one that the user gave.
        self.prompt = evaluation.prompt or ("" if is_server(evaluation.policy) else task.get("prompt", self._task))
        self.time_limit_s = evaluation.time_limit_s or task.get("time_limit_s", DEFAULT_TIME_LIMIT_S)
        self.max_ticks = round(self.time_limit_s / DT_S)

    def adopt(self, policy: PolicyProcess, rig: RigFile) -> None:
        """Take the loaded policy, or refuse it."""
        evaluation = self.evaluation
        policy.spec = with_horizon(policy.spec, evaluation.horizon, policy.source)
        require_understood(policy.spec, self.prompt, policy.source)
        self.policy, self.cameras = policy, cameras_for(policy.spec, evaluation.obs, rig, policy.source)
        self.setup = fit(
            self.method,
            self._profile,
            replace(policy.spec, dt_s=DT_S),
            evaluation.execution_horizon,
            evaluation.delay_ticks,
            simulated=False,
        )
        # A corrector runs at every tick, so the control process holds a copy of its checkpoint.
        corrects = CORRECTION in self.method.parts.requires() and self._policy_digest
        local = load_policy(evaluation.policy, timed=True) if corrects else None
        corrector = self.method.parts.corrector(local)
        self.corrector = LocalCorrector(corrector, policy.spec.image_size) if corrector else None

    @contextmanager
    def claimed(self, rig: RigFile, details: dict[str, Any]) -> Iterator[None]:
        """Start the result folder, or go on with an unfinished one of the same run."""
        manifest = self._manifest(rig, details)
        if storage.trace_files(self.folder):
            stored, wanted = (
                storage.read_manifest(self.folder).details.get("setup"),
                manifest.details["setup"],
            )
            if stored and (changed := [key for key in wanted if stored.get(key) != wanted[key]]):
                raise DelaybenchError(
                    f"{self.folder} holds trials that differ in {', '.join(changed)}. Give another --out."
                )
        finished = (self.folder / storage.EPISODES).exists()
        with storage.claim(self.folder, manifest, resumable=bool(self._policy_digest) or not finished):
            yield

    def _manifest(self, rig: RigFile, details: dict[str, Any]) -> Manifest:
        evaluation = self.evaluation
        remote = evaluation.remote and is_server(evaluation.policy) and asdict(evaluation.remote)
        setup = {
            "policy": self._policy_digest or self.policy.about["identity"] or evaluation.policy,
            "remote_options": config.digest({k: v for k, v in (remote or {}).items() if "timeout" not in k}),
            "simulated_controllers": rig.simulated,
            **rig.motion.model_dump(exclude={"park", "move_speed_rad_s"}),
            **{key: rig.both(key).tolist() for key in ("staging_pose", "low", "high")},
            "cameras": sorted(self.cameras),
        }
        conditions = Conditions(
            robot="real",
            latency="measured",
            task=self._task,
            method=self.method.name,
            recipe=self.method.recipe.model_dump(mode="json", exclude={"description"}),
            policy_digest=self._policy_digest,
            delays=Path(evaluation.delays).stem,
            profile=self._profile.as_table(),
            timing=timing_table(self.setup),
            dt_s=DT_S,
            max_ticks=self.max_ticks,
            prompt=self.prompt or None,
            obs="pixels" if self.cameras else "joints",
            episodes=evaluation.episodes,
            seed=evaluation.seed,
            split=evaluation.split,
        )
        extra = {"rig": details, "setup": setup, "trained": self.policy.about["trained"]}
        if remote:
            extra["server"] = {"identity": self.policy.about["identity"], **remote}
        code = code_behind(Method, *self.method.classes)
        return Manifest(conditions=conditions, policy=evaluation.policy, details=extra, code=code)

    def stored(self, episode: int) -> Trace | None:
        path = storage.trace_path(self.folder, episode)
        return read_traces(path)[0] if path.exists() else None

    def store(self, trace: Trace) -> None:
        write_traces(storage.trace_path(self.folder, int(trace["episode"][0])), [trace])

    def set_aside(self, episode: int) -> None:
        """Keep an attempt that is to be repeated, where it is not scored."""
        path = storage.trace_path(self.folder, episode)
        names = (self.folder / STOPPED / f"{path.stem}-attempt-{n}.parquet" for n in itertools.count(1))
        (self.folder / STOPPED).mkdir(exist_ok=True)
        path.rename(next(name for name in names if not name.exists()))

    def finish(self) -> Result:
        rows = [row for path in storage.trace_files(self.folder) for row in storage.score_file(path, DT_S)]
        return storage.write_rows(self.folder, rows)


def _task_named(label: str) -> tuple[str, dict[str, Any]]:
    """Any label will do. A built-in task's lends its spelling, prompt and time limit."""
    if label.lower() not in map(str.lower, content.TASKS.names()):
        return label, {}
    path = content.TASKS.find(label)
    return path.stem, tomllib.loads(path.read_text(encoding="utf-8"))
