"""What a reflex from `distill` gains on test episodes under the profile `remote`, beside the same policy with no delay.

python -m benchmarks.reflex_targets runs/reflex
python -m benchmarks.reflex_targets runs/reflex --task TrayFill --policy CHECKPOINT --episodes 200
"""

import argparse
from pathlib import Path

import delaybench
from delaybench import content
from delaybench.analysis.statistics import paired_success_interval

TEST_EPISODES = 200


def row(task: str, policy: str, episodes: int, out: Path, workers: int) -> str:
    folder = out / Path(policy).stem
    if not (file := folder / "reflex").exists():
        delaybench.distill(
            file, task=task, policy=policy, delays="remote", episodes=episodes, trials=0, workers=workers
        )
    runs = {"undelayed": ("none", None), "without": ("remote", None), "with": ("remote", file)}
    frames = [
        delaybench.evaluate(
            task, policy, "smooth", delays, TEST_EPISODES, reflex=reflex, out=folder / name, workers=workers
        )
        for name, (delays, reflex) in runs.items()
    ]
    cells = [f"{frame['success'].mean():.1%} · {frame['measured_rms_jerk'].mean():.0f}" for frame in frames]
    before, after = (frame["success"].to_numpy(float) for frame in frames[1:])
    low, high = paired_success_interval(after, before)
    gain = f"{100 * (after - before).mean():+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]".replace("-", "−")
    return f"| `{Path(task).stem}` | {' | '.join(cells)} | {gain} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--task", action="append", help="By default, all.")
    parser.add_argument("--policy", default="{task}-base")
    parser.add_argument("--episodes", type=int, default=100, help="To learn from.")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    for name in given.task or content.TASKS.names():
        print(row(name, given.policy.format(task=name), given.episodes, given.out, given.workers), flush=True)
