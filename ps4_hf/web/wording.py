"""The library's messages speak of enrollments and options. The page has marks, clips and buttons."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

PAGE_WORDS = {
    r"Without it, say whom to extract: .*": "Without it, people can't be found. Mark one person below, or start "
    "ps4 serve again when it can be downloaded.",
    r"try another model, or a longer enrollment": "try another model, or mark a longer stretch of them alone",
    r"the enrollment (?=\d)": "the marked stretch ",
    r"the enrollment is": "it is",
    r"an enrollment's span": "the marked stretch",
    r"enrollment": "sample of the person",
}


def in_page_words(message: str) -> str:
    for pattern, words in PAGE_WORDS.items():
        message = re.sub(pattern, words, message)
    return message


@contextmanager
def reworded(uploads: Mapping[Path, str]) -> Iterator[None]:
    """Errors in this block are put in the page's words, with uploads under the names that their owner knows."""
    try:
        yield
    except (ValueError, OSError) as error:
        message = in_page_words(str(error))
        for path, name in uploads.items():
            message = message.replace(str(path), name)
        raise ValueError(message) from error
