"""Other people's logs of real arms. Each kind is also tested on generated data in the files beside this one."""

from pathlib import Path

import numpy as np
import pytest

from delaybench import score

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"
pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are not here")


@pytest.mark.parametrize(
    ("name", "horizon", "count", "pause_ms"), [("inference_actions", 5, 34, 7250), ("inference_actions_25", 25, 17, 94)]
)
def test_pi0_with_blocking_inference(name, horizon, count, pause_ms):
    scored = score(RECORDINGS / "realman-pi0" / f"{name}.csv")
    assert scored["boundary_rows"] == [horizon * (i + 1) for i in range(count)]
    assert scored.diagnoses[0].cause == "pauses"
    assert scored.diagnoses[0].figures["mean_ms"] == pytest.approx(pause_ms, abs=15)
    assert not any("missing" in note for note in scored.notes)


def test_act_chunks():
    commands = np.delete(np.load(RECORDINGS / "piper-act-chunks" / "action_chunks.npz")["action"], [6, 13], axis=1)
    scored = score({f"action.j{i}": column for i, column in enumerate(commands.T)}, fps=30)
    assert scored["boundary_rows"] == list(range(100, 700, 100))
    assert scored["position_jump"] == pytest.approx(0.104, abs=0.001)
    found = {each.cause: each.figures for each in scored.diagnoses}
    assert "chunks_disagree" in found
    assert found["noise_inside_chunks"]["noise"] / np.sqrt(12) == pytest.approx(0.0023, rel=0.1)


@pytest.mark.parametrize(
    ("name", "fps", "is_smooth"),
    [
        ("koch-screwdriver-v21", None, False),
        ("pusht/pusht_state.npz", 10, False),
        ("so101-scripted/random_waypoints.csv", None, True),
        ("so101-scripted/wave_motion.csv", None, True),
    ],
)
def test_no_boundary_where_no_policy_ran(name, fps, is_smooth):
    scored = score(RECORDINGS / name, fps=fps)
    assert scored["boundaries"] == 0
    assert set(scored.causes) <= (set() if is_smooth else {"first_chunk_jump", "unexplained"})
