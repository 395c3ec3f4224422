"""The closed loop's speed, as ratios within one run. Run it on an idle machine with at least two cores.

    python benchmarks/speed.py [--repeats 1] [--cpu-time] [state] [pixels] [scaling]

By default it runs `state` and `pixels`, in about four minutes. The comparison with gym-aloha needs the `dm` extra, and:
pip install --no-deps gym-aloha==0.1.5
"""

import argparse
import importlib.util
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mujoco
import numpy as np
from mujoco.batch import Batch

from delaybench.bench.batches import evaluate
from delaybench.bench.collect import Collection, collect
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.resolve import resolve
from delaybench.bench.simulated import BATCH, SimulatedExperiment
from delaybench.delays.profile import load_profile
from delaybench.learning.architecture import Budget
from delaybench.learning.policy import FlowPolicy
from delaybench.learning.train import TrainingJob, train
from delaybench.methods.loading import load_method
from delaybench.rig import CAMERAS
from delaybench.sim import opengl
from delaybench.sim.model import SUBSTEPS
from delaybench.sim.renderer import Renderer
from delaybench.sim.world import stop_profiler

FRAME = (96, 96)
HEADER = """| Closed loop | Cores | Ticks/s | Bare ticks/s | Of bare | With the policy left out | \
Both against bare with the profiler stopped |
|---|--:|--:|--:|--:|--:|--:|"""


@dataclass(frozen=True)
class Timing:
    repeats: int
    clock: Callable[[], float]
    cores: tuple[int, ...]

    def seconds(self, work: Callable[[], object], times: int = 1) -> float:
        return timeit.timeit(work, "import gc; gc.enable()", self.clock, times) / times


def bare_replay(experiment: SimulatedExperiment) -> tuple[Callable[[int], None], int]:
    """Record a batch's controls, and return what plays them through `mujoco.batch` alone on so many threads.

    The second value is their number of ticks.
    """
    episodes = experiment.options.episode_ids()
    robot = experiment.robot(len(episodes))
    world, step = robot.world, robot.world.step
    controls = np.zeros((experiment.max_ticks, len(episodes), SUBSTEPS, world.model.nu))
    has_belt = bool(world.model.geom_surfacevel.any())
    surfaces = np.zeros((experiment.max_ticks, len(episodes), world.model.ngeom, 6))

    def recording(rows: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        controls[world.tick[rows], rows] = given
        if has_belt:
            surfaces[world.tick[rows], rows] = world.batch.expand("geom_surfacevel")[rows]
        return step(rows, given)

    robot.reset(episodes)
    first_state = world.batch.state.copy()
    world.step = recording
    experiment.run(episodes, robot)
    live = [np.flatnonzero(world.tick > tick) for tick in range(world.tick.max())]
    calls = [(rows, controls[tick, rows]) for tick, rows in enumerate(live)]

    def replay(threads: int) -> None:
        batch = Batch(world.model, len(episodes), threads)
        batch.state[:] = first_state
        for tick, (rows, given) in enumerate(calls):
            if has_belt:
                batch.expand("geom_surfacevel")[:] = surfaces[tick]
            batch.rollout(SUBSTEPS, given, record=(), ids=rows)
        np.testing.assert_array_equal(batch.qpos, world.qpos)  # the same work

    return replay, int(world.tick.sum())


def timed_evaluation(evaluation: Evaluation, cores: int, timing: Timing) -> tuple[float, float]:
    """Seconds for all of `evaluate` (loading, the policy, images, traces and scores), and the policy's part of them."""
    predict, calls_s = FlowPolicy.predict, multiprocessing.Value("d")  # shared with the lanes

    def timed(*arguments: Any) -> np.ndarray:
        start_s = time.thread_time()  # so a wait for the interpreter's lock is not put down to the policy
        chunks = predict(*arguments)
        with calls_s.get_lock():
            calls_s.value += time.thread_time() - start_s
        return chunks

    with tempfile.TemporaryDirectory() as folder, patch.object(FlowPolicy, "predict", timed):
        whole_s = timing.seconds(lambda: evaluate(resolve(evaluation), Path(folder), workers=cores))
    return whole_s, calls_s.value / cores


def closed_loop(label: str, evaluation: Evaluation, timing: Timing) -> float:
    """Prints a row for each number of cores. Returns the ticks a second on the most."""
    replay, ticks = bare_replay(SimulatedExperiment(resolve(evaluation)))
    with tempfile.TemporaryDirectory() as folder:  # for the imports that only storing needs
        evaluate(resolve(replace(evaluation, episodes=1)), Path(folder))

    def once(cores: int) -> list[float]:
        mujoco.set_mjcb_time(None)  # as MuJoCo ships
        bare_s = timing.seconds(lambda: replay(cores))
        ours_s, policy_s = timed_evaluation(evaluation, cores, timing)
        stop_profiler()
        stopped_s = timing.seconds(lambda: replay(cores))
        shares = [against / own for against in (bare_s, stopped_s) for own in (ours_s, ours_s - policy_s)]
        return [ticks / ours_s, ticks / bare_s, *shares]

    for cores in timing.cores:
        rate, bare, *shares = np.median([once(cores) for _ in range(timing.repeats)], axis=0)
        cells = "{:.0%} | {:.0%} | {:.0%} and {:.0%}".format(*shares)
        print(f"| {label} | {cores} | {rate:,.0f} | {bare:,.0f} | {cells} |", flush=True)
    return rate


def state(timing: Timing) -> None:
    for task, method, policy in (
        ("ConveyorPick", "shifted", "shifted"),
        ("Handover", "shifted", "shifted"),
        ("Handover", "smooth", "base"),
    ):
        evaluation = Evaluation(task=task, policy=f"{task}-{policy}", method=method, episodes=BATCH)
        closed_loop(f"`{task}`, `{method}`, state", evaluation, timing)
    closed_loop("The same, at two calls a second", replace(evaluation, execution_horizon=15), timing)


def pixels(timing: Timing) -> None:
    """With a policy trained for a moment: its skill does not matter, as the bare run replays what it did."""
    job = TrainingJob(
        demonstrations=collect(Collection(task="Handover", episodes=12, obs="pixels", image_size=FRAME)),
        training=load_method("shifted").recipe.training,
        profile=load_profile("trossen"),
        budget=Budget(steps=400, vision_share=0.01),  # so that its convolution is in use
    )
    with tempfile.TemporaryDirectory() as folder:
        train(job, checkpoint := Path(folder) / "pixels.safetensors")
        evaluation = Evaluation(task="Handover", policy=str(checkpoint), method="shifted", episodes=BATCH)
        rate = closed_loop("`Handover`, `shifted`, four 96 × 96 cameras", evaluation, timing)
        robot = SimulatedExperiment(resolve(evaluation)).robot(1)
    robot.reset(evaluation.episode_ids(0, 1))
    renderer = Renderer(robot.model, FRAME)
    frame_s = timing.seconds(lambda: [renderer.draw(robot.world.qpos[0], name) for name in CAMERAS], 250) / len(CAMERAS)
    renderer.close()
    print(f"\nA 96 × 96 frame takes {1000 * frame_s:.2f} ms with {opengl.backend()}.")
    if importlib.util.find_spec("gym_aloha"):
        output = subprocess.run(
            [sys.executable, "-c", GYM_ALOHA, timing.clock.__name__],
            env={k: v for k, v in os.environ.items() if k != "LP_NUM_THREADS"} | {"MUJOCO_GL": opengl.backend() or ""},
            stdout=subprocess.PIPE,
            check=True,
        )
        step_s, their_frame_s = map(float, output.stdout.split()[-2:])
        print("\n| | delaybench | gym-aloha | Ratio |\n|---|--:|--:|--:|")
        print(f"| Ticks/s with cameras | {rate:,.0f} | {1 / step_s:.1f} | {rate * step_s:,.0f}× |")
        frames = f"{1000 * frame_s:.2f} ms | {1000 * their_frame_s:.0f} ms | {their_frame_s / frame_s:.0f}×"
        print(f"| One 96 × 96 frame | {frames} |")


# In a process of its own, so that none of our OpenGL settings reach it.
GYM_ALOHA = """
import sys, time, timeit, gymnasium, gym_aloha
clock = getattr(time, sys.argv[1])
env = gymnasium.make("gym_aloha/AlohaTransferCube-v0", obs_type="pixels_agent_pos")
action = env.reset(seed=0)[0]["agent_pos"].astype("float32")
print(timeit.timeit(lambda: env.step(action), timer=clock, number=20) / 20)
print(timeit.timeit(lambda: env.unwrapped._env.physics.render(96, 96, camera_id="top"), timer=clock, number=20) / 20)
"""


def command(episodes: int) -> tuple[float, float]:
    """CPU seconds and peak MB of the whole command with one worker, start-up included."""
    program = [Path(sys.executable).with_name("delaybench"), "eval", "--task=Handover", "--policy=Handover-shifted"]
    with tempfile.TemporaryDirectory() as folder:
        sizes = [f"--episodes={episodes}", "--workers=1", f"--out={folder}"]
        _, status, usage = os.wait4(subprocess.Popen([*program, *sizes], stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def scaling() -> None:
    print("| Episodes | CPU time | Peak memory |\n|--:|--:|--:|")
    for episodes in (240, 2400):
        print("| {:,} | {:.0f} s | {:.0f} MB |".format(episodes, *command(episodes)), flush=True)
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["state", "pixels"], help="state, pixels, scaling")
    parser.add_argument("--repeats", type=int, default=1, help="each figure is the median of so many")
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine: one core, by processor time")
    options = parser.parse_args()
    if "scaling" in options.parts:  # first, as a child's peak memory counts that of this process when it was started
        scaling()
    for number, part in enumerate(part for part in (state, pixels) if part.__name__ in options.parts):
        if not number:
            print(HEADER)
        part(Timing(options.repeats, *((time.process_time, (1,)) if options.cpu_time else (time.perf_counter, (1, 2)))))
