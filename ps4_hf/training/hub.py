"""A run's repository on the Hub: the best model and its card at the top, and below them what resuming needs."""

import logging
import threading
import time
from pathlib import Path

from ..io import hub
from .arguments import TrainingArguments
from .checkpoints import BEST, MODEL_FILES, PROGRESS, STATE, Progress, step_of

LAST = "last-checkpoint"
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2.0, 600.0
FINAL_ATTEMPTS = 5  # once training is over

logger = logging.getLogger(__name__)


def open_repository(args: TrainingArguments) -> str:
    """Create the repository or check that it may be written to, and return its full name."""
    name = args.hub_model_id or Path(args.output_dir).resolve().name
    if not hub.is_logged_in():
        raise ValueError("push_to_hub needs a login: run `hf auth login`, or set HF_TOKEN")
    repo, is_private = hub.create_repo(hub.Repo(name), args.hub_private, if_forbidden="choose another hub_model_id")
    if args.hub_private and not is_private:
        raise ValueError(f"{repo.id} is public: choose another hub_model_id, or agree with --hub_private false")
    files = set(repo.current().files())
    if files & set(MODEL_FILES) and f"{LAST}/{PROGRESS}" not in files:
        raise ValueError(f"{repo.id}: training would replace the model in it; choose another hub_model_id")
    return repo.id


def pushed_progress(repo: str) -> Progress | None:
    snapshot, path = hub.Repo(repo).current(), f"{LAST}/{PROGRESS}"
    return Progress.read(snapshot.download(path)) if path in snapshot.files() else None


def download_checkpoint(repo: str) -> Path:
    return hub.Repo(repo).current().download_matching([f"{LAST}/*"]) / LAST


class Uploader:
    """Pushes from a thread, each checkpoint in one commit. A newer one takes the place of any that is still waiting."""

    def __init__(self, repo: str, pause_seconds: float) -> None:
        self.repo, self.pause_seconds = repo, pause_seconds
        self._waiting: Path | None = None
        self._sending: Path | None = None
        self._finishing = self._abandoned = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="ps4-upload", daemon=True)
        self._thread.start()

    def submit(self, checkpoint: Path) -> None:
        with self._changed:
            self._waiting = checkpoint
            self._changed.notify()

    def in_use(self) -> set[Path]:
        """The checkpoints that must not be removed yet."""
        with self._changed:
            return {path for path in (self._waiting, self._sending) if path}

    def finish(self) -> None:
        """Wait until the last checkpoint is on the Hub."""
        with self._changed:
            self._finishing = True
            self._changed.notify()
        self._thread.join()
        if self._waiting:
            saved = f"the model is saved in {self._waiting.parent}"
            raise OSError(f"{saved}, but could not be pushed to {self.repo}: run the same command to try again")

    def abandon(self) -> None:
        """Start no more uploads."""
        with self._changed:
            self._abandoned = True
            self._changed.notify()

    def _work(self) -> None:
        due, retry, final_failures = 0.0, FIRST_RETRY_SECONDS, 0
        while final_failures < FINAL_ATTEMPTS:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._finishing or self._abandoned)
                self._changed.wait_for(lambda: self._finishing or self._abandoned, due - time.monotonic())
                checkpoint = self._sending = self._waiting
                finishing = self._finishing
            if self._abandoned or not checkpoint:
                return
            try:
                self._push(checkpoint)
            except Exception as error:  # whatever the client raises, training goes on
                logger.warning("Pushing %s to %s failed, and stays queued (%s)", checkpoint.name, self.repo, error)
                due, retry, pushed = time.monotonic() + retry, min(2 * retry, LONGEST_RETRY_SECONDS), False
            else:
                logger.info("Pushed %s to %s", checkpoint.name, self.repo)
                due, retry, pushed = time.monotonic() + self.pause_seconds, FIRST_RETRY_SECONDS, True
            with self._changed:
                self._sending = None
                if pushed and self._waiting == checkpoint:
                    self._waiting = None
            if finishing and not pushed:
                final_failures += 1
                if final_failures < FINAL_ATTEMPTS:
                    time.sleep(FIRST_RETRY_SECONDS * 2**final_failures)

    def _push(self, checkpoint: Path) -> None:
        files = {f"{LAST}/{name}": checkpoint / name for name in (STATE, PROGRESS)}
        for path in (checkpoint / BEST).iterdir():  # the Hub stores equal files once
            files |= {path.name: path, f"{LAST}/{BEST}/{path.name}": path}
        hub.commit(hub.Repo(self.repo), files, f"Training, step {step_of(checkpoint)}")
