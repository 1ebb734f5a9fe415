"""Bars by corpus and system, as in the paper's Figure 2."""

import io
import math
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from .columns import COLUMNS
from .systems import MIXTURE

PAPERS_PANELS = ("ter", "sim", "ovrl", "f1")
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")  # Okabe and Ito's
# The browser draws the text, in whatever script, and a name with dollar signs is not a formula.
STYLE: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "ps4", "text.parse_math": False, "font.size": 9}


def chart(systems: Mapping[str, Any], columns: list[str]) -> bytes:
    """An SVG with the paper's four scores, other scores standing in for those that the run lacks."""
    chosen = sorted(columns, key=lambda name: name not in PAPERS_PANELS)[: len(PAPERS_PANELS)]
    corpora = list(systems[MIXTURE]["corpora"])
    labels = corpora + ["Overall"] * (len(corpora) > 1)
    width, rows = 0.8 / len(systems), math.ceil(len(chosen) / 2)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((11, 2.7 * rows + 0.5), layout=ConstrainedLayoutEngine(hspace=0.1, wspace=0.05))
        for panel, name in enumerate(chosen, 1):
            axes, column = figure.add_subplot(rows, min(2, len(chosen)), panel), COLUMNS[name]
            for index, (system, result) in enumerate(systems.items()):
                groups = [*result["corpora"].values(), result["overall"]][: len(labels)]
                scores = [group["scores"].get(name, {}) for group in groups]
                mean, low, high = np.array([[s.get(key) for s in scores] for key in ("mean", "low", "high")], float)
                places = np.arange(len(labels)) + (index + 0.5) * width - 0.4
                color = "#b4b9c0" if system == MIXTURE else PALETTE[(index - 1) % len(PALETTE)]
                axes.bar(places, mean, width * 0.92, color=color, zorder=2)
                axes.vlines(places, low, high, color="#222222", linewidth=1, zorder=3)
            axes.set_title(f"{column.title}, {'higher' if column.higher_is_better else 'lower'} is better", loc="left")
            axes.set_xticks(range(len(labels)), labels)
            axes.set_xlim(-0.7, len(labels) - 0.3)
            axes.grid(axis="y", color="#e4e6ea")
            axes.spines[["top", "right"]].set_visible(False)
        swatches = [axes.patches[index * len(labels)] for index in range(len(systems))]
        figure.legend(swatches, list(systems), loc="outside upper center", ncols=min(len(systems), 5), frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
