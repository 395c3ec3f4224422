"""`delaybench check`."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from delaybench import config, content
from delaybench.cli import options
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions
from delaybench.seeding import MAX_SEED

OWN_BASELINE = Path("delaybench-baseline.json")


@with_remote_options
def check(
    baseline: Annotated[
        Path | None, typer.Option(help=f"The stored scores ({OWN_BASELINE}); 'reference' is for the shipped weights.")
    ] = None,
    policy: Annotated[str | None, typer.Option(help="A policy in place of the baseline's.")] = None,
    update: Annotated[bool, typer.Option("--update", help="Store the present scores as the baseline.")] = False,
    task: Annotated[str | None, typer.Option(help="Only this task's cases; with --update, pin it.")] = None,
    method: Annotated[str | None, typer.Option(help="Likewise for a method (naive).")] = None,
    delays: Annotated[str | None, typer.Option(help="Likewise for a profile (trossen).")] = None,
    episodes: Annotated[int | None, typer.Option(help="With --update: how many to pin (50).")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=MAX_SEED, help="With --update: their seed (0).")] = None,
    execution_horizon: options.ExecutionHorizonOption = None,
    horizon: options.HorizonOption = None,
    obs: options.ObsOption = None,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Compare jerk and success on pinned episodes with a stored baseline. Exits 1 on a regression."""
    from delaybench.analysis.metrics import METRICS_VERSION
    from delaybench.analysis.pages.tables import number
    from delaybench.bench import check as stage

    given = {
        "policy": policy,
        "task": task,
        "method": method,
        "delays": delays,
        "episodes": episodes,
        "seed": seed,
    }
    given |= {"execution_horizon": execution_horizon, "horizon": horizon, "obs": obs}
    given = {key: value for key, value in given.items() if value is not None}
    path = stage.BUILT_IN if str(baseline) == "reference" else baseline or OWN_BASELINE
    if not (baseline or given or update or path.exists()):
        # Passing on our weights must not stand in for a user's baseline that has gone missing.
        path = stage.BUILT_IN if Path.cwd().resolve() == content.ROOT.resolve() else path
    if update and not path.exists():
        stored = stage.Baseline(cases=(config.parse(stage.Case, given, f"options for the new baseline {path}"),))
    else:
        stored = stage.read_baseline(path)
    if not update and stored.metrics_version != METRICS_VERSION:
        raise DelaybenchError(f"{path}: metrics_version: the definitions have changed. Run with --update.")
    chosen = stage.choose(stored, given, update=update)

    measured = {}
    with stdout_to_stderr():
        for index, case in chosen.items():
            now, summary = stage.measure(case, threads=workers, remote=remote)
            measured[index] = now
            for message, count in list(summary["errors"].items())[:5]:
                logging.getLogger(__name__).warning("%d episodes count as failures: %s", count, message)
    if update:
        if any(case.scores["error_rate"] == 1 for case in measured.values()):
            raise DelaybenchError(f"Every episode ended in an error, so {path} was not written. Mend the policy.")
        cases = dict(enumerate(stored.cases)) | measured
        stored = stage.Baseline(tolerances=stored.tolerances, cases=tuple(cases.values()))
        stage.write_baseline(path, stored)

    pairs = ((stored.cases[index], now) for index, now in measured.items())
    findings = [finding for before, now in pairs for finding in stage.compare(before, now, stored.tolerances)]
    passed = all(finding.passed for finding in findings)
    if json:
        print_json({"passed": passed, "baseline": str(path), "findings": [asdict(finding) for finding in findings]})
    else:
        print_table(
            ["case", "metric", "baseline", "now", "limit", ""],
            (
                [
                    f.case,
                    f.metric,
                    *map(number, (f.baseline, f.measured, f.limit)),
                    "ok" if f.passed else "WORSE",
                ]
                for f in findings
            ),
        )
        print(f"\n{'Stored in' if update else 'No regression against' if passed else 'REGRESSION against'} {path}")
    if not passed:
        raise typer.Exit(1)
