"""Scores on the held-out rows: the losses, and on request the benchmark's metrics."""

from collections.abc import Sequence

import torch
from accelerate import Accelerator

from ..audio import SAMPLE_RATE, Samples
from ..evaluation import scoring_models, text
from ..evaluation.columns import COLUMNS
from ..evaluation.signals import at_peak
from ..evaluation.timing import timing_scores
from .arguments import TrainingArguments
from .batches import Batch
from .learner import Learner
from .objective import Objective
from .parsing import check_keys
from .rows import Row
from .tally import Tally

METRICS = ("ter", "sim", "dnsmos", "timing")
METRIC_PREFIX = "metric/"  # `sim` is the name of a loss too


def criterion(args: TrainingArguments) -> tuple[str, bool]:
    """The score that picks the best checkpoint, and whether higher is better."""
    check_keys([*args.validation_metrics, *args.metric_models], METRICS, "metric")
    if args.best_metric == "loss":
        return "loss", False
    column = COLUMNS.get(args.best_metric)
    if not column or column.metric not in args.validation_metrics:
        offered = ", ".join(["loss", *(name for name, one in COLUMNS.items() if one.metric in args.validation_metrics)])
        raise ValueError(f"best_metric is {args.best_metric!r}, but validation_metrics offers only {offered}")
    return METRIC_PREFIX + args.best_metric, column.higher_is_better


class Validator:
    def __init__(self, rows: Sequence[Row], args: TrainingArguments, accelerator: Accelerator) -> None:
        if args.validation_metrics and not rows:
            raise ValueError("validation_metrics is set, but there are no validation rows")
        self.args, self.device = args, accelerator.device
        by_length = sorted(rows, key=lambda row: row.mixture.samples)
        self.rows = by_length[accelerator.process_index :: accelerator.num_processes]
        needs = sorted({(metric, row.language) for metric in args.validation_metrics for row in rows})
        sources = {"ter": args.whisper_model, "sim": args.speaker_model} | args.metric_models
        self.scoring_models = scoring_models.load_scoring_models(needs, sources, self.device)

    @torch.no_grad()
    def __call__(self, learner: Learner, objective: Objective) -> dict[str, float]:
        """Means over all processes' rows."""
        tally = Tally()
        for start in range(0, len(self.rows), self.args.batch_size):
            batch = Batch.read(self.rows[start : start + self.args.batch_size], self.device)
            waveform = learner.extract(batch, tally)
            objective(batch, waveform, tally)
            for row, output in zip(batch.rows, waveform, strict=True):
                for metric in self.args.validation_metrics:
                    samples = at_peak(output[: row.mixture.samples].numpy(force=True))
                    for name, score in self._scores(metric, row, samples).items():
                        tally.add(METRIC_PREFIX + name, [score])
        return tally.of_all_processes().means(objective.weights)

    def _scores(self, metric: str, row: Row, output: Samples) -> dict[str, float]:
        """As in `ps4 evaluate`, but on the training crops. A row without the label has no score."""
        if (metric == "ter" and row.cropped) or (metric == "timing" and row.segments is None):
            return {}
        predict = self.scoring_models[metric, row.language].predict
        if metric == "sim":
            return {"sim": scoring_models.similarity(*predict([output, row.enrollment.read()]))}
        (prediction,) = predict([output])
        if metric == "ter":
            rate = text.token_error_rate(prediction, row.transcript, row.language)
            return {} if rate is None else {"ter": rate}
        if metric == "timing":
            return timing_scores(prediction, row.segments or [], len(output) / SAMPLE_RATE)
        return prediction
