"""The model card of a run. It names local folders and files by their last part only, since cards get shared."""

import os
import re
from collections.abc import Iterable, Sequence

from huggingface_hub import ModelCardData

from ..audio import SAMPLE_RATE
from ..io.provenance import location, public_name
from ..pretrained import DEFAULT_MODEL
from .arguments import TrainingArguments
from .checkpoints import CURVES, Progress
from .objective import SKIPS, speaker_source
from .plan import Plan

HEARD = (
    f"**{DEFAULT_MODEL}, where this run started, has heard all of REAL-PS4.** Rows from that dataset are held out of "
    "this run only, so scores on them don't show how the model does on unseen recordings."
)
MAYBE_HEARD = (
    "The rows were held out of this run. The starting model may have been trained on them, "
    f"as {DEFAULT_MODEL} was on all of REAL-PS4."
)


def caveat(args: TrainingArguments) -> str:
    """What a reader of the validation scores must know about the starting model."""
    if not args.model_name_or_path:
        return ""
    return HEARD if args.start_has_heard(args.validation_dataset_name or args.dataset_name) else MAYBE_HEARD


def model_card(args: TrainingArguments, plan: Plan, progress: Progress, name: str) -> str:
    """`name` is what the usage example loads."""
    base, real = args.model_name_or_path, bool(plan.training)
    metadata = ModelCardData(
        library_name="ps4-hf",
        pipeline_tag="audio-to-audio",
        tags=["target-speaker-extraction", "ps4", *(["lora"] if args.lora_rank else [])],
        language=[code for code in plan.languages if re.fullmatch("[a-z]{2,3}", code)] or None,
        base_model=base if _on_hub(base) else None,
        datasets=[args.dataset_name] if real and _on_hub(args.dataset_name) else None,
    )
    kind = f"A LoRA adapter of rank {args.lora_rank}" if args.lora_rank else "A model"
    origin = f"starting from {_source(base)}" if base else "from scratch"
    chosen = f"the best by validation {code_span(args.best_metric)}" if len(progress.validation) > 1 else "the latest"
    parts = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {code_span(name)}",
        f"{kind} for target speaker extraction, trained with ps4-hf {origin}. These are the weights of step "
        f"{progress.best_step}, {chosen} after {progress.step} of {plan.total_steps(progress)} steps.",
        f"```python\nfrom ps4_hf import PS4Extractor\n\nmodel = PS4Extractor.from_pretrained({name!r})\n"
        'voice = model.extract("meeting.wav", "enrollment.wav")\n```',
        "## Data",
        _data(args, plan, progress),
        "## Losses and teachers",
        markdown_table(("Loss", "Weight", "Teacher or target"), _losses(args, plan.languages)),
        f"Optimizer: {args.optimizer} at up to {args.learning_rate:g}, {plan.step_size} rows a step.",
        "## Validation",
        *_validation(args, progress),
        *([f"![Training curves]({CURVES})"] if plan.is_finished(progress) else []),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _data(args: TrainingArguments, plan: Plan, progress: Progress) -> str:
    lines = []
    for title, source, rows in (
        ("Training", args.dataset_name, plan.training),
        ("Validation", args.validation_dataset_name or args.dataset_name, plan.validation),
    ):
        if rows:
            subsets = ", ".join(map(code_span, sorted({row.subset for row in rows})))
            minutes = sum(clip.samples for clip in {row.mixture for row in rows}) / SAMPLE_RATE / 60
            recordings = len({(row.subset, row.recording) for row in rows})
            lines.append(
                f"{title}: {_source(source)} ({subsets}). Rows: {len(rows):,}; recordings: {recordings:,}; "
                f"minutes of mixtures: {minutes:,.1f}."
            )
    if plan.supervised:
        place = " and ".join(map(_source, args.speech_folders())) or "the training rows' enrollments"
        lines.append(f"Mixtures simulated from {len(plan.supervised.voices.clips)} speakers in {place}.")
    lines += [f"Skipped {SKIPS[reason]}: {count:,}." for reason, count in progress.skipped.items()]
    return "\n".join(f"- {line}" for line in lines)


def _losses(args: TrainingArguments, languages: Sequence[str]) -> Iterable[Sequence[str]]:
    encoders = ", ".join(dict.fromkeys(_source(speaker_source(args, language)) for language in languages))
    teachers = {
        "ce": _source(args.whisper_model) + (", trimmed to each row" if args.whisper_trim else ""),
        "sim": f"{encoders}; margin {args.sim_margin:g}",
        "vad": "The target's segments",
        "dnsmos": "DNSMOS P.835, overall score",
        "si_sdr": "The clean voice",
        "snr": "The clean voice, or silence",
        "spectrum": "The clean voice's compressed magnitudes",
        "level": "The clean voice's level, or silence",
        "speaker_id": "The voice's label",
    }
    return [(name, f"{weight:g}", teachers[name]) for name, weight in args.weights().items()]


def _validation(args: TrainingArguments, progress: Progress) -> list[str]:
    shown = [entry for entry in progress.validation if entry["step"] in (0, progress.best_step)]
    if not shown:
        return ["None: no recordings were held out."]
    titles = [f"Step {entry['step']}" if entry["step"] else "Start" for entry in shown]
    names = [name for name in shown[0] if name != "step"]
    rows = [(name, *(f"{entry[name]:.4f}" if name in entry else "" for entry in shown)) for name in names]
    note = "Lower losses are better. A model can satisfy its teachers without sounding better, so listen to it too."
    return [caveat(args), markdown_table(("Score", *titles), rows), note]


def _on_hub(source: str | None) -> bool:
    return bool(source and "/" in source and not os.path.isabs(location(source)))


def _source(source: str) -> str:
    return code_span(public_name(source))


def code_span(text: str) -> str:
    """Users' text, unable to leave its code span or table cell."""
    return "`" + re.sub(r"[`|\s]", " ", text) + "`"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))
