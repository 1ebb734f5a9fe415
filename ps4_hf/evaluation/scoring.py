"""From systems' outputs to a row of scores per pair. A judge hears each distinct clip once, whoever shares it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import __version__, audio
from ..audio import SAMPLE_RATE, Samples
from ..backends.workers import Workers
from ..io.provenance import bytes_digest, digest
from ..teachers.speaker import MIN_SAMPLES
from . import signals, text
from .columns import COLUMNS
from .journal import Journal
from .judges import Judge, Panel, similarity
from .pairs import LENGTH_TOLERANCE, Pair
from .systems import System
from .timing import timing_scores

Row: TypeAlias = dict[str, Any]
JUDGED = ("ter", "sim", "dnsmos", "timing", "sim2")
MAX_SECONDS = 300  # of any clip: models get it whole, and the benchmark's last at most 30 s


@dataclass(frozen=True)
class Output:
    """What reading one output showed."""

    status: str  # "ok", "missing" or "failed"
    note: str = ""
    clip: str = ""  # the digest of its samples
    peak: float | None = None
    scores: dict[str, float | None] = field(default_factory=dict)  # those that need no model


def applies(metric: str, pair: Pair, rule: str) -> bool:
    """Whether the dataset gives the pair what the metric compares with."""
    if metric == "ter":
        return bool(text.tokens(pair.transcript, pair.language, rule, is_reference=True))
    if metric == "leak":
        return signals.leak_frames(pair.segments or [], pair.seconds) is not None
    needed = {"timing": pair.segments, "si_sdr": pair.target, "sim2": pair.other_enrollment}
    return needed.get(metric, True) is not None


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
    rule: str
    clips: Mapping[Path, str]
    panel: Panel
    journal: Journal
    workers: Workers

    def __call__(self, systems: Sequence[System]) -> dict[str, list[Row]]:
        """Each system's rows, in the dataset's order."""
        rows = range(len(self.pairs))
        outputs = [self.workers.map(partial(self._inspect, one), rows, f"Reading {one.name}") for one in systems]
        for metric in JUDGED:
            wanted: dict[Judge, dict[str, Path]] = defaultdict(dict)
            for row in (row for row in rows if metric in self.metrics[row]):
                pair = self.pairs[row]
                clips = wanted[self.panel[metric, pair.language]]
                if reference := _reference(metric, pair):
                    clips[self.clips[reference]] = reference
                for system, own in zip(systems, outputs, strict=True):
                    if own[row].status == "ok" and (path := system.outputs[row]):
                        clips[own[row].clip] = path
            for judge, clips in wanted.items():
                self._hear(judge, clips, f"Scoring {metric}")
        return {
            system.name: [self._row(system, row, own[row]) for row in rows]
            for system, own in zip(systems, outputs, strict=True)
        }

    def _inspect(self, system: System, row: int) -> Output:
        pair, path, metrics = self.pairs[row], system.outputs[row], self.metrics[row]
        if row in system.errors:
            return Output("failed", system.errors[row])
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

    def _hear(self, judge: Judge, clips: Mapping[str, Path], title: str) -> None:
        def run(batch: Sequence[str]) -> dict[str, Any]:
            verdicts = judge.hear([audio.read(clips[clip]) for clip in batch])
            results = {_key(judge, clip): verdict for clip, verdict in zip(batch, verdicts, strict=True)}
            self.journal.add(results)
            return results

        # Batches are formed before they are dealt out, so their rounding doesn't depend on the number of processes.
        pending = [clip for clip in clips if _key(judge, clip) not in self.journal.results]
        batches = [pending[start : start + judge.batch_size] for start in range(0, len(pending), judge.batch_size)]
        for results in self.workers.map(run, batches, title):
            self.journal.results.update(results)

    def _row(self, system: System, row: int, output: Output) -> Row:
        pair = self.pairs[row]
        scores = self._scores(row, output) if output.status == "ok" else _failure(self.metrics[row])
        return {
            "system": system.name,
            "corpus": pair.corpus,
            "language": pair.language,
            "mixture": pair.mixture_id,
            "enrollment": pair.enrollment_id,
            "speaker": pair.speaker,
            "status": output.status,
            "peak": output.peak,
            "reference": pair.transcript,
            "note": output.note,
            **scores,
        }

    def _scores(self, row: int, output: Output) -> Row:
        pair, scores = self.pairs[row], dict[str, Any](output.scores)
        for metric in (metric for metric in JUDGED if metric in self.metrics[row]):
            judge = self.panel[metric, pair.language]
            verdict = self.journal.results[_key(judge, output.clip)]
            if reference := _reference(metric, pair):
                scores[metric] = similarity(verdict, self.journal.results[_key(judge, self.clips[reference])])
            elif metric == "ter":
                rate = text.token_error_rate(verdict, pair.transcript, pair.language, self.rule)
                scores.update(ter=rate, hypothesis=verdict)
            else:
                scores.update(
                    timing_scores(verdict, pair.segments or [], pair.seconds) if metric == "timing" else verdict
                )
        return scores


def _reference(metric: str, pair: Pair) -> Path | None:
    return {"sim": pair.enrollment, "sim2": pair.other_enrollment}.get(metric)


def _key(judge: Judge, clip: str) -> str:
    return digest(__version__, judge.key, clip)


def _failure(metrics: Iterable[str]) -> Row:
    return {name: column.failure for name, column in COLUMNS.items() if column.metric in metrics}
