"""Where a run lives: its output folder and, if it is pushed, its repository. Only the main process has one."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import hub
from .arguments import TrainingArguments
from .checkpoints import PROGRESS, Progress, RunFolder, checkpoints_in, read_state

logger = logging.getLogger(__name__)


class Storage:
    def __init__(self, args: TrainingArguments) -> None:
        """Check both places, before any model or dataset is loaded."""
        self.args = args
        self.output = RunFolder(Path(args.output_dir).expanduser())
        self.repo = hub.open_repository(args) if args.push_to_hub else None
        self.uploader: hub.Uploader | None = None

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.output.locked():
            if self.repo:
                self.uploader = hub.Uploader(self.repo, 60 * self.args.hub_push_minutes)
            try:
                yield
            finally:
                if self.uploader:
                    self.uploader.abandon()

    def resume(self, settings: dict[str, Any], most_steps: float) -> tuple[Progress, dict[str, Any] | None]:
        """Go on from the furthest of: the output folder, `resume_from_checkpoint` and the repository."""
        found: dict[Path | str, Progress] = {}
        latest = self.output.latest
        if latest:
            found[latest] = Progress.read(latest / PROGRESS)
        if self.args.resume_from_checkpoint:
            found.update([_named_checkpoint(self.args.resume_from_checkpoint)])
        pushed = hub.pushed_progress(self.repo) if self.repo else None
        if self.repo and pushed:
            found[self.repo] = pushed
        if not found:
            return Progress(settings), None
        for place, progress in found.items():
            progress.check_same_run(settings, place)
        place = max(found, key=lambda place: found[place].step)
        if found[place].step > most_steps:
            raise ValueError(f"{place} is at step {found[place].step}, past this run's end at step {most_steps}")
        source = hub.download_checkpoint(place) if isinstance(place, str) else place
        progress, state = Progress.read(source / PROGRESS), read_state(source)
        logger.info("Resuming after step %d, from %s", progress.step, place)
        self._show(source if source == latest else self.output.adopt(source, progress.step))
        return progress, state

    def save(
        self,
        progress: Progress,
        state: dict[str, Any],
        save_model: Callable[[Path], None],
        describe: Callable[[Path], None],
    ) -> None:
        self._show(self.output.save(progress, state, save_model, describe))

    def _show(self, checkpoint: Path) -> None:
        self.output.publish(checkpoint)
        if self.uploader:
            self.uploader.submit(checkpoint)
        self.output.prune(self.args.save_total_limit, self.uploader.in_use() if self.uploader else ())

    def finish(self) -> None:
        if self.uploader:
            self.uploader.finish()
            self.output.prune(self.args.save_total_limit, ())


def _named_checkpoint(name: str) -> tuple[Path | str, Progress]:
    """A checkpoint's folder, the newest checkpoint in a run's folder, or a repository."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        for checkpoint in (folder, folder / hub.LAST, *checkpoints_in(folder)[-1:]):
            if (checkpoint / PROGRESS).exists():
                return checkpoint, Progress.read(checkpoint / PROGRESS)
    elif name.count("/") == 1 and name[0] not in "/.~":
        progress = hub.pushed_progress(name)
        if progress:
            return name, progress
    raise ValueError(f"resume_from_checkpoint: there is no checkpoint in {name}")
