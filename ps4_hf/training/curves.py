"""A run's history as a table and a plot."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..io.tables import write_table
from .checkpoints import Progress

COLUMNS = 3
PANEL_INCHES = (4.0, 2.6)


def _names(progress: Progress) -> list[str]:
    entries = progress.training + progress.validation
    return [name for name in dict.fromkeys(name for entry in entries for name in entry) if name != "step"]


def write_history(progress: Progress, path: Path) -> None:
    rows = [{"kind": kind, **entry} for kind in ("training", "validation") for entry in getattr(progress, kind)]
    write_table(path, ["step", "kind", *_names(progress)], sorted(rows, key=lambda row: row["step"]))


def plot_curves(progress: Progress, path: Path) -> None:
    """A panel for each logged value."""
    names = _names(progress)
    rows = max(1, -(-len(names) // COLUMNS))
    figure = Figure((COLUMNS * PANEL_INCHES[0], rows * PANEL_INCHES[1] + 0.4), layout="constrained")
    lines = {}
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, COLUMNS, number, title=name, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        for kind, color in (("training", "C0"), ("validation", "C1")):
            points = [(entry["step"], entry[name]) for entry in getattr(progress, kind) if name in entry]
            if points:
                marker = "o" if len(points) <= 30 else ""
                (lines[kind],) = axes.plot(*zip(*points, strict=True), color=color, marker=marker, markersize=3)
        if progress.validation:
            lines["best checkpoint"] = axes.axvline(progress.best_step, color="gray", linestyle=":")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
