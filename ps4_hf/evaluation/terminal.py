"""A summary as the command prints it."""

from collections.abc import Mapping
from typing import Any

from .columns import COLUMNS


def overview(summary: Mapping[str, Any]) -> str:
    """The overall means, a line per score and a column per system, and the notes."""
    systems = summary["systems"]
    groups = [result["overall"] for result in systems.values()]
    lines = [["", *systems]]
    for name in summary["protocol"]["columns"]:
        column = COLUMNS[name]
        lines.append([column.title, *(column.show(group["scores"][name]["mean"]) for group in groups)])
    if len(ranks := summary["ranks"]) > 1:
        lines.append(
            ["Composite rank", *(f"{ranks[name]['composite']:.2f}" if name in ranks else "" for name in systems)]
        )
    lines.append(["Pairs", *(str(group["pairs"]) for group in groups)])
    lines.append(["Missing or failed", *(str(group["missing"] + group["failed"]) for group in groups)])
    first, *widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    table = ["  ".join([title.ljust(first), *map(str.rjust, cells, widths)]) for title, *cells in lines]
    return "\n".join(["{source}, split {split}".format_map(summary["dataset"]), *table, *summary["notes"]])


def failures(summary: Mapping[str, Any]) -> str:
    """One line on the missing and failed outputs, or nothing."""
    groups = {name: result["overall"] for name, result in summary["systems"].items()}
    return "; ".join(
        f"{name} has {group['missing']} missing and {group['failed']} failed of {group['pairs']} outputs"
        for name, group in groups.items()
        if group["missing"] or group["failed"]
    )
