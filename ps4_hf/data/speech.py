"""A folder of single speakers' clips."""

import logging
import os
from collections import defaultdict
from pathlib import Path

from .. import audio
from ..io.tables import read_table

logger = logging.getLogger(__name__)

INDEX_NAMES = ("index.tsv", "index.csv", "metadata.csv")
ALIASES = {"file_name": "path", "speaker_id": "speaker"}


def speaker_clips(folder: str | os.PathLike[str], split: str = "train") -> dict[str, list[Path]]:
    """Each speaker's clips, sorted. Only speakers with two or more count: the enrollment must be another clip.

    The labels come from an index with the columns `path` and `speaker`, and optionally `split`, of which only the
    named one is taken. Without an index, each subfolder is a speaker, as in LibriSpeech and VoxCeleb.
    """
    folder = Path(folder).expanduser()
    entries = {entry.name.lower(): entry for entry in folder.iterdir()}
    clips: dict[str, set[Path]] = defaultdict(set)
    index = next((entries[name] for name in INDEX_NAMES if name in entries), None)
    if index:
        for line, row in read_table(index, ("path", "speaker"), ALIASES):
            path = folder / row["path"].replace("\\", "/")
            if row.get("split", split).lower() != split:
                continue
            if not row["speaker"] or not path.is_file():
                cause = f"there is no file {path}" if row["speaker"] else "the speaker is empty"
                raise ValueError(f"{index}, line {line}: {cause}")
            clips[row["speaker"]].add(path)
    else:
        for speaker in folder.iterdir():
            for path in audio.find(speaker) if speaker.is_dir() else ():
                clips[speaker.name].add(path)
    usable = {speaker: sorted(paths) for speaker, paths in sorted(clips.items()) if len(paths) > 1}
    if len(usable) < 2:
        raise ValueError(
            f"{folder}: mixtures need two speakers with two clips each, and {len(usable)} were found; "
            f"give each speaker a subfolder, or list `path` and `speaker` in {INDEX_NAMES[0]}"
        )
    if len(usable) < len(clips):
        logger.warning(
            "%s: %d of %d speakers have one clip, and are left out", folder, len(clips) - len(usable), len(clips)
        )
    return usable
