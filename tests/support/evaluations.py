"""A small corpus to evaluate on, and outputs for it. Import the fixtures that a test module needs."""

import csv

import numpy as np
import pytest

from ps4_hf import audio
from ps4_hf.evaluation.run import evaluate
from support.corpora import write_real_ps4

RATE = 16_000
SECONDS = 2.4  # DNSMOS repeats this to a single window


def name(row):
    return f"{row['mixture_utterance']}-{row['enrolment_speakers_utterance']}"


def scores(folder, file="scores.csv"):
    with (folder / file).open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def gated(row):
    """The mixture, silenced outside the target's turn."""
    samples, ((start, end),) = audio.read(row["mixture"]), row["segments"]
    time = np.arange(len(samples)) / RATE
    return samples * ((start <= time) & (time < end))


def write_outputs(folder, rows, make=gated):
    paths = [folder / row["source"] / "wav" / f"{name(row)}.wav" for row in rows]
    for row, path in zip(rows, paths, strict=True):
        audio.write(path, make(row), subtype="PCM_16")
    return paths


def write_targets(rows):
    for row in rows:
        audio.write(
            row["mixture"].parents[1] / "targets" / f"{row['mixture_utterance']}-{row['speaker']}.flac", gated(row)
        )


def counting(monkeypatch, owner, function, calls):
    original = getattr(owner, function)
    monkeypatch.setattr(owner, function, lambda *given: calls.update([function]) or original(*given))


@pytest.fixture
def corpus(tmp_path):
    return write_real_ps4(tmp_path / "corpus", splits={"TRAIN": 1}, seconds=SECONDS)


@pytest.fixture
def run(tmp_path):
    """Evaluate the corpus with the one metric that needs no model."""
    return lambda **options: evaluate(tmp_path / "corpus", tmp_path / "out", **{"metrics": "leak", **options})
