"""Result folders whose episodes are made up, so that their right ranking is known."""

import json
from pathlib import Path

import numpy as np

from delaybench.bench.leaderboard.entry import MEASURES
from delaybench.bench.storage import Conditions, Manifest
from delaybench.delays.profile import load_profile
from delaybench.methods.rules import RULES_VERSION, Rules
from delaybench.rig import DT_S, TROSSEN
from delaybench.tasks.definition import load_task

HANDOVER, TRAY_FILL = load_task("Handover"), load_task("TrayFill")
OLD_ENTRY = Path(__file__).parent / "leaderboard" / "of-0.2.0.entry.parquet"  # a real one, of the suite ablation
MARKUP = "<img src=x onerror=alert(1)> | [a](b) </script>"
RECIPES = {"chunks": {}, "sampler": {"sampler": {"temperature": 0}}, "retraining": {"training": {"prefix": True}}}


def write_result(
    folder,
    method,
    successes,
    jerk,
    fidelity=0.9,
    *,
    task=HANDOVER,
    delays="trossen",
    profile=None,
    policy="mine:make",
    **changes,
):
    """One episode for each of `successes`, 150 ticks and five requests long, with a jerk about `jerk`."""
    conditions = {
        "task": task.name,
        "task_digest": task.digest(),
        "method": method,
        "recipe": {"rule": "naive", "latency_factor": 2.0},
        "delays": delays,
        "profile": (profile or load_profile(delays)).as_table(),
        "timing": {"horizon": 50, "execution_horizon": 45},
        "rules": Rules(version=RULES_VERSION, max_speed=TROSSEN.max_speed),
        "dt_s": DT_S,
        "max_ticks": task.max_ticks,
        "obs": "state",
        "episodes": len(successes),
        "seed": 0,
    }
    manifest = Manifest(conditions=Conditions(**conditions | changes), policy=policy, machine={})
    jerks = jerk * np.linspace(0.8, 1.2, len(successes))
    rows = [
        {"episode": i, "success": bool(won), "outcome": "success" if won else "dropped"}
        | {"ticks": 150, "boundaries": 5, "requests": 5, "held_time_s": 0.0, "error": None}
        | dict.fromkeys(set(MEASURES) - {"held_time_s", "score"}, jerks[i])
        | {"fidelity": fidelity and fidelity + 0.01 * (-1) ** i}
        for i, won in enumerate(successes)
    ]
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(manifest.model_dump_json())
    write_rows(folder, rows)
    return rows


def write_rows(folder, rows):
    (folder / "episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def first(count, of=40):
    return np.arange(of) < count
