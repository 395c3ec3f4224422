"""Gives each rival the same tuning: five configurations, each on the same 100 validation episodes.

    python benchmarks/tune.py runs/standard/checkpoints [RIVAL ...]

It writes the best configuration that is the rival's own to policies/level/NAME.toml. If one that borrows our parts is
better still, it writes that to NAME+.toml. Every trial goes into tuning.csv. benchmarks/tune_splicers.py tunes
the splicers that need only chunks.
"""

import math
import sys
import tempfile
from pathlib import Path

import pandas as pd
import tomli_w
from filelock import FileLock

from delaybench import content
from delaybench.analysis.metrics import score_trace, summarise
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import SimulatedExperiment
from delaybench.learning.settings import Training
from delaybench.methods.loading import load_method
from delaybench.methods.rules import Level

RECIPES, RECORD = content.ROOT / "policies" / "level", Path(__file__).with_name("tuning.csv")
CELLS = [
    ("TrayFill", "drift", 15),
    ("TrayCarry", "remote", 15),
    ("ConveyorPick", "remote", 30),
    ("Handover", "trossen", 15),
]
EPISODES, TRIALS = 25, 5
POINTS_PER_HALVING = 5  # of success, which half the jerk is taken to be worth

QUIET = {"sampler": {"temperature": 0}}
SMOOTH = {"splice": {"name": "smooth"}}
EARLY = {"schedule": {"name": "early"}} | SMOOTH
OURS = EARLY | {"compensation": {"name": "lag-lead"}}
BORROWED = [QUIET, OURS, OURS | QUIET]


def filtered(cutoff_hz):
    schedule, correction = {"name": "early", "send": "past-state"}, {"cutoff_hz": cutoff_hz, "max_lead_s": 0.6}
    return SMOOTH | {"schedule": schedule, "compensation": correction}


def settings(part, key, *values):
    return [{part: {key: value}} for value in values]


# Each rival's own changes to its recipe, then what it may borrow on top of the best of those. The recipe as it stands
# is tried first. `lowpass`, `ensemble` and `blend` borrow nothing: with our parts in place of theirs they are `smooth`.
RIVALS = {
    "lowpass": (settings("compensation", "cutoff_hz", 1.5, 2.0, 4.0, 6.0), []),
    "ensemble": (settings("splice", "decay", -1.0, -0.5, -0.2, 0.2), []),
    "blend": (settings("splice", "old_weight", 0.15, 0.4, 0.5, 0.7), []),
    "bid": (settings("sampler", "samples", 4, 8), [EARLY, OURS]),  # from zero noise, its samples are all alike
    "rtc": (settings("sampler", "guided_ticks", 20), BORROWED),
    "rtc-lerobot": (settings("sampler", "guided_ticks", 20), BORROWED),
    "paint": (settings("sampler", "max_noise", 0.5), BORROWED),
    "seam": (settings("sampler", "strength", 0.2), BORROWED),
    "shifted": (settings("schedule", "delay", "measured"), BORROWED),
    "trained-rtc": (settings("schedule", "delay", "composite"), BORROWED),
    "vlash": (settings("schedule", "delay", "inference"), BORROWED),
    "legato": (settings("schedule", "send", "prefix"), BORROWED),
    "remac": (settings("schedule", "delay", "inference"), BORROWED),
    "future-rtc": (settings("schedule", "delay", "inference"), BORROWED),
    "a2c2": ([], [QUIET, filtered(2.0), filtered(2.0) | QUIET, filtered(3.0) | QUIET]),
    "dadp": ([], [QUIET, SMOOTH, SMOOTH | QUIET, SMOOTH | QUIET | {"compensation": {"name": "lag-lead"}}]),
}
# The built-in recipe trains for one rig's delays. The other rivals' cover every latency here already.
TRAINING = {
    "shifted": {"prefix": True, "delays": "any-latency", "lag_injection": True, "camera_perturbation": True},
}


def recipe_text(rival, changes, description=""):
    lines = [tomli_w.dumps({"version": 2, "description": description, "base": rival})]
    lines += [f"{part} = {{ {', '.join(tomli_w.dumps(table).splitlines())} }}\n" for part, table in changes.items()]
    return "".join([*lines, "\n", tomli_w.dumps({"training": TRAINING[rival]})] if rival in TRAINING else lines)


def borrowing(rival, own, borrowed):
    """`borrowed` on top of `own`. Our schedule sends what the rival's did."""
    changes = own | {part: own.get(part, {}) | table for part, table in borrowed.items()}
    if "schedule" in borrowed:
        sent = load_method(rival).recipe.schedule
        changes["schedule"] = {key: sent[key] for key in ("send", "delay")} | changes["schedule"]
    return changes


def trial(checkpoints, rival, changes):
    with tempfile.TemporaryDirectory() as folder:
        recipe, rows = Path(folder, "trial.toml"), []
        recipe.write_text(recipe_text(rival, changes))
        trained = "base" if load_method(recipe).recipe.training == Training() else rival
        for task, delays, s in CELLS:
            evaluation = Evaluation(
                task=task,
                policy=str(checkpoints / f"{task}-{trained}.safetensors"),
                method=str(recipe),
                delays=delays,
                execution_horizon=s,
                episodes=EPISODES,
                split="validation",
                level=Level(),
            )
            experiment = SimulatedExperiment(resolve(evaluation))
            rows += [score_trace(trace, experiment.dt_s) for trace in experiment.run(evaluation.episode_ids())]
    summary = summarise(rows)
    success, jerk = 100 * summary["success_rate"], summary["measured_rms_jerk"]
    words = "; ".join(recipe_text("", changes).splitlines()[3:]) or "as built in"
    score = success - POINTS_PER_HALVING * math.log2(jerk)
    return {"rival": rival, "changes": words, "episodes": len(rows), "success": success, "jerk": jerk, "score": score}


def tune(checkpoints, rival):
    """Writes its recipes, and returns its trials."""
    own, borrowed = RIVALS[rival]
    assert 1 + len(own) + len(borrowed) == TRIALS
    tried = [(trial(checkpoints, rival, changes), changes) for changes in ({}, *own)]
    line, best = max(tried, key=lambda pair: pair[0]["score"])
    line["entry"] = rival
    description = f"This is {rival}, with the settings that did best on validation seeds"
    (RECIPES / f"{rival}.toml").write_text(recipe_text(rival, best, description))
    mixes = [borrowing(rival, best, parts) for parts in borrowed]
    tried += [(trial(checkpoints, rival, changes), changes) for changes in mixes]
    line, best = max(tried, key=lambda pair: pair[0]["score"])
    (RECIPES / f"{rival}+.toml").unlink(missing_ok=True)
    if "entry" not in line:
        line["entry"] = f"{rival}+"
        description = f"This is {rival} with the parts of smooth that helped it on validation seeds"
        (RECIPES / f"{rival}+.toml").write_text(recipe_text(rival, best, description))
    return pd.DataFrame([line for line, _ in tried]).round(1)


def main(checkpoints, *rivals):
    for rival in rivals or RIVALS:
        trials = tune(Path(checkpoints), rival)
        print(trials.to_string(index=False), flush=True)
        with FileLock(Path(checkpoints, ".tuning.lock")):  # several rivals may be tuned at once
            kept = [pd.read_csv(RECORD).query("rival != @rival")] if RECORD.exists() else []
            pd.concat([*kept, trials]).sort_values("rival", kind="stable").to_csv(RECORD, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
