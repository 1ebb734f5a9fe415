"""Work shared between the processes that `accelerate launch` started, or done by this one alone."""

import atexit
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object
from rich.console import Console
from rich.progress import track

from .precision import resolve_device

Item = TypeVar("Item")
Result = TypeVar("Result")
PATIENCE = timedelta(days=1)  # one process may download a corpus while the others wait


class Workers:
    def __init__(self, device: str = "auto", progress: bool = False) -> None:
        self.device = resolve_device(device)
        self.state: PartialState | None = None
        self.rank, self.count = 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            # Unless told that they are on CPUs, the processes would each do everything, unaware of the others.
            self.state = PartialState(cpu=self.device.type == "cpu", timeout=PATIENCE)
            atexit.register(self.state.destroy_process_group)
            self.device = self.state.device
            self.rank, self.count = self.state.process_index, self.state.num_processes
        self.is_main = self.rank == 0
        self.console = Console(stderr=True, quiet=not (progress and self.is_main))

    def main_first(self) -> AbstractContextManager[None]:
        return self.state.main_process_first() if self.state else nullcontext()

    def gathered(self, own: Result) -> list[Result]:
        """What each process gives, in the order of their ranks."""
        return gather_object([own]) if self.state else [own]

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], title: str | None) -> list[Result]:
        """Every process gets all the results, in order. All must call this with the same items.

        A `title` brings a progress bar.
        """
        silent = not (title and items and self.console.is_terminal)
        own = track(items[self.rank :: self.count], title or "", console=self.console, disable=silent)
        results = [function(item) for item in own]
        shares = self.gathered(results)
        return [shares[index % self.count][index // self.count] for index in range(len(items))]
