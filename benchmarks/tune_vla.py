"""Tunes each sampler again for the policy of the `vla` suite, as the settings in policies/level suit the small MLP.

    python -m benchmarks.tune_vla runs/vla/checkpoints [DEVICE]

Each gets three settings, on half of the validation episodes of tune.py. The best goes to policies/level/vla, alone and with our
parts, and every trial goes into tuning-vla.csv. The other methods, ours among them, are not tuned for this policy.
"""

import functools
import sys
from pathlib import Path

import pandas as pd

from benchmarks.tune import OURS, QUIET, RECIPES, RECORD, borrowing, recipe_text, settings, trial
from delaybench.methods.loading import load_method
from delaybench.workers import available_cores, run_jobs

SAMPLERS = {
    "rtc": settings("sampler", "guided_ticks", 10, 20, 50),
    "rtc-lerobot": settings("sampler", "guided_ticks", 10, 20, 50),
    "paint": settings("sampler", "max_noise", 0.5, 2.0, 6.0),
}


def tried(checkpoints, device, candidate):
    return trial(Path(checkpoints), *candidate, device=device, episodes=12)


def main(checkpoints, device="cpu"):
    candidates = [(rival, changes) for rival, options in SAMPLERS.items() for changes in options]
    trials = pd.DataFrame(run_jobs(functools.partial(tried, checkpoints, device), candidates, available_cores()))
    (RECIPES / "vla").mkdir(exist_ok=True)
    for rival, row in trials.groupby("rival").score.idxmax().items():
        best, trials.loc[row, "entry"] = candidates[row][1], rival
        for name, changes in ((rival, best), (f"{rival}+", borrowing(rival, best, OURS | QUIET))):
            description = load_method(RECIPES / f"{name}.toml").recipe.description
            (RECIPES / "vla" / f"{name}.toml").write_text(recipe_text(rival, changes, description))
    trials.round(1).to_csv(RECORD.with_stem("tuning-vla"), index=False)
    print(trials.round(1).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
