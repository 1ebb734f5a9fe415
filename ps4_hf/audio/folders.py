"""The recordings in a folder, and what else it holds."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .reading import read

# These count as recordings unopened, so that a damaged one is an error. A file that is named may have any suffix.
SUFFIXES = frozenset(
    ".3gp .3gpp .aac .ac3 .aif .aifc .aiff .amr .au .avi .caf .flac .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 "  # noqa: SIM905
    ".mp3 .mp4 .mpeg .mpg .mts .oga .ogg .opus .sph .w64 .wav .weba .webm .wma .wmv .wv".split()
)
# Pictures, documents, archives and arrays, which come in thousands and are slow to try as sound.
OTHER_SUFFIXES = frozenset(
    ".7z .arrow .arw .avif .bmp .bz2 .cr2 .cr3 .db .dng .doc .docx .gif .gz .heic .ico .jpeg .jpg .nef .npy .npz "  # noqa: SIM905
    ".odt .onnx .parquet .pdf .pkl .png .ppt .pptx .psd .pt .pyc .rar .safetensors .tar .thm .tif .tiff .webp "
    ".xls .xlsx .xz .zip".split()
)
SNIFFED_BYTES = 2048  # more than the header of a NIST SPHERE file, which is text
TEXT = re.compile(rb"(\xff\xfe|\xfe\xff).*|[^\x00-\x08\x0e-\x19]+", re.DOTALL)  # UTF-16, or no control codes
TRIED_SECONDS = 0.5  # other data can pass for a header, but doesn't decode


class LeftOut(NamedTuple):
    path: Path
    reason: str


@dataclass
class Listing:
    recordings: list[Path] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)  # what might have been a recording, or held some


def find(folder: Path) -> list[Path]:
    """The recordings in a folder and below it, sorted, without hidden files such as macOS leaves."""
    return scan(folder).recordings


def scan(folder: Path) -> Listing:
    """What a folder holds, in it and below it, sorted. A file with sound is a recording whatever its suffix.

    Hidden files, text, pictures and archives are passed over.
    """
    listing = Listing()
    _add_folder(folder, listing)
    return listing


def _add_folder(folder: Path, listing: Listing) -> None:
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        listing.left_out.append(LeftOut(folder, f"it can't be read ({error.strerror})"))
        return
    for path in (folder / name for name in names):
        try:
            _add(path, listing)
        except OSError as error:
            listing.left_out.append(LeftOut(path, f"it can't be read ({error.strerror})"))
        except ValueError as error:
            listing.left_out.append(LeftOut(path, str(error).removeprefix(f"{path}: ")))


def _add(path: Path, listing: Listing) -> None:
    if path.is_dir():
        if path.is_symlink():
            raise ValueError("it is a link to a folder; give it as an input of its own")
        _add_folder(path, listing)
    elif not path.is_file():
        raise ValueError("it is a broken link" if not path.exists() else "it is a pipe or a device")
    elif path.suffix.lower() in SUFFIXES:
        listing.recordings.append(path)
    elif path.suffix.lower() not in OTHER_SUFFIXES and not _is_text(path):
        read(path, end=TRIED_SECONDS, channel=0)
        listing.recordings.append(path)


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(SNIFFED_BYTES)
    return not start or bool(TEXT.fullmatch(start))
