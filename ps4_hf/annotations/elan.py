"""ELAN's EAF, with one top-level tier for each speaker. The tiers below those hold words, glosses or translations.

A speaker is named by the tier's participant, or else by the tier.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from .entries import at, entry, read_xml, seconds
from .timeline import Turn

REFERENCE_TIER = re.compile(r"ref(?:@.*)?")  # by Toolbox's convention it numbers the utterances, and has no words


def read_eaf(path: str | os.PathLike[str]) -> Iterator[Turn]:
    document = read_xml(Path(path))
    if document.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"{path}: not an ELAN file")
    origin = _origin(path, document)
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    tiers: dict[str, str] = {}
    for tier in document.iter("TIER"):
        annotations = list(tier.iter("ALIGNABLE_ANNOTATION"))
        if tier.get("PARENT_REF") or not annotations:
            continue
        name = tier.get("TIER_ID", "")
        speaker = tier.get("PARTICIPANT", "").strip() or name
        if tiers.setdefault(speaker, name) != name:
            raise ValueError(
                f"{path}: {speaker} has the top-level tiers {tiers[speaker]!r} and {name!r}; "
                "save a copy with only the tiers of speech"
            )
        for number, annotation in enumerate(annotations, 1):
            with at(path, number, f"tier {name!r}, annotation"):
                times = [slots.get(annotation.get(f"TIME_SLOT_REF{edge}")) for edge in (1, 2)]
                if None in times:
                    raise ValueError("it is not aligned to the recording")
                start, end = ((origin + seconds(str(time))) / 1000 for time in times)
                text = None if REFERENCE_TIER.fullmatch(name) else annotation.findtext("ANNOTATION_VALUE")
                yield entry(start, end, speaker, text)


def _origin(path: str | os.PathLike[str], document: ElementTree.Element) -> float:
    """The millisecond of the recording at which the annotations' clock starts."""
    origins = {media.get("TIME_ORIGIN", "0") for media in document.iter("MEDIA_DESCRIPTOR")} or {"0"}
    if len(origins) > 1:
        raise ValueError(f"{path}: its media files have different offsets; save a copy linked to this recording alone")
    with at(path, "TIME_ORIGIN", "attribute"):
        return seconds(origins.pop())
