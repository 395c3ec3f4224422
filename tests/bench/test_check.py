"""The shipped baseline must catch the faults that it is there for. `make test` runs the passing case."""

from dataclasses import replace

import numpy as np
import pytest

from delaybench.bench import check
from delaybench.bench.policies import load_policy
from delaybench.methods.shifted import Shifted

BASELINE = check.read_baseline(check.BUILT_IN)
CASE = next(case for case in BASELINE.cases if (case.task, case.method) == ("ConveyorPick", "shifted"))


def worse(policy=None):
    measured, _ = check.measure(CASE, threads=2, policy=policy)
    return {finding.metric for finding in check.compare(CASE, measured, BASELINE.tolerances) if not finding.passed}


@pytest.mark.parametrize("slip", [-1, 1])
def test_a_splice_that_is_off_by_one_tick_fails(slip, monkeypatch):
    splice = Shifted.splice
    monkeypatch.setattr(
        Shifted,
        "splice",
        lambda rule, a: splice(rule, replace(a, chunk=np.roll(a.chunk, slip, 0)[: 50 - max(-slip, 0)])),
    )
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
        ("error_rate", lambda value: 0.02, False),
    ],
)
def test_tolerances(metric, change, passes):
    measured = CASE.model_copy(update={"scores": CASE.scores | {metric: change(CASE.scores[metric])}})
    assert all(finding.passed for finding in check.compare(CASE, measured, BASELINE.tolerances)) == passes
