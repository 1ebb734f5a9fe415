"""A study's table, chart and spreadsheet."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ...evaluation.chart import PALETTE, STYLE
from ...evaluation.columns import Column
from ...evaluation.summary import CONFIDENCE
from ...io.files import atomic
from ...io.tables import write_table
from ..card import code_span, markdown_table
from .comparison import Effect
from .plan import BASE, UNPROCESSED
from .scores import SHOWN, Outcome

TABLE, CHART, RESULTS = "table.md", "chart.png", "results.csv"
CHARTED = ("ter_capped", "sim", "ovrl", "f1", "si_sdr", "p808", "sim2", "leak")
PANELS_ACROSS = 4
BETTER, WORSE, UNCLEAR = PALETTE[0], PALETTE[5], "#80868e"


def write_report(folder: Path, outcomes: Mapping[str, Outcome], seeds: int) -> None:
    with atomic(folder / TABLE) as partial:
        partial.write_text(table(outcomes, seeds), encoding="utf-8")
    rows = (
        {"test": test, "score": column, "variant": variant, **asdict(effect)}
        for test, outcome in outcomes.items()
        for column, effects in outcome.effects.items()
        for variant, effect in effects.items()
    )
    write_table(folder / RESULTS, ("test", "score", "variant", "mean", "change", "margin"), rows)
    with atomic(folder / CHART) as partial, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        chart(outcomes).savefig(partial, format="png", dpi=110)


def table(outcomes: Mapping[str, Outcome], seeds: int) -> str:
    covered = f"the test's mixtures and {seeds} seeds" if seeds > 1 else "the mixtures only, as there is one seed"
    parts = [
        f"The first row has the scores, and the others their change from it. The {CONFIDENCE:.0%} intervals cover "
        f"{covered}. A change is bold if its interval excludes 0."
    ]
    for test, outcome in outcomes.items():
        columns = {name: SHOWN[name] for name in outcome.effects}
        titles = [f"{column.title} {'↑' if column.higher_is_better else '↓'}" for column in columns.values()]
        rows = [
            [code_span(variant), *(cell(outcome.effects[name][variant], one, variant) for name, one in columns.items())]
            for variant in next(iter(outcome.effects.values()))
        ]
        parts.append(f"## {code_span(test)}: {outcome.pairs} pairs of {outcome.mixtures} mixtures")
        parts.append(markdown_table(["Variant", *titles], rows))
    return "\n\n".join(parts) + "\n"


def cell(effect: Effect, column: Column, variant: str) -> str:
    value = column.show(effect.mean) if variant == BASE else f"{effect.change:+z.{column.decimals}f}"
    text = value if effect.margin is None else f"{value} ± {column.show(effect.margin)}"
    return f"**{text}**" if effect.is_clear else text


def chart(outcomes: Mapping[str, Outcome]) -> Figure:
    """A panel for each test and main score. The unprocessed mixture would dwarf the rest, and is left to the table."""
    panels = [(test, name) for test, outcome in outcomes.items() for name in CHARTED if name in outcome.effects]
    first = next(iter(outcomes.values()))
    variants = [name for name in next(iter(first.effects.values())) if name not in (BASE, UNPROCESSED)]
    across = min(PANELS_ACROSS, len(panels))
    down = -(-len(panels) // across)
    figure = Figure((2 + 2.4 * across, 0.4 + down * (0.9 + 0.2 * len(variants))), layout="constrained")
    figure.suptitle(f"Change from the recipe {BASE}: blue is clearly better, orange clearly worse")
    for index, (test, name) in enumerate(panels):
        axes, column = figure.add_subplot(down, across, index + 1), SHOWN[name]
        for place, variant in enumerate(variants):
            effect = outcomes[test].effects[name][variant]
            color = (
                (BETTER if (effect.change > 0) == column.higher_is_better else WORSE) if effect.is_clear else UNCLEAR
            )
            axes.errorbar(effect.change, place, xerr=effect.margin, fmt="o", color=color, markersize=4)
        axes.axvline(0, color="#222222", linewidth=0.8)
        axes.set_yticks(range(len(variants)), [""] * len(variants) if index % across else variants)
        axes.set_ylim(len(variants) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
        axes.set_title(f"{test}\n{column.title}", loc="left", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
    return figure
