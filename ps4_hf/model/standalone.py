"""A saved folder carries these source files, so that it opens with `trust_remote_code=True` without ps4-hf."""

import os
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files

# Every class comes from one module. transformers caches only the files that a class's module imports, and a model that
# it opened needs all of them to be saved again.
ENTRY = Path(__file__).with_name("modeling_ps4.py")
AUTO_MAP = {
    "AutoConfig": f"{ENTRY.stem}.PS4Config",
    "AutoFeatureExtractor": f"{ENTRY.stem}.PS4FeatureExtractor",
    "AutoModel": f"{ENTRY.stem}.PS4Network",
}


class SavedWithCode:
    """A class whose code `save_code` copies."""

    @classmethod
    def register_for_auto_class(cls, auto_class: object = None) -> None:
        """Nothing is left to do. transformers' own copying would point `auto_map` away from the entry module."""


def source_files() -> list[Path]:
    """The files that `save_code` copies, the entry module first."""
    return [ENTRY, *sorted(map(Path, set(get_relative_import_files(ENTRY))))]


def check_room_for_code(folder: str | os.PathLike[str]) -> None:
    """The source files may replace those of an earlier save, but never a user's own."""
    if Path(folder, ENTRY.name).exists():
        return
    for source in source_files():
        copy = Path(folder, source.name)
        if copy.exists():
            raise FileExistsError(f"{copy}: saving the model's code would replace this file; choose another folder")


def save_code(folder: str | os.PathLike[str]) -> None:
    """Copy the source files into a folder."""
    check_room_for_code(folder)
    os.makedirs(folder, exist_ok=True)
    for source in source_files():
        Path(folder, source.name).write_bytes(source.read_bytes())
