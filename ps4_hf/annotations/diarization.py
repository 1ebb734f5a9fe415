"""One recording's turns from a diarization in any form, checked against the audio."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from . import timeline
from .entries import at, in_order, loose_entry
from .names import name_key, unify_speakers
from .reading import read_annotation
from .timeline import Turn

OVERRUN_SECONDS = 2.0  # of speech past the audio's end, which rounding and a trimmed ending explain
OVERRUN_SHARE = 0.25  # of all speech; a recorder that stopped early may lose this much


@runtime_checkable
class PyannoteAnnotation(Protocol):
    def itertracks(self, yield_label: bool = False) -> Iterator[Any]: ...


@runtime_checkable
class PyannoteOutput(Protocol):
    """What the pipelines of pyannote.audio 4 return."""

    speaker_diarization: Any


PlainTurn: TypeAlias = tuple[float, float, str] | tuple[float, float, str, str | None]
Diarization: TypeAlias = str | os.PathLike[str] | PyannoteAnnotation | PyannoteOutput | Iterable[Turn | PlainTurn]


class TurnIndex:
    """A diarization, read once, in which to look up any number of recordings.

    Attributes:
        origin: What messages call it: its path, or "diarization".
        recordings: The turns of each recording that it names. Where it names none, they are all under None.
    """

    def __init__(self, diarization: Diarization, origin: str = "diarization") -> None:
        if isinstance(diarization, str | os.PathLike):
            self.origin, turns = os.fspath(diarization), read_annotation(diarization)
        else:
            self.origin, turns = origin, in_order(_given_turns(diarization, origin), origin)
        self.recordings: dict[str | None, list[Turn]] = {}
        for turn in turns:
            self.recordings.setdefault(turn.recording, []).append(turn)
        if None in self.recordings and len(self.recordings) == 2:
            self.recordings = {next(filter(None, self.recordings)): turns}
        elif None in self.recordings and len(self.recordings) > 2:
            start = self.recordings[None][0].start
            raise ValueError(f"{self.origin}: it covers several recordings, but the turn at {start:g} s names none")
        self._by_key: dict[str, list[str]] = {}
        for name in filter(None, self.recordings):
            for key in _keys(name):
                self._by_key.setdefault(key, []).append(name)

    def turns(self, recording: str | os.PathLike[str], seconds: float | None) -> list[Turn]:
        """See `recording_turns`."""
        turns = self.entries(recording)
        try:
            check_fit(turns, recording, seconds)
        except ValueError as error:
            raise ValueError(f"{self.origin}: {error}") from error
        return unify_speakers(turns)

    def entries(self, recording: str | os.PathLike[str]) -> list[Turn]:
        """A recording's turns as they are written, unchecked.

        call.wav gets the turns of "call" or "call.wav", and so does call.Mix-Headset.wav, but not call_2.wav. An
        annotation of one recording is used whatever the audio's name.
        """
        if len(self.recordings) == 1:
            return list(next(iter(self.recordings.values())))
        path = Path(recording)
        exact = [name for name in (os.fspath(recording), path.name, path.stem) if name in self.recordings]
        alike = next((self._by_key[key] for key in _audio_keys(path) if key in self._by_key), [])
        matching = exact[:1] or alike
        if len(matching) != 1:
            names = sorted(filter(None, self.recordings))
            listed = ", ".join(names if len(names) <= 5 else [*names[:5], "..."])
            raise ValueError(f"{self.origin}: it covers {len(names)} recordings ({listed}); name {path.name} after one")
        return list(self.recordings[matching[0]])


def recording_turns(diarization: Diarization, recording: str | os.PathLike[str], seconds: float | None) -> list[Turn]:
    """A recording's turns in order of time, with one spelling for each speaker. For many, use `TurnIndex`.

    Speech that is nobody's has the speaker "". The last turns may run a little past the audio's end.

    Args:
        diarization: An annotation file, a pyannote `Annotation` or pipeline output, or `Turn`s or tuples of
            `(start, end, speaker)` or `(start, end, speaker, text)`.
        recording: The audio's path or name.
        seconds: Its length, if known.

    Raises:
        ValueError: The diarization is malformed, names no speaker, or doesn't fit this recording.
    """
    return TurnIndex(diarization).turns(recording, seconds)


def check_fit(turns: Sequence[Turn], recording: str | os.PathLike[str], seconds: float | None) -> None:
    """Refuse turns that go on too far past the audio's end to be its own, as those in milliseconds do.

    Another recording's turns that end in time can't be told from the right ones.
    """
    spans = timeline.merge(turn.span for turn in turns)
    if seconds is None or not spans:
        return
    path = Path(recording)
    stated = next((turn.recording for turn in turns if turn.recording), None)
    named_otherwise = stated is not None and _keys(stated).isdisjoint(_audio_keys(path))
    allowed = OVERRUN_SECONDS if named_otherwise else max(OVERRUN_SECONDS, OVERRUN_SHARE * timeline.length(spans))
    if spans[0][0] < seconds and timeline.length(timeline.clip(spans, seconds, math.inf)) <= allowed:
        return
    subject = f"the turns of {stated!r}" if named_otherwise else "the turns"
    raise ValueError(
        f"{subject} don't fit {path.name}: they run to {spans[-1][1]:.1f} s, and it ends at {seconds:.1f} s; "
        "give this recording's own annotation, with times in seconds"
    )


def _keys(name: str) -> set[str]:
    """An annotation may name a recording with its folder and suffix."""
    return {name_key(name), name_key(f"{Path(name).stem}.*")}


def _audio_keys(path: Path) -> list[str]:
    """What an annotation may call a file, best first. Corpora add the microphone, as in EN2002a.Mix-Headset.wav.

    A number is no microphone: call_2.wav is another recording than call.wav.
    """
    marks = list(re.finditer(r"\.|[_-](?!\d+(?:\.|$))", path.stem))
    shortened = [path.stem[: mark.start()] for mark in reversed(marks)]
    return [name_key(name) for name in [path.name, path.stem, f"{path.stem}.*", *shortened]]


def _given_turns(diarization: Any, origin: str) -> Iterator[Turn]:
    if isinstance(diarization, PyannoteOutput):
        diarization = diarization.speaker_diarization
    recording = getattr(diarization, "uri", None)
    if isinstance(diarization, PyannoteAnnotation):
        diarization = ((span.start, span.end, label) for span, _, label in diarization.itertracks(yield_label=True))
    if not isinstance(diarization, Iterable):
        raise ValueError(f"{origin}: expected a file, a pyannote Annotation or turns, not {type(diarization).__name__}")
    for number, item in enumerate(diarization, 1):
        with at(origin, number, "turn"):
            if isinstance(item, Turn):
                checked = loose_entry(item.start, item.end, item.speaker, item.text)
                yield replace(checked, recording=item.recording or None, words=item.words)
            elif isinstance(item, tuple | list) and len(item) in (3, 4):
                yield replace(loose_entry(*item), recording=str(recording) if recording else None)
            else:
                raise ValueError(f"expected (start, end, speaker) or (start, end, speaker, text), not {item!r:.60}")
