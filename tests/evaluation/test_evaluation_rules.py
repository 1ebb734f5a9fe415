"""The arithmetic of the protocol: text, timing, signals, ranks and published figures."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ps4_hf.evaluation import published, signals, summary, text, timing
from ps4_hf.evaluation.columns import COLUMNS, chosen_metrics

RATE = 16_000
NOISE = np.random.default_rng(0).normal(size=(2, 4 * RATE)).astype(np.float32)


def cases(shared, name):
    return [json.loads(line) for line in (shared / "reference" / name).read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("rule", ["early", "final"])
def test_ter_is_the_official_scorers(shared, rule):
    listed = cases(shared, "ter_cases.jsonl")
    assert len(listed) == 46
    for case in listed:
        wanted = case if rule == "early" else case["fd80c07_restated"]
        pair = (case["hypothesis"], case["reference"], case["language"], rule)
        heard = text.tokens(case["hypothesis"], case["language"], rule, is_reference=False)
        assert heard == wanted["hypothesis_normalised"].split(), case["id"]
        assert text.token_errors(*pair) == (wanted["errors"], wanted["reference_tokens"]), case["id"]
        assert text.token_error_rate(*pair) == wanted["ter"], case["id"]


@pytest.mark.parametrize(
    ("hypothesis", "reference", "language", "rate"),
    [
        ("yes i do not think so", "Yes, I don’t think so.", "en", 0),
        ("We need 25 more", "um, we need twenty-five more [noise]", "en", 0),
        ("well maybe later", "Well…maybe later", "en", 0),
        ("None", "None", "en", 0),
        ("做个ppt好吗", "做個 PPT，好嗎？", "zh", 0),
        ("das ist schon", "Das ist schön!", "de", 1 / 3),
        ("काम", "कम", "hi", 1),
        ("hello", "Mm-hmm.", "en", None),
    ],
)
def test_other_corpora_have_their_references_normalized_too(hypothesis, reference, language, rate):
    assert text.token_error_rate(hypothesis, reference, language) == rate


@given(st.text(max_size=40), st.sampled_from(["en", "zh", "fr"]))
def test_a_transcript_has_no_errors_against_itself(words, language):
    assert text.token_errors(words, words, language, "both")[0] == 0


def test_timing_is_the_official_scorers(shared):
    listed = cases(shared, "timing_cases.jsonl")
    assert len(listed) == 40
    for case in listed:
        start = case["mixture_start"]
        reference = [(first - start, last - start) for first, last in case["reference_absolute"]]
        sides = (case["prediction_relative"], reference, case["mixture_end"] - start)
        assert timing.frame_counts(*sides) == (case["tp_frames"], case["fp_frames"], case["fn_frames"]), case["id"]
        assert timing.timing_scores(*sides) == pytest.approx({n: case[n] for n in ("precision", "recall", "f1")})


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(1, 100)), min_size=1, max_size=6))
def test_saying_exactly_the_reference_is_precise(turns):
    spans = [(start / 100, (start + length) / 100) for start, length in turns]
    assert timing.timing_scores(spans, spans, 10)["precision"] == 1


@pytest.mark.parametrize("gain", [1e-6, 1, -30])
def test_si_sdr_ignores_gain(gain):
    assert signals.si_sdr(gain * (NOISE[0] + 0.1 * NOISE[1]), NOISE[0]) == pytest.approx(20, abs=0.1)


def test_si_sdr_of_silence_and_of_other_lengths():
    assert signals.si_sdr(0 * NOISE[0], NOISE[0]) == signals.SI_SDR_FLOOR_DB
    assert signals.si_sdr(NOISE[0], 0 * NOISE[0]) is None
    assert signals.si_sdr(NOISE[0, : 2 * RATE], NOISE[0]) == pytest.approx(0, abs=0.1)  # half of it is lost
    assert signals.si_sdr(NOISE.ravel(), NOISE[0]) > 80


def test_leak_is_the_level_outside_the_targets_turns():
    output = NOISE[0] * np.where(np.arange(4 * RATE) < 2.2 * RATE, 1, 0.1).astype(np.float32)
    assert signals.leak(output, [(0, 2)]) == pytest.approx(-20, abs=0.2)  # the tail after the turn is forgiven
    assert signals.leak(1e-4 * output, [(0, 2)]) == pytest.approx(-20, abs=0.2)
    assert signals.leak(output, [(2.5, 4)]) == pytest.approx(20, abs=0.3)
    assert signals.leak(0 * output, [(0, 2)]) == 0
    assert signals.leak(output, [(0, 3.7)]) is None
    assert signals.leak(output, []) is None


def test_composite_rank_on_the_leaderboards_figures():
    figures = {
        "TFMAP": (0.838, 0.829, 0.443, 2.756),
        "EMB": (0.829, 0.829, 0.417, 2.875),
        "PS4": (0.639, 0.871, 0.565, 3.128),
    }
    ranks = summary.composite_ranks(
        {name: dict(zip(summary.RANKED, row, strict=True)) for name, row in figures.items()}
    )
    assert ranks["EMB"] == {"ter": 2, "f1": 2, "sim": 3, "p808": 2, "composite": 2.25}
    assert [(name, own["composite"]) for name, own in ranks.items()] == [("PS4", 1), ("EMB", 2.25), ("TFMAP", 2.5)]
    assert summary.composite_ranks({"one": {"ter": 0.5}}) == {}


def test_published_figures_need_the_same_data_and_judges():
    def quoted(pairs, rule="final", **models):
        rows = published.comparable(pairs, models, list(COLUMNS), rule)
        return {(row["system"], row["corpus"]): row["scores"] for row in rows}

    whole = published.DEV_PAIRS
    zipformers = {
        "en": "sherpa-onnx-zipformer-gigaspeech-2023-12-12",
        "zh": "sherpa-onnx-zipformer-multi-zh-hans-2023-9-2",
    }
    resnets = {"en": "Wespeaker/wespeaker-voxceleb-resnet34-LM", "zh": "wespeaker-cnceleb-resnet34-LM"}
    official = quoted(whole, ter=zipformers, sim=resnets)
    assert official["BSRNN_EMB", None].items() >= {"ter": 0.693, "sim": 0.501, "p808": 2.82}.items()
    assert official["PS4", None] == {"sim": 0.631, "ovrl": 3.377, "f1": 0.888}
    assert "ter" not in quoted(whole, "both", ter=zipformers)["BSRNN_EMB", None]
    assert "sim" not in quoted(whole, sim={**resnets, "zh": resnets["en"]})["BSRNN_EMB", None]
    whisper = quoted(whole, "early", ter=dict.fromkeys(["en", "zh"], "openai/whisper-large-v2"))
    assert [corpus for (_, corpus), scores in whisper.items() if "ter" in scores] == ["AMI", "CHiME6", "DipCo"]
    assert list(quoted({"AMI": 592, "DipCo": 132})) == [("PS4", "AMI")]


def test_metrics_as_people_type_them():
    assert chosen_metrics("SI-SDR, ter,") == ["ter", "si_sdr"]
    with pytest.raises(ValueError, match="no metric 'wer': choose from ter"):
        chosen_metrics("wer")
