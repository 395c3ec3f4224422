"""Each method's equations, against values worked out from its paper."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from delaybench.control.splices import ensemble_weights
from delaybench.learning import catalogue
from delaybench.learning.flow import Query, integrate
from delaybench.learning.objectives import future_rtc, legato, remac, xiaomi
from delaybench.learning.samplers import bid, paint, rtc, seam


@pytest.mark.parametrize(
    ("d", "e", "horizon", "schedule", "expected"),
    [
        (2, 6, 10, "ones", [1] * 6),
        (2, 6, 10, "zeros", [1, 1]),
        (2, 6, 10, "linear", [1, 1, 0.8, 0.6, 0.4, 0.2]),
        (2, 6, 10, "exp", [1, 1, 0.5706, 0.2871, 0.1145, 0.0258]),
        (3, 5, 50, "exp", [1, 1, 1, 0.3677, 0.0767]),
        (0, 4, 8, "linear", [0.8, 0.6, 0.4, 0.2]),
        *((4, 2, 8, schedule, [1, 1]) for schedule in ("ones", "zeros", "linear", "exp")),
    ],
)
def test_rtc_weights(d, e, horizon, schedule, expected):
    (weights,) = rtc.overlap_weights(torch.tensor([d]), torch.tensor([e]), horizon, schedule).tolist()
    assert weights == pytest.approx(expected + [0] * (horizon - len(expected)), abs=1e-4)


def test_rtc_gain():
    taus = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.9]
    assert [rtc.guidance_gain(t, 5) for t in taus] == pytest.approx([5, 5, 4.25, 2.7619, 2.1667, 2, 5], abs=1e-4)
    assert [rtc.guidance_gain(t, 10) for t in taus[:2]] == pytest.approx([10, 9.1111], abs=1e-4)


@pytest.mark.parametrize(("jacobian", "expected"), [(True, 0.7476), (False, 1.006)])
def test_one_rtc_step(jacobian, expected):
    def denoise(x, times):  # v = −0.5x
        return x + (1 - times[..., None]) * -0.5 * x

    x, pull = torch.full((1, 1, 1), 0.4), torch.tensor(rtc.guidance_gain(0.2, 5))
    assert rtc.guided_step(denoise, x, torch.ones(1), pull, 0.2, 5, jacobian).item() == pytest.approx(expected)


def test_act_weights():
    def weights(count, decay):
        return ensemble_weights(np.ones((count, 1), bool), decay)[:, 0]

    assert weights(4, 0.01) == pytest.approx([0.253762, 0.251237, 0.248738, 0.246263], abs=1e-6)
    assert weights(4, 0.01) @ [1, 2, 3, 4] == pytest.approx(2.4875, abs=1e-4)
    assert weights(3, 0.5) == pytest.approx([0.506480, 0.307196, 0.186324], abs=1e-6)
    assert weights(50, 0.01)[[0, -1]] == pytest.approx([0.025288, 0.015492], abs=1e-6)
    expired_first = ensemble_weights(np.array([[False], [True], [True], [True]]), 0.5)[:, 0]
    assert expired_first == pytest.approx([0, *weights(3, 0.5)])


def test_legato_follows_the_papers_recurrence_to_the_chunk():
    one, seen = torch.ones(1, 1, 1), []

    def denoise(x, times):
        seen.append((x.item(), times.item()))
        return one

    assert legato.continue_from(denoise, -one, one, torch.tensor([[0.5]]), 5).item() == pytest.approx(1.0)
    # It sees what it was trained on: x = (1 − τ)(ωA + (1 − ω)ε) + τA, which is τ here.
    np.testing.assert_allclose(seen, [(tau, tau + (1 - tau) / 2) for tau in np.arange(5) / 5], atol=1e-6)
    (omega,) = legato.schedule(torch.tensor([2]), torch.tensor([3]), 7).tolist()
    assert omega == pytest.approx([1, 1, 0.8536, 0.5, 0.1464, 0, 0], abs=1e-4)


def test_bids_backward_loss():
    candidates = torch.tensor([[[[3.0, 4], [0, 2]]], [[[0, 0], [60, 80]]]])
    assert bid.backward_loss(candidates, torch.zeros(1, 2, 2), torch.tensor([[1, 0.5]])).tolist() == [[6], [50]]


def test_remacs_consistency_counts_only_the_prefix():
    adapted = torch.tensor([[[1.0, 2], [3, 0], [9, 9], [9, 9]]])
    # Its authors' term is 14 / (4 entries × 2 joints), beside terms that are twice our means over the joints.
    assert remac.consistency(adapted, 0 * adapted, torch.tensor([2])).item() == 14 / 8 / 2


def test_xiaomis_window_hidden_prefix_and_weights():
    delay = torch.tensor([4])
    assert xiaomi.visibility(delay, 8)[0, 6].nonzero().flatten().tolist() == [2, 3, 4, 5, 6]
    hidden = xiaomi.visibility(delay, 8, torch.ones(1, 8, dtype=torch.bool))[0]
    assert (hidden[4].nonzero().flatten().tolist(), hidden[3].sum()) == ([2, 3, 4], 4)
    errors = torch.tensor([[[99.0], [0], [1], [5]]])
    assert xiaomi.error_weights(errors, 0 * errors, torch.tensor([1])).flatten().tolist() == [5, 0.5, 0.5, 2.5]


def test_paint_inverts_the_flow_for_the_prefix_and_keeps_the_other_noise():
    def denoise(x, times):  # v = 0.5x: of two steps back, the first halves x and the second takes a quarter off
        return x + (1 - times[..., None]) * 0.5 * x

    noise, old, fixed = torch.tensor([[[0.3], [-1]]]), torch.full((1, 2, 1), 2.0), torch.tensor([[[True], [False]]])
    assert paint.repainted(denoise, noise, old, fixed, 2).flatten().tolist() == pytest.approx([0.75, -1])
    reached = integrate(denoise, paint.repainted(denoise, noise, old, fixed, 100), steps=100)
    assert reached.flatten().tolist() == pytest.approx([2, -np.exp(0.5)], rel=0.02)


def test_paint_draws_the_old_plans_next_commands_from_a_policy_that_could_have_drawn_them():
    def network(x, times, context):  # the exact denoiser for entries that are independent, and N(0, 1)
        return (times / (times**2 + (1 - times) ** 2))[..., None] * x

    old, lengths = torch.linspace(-1, 1, 40).view(2, 10, 2), torch.tensor([8, 0])
    query = Query(
        **dict.fromkeys(("context", "state", "scene", "words", "prefix_length")),
        plan=old,
        planned_length=lengths,
        conditioning=torch.full((2, 1), 4),
        seeds=np.arange(2),
    )
    drawn = paint.Paint(paint.Paint.Options()).sample(SimpleNamespace(network=network), query)
    free = integrate(lambda x, times: network(x, times, None), query.noise())
    assert (drawn - old)[0, :4].abs().mean() < 0.3 * (free - old)[0, :4].abs().mean()
    assert torch.equal(drawn[0, 4:], free[0, 4:])
    assert torch.equal(drawn[1], free[1])  # a first chunk has no old plan


@pytest.mark.parametrize(("tau", "expected"), [(0.1, 0.396), (0.5, 0.46), (1.0, 0.72)])
def test_one_seam_nudge(tau, expected):
    assert seam.nudged(*torch.tensor([0.4, 2, 0.1]), tau).item() == pytest.approx(expected)


def test_future_rtcs_transport_starts_as_the_identity():
    assert future_rtc.transported(*torch.tensor([2.0, 0, 0, 0, 0])).item() == 2
    # A strength of 0.5, a gain of 1.5 and a gate of 0.25.
    assert future_rtc.transported(*torch.tensor([2, 0, np.log(3), -np.log(3), 4])).item() == pytest.approx(3.5)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("plain", {}, 1),
        ("seam", {}, 1),
        ("rtc", {}, 1.28),
        ("rtc", {"jacobian": False}, 1),
        ("bid", {}, 2.94),
        ("bid", {"samples": 1}, 1),
        ("bid", {"samples": 6}, 1.645),
        ("paint", {}, 1.37),
    ],
)
def test_a_samplers_cost_follows_its_options(name, options, expected):
    kind = catalogue.find("sampler", name)
    assert kind(kind.Options(**options)).cost() == pytest.approx(expected, abs=0.005)
