"""Finished work, kept so that a run resumes and no clip is scored twice."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..io.provenance import digest

# Changing this discards every user's finished work, so it is not the package's version. Change it only when the same
# weights and audio come to give other outputs or predictions, beyond rounding.
FORMAT = "0.1.0"


def journal_key(*causes: object) -> str:
    """What a result is kept under, made of everything that it depends on."""
    return digest(FORMAT, *causes)


class Journal:
    """Results by their `journal_key`. Each process appends to a file of its own."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{time.time_ns()}-{os.getpid()}.jsonl"
        self.results: dict[str, Any] = {}
        for path in sorted(folder.glob("*.jsonl")):
            with path.open("rb") as file:
                for line in file:
                    with suppress(ValueError):  # a killed process leaves half a line, and that work is done again
                        self.results.update(json.loads(line))

    def add(self, results: Mapping[str, Any]) -> None:
        """Keep all of these or, if interrupted, none."""
        self.results.update(results)
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(results) + "\n")
        except OSError as error:
            error.filename = str(self.path)  # a failed write names no file
            raise
