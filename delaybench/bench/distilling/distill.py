"""`delaybench.distill`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from delaybench.bench.distilling.resuming import recordings_below, work_folder
from delaybench.bench.distilling.simulation import from_simulation
from delaybench.bench.distilling.verdict import LEAST_EPISODES, Verdict, held_out, tried
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.policies import checkpoint_digest, checkpoint_path, load_policy
from delaybench.bench.resolve import resolve
from delaybench.control.method import DEFAULT_METHOD
from delaybench.control.reflex import Reflex
from delaybench.delays.profile import load_profile
from delaybench.envs.options import EnvOptions
from delaybench.errors import DelaybenchError
from delaybench.learning.student import Course
from delaybench.methods.loading import load_method
from delaybench.progress import Progress
from delaybench.provenance import code_behind
from delaybench.remote.options import RemoteOptions
from delaybench.workers import available_cores

EPISODES, MAX_EPISODES = 100, 2000


def distill(
    out: str | Path,
    *,
    task: str | None = None,
    dataset: str | Path | None = None,
    recordings: str | Path | Sequence[str | Path] = (),
    policy: Any = None,
    delays: Any = None,
    method: Any = DEFAULT_METHOD,
    episodes: int | None = None,
    trials: int = 100,
    seed: int = 0,
    unchanged: bool = False,
    obs: str | None = None,
    env: EnvOptions | None = None,
    remote: RemoteOptions | None = None,
    workers: int | None = None,
) -> Verdict:
    """Write a reflex to `out`, from a simulated `task`, a LeRobot `dataset` or a runtime's `recordings`."""
    out = Path(out).expanduser()
    folders = [recordings] if isinstance(recordings, str | Path) else recordings
    if [task is not None, dataset is not None, bool(folders)].count(True) != 1:
        raise DelaybenchError("Give one thing to learn from: a task, a dataset or recordings.")
    if out.exists():
        raise DelaybenchError(f"{out} exists already. Give another out, or delete it.")
    if folders:
        if policy is not None or delays is not None or episodes is not None:
            raise DelaybenchError(
                "Recordings hold the policy's answers already. Leave policy, delays and episodes out."
            )
        with work_folder(out, {}, resumable=False):
            return _learnt(_recordings_in(folders), out)[1]
    if policy is None or delays is None:
        raise DelaybenchError("Give the policy, and the delays that it runs under, such as its latency in ms.")
    if trials == 1 or trials < 0:
        raise DelaybenchError(f"trials is {trials}; give 2 or more, or 0 for none.")
    if episodes is not None and not LEAST_EPISODES <= episodes <= MAX_EPISODES:
        raise DelaybenchError(f"episodes is {episodes}; give {LEAST_EPISODES} to {MAX_EPISODES:,}.")

    named = isinstance(policy, str | Path)
    name = str(policy) if named else getattr(policy, "__name__", type(policy).__name__)
    checkpoint = checkpoint_path(name) if named else None
    corrected = load_method(method, reflex="")
    policy = load_policy(name, remote, plain=True, timed=task is None) if named else policy
    settings = {
        "source": str(task or Path(str(dataset)).resolve()),
        "policy": checkpoint_digest(checkpoint) if checkpoint else name,
        "code": code_behind(*corrected.classes),
        "method": corrected.recipe.model_dump(mode="json"),
        "delays": load_profile(delays).as_table(),
        "episodes": episodes,
        "seed": seed,
        "options": [obs, repr(env), {k: v for k, v in asdict(remote or RemoteOptions()).items() if "timeout" not in k}],
    }
    resumable = bool(checkpoint or unchanged)
    if task is None:
        from delaybench.bench.distilling.dataset import DatasetTeacher, from_dataset

        teacher = DatasetTeacher(Path(str(dataset)), policy, method, delays)
        if len(teacher.episodes) < LEAST_EPISODES:
            raise DelaybenchError(f"{dataset} has {len(teacher.episodes)} episodes; give {LEAST_EPISODES} or more.")
        with work_folder(out, settings, resumable=resumable) as work:
            return _learnt(from_dataset(teacher, episodes or MAX_EPISODES, work), out)[1]

    evaluation = Evaluation(task=task, policy=name, method=method, delays=delays, seed=seed, obs=obs, env=env)
    plain = resolve(replace(evaluation, episodes=episodes or EPISODES, remote=remote), policy)
    threads = workers or available_cores()
    with work_folder(out, settings | {"task": plain.testbed.conditions()}, resumable=resumable) as work:
        reflex, verdict = _learnt(from_simulation(replace(plain, method=corrected), threads, work), work / "reflex")
        if trials:
            verdict = tried(verdict, plain, replace(plain, method=corrected, reflex=reflex), trials, threads)
        (work / "reflex").replace(out)
    return replace(verdict, out=str(out))


def _recordings_in(folders: Sequence[str | Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for folder in (Path(each).expanduser() for each in folders):
        if not (paths := [folder] if folder.is_file() else recordings_below(folder)):
            raise DelaybenchError(f"{folder} holds no recordings. Give a folder that Runtime(record=...) has filled.")
        found |= {path.resolve(): path for path in paths}
    return list(found.values())


def _learnt(paths: Sequence[Path], out: Path) -> tuple[Reflex, Verdict]:
    """It is judged by a fit that leaves some episodes out, and then fitted to all."""
    progress, course = Progress("fit", 2, "fits"), Course(paths)
    verdict = held_out(course, str(out))
    progress.update(1)
    reflex = course.fit(course.lessons)
    reflex.write(out)
    progress.update(2)
    return reflex, verdict
