"""The whole rehearsal: a check, blinded trials, a drill for each fault, and a verdict."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from delaybench.bench.arms.drills import DRILLS, Nobody, problems, run_drill
from delaybench.bench.arms.trials import run_trials, single_series
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.storage import Result
from delaybench.errors import DelaybenchError, choices
from delaybench.methods.loading import method_name
from delaybench.real.check import check_rig
from delaybench.real.operator import Operator
from delaybench.real.park import park_rig
from delaybench.real.rehearsal.rig import SimulatedRig, simulated_rig
from delaybench.real.rigfile import load_rig
from delaybench.real.robot import clamped_shares
from delaybench.real.signals import signals_passed_on

logger = logging.getLogger(__name__)

MAX_CLAMPED_SHARE = 0.25  # of a joint's ticks; beyond it, the policy's range or units are not the rig's
NEAR_SLEEP = {"staging_pose": [0, 0.3, 0.3, 0, 0, 0, 0]}  # so that drills are quick
# Unlike real ones, simulated devices fall silent when the computer is busy. Only the watchdog that a drill tests
# keeps its default.
_PATIENT = {"arm_silence_s": 2, "camera_silence_s": 2, "loop_stall_s": 10, "reply_s": 30}
_TRIES = 3
_FULL_SPEED = {"max_speed_rad_s": 3.0, "max_gripper_speed_m_s": 0.2}  # so that clamps say something of the policy


def rehearse(
    evaluations: Sequence[Evaluation], faults: Sequence[str], out: Path | None, *, prompts: bool = False
) -> dict[str, Any]:
    """`ok`, and the names of what `failed` among the `check`, `trials`, `drills` and `parking`.

    Without `out`, keeps nothing.
    """
    for fault in faults:
        if fault not in DRILLS:
            raise DelaybenchError(f"Unknown fault '{fault}'. {choices(fault, [*DRILLS, 'none'])}")
    if out and any(out.glob("[!.]*")):
        raise DelaybenchError(f"{out} holds other files. Give an empty or new folder as --out.")
    operator = Operator(yes=False) if prompts else Nobody()
    with (
        TemporaryDirectory() as scratch,
        simulated_rig(Path(scratch), motion=_FULL_SPEED, timeouts=_PATIENT) as rig,
        signals_passed_on(),
    ):
        out = out or Path(scratch)
        logger.info("Checking the simulated rig")
        check = check_rig(load_rig(rig.path))
        if len(evaluations) > 1:
            results = run_trials(evaluations, rig.path, out / "trials", operator)
        else:
            folder = out / "trials" / method_name(evaluations[0].method)
            results = single_series(evaluations[0], rig.path, folder, operator).run()
        trials = [_judged(result) for result in results]
        drills = [_drill(fault, rig, out / "drills") for fault in faults]
        parking = _park(rig) if faults else None
    parts = {
        **check["arms"],
        **check["cameras"],
        **{Path(trial["out"]).name: trial for trial in trials},
        **{drill["fault"]: drill for drill in drills},
        **({"parking": parking} if parking else {}),
    }
    failed = [name for name, part in parts.items() if not part["ok"]]
    return {"ok": not failed, "failed": failed, "check": check, "trials": trials, "drills": drills, "parking": parking}


def _judged(result: Result) -> dict[str, Any]:
    found = [
        f"{joint} was clamped at {share:.0%} of ticks; check the policy's range, units and speed"
        for joint, share in clamped_shares(result.traces()).items()
        if share > MAX_CLAMPED_SHARE
    ]
    return {**result.summary(), "ok": not found, "problems": found}


def _drill(fault: str, rig: SimulatedRig, out: Path) -> dict[str, Any]:
    logger.info("\nDrill: %s", fault)
    timeouts = {key: limit_s for key, limit_s in _PATIENT.items() if key != DRILLS[fault].watchdog}
    rig.configure(arms=NEAR_SLEEP, motion=_FULL_SPEED, timeouts=timeouts)
    for attempt in range(1, _TRIES + 1):
        outcome = run_drill(fault, rig, out / (fault if attempt == 1 else f"{fault}.{attempt}"))
        if outcome.injected:
            break
        logger.warning("The run stopped before its fault was injected. Is the computer busy?")
    found = problems(outcome)
    return {"ok": not found, "problems": found, **asdict(outcome)}


def _park(rig: SimulatedRig) -> dict[str, Any]:
    """Park the arms from where the last drill left them."""
    logger.info("\nParking on request")
    rig.configure(arms=NEAR_SLEEP, timeouts=_PATIENT)
    start_s = time.monotonic()
    park_rig(rig.path, yes=True)
    journals = [controller.journal(start_s) for controller in rig.controllers.values()]
    # The last entry is the brake, and the one before it the last goal.
    ok = all(len(j) > 1 and j[-1]["braked"] and np.abs(j[-2]["goal"][:-1]).max() < 0.1 for j in journals)
    return {"ok": ok, "summary": f"the arms {'are' if ok else 'are not'} braked in the sleep pose"}
