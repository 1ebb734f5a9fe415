"""Requests that wait out the Hub's rate limit, and fail with one line that names the cause."""

import logging
import re
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from huggingface_hub import errors
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from ..files import NO_ROOM

LONG_WAITS = 12  # for one request, on top of the client's own; the Hub's windows last five minutes
WAIT_SECONDS = 30  # unless the Hub says how long
RECONNECTIONS = 3
LOG_IN = "run `hf auth login`"
TRY_LATER = "try again later, to carry on from here"
DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)

T = TypeVar("T")
logger = logging.getLogger(__name__)


class NoSuchRevisionError(OSError, ValueError):
    """An OSError as in transformers, and a ValueError as for a subset or split that doesn't exist."""


class XetError(Exception):
    """A failure of Xet, the storage for large files. `hf_xet` raises a bare RuntimeError, with the cause as text."""

    def __init__(self, text: str) -> None:
        super().__init__(re.sub(r"(, domain:| for url) .*", "", text, flags=re.DOTALL))  # a signed URL is a secret
        status = re.search(r"HTTP status \w+ error \((\d+)", text)
        number = re.search(r"os error (\d+)", text)
        self.is_busy = status is not None and (status[1] == "429" or status[1].startswith("5"))
        self.errno = int(number[1]) if number else None


def request(
    name: str, call: Callable[[], T], *, writes: bool = False, or_folder: bool = False, if_forbidden: str = ""
) -> T:
    """The result of a call that speaks to the Hub.

    Args:
        name: What messages call the repository or file.
        writes: The call may have had its effect though its connection dropped, so it isn't then repeated.
        or_folder: The name may also be a mistyped folder.
        if_forbidden: What else to try if the token lacks the right.

    Raises:
        OSError: The Hub refused or can't be reached, or the download can't be stored.
    """
    waits = reconnections = 0
    while True:
        try:
            with _quiet_retries():
                return call()
        except (OSError, RuntimeError, httpx.TransportError) as error:
            failure = _failure(error)
            if getattr(failure or error, "errno", None) in NO_ROOM:
                raise OSError(f"{name}: it doesn't fit in the Hugging Face cache ({failure or error})") from error
            if failure is None:
                raise
            seconds = _seconds_to_wait(failure)
            if seconds and waits < LONG_WAITS:
                waits += 1
                logger.warning("The Hub is busy, or its rate limit is reached; waiting %d s.", seconds)
                time.sleep(seconds)
            elif isinstance(failure, DROPPED) and not writes and reconnections < RECONNECTIONS:
                reconnections += 1
            else:
                preface = "there is no such folder, and " if or_folder else ""
                raise _explained(name, failure, preface, if_forbidden) from error


def _failure(error: BaseException | None) -> BaseException | None:
    """What the Hub or the network did, under the errors in which the client and transformers wrap it."""
    if error is None or isinstance(error, errors.HfHubHTTPError | httpx.TransportError | errors.OfflineModeIsEnabled):
        return error
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ is None:  # the client didn't even ask
        return errors.OfflineModeIsEnabled()
    if isinstance(error, RuntimeError):
        if "client has been closed" in str(error):  # by another thread, whose connection failed
            return httpx.ReadError("the connection was closed")
        if any("xet" in frame.name.split("_") for frame in traceback.extract_tb(error.__traceback__)[-1:]):
            return XetError(str(error))
    return _failure(error.__cause__)


def _seconds_to_wait(failure: BaseException) -> int | None:
    """None if waiting won't help."""
    if isinstance(failure, XetError) and failure.is_busy:
        return WAIT_SECONDS
    if isinstance(failure, errors.HfHubHTTPError) and failure.response.status_code == 429:
        limit = parse_ratelimit_headers(failure.response.headers)
        return limit.reset_in_seconds + 1 if limit else WAIT_SECONDS
    return None


def _explained(name: str, failure: BaseException, preface: str, if_forbidden: str) -> OSError:
    if isinstance(failure, XetError):
        advice = TRY_LATER if failure.is_busy else "try again, or set HF_HUB_DISABLE_XET=1 to go without it"
        return ConnectionError(f"{name}: the Hub's Xet storage failed ({failure}); {advice}")
    if not isinstance(failure, errors.HfHubHTTPError):
        cause = "offline mode is on" if isinstance(failure, errors.OfflineModeIsEnabled) else failure
        return ConnectionError(f"{name}: {preface}the Hub can't be reached ({cause})")
    if isinstance(failure, errors.GatedRepoError):
        return PermissionError(f"{name}: it is gated; accept its terms on the Hub and {LOG_IN}")
    if isinstance(failure, errors.RepositoryNotFoundError):
        return FileNotFoundError(f"{name}: {preface}the Hub has no such repository; if it is private, {LOG_IN}")
    if isinstance(failure, errors.RevisionNotFoundError):
        revision = failure.response.url.path.partition("/revision/")[2] or failure.server_message
        return NoSuchRevisionError(f"{name}: there is no revision {revision!r}")
    status = failure.response.status_code
    answer = f"{status} {failure.server_message or failure.response.reason_phrase}"
    if status >= 500:
        return ConnectionError(f"{name}: {preface}the Hub can't be reached ({answer})")
    if status == 401:
        return PermissionError(f"{name}: the Hub refused ({answer}): {LOG_IN}")
    if status == 403:
        advice = "use a token that may do this" + (f", or {if_forbidden}" if if_forbidden else "")
        return PermissionError(f"{name}: the Hub refused ({answer}): {advice}")
    if status == 429:
        return ConnectionError(f"{name}: the Hub's rate limit is still reached; {TRY_LATER}")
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
