"""Users' text as a file name."""

import hashlib
import re
import unicodedata

MAX_BYTES = 100  # two names and their trimmings fit the 255 bytes of a file name
WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def file_key(name: str) -> str:
    """The same for all names that macOS or Windows take for one file."""
    return unicodedata.normalize("NFC", name).casefold()


def safe_name(text: str, max_bytes: int = MAX_BYTES) -> str:
    """A file name for an id or a speaker that stays in its folder and needs no quoting, on any system.

    A text that is already such a name is kept. Any other gains a short hash, so that "A/B" and "A B" stay apart.
    """
    name = re.sub(r"[^\w.-]+", "_", text).strip(".-")
    if name and name == text and len(name.encode()) <= max_bytes and not WINDOWS_DEVICES.fullmatch(name):
        return name
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:6]
    stem = name.replace(".", "_").encode()[: max_bytes - len(digest) - 1].decode(errors="ignore").strip("_-")
    return f"{stem}-{digest}" if stem else digest
