"""From systems' outputs to the scores of each pair. A model scores each distinct clip once, whoever shares it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import audio
from ..audio import SAMPLE_RATE, Samples
from ..backends.workers import Workers
from ..io.provenance import bytes_digest
from ..teachers.speaker import MIN_SAMPLES
from . import signals, text
from .columns import COLUMNS
from .journal import Journal
from .pairs import LENGTH_TOLERANCE, Pair
from .scoring_models import ScoringModel, ScoringModels, similarity
from .systems import System
from .timing import timing_scores

PairScores: TypeAlias = dict[str, Any]  # a line of scores.csv
MODEL_METRICS = ("ter", "sim", "dnsmos", "timing", "sim2")  # those that need a scoring model
NEEDED_LABELS = {
    "ter": "a transcript",
    "timing": "activity labels",
    "si_sdr": "a clean target",
    "sim2": "another clip of the speaker",
    "leak": "labelled stretches both with and without the target",
}
MAX_SECONDS = 300  # of any clip: models get it whole, and the benchmark's last at most 30 s


@dataclass(frozen=True)
class Output:
    """What reading one output showed."""

    status: str  # "ok", "missing" or "failed"
    note: str = ""
    digest: str = ""  # of its samples
    peak: float | None = None
    scores: dict[str, float | None] = field(default_factory=dict)  # those that need no model


def applies(metric: str, pair: Pair, text_rule: str) -> bool:
    """Whether the pair has the metric's `NEEDED_LABELS`."""
    if metric == "ter":
        return bool(text.tokens(pair.transcript, pair.language, text_rule, is_reference=True))
    if metric == "leak":
        return signals.leak_frames(pair.segments or [], pair.seconds) is not None
    needed = {"timing": pair.segments, "si_sdr": pair.target, "sim2": pair.other_enrollment}
    return metric not in needed or needed[metric] is not None


def column_values(scores: Sequence[PairScores], column: str) -> np.ndarray:
    """One score of every pair, with NaN where a pair has none."""
    return np.array([pair.get(column) for pair in scores], dtype=float)


def read_clip(path: Path) -> Samples:
    samples = audio.read(path, end=MAX_SECONDS + 1)
    if not MIN_SAMPLES <= len(samples) <= MAX_SECONDS * SAMPLE_RATE:
        raise ValueError(f"{path}: a clip must last from {MIN_SAMPLES / SAMPLE_RATE:g} to {MAX_SECONDS} s to be scored")
    return samples


def clip_digests(pairs: Sequence[Pair], workers: Workers) -> dict[Path, str]:
    """Read all of the dataset's audio once, so that a bad file stops the run before any long work."""
    paths = list(dict.fromkeys(path for pair in pairs for path in pair.files))
    digests = workers.map(lambda path: bytes_digest([read_clip(path).data]), paths, "Reading the dataset")
    return dict(zip(paths, digests, strict=True))


@dataclass
class Scorer:
    pairs: Sequence[Pair]
    metrics: Sequence[Sequence[str]]  # those that apply, by pair
    text_rule: str
    digests: Mapping[Path, str]  # of the dataset's clips
    models: ScoringModels
    journal: Journal
    workers: Workers

    def score(self, systems: Sequence[System]) -> dict[str, list[PairScores]]:
        """Each system's scores, in the dataset's order."""
        indices = range(len(self.pairs))
        outputs = {
            system.name: self.workers.map(partial(self._read_output, system), indices, f"Reading {system.name}")
            for system in systems
        }
        for metric in MODEL_METRICS:
            for model, clips in self._clips_by_model(metric, systems, outputs).items():
                self._predict(model, clips, f"Scoring {metric}")
        return {
            name: [self._pair_scores(name, index, output) for index, output in enumerate(own)]
            for name, own in outputs.items()
        }

    def _read_output(self, system: System, index: int) -> Output:
        pair, path, metrics = self.pairs[index], system.outputs[index], self.metrics[index]
        if index in system.errors:
            return Output("failed", system.errors[index])
        if path is None:
            return Output("missing", "there is no output")
        try:
            samples = read_clip(path)
        except (ValueError, OSError) as error:
            return Output("failed", str(error).replace(str(path), path.name))
        scores = {}
        if "si_sdr" in metrics and pair.target:
            scores["si_sdr"] = signals.si_sdr(samples, audio.read(pair.target))
        if "leak" in metrics:
            scores["leak"] = signals.leak(samples, pair.segments or [], pair.seconds)
        seconds, peak = len(samples) / SAMPLE_RATE, float(np.abs(samples).max())
        note = "" if peak else "the output is silent"
        if abs(seconds - pair.seconds) > LENGTH_TOLERANCE:
            note = f"the output lasts {seconds:.2f} s, and the mixture {pair.seconds:.2f} s"
        return Output("ok", note, bytes_digest([samples.data]), peak, scores)

    def _clips_by_model(
        self, metric: str, systems: Sequence[System], outputs: Mapping[str, Sequence[Output]]
    ) -> dict[ScoringModel, dict[str, Path]]:
        """The files that each of a metric's models must score, by their digests."""
        by_model: dict[ScoringModel, dict[str, Path]] = defaultdict(dict)
        for index, pair in enumerate(self.pairs):
            if metric not in self.metrics[index]:
                continue
            clips = by_model[self.models[metric, pair.language]]
            enrollment = _compared_enrollment(metric, pair)
            if enrollment:
                clips[self.digests[enrollment]] = enrollment
            for system in systems:
                output, path = outputs[system.name][index], system.outputs[index]
                if path and output.status == "ok":
                    clips[output.digest] = path
        return by_model

    def _predict(self, model: ScoringModel, clips: Mapping[str, Path], title: str) -> None:
        """Put the predictions that it lacks into every process's journal."""

        def predict(batch: Sequence[str]) -> dict[str, Any]:
            predictions = model.predict([audio.read(clips[digest]) for digest in batch])
            results = dict(zip(map(model.key, batch), predictions, strict=True))
            self.journal.add(results)
            return results

        # Batches are formed before they are dealt out, so their rounding doesn't depend on the number of processes.
        pending = [digest for digest in clips if model.key(digest) not in self.journal.results]
        batches = [pending[start : start + model.batch_size] for start in range(0, len(pending), model.batch_size)]
        for results in self.workers.map(predict, batches, title):
            self.journal.results.update(results)

    def _pair_scores(self, system: str, index: int, output: Output) -> PairScores:
        pair, metrics = self.pairs[index], self.metrics[index]
        scores: PairScores = {
            "system": system,
            "corpus": pair.corpus,
            "language": pair.language,
            "mixture": pair.mixture_id,
            "enrollment": pair.enrollment_id,
            "speaker": pair.speaker,
            "status": output.status,
            "peak": output.peak,
            "reference": pair.transcript,
            "note": output.note,
        }
        if output.status != "ok":
            return scores | {name: column.failure for name, column in COLUMNS.items() if column.metric in metrics}
        for metric in metrics:
            if metric in MODEL_METRICS:
                scores |= self._model_scores(metric, pair, output)
        return scores | output.scores

    def _model_scores(self, metric: str, pair: Pair, output: Output) -> PairScores:
        model = self.models[metric, pair.language]
        prediction = self.journal.results[model.key(output.digest)]
        enrollment = _compared_enrollment(metric, pair)
        if enrollment:
            return {metric: similarity(prediction, self.journal.results[model.key(self.digests[enrollment])])}
        if metric == "ter":
            rate = text.token_error_rate(prediction, pair.transcript, pair.language, self.text_rule)
            return {"ter": rate, "hypothesis": prediction}
        if metric == "timing":
            return timing_scores(prediction, pair.segments or [], pair.seconds)
        return prediction


def _compared_enrollment(metric: str, pair: Pair) -> Path | None:
    return {"sim": pair.enrollment, "sim2": pair.other_enrollment}.get(metric)
