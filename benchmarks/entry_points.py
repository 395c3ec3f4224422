"""Times every command and Python entry point, start-up included, each beside a yardstick from the same run.

    python benchmarks/entry_points.py [--seed N] [--repeats N] [PART ...]

By default it runs the parts start, logs, simulation and results, in about three minutes. The parts formats and
slow_formats score and identify ten hours in each format. Each row is a fresh process with one worker and one thread.
The seed is new in each run, so nothing is tuned to the inputs. For the commands that move arms, see real_time.py.
"""

import argparse
import compileall
import contextlib
import functools
import importlib.util
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

JOINTS, RATE_HZ, CHUNK_TICKS, LAG_S = [f"j{i}" for i in range(14)], 30, 25, 0.085
MINUTE, TEN_HOURS = 60 * RATE_HZ, 36_000 * RATE_HZ  # rows
TASK, POLICY, FEW, MANY = "Handover", "Handover-base", 2, 100  # episodes
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
ROOT, PACKAGE = Path(__file__).resolve().parents[1], Path(importlib.util.find_spec("delaybench").origin).parent
FORMATS = {"log.parquet": "parquet", "log.npz": "npz", "log.csv": "CSV", "log.jsonl": "JSON lines"}
READERS = {
    "parquet": "import pyarrow.parquet as p; p.read_table({!r}, use_threads=False)",
    "csv": "import pyarrow.csv as p; p.read_csv({!r}, p.ReadOptions(use_threads=False))",
    "jsonl": "import pyarrow.json as p; p.read_json({!r}, p.ReadOptions(use_threads=False))",
    "npz": "import numpy; dict(numpy.load({!r}))",
    "bag": "from rosbags.rosbag2 import Reader\nwith Reader({!r}) as bag: sum(1 for _ in bag.messages())",
}
PLOTTING = "import matplotlib.figure, matplotlib.backends.backend_agg\n"
LOOP = """
import numpy as np
chunk, state = np.sin(np.arange(50)[:, None] / 30 + np.arange(14)), np.zeros(14)
def policy(observation): return observation + chunk - chunk[0]
"""
# The arms hold their pose, which takes fewer contacts than the task does.
PHYSICS = """
import mujoco, numpy as np
from mujoco.batch import Batch
start = np.load("start.npz")
batch = Batch(mujoco.MjModel.from_binary_path("model.mjb"), {episodes}, 1)
batch.state[:], controls = start["state"], np.repeat(start["controls"], {episodes}, axis=0)
for _ in range({ticks}): batch.rollout(controls.shape[1], controls, record=())
"""
TRAINING = """
import torch
from safetensors.torch import load_file
layers = sum(t.numel() for t in load_file({checkpoint!r}).values()) // 256**2
net = torch.nn.Sequential(*(m for _ in range(layers) for m in (torch.nn.Linear(256, 256), torch.nn.SiLU())))
optimiser = torch.optim.AdamW(net.parameters())
for _ in range({steps}):
    optimiser.zero_grad(); net(torch.randn(128, 256)).square().mean().backward(); optimiser.step()
"""


class Row(NamedTuple):
    entry: str
    input: str
    ours: list[str]  # "OUT" stands for a new name
    yardstick: str
    theirs: list[str]
    requests: int | None = None  # for a server, before it is stopped


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def command(line: str) -> list[str]:
    return [*python("from delaybench.cli.main import main; main()"), *line.split()]


def measure(program: list[str], requests: int | None = None) -> tuple[float, float, float]:
    """Seconds of processor time, seconds on the clock, and peak MiB."""
    words, start_s = [word.replace("OUT", f"out-{time.time_ns()}") for word in program], time.perf_counter()
    with tempfile.TemporaryFile("w+") as messages:
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=messages, env=ENVIRONMENT, text=True)
        if requests is not None:
            address = next(word for word in process.stdout.readline().split() if word.startswith("ws://"))
            if requests:
                measure(command(f"identify --policy {address} --calls {requests} --out OUT"))
            os.kill(process.pid, signal.SIGINT)
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status and requests is None:
            messages.seek(0)
            sys.exit(f"{words} failed:\n{messages.read()}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start_s, usage.ru_maxrss / 1024


def apart(function: Callable[..., None], *arguments: object) -> None:
    """In another process, as a child's peak memory starts from its parent's."""
    process = get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{function.__name__} failed")


@functools.cache
def log(seed: int, rows: int, name: str) -> str:
    apart(write_log, Path(path := f"{rows}-{name}"), seed, rows)
    return path


def write_log(path: Path, seed: int, rows: int) -> None:
    """One episode, the worst case for memory, whose chunks disagree. No column says where they meet."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.csv

    rng, time_s = np.random.default_rng(seed), np.arange(rows) / RATE_HZ
    omegas = rng.uniform(0.5, 6, (3, len(JOINTS)))
    action, state = (sum(np.sin(np.outer(time_s - lag_s, w)) / w for w in omegas) for lag_s in (0, LAG_S))
    action += rng.normal(0, 0.01, (rows // CHUNK_TICKS, len(JOINTS))).repeat(CHUNK_TICKS, axis=0)
    state += rng.normal(0, 0.002, state.shape)
    columns = {"timestamp": time_s}
    if not path.suffix:
        write_bag(path, time_s, {"/joint_commands": action, "/joint_states": state})
    elif path.suffix == ".npz":
        np.savez(path, **columns, action=action, state=state)
    elif path.suffix == ".jsonl":
        pd.DataFrame(columns | {"action": list(action), "state": list(state)}).to_json(
            path, orient="records", lines=True
        )
    elif path.stem.endswith("lists"):
        pd.DataFrame(columns | {"action": action.tolist(), "state": state.tolist()}).to_csv(path, index=False)
    else:
        for i, name in enumerate(JOINTS):
            columns |= {f"action.{name}": action[:, i], f"state.{name}": state[:, i]}
        if path.suffix == ".csv":
            pyarrow.csv.write_csv(pa.table(columns), path)
        else:
            pd.DataFrame(columns).to_parquet(path)


def write_bag(path: Path, time_s: Any, topics: dict[str, Any]) -> None:
    import numpy as np
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/JointState"
    types: dict[str, Any] = store.types
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {topic: writer.add_connection(topic, kind, typestore=store) for topic in topics}
        for row, time_ns in enumerate((1e9 * (1 + time_s)).astype(int).tolist()):
            header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9)), "")
            for topic, values in topics.items():
                message = types[kind](header, JOINTS, values[row], np.zeros(0), np.zeros(0))
                writer.write(connections[topic], time_ns, store.serialize_cdr(message, kind))


def write_model() -> None:
    """The task's model, its first state and the controls that hold it, for the bare physics."""
    import mujoco
    import numpy as np

    from delaybench.delays.profile import Profile
    from delaybench.rig import STAGING_POSE
    from delaybench.seeding import EpisodeId
    from delaybench.sim.model import SUBSTEPS
    from delaybench.tasks.definition import load_task
    from delaybench.tasks.robot import SimulatedRobot

    robot = SimulatedRobot(load_task(TASK), Profile(), 1)
    robot.reset([EpisodeId(0, 0, "validation")])
    mujoco.mj_saveModel(robot.model, "model.mjb")
    np.savez("start.npz", state=robot.world.batch.state, controls=np.tile(STAGING_POSE, (1, SUBSTEPS, 1)))


def evaluation(seed: int, episodes: int) -> str:
    return f"--task {TASK} --policy {POLICY} --method smooth --episodes {episodes} --seed {seed} --workers 1"


@functools.cache
def result(seed: int, episodes: int) -> str:
    measure(command(f"eval {evaluation(seed, episodes)} --out result-{episodes}"))
    return f"result-{episodes}"


def start(seed: int) -> Iterator[Row]:
    yield Row("`import delaybench`", "", python("import delaybench"), "Python alone", python("pass"))
    for line in "--version", "--help", "eval --help", "list", "robot init OUT.toml":
        yield Row(f"`{line.removesuffix(' OUT.toml')}`", "", command(line), "Importing typer", python("import typer"))
    for steps in 30, 30_000:
        ours = "from delaybench import Runtime\nwith Runtime(policy, 30, latency_ms=100) as runtime:\n"
        ours += f"    for _ in range({steps}): state = runtime.step(state, state)"
        theirs = f"for tick in range({steps}):\n    if tick % 15 == 0: plan = policy(state)\n"
        theirs += "    state = plan[tick % 15].copy()"
        yield Row("`Runtime`", f"{steps:,} steps", python(LOOP + ours), "A numpy loop", python(LOOP + theirs))


def on_log(name: str, path: str, label: str, *, in_python: bool = False) -> Row:
    reading = READERS[Path(path).suffix[1:] or "bag"].format(path)
    if in_python:
        ours = python(f"import delaybench; repr(delaybench.{name}({path!r}))")
        return Row(f"`delaybench.{name}`", label, ours, "Reading the file", python(reading))
    ours = command(f"{name} {path} --out OUT")
    return Row(f"`{name}`", label, ours, "Reading it, importing matplotlib", python(PLOTTING + reading))


def logs(seed: int) -> Iterator[Row]:
    for name in "score", "identify":
        for in_python in False, True:
            yield on_log(name, log(seed, MINUTE, "log.csv"), "1 minute, CSV", in_python=in_python)
            yield on_log(name, log(seed, TEN_HOURS, "log.parquet"), "10 hours, parquet", in_python=in_python)


def formats(seed: int, files: dict[str, str] = FORMATS) -> Iterator[Row]:
    for file, label in files.items():
        yield from (on_log(name, log(seed, TEN_HOURS, file), f"10 hours, {label}") for name in ("score", "identify"))


def slow_formats(seed: int) -> Iterator[Row]:
    return formats(seed, {"lists.csv": "CSV with lists in cells", "bag": "MCAP"})


def simulation(seed: int) -> Iterator[Row]:
    apart(write_model)
    rows = Path(result(seed, MANY), "episodes.jsonl").read_text().splitlines()
    usual_ticks = sum(json.loads(row)["ticks"] for row in rows) // MANY

    def physics(episodes: int, ticks: int = usual_ticks, imports: str = "torch") -> tuple[str, list[str]]:
        code = f"import {imports}" + PHYSICS.format(episodes=episodes, ticks=ticks)
        return f"Bare physics, importing {imports}", python(code)

    for count in FEW, MANY:
        label, options = f"{count} episodes", evaluation(seed, count)
        yield Row("`eval`", label, command(f"eval {options} --out OUT"), *physics(count))
        keywords = f"task={TASK!r}, policy={POLICY!r}, method='smooth', episodes={count}, seed={seed}, workers=1"
        yield Row(
            "`delaybench.evaluate`", label, python(f"import delaybench as d; d.evaluate({keywords})"), *physics(count)
        )
        yield Row("`check`", label, command(f"check --update {options} --baseline OUT.json"), *physics(count))
        Path("two.toml").write_text(f'tasks = ["{TASK}"]\nmethods = ["naive", "smooth"]\nseed = {seed}')
        line = f"run two.toml --policy {POLICY} --episodes {count // 2} --workers 1 --no-videos --out OUT"
        yield Row("`run --no-videos`", label, command(line), *physics(count))
        line = f"collect --task {TASK} --episodes {count} --seed {seed} --workers 1 --out OUT.safetensors"
        yield Row("`collect`", label, command(line), *physics(count, imports="safetensors"))
    data, checkpoint = max(Path().glob("out-*.safetensors")), str(ROOT / f"policies/reference/{POLICY}.safetensors")
    for steps in 10, 300:
        line = f"train {data} --steps {steps} --device cpu --out OUT.weights.safetensors"
        theirs = python(TRAINING.format(checkpoint=checkpoint, steps=steps))
        yield Row("`train`", f"{steps} steps", command(line), "A plain network of its size", theirs)
    for steps in 10, 3000:
        ours = f"import gymnasium, delaybench\nenv = gymnasium.make('delaybench/{TASK}-v0')\n"
        ours += f"pose = env.reset(seed={seed})[0]['agent_pos']\n"
        ours += f"for _ in range({steps}):\n    if any(env.step(pose)[2:4]): env.reset()"
        yield Row("`gym.make` and `step`", f"{steps:,} steps", python(ours), *physics(1, steps, "gymnasium"))
    ours = f"import gymnasium, delaybench\nenv = gymnasium.make_vec('delaybench/{TASK}-v0', 64)\n"
    ours += f"pose = env.reset(seed={seed})[0]['agent_pos']\nfor _ in range(200): env.step(pose)"
    yield Row("`gym.make_vec`", "200 steps of 64", python(ours), *physics(64, 200, "gymnasium"))
    serve = command(f"serve {POLICY} --port 0")
    yield Row("`serve`", "Until it listens", serve, "Importing torch", python("import torch"), 0)
    local = command(f"identify --policy {POLICY} --calls 100 --out OUT")
    yield Row("`serve`", "100 requests", serve, "`identify`'s calls, with no server", local, 100)


def results(seed: int) -> Iterator[Row]:
    def reading(folder: object) -> tuple[str, list[str]]:
        code = f"import pathlib, pyarrow.parquet as p\nfor f in pathlib.Path({str(folder)!r}).rglob('*.parquet'):"
        return "Reading it, importing matplotlib", python(f"{PLOTTING}{code} p.ParquetFile(f).read(use_threads=False)")

    for count in FEW, MANY:
        folder, label = result(seed, count), f"{count} episodes"
        line = f"report {folder} --no-videos --workers 1 --out OUT.html"
        yield Row("`report --no-videos`", label, command(line), *reading(folder))
    yield Row("`report`", label, command(line.replace("--no-videos", "")), *reading(folder))
    yield Row("`view --out`", "1 episode", command(f"view {folder} --out OUT.mp4"), *reading(folder))
    yield Row("`leaderboard`", label, command(f"leaderboard {folder} --out OUT"), *reading(folder))
    published = reading(ROOT / "benchmarks/results")
    yield Row("`leaderboard`", "All published entries", command("leaderboard --out OUT"), *published)


def main() -> None:
    parts = {part.__name__: part for part in (start, logs, simulation, results, formats, slow_formats)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts)[:4], help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--repeats", type=int, default=1, help="each figure is the least of so many; 3 for start")
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    compileall.compile_dir(PACKAGE, quiet=1)  # as installing does
    print("| Entry point | Input | Processor time | On the clock | Peak memory | Yardstick | Its time | Ratio |")
    print("|---|---|--:|--:|--:|---|--:|--:|")

    @functools.cache
    def least(program: tuple[str, ...], requests: int | None, repeats: int) -> tuple[float, float, float]:
        return min(measure(list(program), requests) for _ in range(repeats))

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.parts:
            repeats = max(options.repeats, 3 * (name == "start"))
            for row in parts[name](options.seed):
                ours_s, clock_s, peak_mib = least(tuple(row.ours), row.requests, repeats)
                theirs_s = least(tuple(row.theirs), None, repeats)[0]
                print(
                    f"| {row.entry} | {row.input} | {ours_s:.2f} s | {clock_s:.2f} s | {peak_mib:.0f} MiB "
                    f"| {row.yardstick} | {theirs_s:.2f} s | {ours_s / theirs_s:.1f} |",
                    flush=True,
                )
    size_mib = TEN_HOURS * (1 + 2 * len(JOINTS)) * 8 / 2**20
    print(f"\nThe seed was {options.seed}. The numbers in ten hours of log take {size_mib:.0f} MiB as float64.")


if __name__ == "__main__":
    main()
