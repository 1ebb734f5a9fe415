"""A summary as the command prints it."""

from collections.abc import Mapping, Sequence
from typing import Any

from .columns import COLUMNS


def overview(summary: Mapping[str, Any]) -> str:
    """The overall means with the notes on them, and then the differences between the systems."""
    title = "{source}, split {split}".format_map(summary["dataset"])
    means = "\n".join([title, *_aligned(_means(summary)), *summary["notes"]])
    differences = [_difference(difference) for difference in summary["differences"]]
    protocol = summary["protocol"]
    intervals = "± is the {confidence:.0%} interval, from the spread between {independent_groups} {independent_unit}."
    if protocol["independent_groups"] == 1:
        intervals = "One mixture gives no intervals."
    return "\n\n".join([means, *differences, intervals.format_map(protocol)])


def failures(summary: Mapping[str, Any]) -> str:
    """One line on the missing and failed outputs, or nothing."""
    totals = {name: result["overall"] for name, result in summary["systems"].items()}
    return "; ".join(
        f"{name} has {total['missing']} missing and {total['failed']} failed of {total['pairs']} outputs"
        for name, total in totals.items()
        if total["missing"] or total["failed"]
    )


def _means(summary: Mapping[str, Any]) -> list[list[str]]:
    systems, ranks = summary["systems"], summary["ranks"]
    totals = [result["overall"] for result in systems.values()]
    table = [["", *systems]]
    for name in summary["protocol"]["columns"]:
        column = COLUMNS[name]
        table.append([column.title, *(column.show(total["scores"][name]["mean"]) for total in totals)])
    if len(ranks) > 1:
        composites = {name: f"{own['composite']:.2f}" for name, own in ranks.items()}
        table.append(["Composite rank", *(composites.get(name, "") for name in systems)])
    table.append(["Pairs", *(str(total["pairs"]) for total in totals)])
    table.append(["Missing or failed", *(str(total["missing"] + total["failed"]) for total in totals)])
    return table


def _difference(difference: Mapping[str, Any]) -> str:
    total = difference["overall"]
    title = f"{difference['system']} minus {difference['baseline']}, pair by pair"
    if total["left_out"]:
        title += f", on the {total['pairs']} of {total['pairs'] + total['left_out']} for which both have an output"
    table, verdicts = [], []
    for name, score in total["scores"].items():
        column = COLUMNS[name]
        margin = None if score["high"] is None else score["high"] - score["mean"]
        table.append([column.title, column.show(score["mean"], margin, signed=True)])
        verdicts.append(f"{score['better']} is better" if score["better"] else "no clear winner")
    lines = (f"{line}  {verdict}" for line, verdict in zip(_aligned(table), verdicts, strict=True))
    return "\n".join([title, *lines])


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for title, *cells in table]
