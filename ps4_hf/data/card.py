"""A corpus's dataset card: the configurations that stock `datasets` reads, and the statistics."""

import glob
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import yaml
from huggingface_hub import DatasetCard

from . import layout
from .rows import Rows
from .statistics import inert, languages, statistics_table

OPENING, CLOSING = "<!-- statistics -->", "<!-- end of statistics -->"
STATISTICS = re.compile(f"{OPENING}.*?{CLOSING}", re.DOTALL)
TAG = "model-labelled"
NOTICE = re.compile(f"\n*<!-- {TAG} -->.*?<!-- end of {TAG} -->", re.DOTALL)
# What releases need differs, so `is_template` passes over this comment, wherever it stands in the example.
REQUIREMENTS = re.compile(r"#.* needs .*ps4_hf\.load_dataset needs neither\.?")
TEMPLATE = f"""---
task_categories:
- audio-to-audio
tags:
- target-speaker-extraction
---

# Overlapping speech for target speaker extraction

Clips from real conversations, in the layout of REAL-PS4 (arXiv 2607.08111). A row pairs a `mixture`, in which several
people talk, with an `enrollment`, in which one of them talks alone. That person is the target: `segments` says when
they talk in the mixture, in seconds, and `ground_truth_transcript` what they say. Audio is 16 kHz mono.

{OPENING}
{CLOSING}

```python
# This needs FFmpeg and torchcodec (on Linux with CPU-only PyTorch, version 0.13). ps4_hf.load_dataset needs neither.
from datasets import load_dataset

rows = load_dataset("<this repository or folder>", split="train")  # all subsets, or name one
rows[0]["mixture"]["array"], rows[0]["enrollment"]["array"], rows[0]["segments"]
```
"""


def is_template(card: str) -> bool:
    """Whether nobody has written anything into a card's text."""
    return _fixed_words(card) == _fixed_words(TEMPLATE)


def _fixed_words(card: str) -> list[str]:
    text = _parsed(card).text
    for generated in (NOTICE, STATISTICS, REQUIREMENTS):
        text = generated.sub("", text)
    return text.split()


def updated_card(card: str | None, parts: Sequence[Rows], license: str | None = None) -> str:
    """A card with its configurations and statistics brought up to date. The rest of an existing card is kept."""
    parsed = _parsed(TEMPLATE if card is None else card)
    subsets: dict[str, list[layout.Part]] = {}
    for rows in parts:
        subsets.setdefault(rows.part.subset, []).append(rows.part)
    configs = [_config(subset, listed) for subset, listed in subsets.items()]
    parsed.data["configs"] = [{**_config("all", [rows.part for rows in parts]), "default": True}, *configs]
    parsed.data.pop("dataset_info")  # `datasets` would hold the new rows against the old columns and counts
    if license:
        parsed.data["license"] = license.lower()
    if STATISTICS.search(parsed.text):
        spoken = {language for rows in parts for language in languages(rows.table)}
        parsed.data["language"] = sorted(code for code in spoken if re.fullmatch("[a-z]{2,3}", code)) or None
        parsed.text = STATISTICS.sub(lambda _: f"{OPENING}\n\n{statistics_table(parts)}\n\n{CLOSING}", parsed.text)
    _credit_models(parsed, parts)
    return parsed.content


def _credit_models(card: DatasetCard, parts: Sequence[Rows]) -> None:
    """Say which rows are model-labelled, in a tag and below the statistics or at the end of anyone's text."""
    counts: Counter[tuple[str, str]] = Counter()
    for rows in parts:
        if layout.MODEL_LABELLED in rows.table.column_names:
            counts.update((rows.part.subset, how) for how in rows.table[layout.MODEL_LABELLED].to_pylist() if how)
    if not counts and not NOTICE.search(card.text):
        return
    tags = card.data.get("tags") or []
    others = [tag for tag in ([tags] if isinstance(tags, str) else tags) if tag != TAG]
    card.data["tags"] = [*others, TAG] if counts else others
    card.text = NOTICE.sub("", card.text)
    if counts:
        lines = [f"- {inert(subset)}, {count:,} rows: {inert(how)}" for (subset, how), count in sorted(counts.items())]
        intro = f"These rows are **model-labelled**, and have the models' errors. `{layout.MODEL_LABELLED}` marks them."
        notice = "\n\n".join([f"<!-- {TAG} -->", intro, "\n".join(lines), f"<!-- end of {TAG} -->"])
        statistics = STATISTICS.search(card.text)
        place = statistics.end() if statistics else len(card.text.rstrip())
        card.text = f"{card.text[:place]}\n\n{notice}{card.text[place:]}"


def _parsed(card: str) -> DatasetCard:
    try:
        return DatasetCard(card if card.lstrip().startswith("---") else f"---\n{{}}\n---\n{card}")
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ValueError(f"{layout.CARD}: the YAML at its top is not valid ({error})") from error


def _config(name: str, parts: Sequence[layout.Part]) -> dict[str, Any]:
    # Without the audio patterns, `datasets` would take the metadata for the data, and give paths in place of audio.
    paths: dict[str, list[str]] = {}
    for part in parts:
        audio = [layout.audio_file(glob.escape(part.path(folder)), "*") for _, folder in layout.AUDIO.values()]
        paths.setdefault(part.split, []).extend([glob.escape(part.metadata), *audio])
    return {"config_name": name, "data_files": [{"split": split, "path": listed} for split, listed in paths.items()]}
