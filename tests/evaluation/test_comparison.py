"""Intervals and paired differences, against SciPy and against simulations whose true difference is known."""

import json
import re

import numpy as np
import pytest
from scipy import stats
from support.corpora import write_real_ps4
from support.evaluations import SECONDS, gated, scores, write_outputs
from typer.testing import CliRunner

from ps4_hf import audio
from ps4_hf.cli import app
from ps4_hf.evaluation.comparison import compare, compared_systems
from ps4_hf.evaluation.intervals import Estimate, independent_groups, mean_score, paired_difference


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ends(estimate):
    return pytest.approx((estimate.mean - estimate.margin, estimate.mean + estimate.margin))


@pytest.mark.parametrize(("recordings", "pairs_each"), [(2, 1), (30, 1), (3, 7), (40, 5)])
def test_equal_recordings_give_the_t_test_on_their_means(rng, recordings, pairs_each):
    first, second = rng.normal(size=(2, recordings, pairs_each))
    groups = np.arange(recordings).repeat(pairs_each)
    paired = stats.ttest_rel(first.mean(1), second.mean(1)).confidence_interval()
    assert tuple(paired) == ends(paired_difference(first.ravel(), second.ravel(), groups))
    assert tuple(stats.ttest_1samp(first.mean(1), 0).confidence_interval()) == ends(mean_score(first.ravel(), groups))


def test_many_unequal_recordings_give_the_bootstrap_of_whole_recordings(rng):
    sizes = rng.integers(1, 30, 300)
    groups = np.arange(300).repeat(sizes)
    values = rng.normal(size=300)[groups] + rng.normal(size=len(groups))
    totals = np.bincount(groups, values), sizes
    interval = stats.bootstrap(
        totals, lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis), paired=True, random_state=rng
    ).confidence_interval
    estimate = mean_score(values, groups)
    assert estimate.mean == pytest.approx(values.mean())
    assert estimate.margin == pytest.approx((interval.high - interval.low) / 2, rel=0.04)


def test_seeds_alone_give_welchs_test(rng):
    steady, unstable, difficulty = rng.normal(0, 0.1, 3), rng.normal(0, 2, 4), rng.normal(size=20)
    difference = paired_difference(unstable[:, None] + difficulty, steady[:, None] + difficulty, np.arange(20))
    assert tuple(stats.ttest_ind(unstable, steady, equal_var=False).confidence_interval()) == ends(difference)


@pytest.mark.parametrize(("recordings", "seeds"), [(3, 1), (8, 1), (40, 1), (15, 2), (15, 4)])
def test_the_interval_covers_the_true_difference_95_times_in_100(rng, recordings, seeds):
    """Recordings of uneven sizes, and their mixtures, each suit one system more. A tenth of the scores are lacking."""
    covered = []
    for _ in range(1000):
        recording_of = np.arange(recordings).repeat(rng.integers(2, 12, recordings))
        mixtures = np.arange(len(recording_of)).repeat(3)
        groups = recording_of[mixtures]
        difficulty = rng.normal(0, 5, len(groups))
        sides = []
        for gain in (2, 0):
            side = difficulty + gain + rng.normal(size=recordings)[groups] + rng.normal(size=mixtures.size)[mixtures]
            sides.append(side + rng.normal(0, 0.5, (seeds, 1)) * (seeds > 1))
        sides[0][:, difficulty < -6.4] = np.nan  # the hardest, which would raise its own mean by 1
        difference = paired_difference(*sides, groups)
        covered.append(abs(difference.mean - 2) <= difference.margin)
    assert 0.93 <= np.mean(covered) <= 0.98


def test_too_little_gives_no_interval():
    assert mean_score(np.array([1, 3, np.nan]), np.array([0, 0, 1])) == Estimate(2, None, 2)
    assert paired_difference(np.array([1, np.nan]), np.array([np.nan, 1]), np.arange(2)) is None


def test_pairs_are_grouped_by_recording_unless_there_is_only_one():
    pairs = [("AMI", "a_mixture_0_5"), ("AMI", "a_mixture_0_5"), ("AMI", "a_mixture_7_9"), ("DipCo", "a_mixture_0_5")]
    unit, labels = independent_groups([*pairs, ("AMI", "any name")])
    assert (unit, labels.tolist()) == ("recordings", [0, 0, 0, 1, 2])
    unit, labels = independent_groups(pairs[:3])
    assert (unit, labels.tolist()) == ("mixtures", [0, 0, 1])


def si_sdrs(system, values):
    """NaN is a missing output."""
    missing = {"status": "missing", "si_sdr": -50.0}
    return [{"system": system} | (missing if np.isnan(x) else {"status": "ok", "si_sdr": x}) for x in values]


def test_leaving_out_the_worst_outputs_wins_nothing(rng):
    honest, picky = rng.normal(10, 3, (2, 100))
    picky[picky < 8] = np.nan
    sides = si_sdrs("picky", picky), si_sdrs("honest", honest)
    for system, baseline in (sides, sides[::-1]):
        score = compare(system, baseline, np.arange(100))["scores"]["si_sdr"]
        assert score["low"] * score["high"] > 0 and score["better"] is None


def test_a_lost_file_neither_moves_a_difference_nor_hides_a_win(rng):
    worse = rng.normal(10, 3, 30)
    better = worse + 0.5
    worse[0] = np.nan
    sides = si_sdrs("better", better), si_sdrs("worse", worse)
    for sign, (system, baseline) in ((1, sides), (-1, sides[::-1])):
        score = compare(system, baseline, np.arange(30))["scores"]["si_sdr"]
        assert (score["mean"], score["pairs"], score["better"]) == (pytest.approx(sign * 0.5), 29, "better")


def test_systems_without_a_pair_in_common_have_no_difference():
    difference = compare(si_sdrs("a", [1, np.nan]), si_sdrs("b", [np.nan, 1]), np.arange(2))
    assert difference == {"pairs": 0, "left_out": 2, "scores": {}}


def test_many_systems_are_compared_with_the_first():
    assert compared_systems(["a"]) == [("mixture", "a")]
    assert compared_systems("abc") == [("a", "b"), ("a", "c"), ("b", "c")]
    assert compared_systems("abcdef") == [("a", other) for other in "bcdef"]


def test_the_command_prints_stores_and_reports_the_difference(tmp_path, rng):
    rows = write_real_ps4(tmp_path / "corpus", ["AMI"], {"TRAIN": 4}, seconds=SECONDS, enrollments=1)
    for system, leaked in (("loud", 0.3), ("quiet", 0.05)):
        outputs = {id(row): gated(row) + leaked * rng.uniform(0.8, 1.2) * audio.read(row["mixture"]) for row in rows}
        write_outputs(tmp_path / system, rows, lambda row, outputs=outputs: outputs[id(row)] / 2)
    systems = [f"--outputs={tmp_path / system}" for system in ("loud", "quiet")]
    command = ["evaluate", str(tmp_path / "corpus"), *systems, "--metrics=leak", f"--output={tmp_path / 'out'}"]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout

    loud, quiet = np.reshape([float(row["leak"]) for row in scores(tmp_path / "out")], (2, 4, -1)).mean(2)
    low, high = stats.ttest_rel(quiet, loud).confidence_interval()
    (difference,) = json.loads((tmp_path / "out/summary.json").read_text(encoding="utf-8"))["differences"]
    wanted = {"mean": (low + high) / 2, "low": low, "high": high, "pairs": 8, "better": "quiet"}
    assert difference["overall"]["scores"]["leak"] == pytest.approx(wanted, abs=1e-4)
    shown = f"{(low + high) / 2:+.1f} ± {(high - low) / 2:.1f}"
    assert f"quiet minus loud, pair by pair\nLeak (dB)  {shown}  quiet is better" in printed
    page = " ".join(re.sub("<.*?>", " ", (tmp_path / "out/report.html").read_text(encoding="utf-8")).split())
    assert f"quiet minus loud Difference Better Leak (dB) ↓ {shown} quiet" in page
