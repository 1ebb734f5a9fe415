"""Requests to the Hub that wait out its rate limit, and fail with one line that names the cause."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from huggingface_hub import errors
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from .files import NO_ROOM

RATE_LIMIT_WAITS = 12  # for one request, on top of the client's own; the Hub's windows last five minutes
LOG_IN = "run `hf auth login`"
FAILURES = (errors.HfHubHTTPError, httpx.TransportError, errors.OfflineModeIsEnabled)

T = TypeVar("T")
logger = logging.getLogger(__name__)


def request(name: str, call: Callable[[], T], *, or_folder: bool = False, if_forbidden: str = "") -> T:
    """The result of a call that speaks to the Hub.

    Args:
        name: What messages call the repository or file.
        or_folder: The name may also be a mistyped folder.
        if_forbidden: What else to try if the token lacks the right.

    Raises:
        OSError: The Hub refused or can't be reached, or the download can't be stored.
    """
    waits = 0
    while True:
        try:
            with _quiet_retries():
                return call()
        except (OSError, httpx.TransportError, errors.RevisionResolutionError) as error:
            if getattr(error, "errno", None) in NO_ROOM:
                raise OSError(f"{name}: it doesn't fit in the Hugging Face cache ({error})") from error
            if (failure := _failure(error)) is None:
                raise
            response = getattr(failure, "response", None)
            if response is None or response.status_code != 429 or waits == RATE_LIMIT_WAITS:
                raise _explained(name, failure, "there is no such folder, and " * or_folder, if_forbidden) from error
        limit, waits = parse_ratelimit_headers(response.headers), waits + 1
        seconds = limit.reset_in_seconds + 1 if limit else 30
        logger.warning("The Hub's rate limit is reached; waiting %d s.", seconds)
        time.sleep(seconds)


def _failure(error: BaseException | None) -> BaseException | None:
    """What the Hub or the network did, under the errors in which the client and transformers wrap it."""
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ is None:  # transformers didn't even ask
        return errors.OfflineModeIsEnabled()
    return error if error is None or isinstance(error, FAILURES) else _failure(error.__cause__)


def _explained(name: str, failure: BaseException, preface: str, if_forbidden: str) -> OSError:
    if not isinstance(failure, errors.HfHubHTTPError):
        cause = "offline mode is on" if isinstance(failure, errors.OfflineModeIsEnabled) else failure
        return ConnectionError(f"{name}: {preface}the Hub can't be reached ({cause})")
    if isinstance(failure, errors.GatedRepoError):
        return PermissionError(f"{name}: it is gated; accept its terms on the Hub and {LOG_IN}")
    if isinstance(failure, errors.RepositoryNotFoundError):
        return FileNotFoundError(f"{name}: {preface}the Hub has no such repository; if it is private, {LOG_IN}")
    status = failure.response.status_code
    answer = f"{status} {failure.server_message or failure.response.reason_phrase}"
    if status >= 500:
        return ConnectionError(f"{name}: {preface}the Hub can't be reached ({answer})")
    if status in (401, 403):
        advice = LOG_IN if status == 401 else ", or ".join(filter(None, ["use a token that may do this", if_forbidden]))
        return PermissionError(f"{name}: the Hub refused ({answer}): {advice}")
    if status == 429:
        return ConnectionError(f"{name}: the Hub's rate limit is still reached; try again later, to carry on from here")
    return OSError(f"{name}: the Hub refused ({answer})")


@contextmanager
def _quiet_retries() -> Iterator[None]:
    """The client logs a dozen lines for each request that it retries. Only its long waits are worth telling."""

    def is_long_wait(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING or record.getMessage().startswith("Rate limited")

    client = logging.getLogger("huggingface_hub.utils._http")
    client.addFilter(is_long_wait)
    try:
        yield
    finally:
        client.removeFilter(is_long_wait)
