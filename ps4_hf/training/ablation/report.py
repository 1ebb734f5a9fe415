"""A study's table, chart and spreadsheet."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ...evaluation.columns import Column
from ...evaluation.intervals import CONFIDENCE
from ...io.files import atomic
from ...io.tables import write_table, write_text
from ..card import code_span, markdown_table
from .plan import BASE, UNPROCESSED
from .scores import CAPPED_TER, SHOWN, Effect, Outcome

TABLE, CHART, RESULTS = "table.md", "chart.png", "results.csv"
CHARTED = (CAPPED_TER, "sim", "ovrl", "f1", "si_sdr", "p808", "sim2", "leak")
PANELS_ACROSS = 4
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#80868e"
STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9}  # a name with dollar signs is not a formula


def write_report(folder: Path, outcomes: Mapping[str, Outcome], seeds: int) -> None:
    write_text(folder / TABLE, table(outcomes, seeds))
    rows = (
        {"test": test, "score": column, "variant": variant, **asdict(effect)}
        for test, outcome in outcomes.items()
        for column, effects in outcome.effects.items()
        for variant, effect in effects.items()
    )
    write_table(folder / RESULTS, ("test", "score", "variant", "mean", "change", "margin"), rows)
    with atomic(folder / CHART) as partial, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _chart(outcomes).savefig(partial, format="png", dpi=110)


def table(outcomes: Mapping[str, Outcome], seeds: int) -> str:
    covered = f"the test and between {seeds} seeds" if seeds > 1 else "the test alone, as there is one seed"
    parts = [
        f"The first row has the scores, and the others their change from it. The {CONFIDENCE:.0%} intervals cover "
        f"the spread within {covered}. A change is bold if its interval excludes 0. Capped TER counts no pair above 1."
    ]
    for test, outcome in outcomes.items():
        rows = []
        for variant in outcome.variants:
            cells = (_cell(effects[variant], SHOWN[name], variant) for name, effects in outcome.effects.items())
            rows.append([code_span(variant), *cells])
        groups = outcome.groups
        parts.append(f"## {code_span(test)}: {len(groups.labels)} pairs of {groups.size} {groups.unit}")
        parts.append(markdown_table(["Variant", *(SHOWN[name].heading for name in outcome.effects)], rows))
    return "\n\n".join(parts) + "\n"


def _cell(effect: Effect, column: Column, variant: str) -> str:
    if variant == BASE:
        return column.show(effect.mean, effect.margin)
    text = column.show(effect.change, effect.margin, signed=True)
    return f"**{text}**" if effect.is_clear else text


def _chart(outcomes: Mapping[str, Outcome]) -> Figure:
    """A panel for each test and main score. The unprocessed mixture would dwarf the rest, and is left to the table."""
    panels = [(test, name) for test, outcome in outcomes.items() for name in CHARTED if name in outcome.effects]
    first = next(iter(outcomes.values()))
    variants = [name for name in first.variants if name not in (BASE, UNPROCESSED)]
    across = min(PANELS_ACROSS, len(panels))
    down = math.ceil(len(panels) / across)
    figure = Figure((2 + 2.4 * across, 0.4 + down * (0.9 + 0.2 * len(variants))), layout="constrained")
    figure.suptitle(f"Change from the recipe {BASE}: blue is clearly better, orange clearly worse")
    for index, (test, name) in enumerate(panels):
        axes, column = figure.add_subplot(down, across, index + 1), SHOWN[name]
        for place, variant in enumerate(variants):
            effect = outcomes[test].effects[name][variant]
            axes.errorbar(effect.change, place, xerr=effect.margin, fmt="o", color=_color(effect, column), markersize=4)
        axes.axvline(0, color="#222222", linewidth=0.8)
        axes.set_yticks(range(len(variants)), [""] * len(variants) if index % across else variants)
        axes.set_ylim(len(variants) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
        axes.set_title(f"{test}\n{column.title}", loc="left", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _color(effect: Effect, column: Column) -> str:
    if not effect.is_clear:
        return GREY
    return BLUE if (effect.change > 0) == column.higher_is_better else ORANGE
