"""The report: one HTML file that holds its chart and its audio, and runs no script. Its template is report.html."""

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
from .columns import COLUMNS
from .pairs import Pair
from .scoring import PairScores
from .summary import RANKED
from .systems import MIXTURE, System

CHARTED = ("ter", "sim", "ovrl", "f1")  # as in the paper's Figure 2; other scores stand in for those that a run lacks
WORST_CASES = 5  # per system
WORST_BY = ("ter", "si_sdr", "sim", "f1", "ovrl", "leak", "sim2")  # the first of these that the run has
LISTED_PROBLEMS = 20  # per system
PLAYED_SECONDS = 30


def render(
    summary: Mapping[str, Any],
    pairs: Sequence[Pair],
    systems: Sequence[System],
    scores: Mapping[str, Sequence[PairScores]],
) -> str:
    columns = summary["protocol"]["columns"]
    charted = sorted(columns, key=lambda name: name not in CHARTED)[: len(CHARTED)]
    worst_by = next(name for name in WORST_BY if name in columns)
    player = cache(_player)

    def case(system: System, index: int) -> dict[str, Any]:
        pair = pairs[index]
        clips = {"Mixture": pair.mixture, "Enrollment": pair.enrollment, "Output": system.outputs[index]}
        players = {role: player(path) for role, path in clips.items()}
        return {**scores[system.name][index], "players": players, "before": scores[MIXTURE][index]}

    worst = {
        system.name: [case(system, index) for index in _worst_pairs(scores[system.name], worst_by)]
        for system in systems
        if system.name != MIXTURE
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        **summary,
        columns={name: COLUMNS[name] for name in columns},
        ranked={name: COLUMNS[name] for name in RANKED},
        axes={name: _axis(summary["systems"], name) for name in charted},
        problems={name: [pair for pair in scores[name] if pair["note"]] for name in worst},
        listed=LISTED_PROBLEMS,
        worst=worst,
        worst_by=worst_by,
        played=PLAYED_SECONDS,
        rules=text.RULES,
        mixture=MIXTURE,
    )


def _axis(systems: Mapping[str, Any], column: str) -> tuple[float, float]:
    """The start and the length of an axis that holds zero, and every corpus's means and intervals."""
    values = [0.0]
    for result in systems.values():
        for group in [result["overall"], *result["corpora"].values()]:
            score = group["scores"].get(column, {})
            values += [score[key] for key in ("mean", "low", "high") if score.get(key) is not None]
    return min(values), (max(values) - min(values)) or 1.0


def _worst_pairs(scores: Sequence[PairScores], column: str) -> list[int]:
    """The indices of the worst outputs that can be played, one per mixture."""
    scored = [index for index, pair in enumerate(scores) if pair["status"] == "ok" and pair.get(column) is not None]
    scored.sort(key=lambda index: scores[index][column], reverse=not COLUMNS[column].higher_is_better)
    by_mixture: dict[tuple[str, str], int] = {}
    for index in scored:
        by_mixture.setdefault((scores[index]["corpus"], scores[index]["mixture"]), index)
    return list(by_mixture.values())[:WORST_CASES]


def _player(path: Path) -> str:
    """The start of a clip, as the source of an audio element."""
    mp3 = io.BytesIO()
    soundfile.write(mp3, signals.at_peak(audio.read(path, end=PLAYED_SECONDS)), SAMPLE_RATE, format="MP3")
    return f"data:audio/mpeg;base64,{base64.b64encode(mp3.getvalue()).decode()}"
