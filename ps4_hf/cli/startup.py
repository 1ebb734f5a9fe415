"""How a command starts: its arguments as people paste them, the seconds of imports, and the models."""

import gc
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from ..io.imports import without_garbage_collection
from .errors import quiet_transformers

if TYPE_CHECKING:
    from ..backends.workers import Workers
    from ..extraction.extractor import PS4Extractor
    from ..teachers.speaker import SpeakerEncoder

OPTION = re.compile(r"--[\w-]+=")
QUOTED = re.compile(r"""\A\s*["'“‘](.*)["'”’]\s*\Z""")


def expand_path(argument: str) -> str:
    """An argument without the quotes of a copied path, and with the `~` that the shell left in quotes or after `=`."""
    option = OPTION.match(argument)
    prefix = option[0] if option else ""
    value = argument.removeprefix(prefix)
    path = os.path.expanduser(QUOTED.sub(r"\1", value))
    if os.path.isabs(path) and not os.path.lexists(value):
        return prefix + path
    return argument


@contextmanager
def importing() -> Iterator[None]:
    """Import PyTorch and transformers in this block, before anything is written. transformers is then kept quiet."""
    if "torch" in sys.modules:  # the process is another program's, and has done its waiting
        yield
    else:
        # Compiled modules turn a KeyboardInterrupt into other errors, or lose it. There is nothing to clean up yet.
        numbers = [number for number in signal.valid_signals() if callable(signal.getsignal(number))]
        handlers = {number: signal.signal(number, signal.SIG_DFL) for number in numbers}
        try:
            with without_garbage_collection():
                yield
                gc.freeze()  # later searches, and the one at exit, pass over what was imported
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    quiet_transformers()


class ExtractionModels(NamedTuple):
    extractor: "PS4Extractor"
    verifier: "SpeakerEncoder | None"
    workers: "Workers"


def load_models(model: str, verifier: str | None, device: str, precision: str) -> ExtractionModels:
    """The models of `ps4 extract` on their device. A wrong device or precision is refused before a download."""
    with importing():
        from ..backends.precision import resolve_precision
        from ..backends.workers import Workers
        from ..extraction.extractor import PS4Extractor
        from ..teachers.speaker import SpeakerEncoder

    workers = Workers(device, progress=True)
    resolve_precision(precision, workers.device)
    extractor = PS4Extractor.from_pretrained(model).to(workers.device)
    encoder = SpeakerEncoder.from_pretrained(verifier).to(workers.device) if verifier else None
    return ExtractionModels(extractor, encoder, workers)
