"""The shipped baseline must catch the faults that it is there for. `make test` runs the passing case."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest

from delaybench.bench import check
from delaybench.bench.check_scores import time_policy
from delaybench.bench.policies import load_policy
from delaybench.control.splices import Switch
from delaybench.errors import DelaybenchError
from delaybench.rig import STAGING_POSE

BASELINE = check.read_baseline(check.BUILT_IN)
CASE = next(case for case in BASELINE.cases if (case.task, case.method) == ("ConveyorPick", "shifted"))


def worse(policy=None):
    measured = check.measure(CASE, threads=2, policy=policy).case
    return {finding.metric for finding in check.compare(CASE, measured, BASELINE.tolerances) if not finding.passed}


@pytest.mark.parametrize("slip", [-1, 1])
def test_a_splice_that_is_off_by_one_tick_fails(slip, monkeypatch):
    monkeypatch.setattr(Switch, "join", lambda _, a: a.chunk[a.start - a.origin + slip * bool(a.number) :])
    assert "position_jump" in worse()


def test_a_dropped_prefix_fails():
    reference = load_policy(CASE.policy)

    class Forgetful:
        def predict(self, request):
            return reference.predict(replace(request, prefix_length=0 * request.prefix_length))

    assert {"position_jump", "command_rms_jerk"} <= worse(Forgetful())


@pytest.mark.parametrize(
    ("metric", "change", "passes"),
    [
        ("success_rate", lambda value: value - 0.04, True),
        ("success_rate", lambda value: value - 0.2, False),
        ("position_jump", lambda value: value * 1.1, True),
        ("position_jump", lambda value: value * 0.1, True),
        ("position_jump", lambda value: None, False),
        ("arm_speed", lambda value: value * 0.8, True),
        ("arm_speed", lambda value: value * 0.5, False),
        ("inference_ms", lambda value: value + 30, True),
        ("inference_ms", lambda value: value + 300, False),
        ("error_rate", lambda value: 0.02, False),
    ],
)
def test_tolerances(metric, change, passes):
    measured = CASE.model_copy(update={"scores": CASE.scores | {metric: change(CASE.scores[metric])}})
    assert all(finding.passed for finding in check.compare(CASE, measured, BASELINE.tolerances)) == passes


def test_a_slower_machine_is_not_a_slower_model():
    stored = CASE.model_copy(update={"scores": {"inference_ms": 100}, "yardstick_ms": 1})
    slow = stored.model_copy(update={"scores": {"inference_ms": 400}, "yardstick_ms": 4})
    assert check.compare(stored, slow, BASELINE.tolerances)[0].passed


class Swaying:
    """Never succeeds, so success guards nothing."""

    fault = None

    def predict(self, request):
        ticks, chunks = request.step[:, None] + np.arange(50), np.tile(STAGING_POSE, (len(request), 50, 1))
        chunks[:, :, 7] += 0.3 * np.sin(ticks / 10) * (self.fault != "still")
        chunks[:, :, 13] += 0.002 * (ticks % 2) * (self.fault == "chatter")
        time.sleep(0.1 * (self.fault == "slow"))
        return chunks


@pytest.mark.parametrize(
    ("fault", "metric", "joint"),
    [
        ("still", "arm_speed", "right_joint_0"),
        ("chatter", "gripper_rms_jerk", "right_gripper"),
        ("slow", "inference_ms", None),
    ],
)
def test_a_failure_names_the_case_and_the_joint_and_leaves_a_page(command, monkeypatch, tmp_path, fault, metric, joint):
    pin = ["--task", "Handover", "--policy", f"{__name__}:Swaying", "--delays", "slow", "--episodes", 1]
    monkeypatch.setattr(check, "time_policy", lambda *given: (time_policy(*given)[0], 1.0))  # one machine
    assert command("check", *pin, "--update")[0] == 0
    monkeypatch.setattr(Swaying, "fault", fault)
    status, output, _ = command("check", "--out", "page.html")
    (line,) = [line for line in output.splitlines() if f"naive, slow: {metric} went from" in line]
    assert (status, joint is None or f"most at {joint}" in line) == (1, True)
    assert f"{metric} went from" in (tmp_path / "page.html").read_text()


def test_a_baseline_of_version_1_still_guards_what_it_stored(tmp_path):
    old = CASE.model_dump(exclude={"joints", "yardstick_ms"}) | {"scores": {"position_jump": 1e-4}}
    (tmp_path / "old.json").write_text(json.dumps({"version": 1, "cases": [old]}))
    baseline = check.read_baseline(tmp_path / "old.json")
    (failed,) = [f for f in check.compare(baseline.cases[0], CASE, baseline.tolerances) if not f.passed]
    assert (failed.metric, "It is largest at" in failed.in_words()) == ("position_jump", True)


def test_a_baseline_of_0_2_0_that_fails_says_that_the_rules_have_changed():
    old = check.Case(**CASE.model_dump(exclude={"rules_version"}))
    assert all(finding.passed for finding in check.compare(old, CASE, BASELINE.tolerances))
    worse = CASE.model_copy(update={"scores": CASE.scores | {"success_rate": 0.1}})
    with pytest.raises(DelaybenchError, match=r"success_rate went .* an earlier delaybench stored .* --update"):
        check.compare(old, worse, BASELINE.tolerances)


def test_updating_picks_the_checkpoints_method_and_leaves_other_cases_alone():
    def chosen(cases, **given):
        return {i: (case.policy, case.method) for i, case in check.choose(cases, given, update=True).items()}

    base = (check.Case(task="Handover", policy="Handover-base"),)
    assert chosen((), task="Handover", policy="Handover-shifted") == {0: ("Handover-shifted", "shifted")}
    assert chosen(base, task="Handover", policy="Handover-shifted") == {1: ("Handover-shifted", "shifted")}
    assert chosen(BASELINE.cases, policy="ConveyorPick-base") == {2: ("ConveyorPick-base", "naive")}
    with pytest.raises(DelaybenchError, match="several policies"):
        chosen(BASELINE.cases, policy="mine:make")
