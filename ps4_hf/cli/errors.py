"""How commands and scripts end when their input is bad: one line, and a non-zero status."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# What the library raises for causes that users can mend. Anything else is our fault, and keeps its traceback.
USER_ERRORS = (ValueError, OSError, ModuleNotFoundError)


def report(error: BaseException) -> None:
    """Print an error as one line on standard error."""
    message = str(error)
    if isinstance(error, OSError) and error.filename and error.strerror:
        message = f"{error.filename}: {error.strerror}"
    lines = (line.strip() for line in message.splitlines())
    print("error:", *filter(None, lines), file=sys.stderr)


def quiet_transformers() -> None:
    """Keep its loading bars and its advice to programmers out of a command's output. Its errors still show."""
    from huggingface_hub.utils import enable_progress_bars
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    enable_progress_bars()  # downloads keep theirs


@contextmanager
def reporting() -> Iterator[None]:
    """Run a program's body. A request to terminate unwinds it as Ctrl-C does, so partial files are removed."""
    for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
        if signal.getsignal(signal.Signals[name]) == signal.SIG_DFL:  # `nohup` has already chosen
            signal.signal(signal.Signals[name], lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal can't show is no error, and a line that can't be written is one at once.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        yield
    except USER_ERRORS as error:
        report(error)
        try:
            sys.stdout.flush()
        except OSError:  # it was the output that failed, and Python would complain of it again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
