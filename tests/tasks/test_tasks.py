from pathlib import Path

import mujoco
import numpy as np
import pytest

from delaybench import content
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.seeding import EpisodeId
from delaybench.tasks import kinematics
from delaybench.tasks.definition import load_task
from delaybench.tasks.robot import SimulatedRobot
from delaybench.tasks.tray_fill import FOODS

LEFT_GRIPPER, RIGHT_GRIPPER = 6, 13


def lead(task, count, tamper=lambda robot, tick, commands: None):
    """The outcomes of the expert, whose commands or scene `tamper` may change."""
    definition, episodes = load_task(task), [EpisodeId(0, i, "validation") for i in range(count)]
    robot = SimulatedRobot(definition, load_profile("trossen"), count, threads=2)
    robot.reset(episodes)
    expert = robot.task.expert(robot.task, episodes)
    for tick in range(definition.max_ticks):
        if len(rows := np.flatnonzero(robot.outcome == "")):
            commands = expert.command()
            tamper(robot, tick, commands)
            robot.send(rows, commands[rows])
    return robot.outcome


@pytest.mark.parametrize(
    "task", [*content.TASKS.names(), content.ROOT / "examples/push/Push.toml"], ids=lambda t: Path(t).stem
)
def test_the_expert_succeeds_as_the_leader_of_a_lagging_follower(task):
    assert (lead(task, 20) == "success").mean() >= 0.95


@pytest.mark.parametrize("task", sorted(set(content.TASKS.names()) - {"PegTap", "Scrub"}))  # which grasp nothing
def test_nothing_but_friction_holds_an_object(task):
    model = load_task(task).build_model()
    assert set(model.eq_type) == {mujoco.mjtEq.mjEQ_JOINT.value}
    assert model.nmocap == 0

    def grease(robot, tick, commands):
        robot.world.batch.expand("geom_friction")[:] = 1e-3

    assert "success" not in lead(task, 2, grease)


@pytest.mark.parametrize("task", ["Handover", "ConveyorPick"])
def test_the_expert_follows_an_item_that_is_moved(task):
    def shove(robot, tick, commands):
        robot.world.qpos[:, 16] += 0.06 * (tick == 15)

    assert (lead(task, 3, shove) == "success").all()


def test_a_handover_needs_a_release():
    def cling(robot, tick, commands):
        commands[:, LEFT_GRIPPER] *= tick < 90

    assert "success" not in lead("Handover", 2, cling)


def test_a_brush_of_the_open_gripper_is_a_drop():
    def never_close(robot, tick, commands):
        commands[:, RIGHT_GRIPPER] = 0.02

    assert (lead("Handover", 2, never_close) == "dropped").all()


def test_a_hold_must_last():
    def fumble(robot, tick, commands):
        commands[robot.task._held_alone.ticks > 3, RIGHT_GRIPPER] = 0.04

    assert "success" not in lead("Handover", 2, fumble)


def test_a_cube_that_is_kept_or_lands_in_the_bowl_unpicked_is_no_success():
    def keep(robot, tick, commands):
        commands[:, RIGHT_GRIPPER] *= tick < 75

    def plant(robot, tick, commands):
        if tick == 0:
            robot.world.qpos[:, 16:19] = robot.task.bowl_m + np.array([0, 0, 0.02])
        commands[:] = robot.world.joints(np.arange(2))

    assert "success" not in [*lead("ConveyorPick", 2, keep), *lead("ConveyorPick", 2, plant)]


def test_the_belts_speed_changes_and_differs_between_episodes():
    xs_m = []

    def watch(robot, tick, commands):
        commands[:] = robot.world.joints(np.arange(2))
        xs_m.append(robot.world.qpos[:, 16].copy())

    lead("ConveyorPick", 2, watch)
    speeds = np.diff(xs_m[10:180], axis=0) * 30
    assert (np.ptp(speeds, axis=0) > 0.02).all()
    assert abs(np.corrcoef(speeds.T)[0, 1]) < 0.8


def test_the_food_that_the_prompt_does_not_name_is_no_success():
    def mishear(robot, tick, commands):
        if tick == 0:
            assert robot.prompt(0) == f"put the {FOODS[robot.task.wanted[0]]} in the tray"
        if tick == 80:  # the food is in hand by now
            robot.task.wanted[:] = (robot.task.wanted + 1) % 3

    assert (lead("TrayFill", 2, mishear) == "wrong_item").all()


def test_one_jerk_topples_the_carton():
    def jerk(robot, tick, commands):
        commands[:, [0, 7]] += np.array([0.15, -0.15]) * (tick > 85)

    assert (lead("TrayCarry", 3, jerk) == "toppled").all()


def moved(by_m):
    """Moves the right tool by that function of the tick and of its place over the item."""

    def tamper(robot, tick, commands):
        poses = kinematics.forward("right", commands[:, 7:13])
        poses[:, :3] += by_m(tick, poses[:, :3] - robot.world.qpos[:, 16:19])
        commands[:, 7:13] = kinematics.inverse("right", poses)

    return tamper


@pytest.mark.parametrize(
    ("offset_mm", "outcome"),
    [((2, 0, 0), "success"), ((6, 0, 0), "too_hard"), ((0, 0, -6), "too_hard"), ((0, 0, 5), "")],
)
def test_a_tap_must_find_the_recess_and_go_neither_too_deep_nor_too_shallow(offset_mm, outcome):
    assert (lead("PegTap", 3, moved(lambda *_: np.array(offset_mm) / 1000)) == outcome).all()


@pytest.mark.parametrize(
    ("by_m", "outcome"),
    [
        (lambda tick, place_m: place_m * [0, -0.7, 0] * (tick > 36), ""),  # strokes of a third
        (lambda tick, place_m: place_m * [0, 0.8, 0] * (tick > 50), "too_hard"),
        (lambda tick, place_m: np.array([0, 0, 0.008]), ""),  # in the air
    ],
)
def test_a_scrub_needs_whole_strokes_on_the_pad_and_inside_the_rim(by_m, outcome):
    assert (lead("Scrub", 3, moved(by_m)) == outcome).all()


def test_a_wrong_task_parameter_is_named(tmp_path):
    text = content.TASKS.find("Handover").read_text().replace("hold_s", "hold")
    (tmp_path / "Mine.toml").write_text(text)
    with pytest.raises(DelaybenchError, match=r"Mine\.toml: parameters: unknown key 'hold'.*hold_s"):
        load_task(tmp_path / "Mine.toml")
