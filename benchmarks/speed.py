"""Speed, as ratios within one run. Takes about ten minutes; run it on an idle machine of two cores.

    python benchmarks/speed.py [state] [pixels] [scaling]

The comparison with gym-aloha needs: pip install --no-deps gym-aloha==0.1.5, and the `dm` extra.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from mujoco.batch import Batch

from delaybench.bench.batches import evaluate
from delaybench.bench.collect import Collection, collect
from delaybench.bench.evaluation import Evaluation
from delaybench.bench.simulated import BATCH, SimulatedExperiment
from delaybench.delays.profile import load_profile
from delaybench.learning.architecture import Budget
from delaybench.learning.train import TrainingJob, train
from delaybench.methods.loading import load_method
from delaybench.rig import CAMERAS
from delaybench.sim import opengl
from delaybench.sim.model import SUBSTEPS
from delaybench.sim.renderer import Renderer

REPEATS = 3
FRAME = (96, 96)


def seconds(work: Callable[[], object], times: int = 1) -> float:
    start_s = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start_s) / times


def bare_replay(experiment: SimulatedExperiment) -> tuple[Callable[[int], None], int]:
    """Record a batch's controls, and return what plays them through `mujoco.batch` alone on so many threads.

    The second value is their number of ticks.
    """
    episodes = experiment.evaluation.episode_ids()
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


def closed_loop(label: str, evaluation: Evaluation, cores: int, replay: Callable[[int], None], ticks: int) -> float:
    """Times all of `evaluate`: loading, the policy, images, traces and scores. Returns ticks a second."""

    def ours() -> None:
        with tempfile.TemporaryDirectory() as folder:
            evaluate(evaluation, Path(folder), workers=cores)

    pairs = [(seconds(ours), seconds(lambda: replay(cores))) for _ in range(REPEATS)]
    rate, bare = (ticks / statistics.median(column) for column in zip(*pairs, strict=True))
    share = statistics.median(bare_s / ours_s for ours_s, bare_s in pairs)
    print(f"{label}, {cores} core(s): {rate:,.0f} ticks/s, bare {bare:,.0f}: {share:.1%}", flush=True)
    return rate


def shifted(task: str, policy: str) -> Evaluation:
    return Evaluation(task=task, policy=policy, method="shifted", episodes=BATCH)


def state() -> None:
    for task in ("ConveyorPick", "Handover"):
        evaluation = shifted(task, f"{task}-shifted")
        recorded = bare_replay(SimulatedExperiment(evaluation))
        for cores in (1, 2):
            closed_loop(f"State, {task}", evaluation, cores, *recorded)


def pixels() -> None:
    """With a policy trained for a moment: its skill does not matter, as the bare run replays what it did."""
    job = TrainingJob(
        demonstrations=collect(Collection(task="Handover", episodes=30, obs="pixels", image_size=FRAME)),
        training=load_method("shifted").recipe.training,
        profile=load_profile("trossen"),
        budget=Budget(steps=1000, vision_share=0.01),  # so that its convolution is in use
    )
    with tempfile.TemporaryDirectory() as folder:
        train(job, checkpoint := Path(folder) / "pixels.safetensors")
        experiment = SimulatedExperiment(evaluation := shifted("Handover", str(checkpoint)))
        recorded = bare_replay(experiment)
        _, rate = (closed_loop("Four 96 × 96 cameras, Handover", evaluation, cores, *recorded) for cores in (1, 2))
    robot = experiment.robot(1)
    robot.reset(evaluation.episode_ids(0, 1))
    renderer = Renderer(robot.model, FRAME)
    frame_s = seconds(lambda: [renderer.draw(robot.world.qpos[0], name) for name in CAMERAS], 250) / len(CAMERAS)
    renderer.close()
    print(f"A 96 × 96 frame ({opengl.backend()}): {1000 * frame_s:.2f} ms")
    if importlib.util.find_spec("gym_aloha"):
        output = subprocess.run(
            [sys.executable, "-c", GYM_ALOHA],
            env={k: v for k, v in os.environ.items() if k != "LP_NUM_THREADS"} | {"MUJOCO_GL": opengl.backend() or ""},
            stdout=subprocess.PIPE,
            check=True,
        )
        step_s, their_frame_s = map(float, output.stdout.split()[-2:])
        print(f"gym-aloha as shipped, 640 × 480 at every step: {1 / step_s:.2f} steps/s: {rate * step_s:,.0f}×")
        print(f"Its frame at 96 × 96: {1000 * their_frame_s:.0f} ms: {their_frame_s / frame_s:.0f}×")


# In a process of its own, so that none of our OpenGL settings reach it.
GYM_ALOHA = """
import timeit, gymnasium, gym_aloha
env = gymnasium.make("gym_aloha/AlohaTransferCube-v0", obs_type="pixels_agent_pos")
action = env.reset(seed=0)[0]["agent_pos"].astype("float32")
print(timeit.timeit(lambda: env.step(action), number=20) / 20)
print(timeit.timeit(lambda: env.unwrapped._env.physics.render(96, 96, camera_id="top"), number=20) / 20)
"""


def command(episodes: int, workers: int) -> tuple[float, float]:
    """Seconds and peak MB of the whole command, start-up included."""
    program = [Path(sys.executable).with_name("delaybench"), "eval", "--task=Handover", "--policy=Handover-shifted"]
    with tempfile.TemporaryDirectory() as folder:
        start_s = time.perf_counter()
        sizes = [f"--episodes={episodes}", f"--workers={workers}", f"--out={folder}"]
        process = subprocess.Popen([*program, *sizes], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return time.perf_counter() - start_s, usage.ru_maxrss / 1024


def scaling() -> None:
    (few_s, few_mb), (many_s, many_mb), (two_s, _) = command(240, 1), command(2400, 1), command(2400, 2)
    print(
        f"2,400 episodes against 240: {many_s:.0f} s, {many_s / few_s:.1f}×; {many_mb:.0f} MB, {many_mb / few_mb:.2f}×"
    )
    print(f"Two workers against one, 2,400 episodes: {two_s:.0f} s: {many_s / two_s:.2f}×")
    with ThreadPoolExecutor(2) as pool:
        apart_s = seconds(lambda: list(pool.map(command, (1200, 1200), (1, 1))))
    print(f"What these cores allow, as two separate commands of 1,200: {apart_s:.0f} s: {many_s / apart_s:.2f}×")


if __name__ == "__main__":
    # Scaling is first, as a child's peak memory counts that of this process when it was started.
    parts = {"scaling": scaling, "state": state, "pixels": pixels}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    chosen = parser.parse_args().parts or parts
    for name, part in parts.items():
        if name in chosen:
            part()
