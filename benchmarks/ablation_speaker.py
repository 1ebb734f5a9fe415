"""Scores a finished study's outputs with a speaker encoder that taught nothing: Resemblyzer's.

python benchmarks/ablation_speaker.py benchmarks/ablation.yaml STUDY_FOLDER TEST...

It needs `pip install resemblyzer`.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

from ps4_hf import audio
from ps4_hf.evaluation.pairs import load_benchmark
from ps4_hf.evaluation.systems import from_folder
from ps4_hf.training.ablation import report, run
from ps4_hf.training.ablation.comparison import compare
from ps4_hf.training.ablation.plan import BASE, START, UNPROCESSED, Study
from ps4_hf.training.ablation.scores import Outcome

LEVEL_DB = -30  # what it was trained at


def embedder():
    from resemblyzer import VoiceEncoder, normalize_volume

    encoder = VoiceEncoder("cpu", verbose=False)
    return cache(lambda path: encoder.embed_utterance(normalize_volume(audio.read(path), LEVEL_DB)))


def outcome(study, test, folder, embed):
    options = study.tests[test]
    pairs = load_benchmark(options["dataset"], options.get("subsets", ()), options.get("split"), None).pairs

    def similarities(paths):
        return np.array([embed(path) @ embed(pair.enrollment) for path, pair in zip(paths, pairs, strict=True)])

    def of_model(source):
        return similarities(from_folder("", run.results_of(test, folder) / Path(source).name, pairs).outputs)

    scores = {
        variant: np.stack([of_model(study.run(variant, seed, folder).output_dir) for seed in study.seeds])
        for variant in study.variants
    }
    scores |= {START: of_model(study.start), UNPROCESSED: similarities(pair.mixture for pair in pairs)}
    mixtures = [pair.mixture_id for pair in pairs]
    return Outcome(len(pairs), len(set(mixtures)), {"sim2": compare(scores, mixtures, BASE)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("folder", type=Path)
    parser.add_argument("tests", nargs="+")
    args = parser.parse_args()
    study, embed = Study.read(args.config), embedder()
    print(report.table({test: outcome(study, test, args.folder, embed) for test in args.tests}, len(study.seeds)))


if __name__ == "__main__":
    main()
