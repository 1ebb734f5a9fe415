"""A run's repository on the Hub: the best model and its card at the top, and below them what resuming needs."""

import logging
import threading
import time
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token, hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import httpx

from .arguments import TrainingArguments
from .checkpoints import BEST, MODEL_FILES, PROGRESS, STATE, Progress, step_of

LAST = "last-checkpoint"
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2.0, 600.0
FINAL_ATTEMPTS = 5  # once training is over

logger = logging.getLogger(__name__)


def _cause(error: Exception) -> str:
    if isinstance(error, HfHubHTTPError):
        return f"the Hub answered {error.response.status_code}: {error.server_message or error.response.reason_phrase}"
    return f"{type(error).__name__}: {error}"


def open_repository(args: TrainingArguments) -> str:
    """Create the repository or check that it may be written to, and return its full name."""
    name, api = args.hub_model_id or Path(args.output_dir).resolve().name, HfApi()
    if not get_token():
        raise ValueError("push_to_hub needs a login: run `hf auth login`, or set HF_TOKEN")
    try:
        repo = api.create_repo(name, private=args.hub_private, exist_ok=True).repo_id
        api.auth_check(repo, write=True)
        info = api.model_info(repo)
    except (OSError, httpx.TransportError) as error:
        raise OSError(f"{name}: can't push to this repository ({_cause(error)})") from error
    if args.hub_private and not info.private:
        raise ValueError(f"{repo} is public: choose another hub_model_id, or agree with --hub_private false")
    files = {file.rfilename for file in info.siblings or ()}
    if files & set(MODEL_FILES) and f"{LAST}/{PROGRESS}" not in files:
        raise ValueError(f"{repo}: training would replace the model in it; choose another hub_model_id")
    return repo


def pushed_progress(repo: str) -> Progress | None:
    try:
        if f"{LAST}/{PROGRESS}" not in HfApi().list_repo_files(repo):
            return None
    except RepositoryNotFoundError as error:
        raise OSError(f"{repo}: no such folder or Hub model, or it is private and needs `hf auth login`") from error
    except (OSError, httpx.TransportError) as error:
        raise OSError(f"{repo}: can't look for its checkpoint ({_cause(error)})") from error
    return Progress.read(Path(hf_hub_download(repo, f"{LAST}/{PROGRESS}")))


def download_checkpoint(repo: str) -> Path:
    return Path(snapshot_download(repo, allow_patterns=f"{LAST}/*")) / LAST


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
                logger.warning(
                    "Pushing %s to %s failed, and stays queued (%s)", checkpoint.name, self.repo, _cause(error)
                )
                due, retry, pushed = time.monotonic() + retry, min(2 * retry, LONGEST_RETRY_SECONDS), False
            else:
                logger.info("Pushed %s to %s", checkpoint.name, self.repo)
                due, retry, pushed = time.monotonic() + self.pause_seconds, FIRST_RETRY_SECONDS, True
            with self._changed:
                self._sending = None
                if pushed and self._waiting == checkpoint:
                    self._waiting = None
            if finishing and not pushed and (final_failures := final_failures + 1) < FINAL_ATTEMPTS:
                time.sleep(FIRST_RETRY_SECONDS * 2**final_failures)

    def _push(self, checkpoint: Path) -> None:
        files = {f"{LAST}/{name}": checkpoint / name for name in (STATE, PROGRESS)}
        for path in (checkpoint / BEST).iterdir():  # the Hub stores equal files once
            files |= {path.name: path, f"{LAST}/{BEST}/{path.name}": path}
        operations = [CommitOperationAdd(name, path) for name, path in files.items()]
        HfApi().create_commit(self.repo, operations, commit_message=f"Training, step {step_of(checkpoint)}")
