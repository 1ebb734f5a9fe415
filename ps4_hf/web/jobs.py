"""Slow work, off the server's thread: it tells how far it is, and can be cancelled."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock, Thread

logger = logging.getLogger(__name__)


class Cancelled(Exception):
    """Neither a ValueError nor an OSError, so extraction doesn't take it for a fault of the recording."""


@dataclass(eq=False)
class BackgroundJob:
    kind: str  # the part of the page that shows its progress and its error
    models_in_use: Lock
    stage: str = "Starting"
    seconds: float | None = None  # of the recording, in this stage
    running: bool = True
    error: str | None = None

    def progress(self, stage: str, seconds: float | None = None) -> None:
        if not self.running:
            raise Cancelled
        self.stage, self.seconds = stage, seconds

    def cancel(self) -> None:
        """The work itself ends when it next tells its progress."""
        self.running = False

    @contextmanager
    def computing(self) -> Iterator[None]:
        """One job at a time runs a model or writes files."""
        self.progress("Waiting for an earlier run to end")
        with self.models_in_use:
            self.progress("Starting")
            yield


class BackgroundJobs:
    def __init__(self) -> None:
        self._models_in_use = Lock()
        self._started: list[BackgroundJob] = []

    def start(self, kind: str, work: Callable[[BackgroundJob], None]) -> BackgroundJob:
        job = BackgroundJob(kind, self._models_in_use)
        self._started.append(job)
        Thread(target=_run, args=(job, work), daemon=True).start()  # a download mustn't hold up Ctrl-C
        return job

    def close(self) -> None:
        """Cancel every job, and wait until none can write another file."""
        for job in self._started:
            job.cancel()
        with self._models_in_use:
            pass


def _run(job: BackgroundJob, work: Callable[[BackgroundJob], None]) -> None:
    try:
        work(job)
    except Cancelled:
        pass
    except (ValueError, OSError) as error:
        job.error = str(error)
    except Exception as error:
        logger.exception("The page's work failed")
        job.error = f"This failed unexpectedly ({error!r}). The terminal that runs ps4 serve has the details."
    finally:
        job.running = False
