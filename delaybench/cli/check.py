"""`delaybench check`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from delaybench import content, files
from delaybench.cli import options
from delaybench.cli.help import flag, option
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions
from delaybench.seeding import MAX_SEED

OWN_BASELINE = Path("delaybench-baseline.json")
_CASES = "To choose the cases to check, or with --update the case to store"


@with_remote_options
def check(
    baseline: Annotated[
        Path | None,
        option(
            "FILE", "The stored scores, or `reference` for those of the shipped weights.", default=str(OWN_BASELINE)
        ),
    ] = None,
    policy: Annotated[
        str | None, option("SOURCE", "A checkpoint, ws://HOST:PORT or module:factory.", default="the baseline's")
    ] = None,
    update: Annotated[bool, flag("--update", "Store the present scores as the baseline.")] = False,
    task: Annotated[str | None, option("NAME", "The task.", section=_CASES)] = None,
    method: Annotated[
        str | None, option("NAME", "The method. A new case gets the checkpoint's own, or naive.", section=_CASES)
    ] = None,
    delays: Annotated[
        str | None, option("PROFILE", "The delay profile. A new case gets trossen.", section=_CASES)
    ] = None,
    episodes: Annotated[int | None, option("N", "How many episodes to store.", section=_CASES, default="50")] = None,
    seed: Annotated[
        int | None, option("N", "The seed of those episodes.", section=_CASES, default="0", min=0, max=MAX_SEED)
    ] = None,
    execution_horizon: options.ExecutionHorizonOption = None,
    horizon: options.HorizonOption = None,
    obs: options.ObsOption = None,
    out: Annotated[
        Path | None, option("FILE", "The page that explains a failure.", default="a new one in runs/")
    ] = None,
    actions: options.ActionsOption = None,
    state: options.StateOption = None,
    rate: options.RateOption = None,
    joints: options.JointsOption = None,
    env: options.EnvOption = None,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Fail, with exit status 1, if a policy has become worse than its stored baseline.

    It runs the same episodes every time, and compares their success, smoothness, speed and inference time.

    Examples:
        delaybench check --update --task Handover --policy my_module:make_policy
        delaybench check
    """
    from delaybench.analysis.metrics import METRICS_VERSION
    from delaybench.bench import check as stage

    given: dict[str, Any] = {
        "policy": policy,
        "task": task,
        "method": method,
        "delays": delays,
        "episodes": episodes,
        "seed": seed,
    }
    given |= {"execution_horizon": execution_horizon, "horizon": horizon, "obs": obs}
    given["env"] = options.env_options(actions, state, rate, joints, env)
    given = {key: value for key, value in given.items() if value is not None}
    path = stage.BUILT_IN if str(baseline) == "reference" else baseline or OWN_BASELINE
    if not (baseline or given or update or path.exists()):
        # Passing on our weights must not stand in for a user's baseline that has gone missing.
        path = stage.BUILT_IN if Path.cwd().resolve() == content.ROOT.resolve() else path
    stored = None if update and not path.exists() else stage.read_baseline(path)
    if stored and not update and stored.metrics_version != METRICS_VERSION:
        raise DelaybenchError(f"{path}: metrics_version: the definitions have changed. Run with --update.")
    chosen = stage.choose(stored.cases if stored else (), given, update=update)

    with stdout_to_stderr():
        measured = {index: stage.measure(case, threads=workers, remote=remote) for index, case in chosen.items()}
    for now in measured.values():
        for message, count in list(now.errors.items())[:5]:
            logging.getLogger(__name__).warning("%s: %d episodes count as failures: %s", now.case.label, count, message)
    if update or stored is None:
        cases = dict(enumerate(stored.cases if stored else ())) | {index: now.case for index, now in measured.items()}
        tolerances = stored.tolerances if stored else stage.Tolerances()
        stored = stage.Baseline(tolerances=tolerances, cases=tuple(cases.values()))
        stage.write_baseline(path, stored)

    pairs = [(stored.cases[index], now) for index, now in measured.items()]
    compared = [(before, now, stage.compare(before, now.case, stored.tolerances)) for before, now in pairs]
    findings = [finding for *_, of_case in compared for finding in of_case]
    failed, page = [finding for finding in findings if not finding.passed], None
    if failed:
        from delaybench.bench.check_page import write_check_page

        page = out or files.fresh_folder("check").with_suffix(".html")
        write_check_page(page, path, compared)
    if any(before.yardstick_ms is None for before, _ in pairs):
        logging.getLogger(__name__).warning(
            "%s is from an earlier release, and lacks the scores marked 'not stored'. --update adds them.",
            path,
        )
    if json:
        verdict = {"passed": not failed, "baseline": str(path), "page": page and str(page)}
        print_json(verdict | {"findings": [asdict(finding) for finding in findings]})
    else:
        print_table(stage.COLUMNS, (finding.cells() for finding in findings))
        print(f"\n{'Stored in' if update else 'REGRESSION against' if failed else 'No regression against'} {path}")
        for finding in failed:
            print(f"{finding.case}: {finding.in_words()}")
        if page:
            print(f"The page is {page}")
    if failed:
        raise typer.Exit(1)
