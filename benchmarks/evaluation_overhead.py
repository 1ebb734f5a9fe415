"""What `ps4 evaluate` costs apart from its models: reading, digests, text rules, intervals, tables and the report.

    python benchmarks/evaluation_overhead.py [--pairs 200 2000]

One folder of outputs is scored with every metric but SI-SDR, by scoring models that answer at once. The clips are 18 s
of noise, each different. REAL-T DEV has 1,991 pairs; that many take 2.6 GB in the temporary folder.
"""

import argparse
import base64
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import datasets
import numpy as np
from support.corpora import RATE, write_real_t, write_wav

from ps4_hf.evaluation import run
from ps4_hf.evaluation.scoring_models import ScoringModel

SECONDS = 18
NOISE = np.random.default_rng(0).normal(size=2 * SECONDS * RATE).astype(np.float32)
EMBEDDING = base64.b64encode(NOISE[:256].tobytes()).decode()
PREDICTIONS = {
    "ter": "So we've got twenty-five euros for the remote control, and I don't think that it's going to be enough." * 2,
    "sim": EMBEDDING,
    "sim2": EMBEDDING,
    "dnsmos": dict.fromkeys(("sig", "bak", "ovrl", "p808"), 3.0),
    "timing": [[0.5, 4.0], [6.0, 15.2]],
}


def noise(speaker: int, samples: int, seed: int) -> np.ndarray:
    return NOISE[(seed + 7 * speaker) % samples :][:samples]


def instant_models(needs, *_) -> dict:
    def model(metric: str) -> ScoringModel:
        return ScoringModel(metric, metric, lambda clips: [PREDICTIONS[metric]] * len(clips))

    return {(metric, language): model(metric) for metric, language in needs}


def measure(scratch: Path, pairs: int) -> None:
    rows = write_real_t(scratch / "corpus", ["AMI", "AliMeeting"], recordings=pairs // 8, seconds=SECONDS, voice=noise)
    for seed, row in enumerate(rows):
        name = f"{row['mixture_utterance']}-{row['enrolment_speakers_utterance']}.wav"
        write_wav(scratch / "outputs" / row["source"] / "wav" / name, noise(0, SECONDS * RATE, seed)[::-1])
    for attempt in ("first run", "second run"):
        wall, cpu = time.perf_counter(), time.process_time()
        with patch.object(run, "load_scoring_models", instant_models):
            run.evaluate(scratch / "corpus", scratch / "results", outputs=scratch / "outputs", device="cpu")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(
            f"{len(rows):,} pairs, {attempt}: {wall:.1f} s ({cpu:.1f} s of CPU, {1000 * cpu / len(rows):.0f} ms a pair)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, nargs="+", default=[200])
    datasets.disable_progress_bars()
    for count in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as folder:
            datasets.config.HF_DATASETS_CACHE = Path(folder, "cache")
            measure(Path(folder), count)
