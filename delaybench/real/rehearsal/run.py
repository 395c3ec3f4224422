"""The whole rehearsal: a check, blinded trials, and a drill for each fault."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from delaybench.bench.evaluation import Evaluation
from delaybench.errors import DelaybenchError, choices
from delaybench.real.check import check_rig
from delaybench.real.evaluate import run_trials, single_series
from delaybench.real.operator import Operator
from delaybench.real.rehearsal.drills import DRILLS, Nobody, passed, run_drill
from delaybench.real.rehearsal.rig import simulated_rig
from delaybench.real.rigfile import load_rig
from delaybench.real.signals import signals_passed_on

logger = logging.getLogger(__name__)

# Drills stage close to the sleep pose, to be quick. Every watchdog keeps its default.
NEAR_SLEEP = {"staging_pose": [0, 0.3, 0.3, 0, 0, 0, 0]}


def rehearse(
    evaluations: Sequence[Evaluation], faults: Sequence[str], out: Path | None, *, prompts: bool = False
) -> dict[str, Any]:
    """`ok`, with the `check`, the summaries of `trials`, and `drills`. Without `out`, keeps nothing."""
    for fault in faults:
        if fault not in DRILLS:
            raise DelaybenchError(f"Unknown fault '{fault}'. {choices(fault, [*DRILLS, 'none'])}")
    if out and any(out.glob("[!.]*")):
        raise DelaybenchError(f"{out} holds other files. Give an empty or new folder as --out.")
    operator = Operator(yes=False) if prompts else Nobody()
    with TemporaryDirectory() as scratch, simulated_rig(Path(scratch)) as rig, signals_passed_on():
        out = out or Path(scratch)
        logger.info("Checking the simulated rig")
        check = check_rig(load_rig(rig.path))
        if len(evaluations) > 1:
            results = run_trials(evaluations, rig.path, out / "trials", operator)
        else:
            folder = out / "trials" / Path(evaluations[0].method).stem
            results = single_series(evaluations[0], rig.path, folder, operator).run()
        trials = [result.summary() for result in results]
        rig.configure(arms=NEAR_SLEEP)
        drills = []
        for fault in faults:
            logger.info("\nDrill: %s", fault)
            outcome = run_drill(fault, rig, out / "drills" / fault)
            drills.append({"ok": passed(outcome), **asdict(outcome)})
    ok = check["ok"] and all(drill["ok"] for drill in drills)
    return {"ok": ok, "check": check, "trials": trials, "drills": drills}
