"""Records scripted demonstrations: the expert leads, and the delayed follower and cameras are recorded."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from delaybench import config, provenance
from delaybench.control.policy import PolicySpec, map_arrays
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.experiment.outcomes import SUCCESS
from delaybench.learning.archive import DEMONSTRATIONS
from delaybench.learning.demonstrations import Demonstrations
from delaybench.progress import Progress, say_reused
from delaybench.seeding import EpisodeId
from delaybench.tasks.definition import load_task
from delaybench.tasks.testbed import TaskTestbed
from delaybench.workers import run_jobs

BATCH = 50
MAX_BYTES = 8e9
STRAY_M = 0.015  # the leaderboard's: from flawless demonstrations, a policy with a prefix learns to ignore the scene
_AT_REST = 1e-4  # rad or m in a tick


@dataclass(frozen=True, kw_only=True)
class Collection:
    task: str
    delays: str = "trossen"
    episodes: int = 600
    seed: int = 0
    obs: str = "state"
    cameras: tuple[str, ...] = TaskTestbed.embodiment.cameras
    image_size: tuple[int, int] = (64, 64)
    stray_m: float = STRAY_M

    def testbed(self) -> TaskTestbed:
        """The only place where its names are looked up."""
        return TaskTestbed(load_task(self.task), load_profile(self.delays, simulated=True), None)

    def identity(self, testbed: TaskTestbed) -> str:
        """Equal for collections that give the same demonstrations."""
        pixels = [self.cameras, self.image_size] if self.obs == "pixels" else None
        profile = testbed.profile.as_table()
        parts = [testbed.definition.digest(), profile, self.episodes, self.seed, self.obs, pixels, self.stray_m]
        return config.digest(parts)


def collect_to_file(collection: Collection, out: Path, workers: int = 1) -> dict[str, Any]:
    """Write `out`, unless it holds these demonstrations already. Returns their `source`."""
    testbed = collection.testbed()
    code = testbed.code()
    reused = out.exists()
    if not reused:
        demonstrations = collect(collection, workers, testbed)
        provenance.stamp(out, code, begun=False)
        demonstrations.save(out)
    source: dict[str, Any] = DEMONSTRATIONS.read_header(out)["source"]
    if source.get("identity") != collection.identity(testbed):
        raise DelaybenchError(
            f"{out} holds demonstrations of another task, profile, number, seed or --stray. "
            "Give another --out, or delete it."
        )
    if reused:
        provenance.stamp(out, code, begun=True)
        say_reused(str(out))
    return source


def collect(collection: Collection, workers: int = 1, testbed: TaskTestbed | None = None) -> Demonstrations:
    """The successful ones of `collection.episodes` attempts, on training seeds. `testbed` is the collection's."""
    testbed = testbed or collection.testbed()
    attempts = collection.episodes
    frame_bytes = 3 * len(collection.cameras) * np.prod(collection.image_size) * (collection.obs == "pixels")
    most = int(MAX_BYTES // (testbed.max_ticks * (300 + frame_bytes)))
    if not 1 <= attempts <= most:
        raise DelaybenchError(f"episodes is {attempts}; give 1 to {most}, which is what fits in 8 GB at this size.")
    starts = range(0, attempts, BATCH)
    progress, parts = Progress(f"collect {testbed.task}", attempts, "episodes"), []
    record = functools.partial(_record, collection, testbed)
    for start, part in zip(starts, run_jobs(record, starts, workers), strict=True):
        parts.append(part)
        progress.update(min(start + BATCH, attempts))
    joined = Demonstrations.join(parts)
    if not len(joined.lengths):
        raise DelaybenchError(
            f"The expert of {testbed.task} failed all {attempts} episodes under '{collection.delays}'."
        )
    source = {
        "leader": "scripted",
        "identity": collection.identity(testbed),
        "attempts": attempts,
        "successes": len(joined.lengths),
    }
    return replace(joined, source=source)


def _record(collection: Collection, testbed: TaskTestbed, start: int) -> Demonstrations:
    episodes = [EpisodeId(collection.seed, i, "train") for i in range(start, min(start + BATCH, collection.episodes))]
    spec = PolicySpec(obs=collection.obs, cameras=collection.cameras, image_size=collection.image_size)
    robot = testbed.robot(len(episodes), spec, threads=1)
    robot.reset(episodes)
    expert, rows = robot.task.expert(robot.task, episodes), np.arange(len(episodes))
    expert.stray_m = collection.stray_m
    last = robot.world.joints(rows)
    ticks: list[dict[str, Any]] = []
    while len(rows) and len(ticks) < testbed.max_ticks:
        commands = expert.command()
        seen = robot.observe(rows) | {"capture_s": robot.read(rows).capture_s}
        ticks.append(seen | {"action": commands[rows], "row": rows})
        robot.send(rows, commands[rows])
        # A success is recorded until the leader rests, so that holding its last command is the true sequel.
        moving = np.abs(commands - last).max(axis=1) > _AT_REST
        rows, last = rows[((robot.outcome == "") | ((robot.outcome == SUCCESS) & moving))[rows]], commands
    robot.close()

    table = map_arrays(lambda *arrays: np.concatenate(arrays), *ticks)
    kept = np.flatnonzero(robot.outcome == SUCCESS)
    order = np.argsort(table["row"], kind="stable")
    order = order[np.isin(table["row"][order], kept)]
    table = map_arrays(lambda a: a[order].astype(np.float32) if a.dtype == float else a[order], table)
    return Demonstrations(
        joints=testbed.embodiment.joints,
        dt_s=testbed.embodiment.dt_s,
        action=table["action"],
        state=table["agent_pos"],
        lengths=np.bincount(table["row"], minlength=len(episodes))[kept],
        prompts=tuple(robot.prompt(row) for row in kept.tolist()),
        cameras=testbed.embodiment.cameras,
        capture_s=table["capture_s"],
        images=table.get("pixels", {}),
        environment_state=table.get("environment_state"),
        task=testbed.task,
    )
