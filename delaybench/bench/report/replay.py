"""An episode as the positions of everything in its scene, ready to be drawn."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image, ImageOps

from delaybench.analysis.trace import Trace, joint_columns, read_traces
from delaybench.bench.storage import Manifest, read_manifest, trace_files
from delaybench.bench.testbeds import TROSSEN
from delaybench.delays.profile import Profile, load_profile
from delaybench.envs.options import EnvOptions
from delaybench.envs.testbed import EnvTestbed
from delaybench.errors import DelaybenchError
from delaybench.experiment.outcomes import TIMEOUT
from delaybench.seeding import EpisodeId
from delaybench.sim.model import RIG_POSITIONS, build_model, set_joints
from delaybench.sim.renderer import SPECTATOR, Renderer
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot


@dataclass(frozen=True)
class Replay:
    label: str
    outcome: str
    model: mujoco.MjModel
    qpos: np.ndarray  # (ticks, nq)
    trace: Trace  # at least `chunk` and `action.*`
    dt_s: float = TROSSEN.dt_s

    def frames(self, size: tuple[int, int]) -> Iterator[np.ndarray]:
        """(height, width, 3) at each tick."""
        with closing(Renderer(self.model, size, pretty=True)) as renderer:
            yield from (renderer.draw(qpos, SPECTATOR) for qpos in self.qpos)


@dataclass(frozen=True)
class EnvReplay:
    """Someone else's environment draws itself, as the commands are sent to it again."""

    label: str
    outcome: str
    manifest: Manifest
    trace: Trace
    dt_s: float

    def frames(self, size: tuple[int, int]) -> Iterator[np.ndarray]:
        c, given = self.manifest.conditions, self.manifest.details["environment"]
        options, profile = EnvOptions.model_validate(given["options"]), Profile.model_validate(c.profile)
        testbed = EnvTestbed(given["id"], profile, options, limit_s=(c.max_ticks or 1) * c.dt_s)
        for frame in testbed.frames(EpisodeId(c.seed, int(self.trace["episode"][0]), c.split), self.trace):
            yield np.asarray(ImageOps.pad(Image.fromarray(frame), size[::-1], color="#eeeeee"))


def of_trace(trace: Trace, manifest: Manifest, label: str) -> Replay | EnvReplay:
    """A real episode shows the arms alone."""
    if "environment" in manifest.details:
        return EnvReplay(label, str(trace["outcome"][0]), manifest, trace, manifest.conditions.dt_s)
    scene = joint_columns(trace, "scene")[1]
    if manifest.conditions.robot == "real":
        model = build_model(None, {})
    else:
        model = load_task(manifest.details.get("task_file", manifest.conditions.task)).build_model()
    if RIG_POSITIONS + scene.shape[1] != model.nq:
        raise DelaybenchError(f"The scene of {manifest.conditions.task} has changed since this episode was recorded.")
    qpos = np.hstack([np.zeros((len(scene), RIG_POSITIONS)), scene])
    set_joints(model, qpos, joint_columns(trace, "state")[1])
    return Replay(label, str(trace["outcome"][0]), model, qpos, trace)


def of_recording(path: Path, episode: int) -> Replay | EnvReplay:
    """An episode of a result folder, or of one of its trace files."""
    manifest = read_manifest(path if path.is_dir() else path.resolve().parent.parent)
    for file in trace_files(path) if path.is_dir() else [path]:
        for trace in read_traces(file):
            if trace["episode"][0] == episode:
                return of_trace(trace, manifest, manifest.conditions.method)
    raise DelaybenchError(f"{path} has no episode {episode}. Give an --episode that it holds.")


def of_expert(task: str, delays: str, episode: int) -> Replay:
    definition, episodes = load_task(task), [EpisodeId(0, episode)]
    robot = SimulatedRobot(definition, load_profile(delays, simulated=True), 1)
    robot.reset(episodes)
    expert, commands = robot.task.expert(robot.task, episodes), []
    qpos: list[np.ndarray] = []
    while not robot.outcome[0] and len(qpos) < definition.max_ticks:
        qpos.append(robot.world.qpos[0].copy())
        commands.append(robot.send(np.zeros(1, int), expert.command()).commands[0])
    trace = {f"action.{name}": column for name, column in zip(robot.joints, np.transpose(commands), strict=True)}
    trace["chunk"] = np.zeros(len(qpos), int)
    return Replay("scripted expert", robot.outcome[0] or TIMEOUT, robot.model, np.array(qpos), trace)
