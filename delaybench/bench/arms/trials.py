"""Evaluations on the real rig: one method, or several interleaved and blinded."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from delaybench.bench.arms import trial_order
from delaybench.bench.arms.entrant import Entrant
from delaybench.bench.arms.series import Series, Trial
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.storage import Result, locked
from delaybench.errors import DelaybenchError
from delaybench.methods.loading import method_name
from delaybench.real.operator import Operator
from delaybench.real.rigfile import load_rig
from delaybench.real.signals import signals_passed_on

MAX_TRIALS = 10_000


def single_series(evaluation: Evaluation, rig_path: Path, out: Path, operator: Operator) -> Series:
    _require_few(evaluation.episodes)
    rig = load_rig(rig_path)
    entrant = Entrant(evaluation, rig, out)
    trials = [Trial(entrant, episode) for episode in evaluation.episode_ids()]
    return Series(rig, [entrant], trials, operator)


def evaluate_on_rig(evaluation: Evaluation, rig_path: Path, out: Path, *, yes: bool) -> Result:
    """Run the episodes that `out` does not hold yet. A fault raises `Stopped`, with the trace saved."""
    load_rig(rig_path)  # a fault in the file comes before one of the terminal
    with signals_passed_on():
        (result,) = single_series(evaluation, rig_path, out, Operator(yes=yes)).run()
    return result


def run_trials(evaluations: Sequence[Evaluation], rig_path: Path, out: Path, operator: Operator) -> list[Result]:
    """Interleave evaluations of the same episodes in a hidden order; each gets a result folder in `out`."""
    rig, episodes = load_rig(rig_path), evaluations[0].episodes
    _require_few(episodes * len(evaluations))
    if len(evaluations) < 2:
        raise DelaybenchError("Trials compare two or more methods or policies. For one, use `eval --robot`.")
    if any(evaluation in evaluations[:i] for i, evaluation in enumerate(evaluations)):
        raise DelaybenchError("A method is given twice with the same policy. Give each pair once.")
    names = _folder_names(evaluations)
    entrants = {name: Entrant(e, rig, out / name) for name, e in zip(names, evaluations, strict=True)}
    with locked(out), signals_passed_on():
        order = trial_order.load_or_draw(out, names, episodes)
        trials = [
            Trial(entrants[name], episode)
            for episode, round_ in zip(evaluations[0].episode_ids(), order.rounds, strict=True)
            for name in round_
        ]
        return Series(rig, list(entrants.values()), trials, operator).run(lambda: trial_order.save(out, order))


def _folder_names(evaluations: Sequence[Evaluation]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for evaluation in evaluations:
        name = method_name(evaluation.method).lower()
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return names


def _require_few(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise DelaybenchError(f"That is {trials:,} trials on real arms; ask for at most {MAX_TRIALS:,}.")
