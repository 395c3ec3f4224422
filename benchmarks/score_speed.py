"""Prints the processor time and peak memory of `delaybench score` on logs of an hour and of ten, page included.

python benchmarks/score_speed.py [OTHER_CHECKOUT]

With another checkout, that one scores the hour too. It is given the execution horizon, in case it needs it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from delaybench.analysis.diagnosis.synthetic import make_log

RATE_HZ, CHUNK_TICKS, JOINTS = 30, 30, 12
HERE = Path(__file__).parents[1]


def write_log(path: Path, hours: float) -> None:
    """One episode, which is the worst case for memory."""
    import pandas as pd

    habits = {"motion": "wandering", "schedule": "even", "stamps": "seconds", "units": "radians", "counter": False}
    sizes = {"rate_hz": RATE_HZ, "joints": JOINTS, "episodes": 1, "chunk_ticks": CHUNK_TICKS, "rows_per_tick": 1}
    chunks = round(hours * 3600 * RATE_HZ / CHUNK_TICKS)
    table = pd.DataFrame(make_log(0, ["step_back"], chunks=chunks, states=True, **habits, **sizes).table)
    table.to_parquet(path)


def run(checkout: Path, *arguments: object) -> tuple[float, float]:
    """Seconds of processor time, and peak memory in MB."""
    command = [sys.executable, "-c", "from delaybench.cli.main import main; main()", "score", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL, env=os.environ | {"PYTHONPATH": "."})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"score failed in {checkout}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(scratch: Path) -> None:
    page, costs = ("--out", scratch / "page.html", "--force"), {}
    for hours in (0.01, 1, 10):
        # In a process of its own, as a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--write", scratch / f"{hours}.parquet", str(hours)], check=True)
        costs[hours] = min(run(HERE, scratch / f"{hours}.parquet", *page) for _ in range(3 if hours < 10 else 1))
        print(f"{hours:5} h  {costs[hours][0]:6.2f} s  {costs[hours][1]:6.0f} MB")
    numbers_mb = 10 * 3600 * RATE_HZ * (2 * JOINTS + 4) * 8 / 2**20
    print(f"Ten hours take {costs[10][0] / costs[1][0]:.1f} times as long as one")
    print(f"and {(costs[10][1] - costs[0.01][1]) / numbers_mb:.1f} times their numbers' size, beyond the imports")
    for other in sys.argv[1:]:
        seconds, _ = min(
            run(Path(other), scratch / "1.parquet", "--execution-horizon", CHUNK_TICKS, *page) for _ in range(3)
        )
        print(f"An hour takes {costs[1][0] / seconds:.2f} times as long as with {other}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write_log(Path(sys.argv[2]), float(sys.argv[3]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder))
