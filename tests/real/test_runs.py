"""Whole runs against the simulated controllers."""

import json
import signal
import time
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from real.rig_policies import Ramp
from typer.testing import CliRunner

from delaybench import Runtime
from delaybench.analysis.trace import joint_columns
from delaybench.bench import storage
from delaybench.bench.arms.drills import DRILLS
from delaybench.bench.arms.trials import evaluate_on_rig
from delaybench.cli.app import app
from delaybench.control.policy import PolicySpec
from delaybench.errors import DelaybenchError
from delaybench.real import excitation
from delaybench.real.arm import Arm
from delaybench.real.check import _watch
from delaybench.real.rigfile import load_rig
from delaybench.remote import messages
from delaybench.remote.server import serving
from delaybench.rig import DT_S


def told(rig, since_s):
    return [entry for controller in rig.controllers.values() for entry in controller.journal(since_s)]


def check(rig, *options):
    run = CliRunner().invoke(app, ["robot", "check", str(rig.path), "--json", *options])
    return run.exit_code, json.loads(run.stdout)


def test_check_moves_nothing_and_names_only_what_is_wrong(rig, configure):
    start_s = time.monotonic()
    status, report = check(rig)
    assert (status, report["ok"], told(rig, start_s)) == (0, True, [])
    assert report["arms"]["left"]["firmware"].startswith("1.")
    assert report["cameras"]["cam_high"]["clock"] == "global_time"

    configure(timeouts={"connect_s": 1}, cameras=[])
    rig.controllers["left"].process.send_signal(signal.SIGSTOP)
    status, report = check(rig)
    rig.controllers["left"].process.kill()
    rig.controllers["left"].process.wait()
    assert (status, report["arms"]["right"]["ok"]) == (1, True)
    assert "Cannot connect to the left arm" in report["arms"]["left"]["summary"]


def test_other_firmware_is_refused_with_the_mend(rig):
    import trossen_arm_sim as sim

    rig.controllers["left"].process.kill()  # frees its address
    rig.controllers["left"].process.wait()
    settings = load_rig(rig.path)
    server = sim.TrossenArmSimServer(sim.WidowXSim(), host=str(settings.left.address), driver_version="1.9")
    server.start()
    try:
        with pytest.raises(DelaybenchError, match=r"must share major\.minor"):
            Arm("left", settings.left, settings.timeouts).connect()
    finally:
        server.stop()


def test_gains_are_read_from_a_physical_controller(rig):
    import trossen_arm

    settings = load_rig(rig.path)
    arm = Arm("left", settings.left, settings.timeouts)  # never connected: its simulator has no gains
    arm._address = SimpleNamespace(is_loopback=False)
    arm._driver = SimpleNamespace(get_motor_parameters=lambda: trossen_arm.StandardMotorParameters.wxai_v0_20250509)
    assert arm._position_gains() == [120, 120, 120, 80, 40, 40, 20]


def test_an_unattended_run_is_real_unmarked_and_timed(rig, evaluation, tmp_path, capfd):
    start_s = time.monotonic()
    wanted = evaluation("ChecksItsImage", time_limit_s=1.5, execution_horizon=10, prompt="fold it")
    evaluate_on_rig(wanted, rig.path, tmp_path, yes=True)
    result = storage.read_result(tmp_path)
    summary, (trace,) = result.summary(), result.traces()
    assert (summary["robot"], summary["latency"], summary["task"]) == ("real", "measured", "Fold towel")
    assert (summary["success_rate"], summary["outcomes"]) == (None, {"unmarked": 1})
    assert result.manifest.details["rig"]["goal_time_s"] == 0.1
    assert "a policy may print" not in capfd.readouterr().out

    slots = trace["deadline_s"] / DT_S
    np.testing.assert_allclose(slots, slots.round(), atol=1e-6)
    times = [trace[key] for key in ("deadline_s", "timestamp", "command_s")]
    assert (np.diff(times, axis=0) > 0).all()
    assert np.ptp(trace["controller_s.left"]) == pytest.approx(np.ptp(trace["timestamp"]), rel=0.5)
    assert (trace["capture.cam_high"] < trace["timestamp"]).all()
    answered = np.flatnonzero(np.isfinite(trace["arrival_tick"]))
    used = trace["arrival_tick"][answered].astype(int)
    answered, used = answered[used < 45], used[used < 45]
    assert len(answered)
    assert (trace["request_s"][answered] < trace["arrival_s"][answered]).all()
    assert (trace["arrival_s"][answered] <= trace["timestamp"][used]).all()
    assert trace["state.right_joint_1"][-1] > trace["state.right_joint_1"][0] + 0.03

    journal = rig.controllers["right"].journal(start_s)
    heights = [entry["goal"][1] for entry in journal if entry["goal"]]
    assert max(heights) == pytest.approx(trace["action.right_joint_1"].max(), abs=0.03)
    assert (heights[-1], journal[-1]["braked"]) == (pytest.approx(0, abs=0.06), True)

    with pytest.raises(DelaybenchError, match="holds a run already"):
        evaluate_on_rig(wanted, rig.path, tmp_path, yes=True)


@pytest.mark.parametrize(("task", "prompt"), [("Towel", None), ("Handover", None), ("Towel", "fold it")])
def test_a_server_drives_the_rig_and_gets_only_the_prompt_that_was_given(
    rig, evaluation, tmp_path, monkeypatch, task, prompt
):
    prompts, read = set(), messages._read
    monkeypatch.setattr(messages, "_read", lambda sent, *rest: prompts.add(sent.get("prompt")) or read(sent, *rest))
    with serving(Ramp()) as address:
        wanted = replace(evaluation(task=task, prompt=prompt), policy=address)
        (trace,) = evaluate_on_rig(wanted, rig.path, tmp_path, yes=True).traces()
    assert (trace["outcome"][0], trace["action.left_joint_1"][0]) == ("unmarked", pytest.approx(0.1))
    assert prompts - {"hold still"} == {prompt}  # the client's own first call is discarded


@pytest.mark.parametrize("method", ["sync", "shifted", "smooth"])
def test_every_command_on_the_rig_is_the_runtimes(rig, evaluation, tmp_path, monkeypatch, method):
    steps, step = [], Runtime.step
    monkeypatch.setattr(Runtime, "step", lambda *given, **age: steps.append(step(*given, **age)) or steps[-1])
    wanted = evaluation(method=method, time_limit_s=1.2, execution_horizon=6)
    (real,) = evaluate_on_rig(wanted, rig.path, tmp_path, yes=True).traces()
    assert real["chunk"].max() >= 1
    np.testing.assert_array_equal(joint_columns(real, "unclamped")[1], steps[-36:])
    asked = np.isfinite(real["arrival_tick"])
    assert (real["prefix_length"][asked] > 0).all() == (method == "shifted")


def test_a_policy_slower_than_the_profile_says_causes_no_stop_on_every_chunk(rig, evaluation, tmp_path):
    wanted = evaluation("Slow", time_limit_s=7, execution_horizon=50)
    (trace,) = evaluate_on_rig(wanted, rig.path, tmp_path, yes=True).traces()
    before, after = trace["chunk"][:-1], trace["chunk"][1:]
    assert np.nanmin(trace["latency_ms"]) > 350
    # One chunk follows another with no held tick. Chunk 0 does not count, as its successor is asked for early.
    assert ((before >= 1) & (after > before)).any()


def test_clamps_are_applied_and_counted(rig, configure, evaluation, tmp_path):
    configure(arms={"high": [0.25, 3, 2, 1, 1, 3, 0.04]})
    start_s = time.monotonic()
    result = evaluate_on_rig(evaluation("Wild"), rig.path, tmp_path, yes=True)
    (trace,), summary = result.traces(), result.summary()
    np.testing.assert_allclose(trace["action.left_joint_0"], [0, 0.1, 0.2] + [0.25] * 6)  # 3 rad/s at 30 Hz
    assert (trace["unclamped.left_joint_0"][1:] == 0.6).all()
    assert (summary["position_clamps"], summary["speed_clamps"]) == (8, 2)
    assert max(entry["goal"][0] for entry in told(rig, start_s) if entry["goal"]) < 0.26


@pytest.mark.parametrize(
    ("policy", "yes", "message"),
    [
        ("DeclaresState", True, "object poses"),
        ("InDegrees", True, "not degrees"),
        ("ReadsState", True, "object poses"),
        ("Missing", True, "could not be made"),
        ("Ramp", False, "no terminal"),
    ],
)
def test_refusals_come_before_any_motion(rig, evaluation, tmp_path, policy, yes, message):
    start_s = time.monotonic()
    with pytest.raises(DelaybenchError, match=message):
        evaluate_on_rig(evaluation(policy), rig.path, tmp_path / "out", yes=yes)
    assert told(rig, start_s) == []
    assert not (tmp_path / "out").exists()


def test_what_identify_needs(rig):
    start_s = time.monotonic()
    observation = excitation.observe_rig(rig.path, PolicySpec(image_size=(10, 12)))
    assert observation["pixels"]["cam_high"].shape == (1, 10, 12, 3)
    assert excitation.describe_rig(rig.path)["simulated_controllers"]
    stamps = excitation.record_cameras(rig.path, duration_s=0.5)
    assert (stamps["timestamp"] - stamps["capture.cam_high"] >= 0.015).all()
    assert told(rig, start_s) == []

    trace = excitation.record_excitation(rig.path, yes=True, duration_s=3)
    assert (trace["chunk"] >= 0).all()
    assert trace["position_clamps"].sum() + trace["speed_clamps"].sum() == 0
    assert (np.ptp(joint_columns(trace, "state")[1], axis=0) > 0.01).tolist() == ([True] * 6 + [False]) * 2


@pytest.fixture
def rehearse(rig, monkeypatch):
    monkeypatch.setattr("delaybench.bench.arms.rehearsal.simulated_rig", lambda *_, **__: nullcontext(rig))
    monkeypatch.setattr("delaybench.real.check._watch", lambda read, _: _watch(read, 0))  # for speed
    return lambda *options: CliRunner().invoke(app, ["robot", "rehearse", "--time-limit", "0.2", *options])


def test_a_sound_rehearsal_passes(rehearse, tmp_path):
    run = rehearse("--fault", "killed-controller", "--out", str(tmp_path))
    assert run.exit_code == 0, run.output
    assert run.stdout.count("not marked") == 3
    assert "left unconfirmed" in run.stdout
    assert "both braked" not in run.stdout
    assert "ok    parking" in run.stdout
    assert run.stdout.splitlines()[-1].startswith("The rehearsal passed")
    results = storage.find_results(tmp_path / "trials")
    assert [result.manifest.conditions.method for result in results] == ["naive", "smooth", "sync"]


def test_a_clamped_gripper_and_a_failed_drill_fail_the_rehearsal(rehearse, monkeypatch):
    monkeypatch.setitem(DRILLS, "leaping-policy", replace(DRILLS["leaping-policy"], cause="arm_lost"))
    run = rehearse("--method", "naive", "--policy", "rig_policies:OtherGripper", "--fault", "leaping-policy")
    assert run.exit_code == 1, run.output
    assert "right_gripper was clamped at 100% of ticks" in run.stdout
    assert run.stdout.splitlines()[-1].startswith("The rehearsal FAILED: naive, leaping-policy.")
