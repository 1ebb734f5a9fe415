"""The report: one HTML file that holds its chart and its audio, and runs no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import soundfile

from .. import audio
from ..audio import SAMPLE_RATE
from . import signals, text
from .chart import chart
from .columns import COLUMNS
from .pairs import Pair
from .scoring import Row
from .summary import RANKED
from .systems import MIXTURE, System
from .template import TEMPLATE

WORST_CASES = 5  # per system
WORST_BY = ("ter", "si_sdr", "sim", "f1", "ovrl", "leak", "sim2")  # the first of these that the run has
LISTED_PROBLEMS = 20  # per system
PLAYED_SECONDS = 30


def render(
    summary: Mapping[str, Any], pairs: Sequence[Pair], systems: Sequence[System], rows: Mapping[str, Sequence[Row]]
) -> str:
    columns = summary["protocol"]["columns"]
    worst_by = next(name for name in WORST_BY if name in columns)
    player = cache(_player)
    worst: dict[str, list[Row]] = {}
    for system in (system for system in systems if system.name != MIXTURE):
        worst[system.name] = []
        for index in worst_rows(rows[system.name], worst_by):
            clips = {
                "Mixture": pairs[index].mixture,
                "Enrollment": pairs[index].enrollment,
                "Output": system.outputs[index],
            }
            case = {"players": {role: player(path) for role, path in clips.items()}, "before": rows[MIXTURE][index]}
            worst[system.name].append({**rows[system.name][index], **case})
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(TEMPLATE).render(
        **summary,
        columns={name: COLUMNS[name] for name in columns},
        ranked={name: COLUMNS[name] for name in RANKED},
        chart=_data("image/svg+xml", chart(summary["systems"], columns)),
        problems={name: [row for row in rows[name] if row["note"]] for name in worst},
        listed=LISTED_PROBLEMS,
        worst=worst,
        worst_by=worst_by,
        played=PLAYED_SECONDS,
        rules=text.RULES,
        mixture=MIXTURE,
    )


def worst_rows(rows: Sequence[Row], column: str) -> list[int]:
    """The worst outputs that can be heard, one per mixture."""
    scored = [index for index, row in enumerate(rows) if row["status"] == "ok" and row.get(column) is not None]
    by_mixture: dict[tuple[str, str], int] = {}
    for index in sorted(scored, key=lambda index: rows[index][column], reverse=not COLUMNS[column].higher_is_better):
        by_mixture.setdefault((rows[index]["corpus"], rows[index]["mixture"]), index)
    return list(by_mixture.values())[:WORST_CASES]


def _player(path: Path) -> str:
    mp3 = io.BytesIO()
    soundfile.write(mp3, signals.at_peak(audio.read(path, end=PLAYED_SECONDS)), SAMPLE_RATE, format="MP3")
    return _data("audio/mpeg", mp3.getvalue())


def _data(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
