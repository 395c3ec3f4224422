import numpy as np
import pytest
import tomli_w
from scipy import stats
from support import profile

from delaybench import content, seeding
from delaybench.delays.profile import load_profile
from delaybench.delays.quantity import mean_ms, quantile_ms
from delaybench.errors import DelaybenchError
from delaybench.seeding import EpisodeId

DRAWS = seeding.uniform(np.array([EpisodeId(0, 0).key("test")], np.uint64), np.arange(40_000))


def test_keyed_draws_are_splitmix64_and_uniform():
    # The published first outputs for the seed 1234567.
    assert seeding.mix(np.array([1234567], np.uint64), np.arange(2)).tolist() == [
        6457827717110365317,
        3203168211198807973,
    ]
    assert stats.kstest(DRAWS, "uniform").pvalue > 0.01


def test_splits_seeds_episodes_and_streams_never_share_a_key():
    ids = [
        EpisodeId(seed, i, split) for seed in range(12) for i in range(12) for split in ("train", "validation", "test")
    ]
    assert len({episode.key(stream) for episode in ids for stream in ("scene", "policy")}) == 2 * len(ids)


@pytest.mark.parametrize(
    ("quantity", "mean", "std"),
    [
        (71, 71, 0),
        ({"values": [71, 55], "weights": [4, 1]}, 67.8, 6.4),
        ({"mean": 67, "std": 8}, 67, 8),
        ({"low": 5, "high": 30}, 17.5, 25 / 12**0.5),
        ({"median": 285, "sigma": 0.3}, stats.lognorm(0.3, scale=285).mean(), stats.lognorm(0.3, scale=285).std()),
    ],
)
def test_quantities_have_their_moments(quantity, mean, std):
    parsed = profile(inference={"latency_ms": quantity}).inference.latency_ms
    samples = quantile_ms(parsed, DRAWS)
    assert (mean_ms(parsed), samples.mean(), samples.std()) == pytest.approx((mean, mean, std), rel=0.02)


@pytest.mark.parametrize(("name", "d"), [("none", 1), ("trossen", 5), ("trossen-3cam", 4), ("slow", 8), ("remote", 11)])
def test_the_composite_delay(name, d):
    assert load_profile(name).delay_ticks(1 / 30) == d


@pytest.mark.parametrize("name", content.PROFILES.names())
def test_a_profile_survives_being_written(name, tmp_path):
    (tmp_path / "p.toml").write_text(tomli_w.dumps(load_profile(name).as_table()))
    assert load_profile(tmp_path / "p.toml") == load_profile(name)


def test_a_profile_as_typed_on_windows(tmp_path):
    (tmp_path / "p.toml").write_bytes(b"\xef\xbb\xbf[Mechanical]\r\n\r\nLag_MS = { Mean = 80, STD = 2 }\r\n")
    assert load_profile(tmp_path / "p.toml") == profile(mechanical={"lag_ms": {"mean": 80, "std": 2}})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[mechanical]\nlag_ms = 20", ["mechanical.lag_ms", "minimum of 35 ms"]),
        ("[mechanical]\nlag = 70", ["mechanical", "Did you mean 'lag_ms'"]),
        ("[camera]\nage_ms = { low = 30, high = 5 }", ["camera.age_ms", "swap"]),
        ("[camera]\nage_ms = 50000", ["camera.age_ms", "5000"]),
        ("[inference]\nlatency_ms = { values = [1, 2], weights = [1] }", ["inference.latency_ms", "one weight"]),
        ("[inference]\nlatency_ms = -3", ["inference.latency_ms", "greater than or equal to 0"]),
        ("[inference]\nlatency_ms = nan", ["inference.latency_ms"]),
        ("[inference]\nlatency_ms = '71 ms'", ["inference.latency_ms", "number"]),
        ("[inference\n", ["line 1"]),
        ("version = 2", ["upgrade"]),
    ],
)
def test_bad_profiles_are_refused_by_file_and_key(text, words, tmp_path):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(DelaybenchError) as error:
        load_profile(tmp_path / "p.toml", simulated=True)
    assert all(word in str(error.value) for word in ["p.toml", *words])
