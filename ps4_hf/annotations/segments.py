"""JSON with a list of segments that have a start, an end and a speaker, as whisperX and pyannote write it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from .entries import NoSpeakers, at, loose_entry, read_json
from .timeline import Turn


def read_segments(path: str | os.PathLike[str]) -> Iterator[Turn]:
    content = read_json(path)
    if isinstance(content, dict) and isinstance(content.get("output"), dict):  # a job of pyannote's service
        content = content["output"]
    if isinstance(content, dict):
        content = content.get("diarization") if "segments" not in content else content["segments"]
    if not isinstance(content, list) or not any(isinstance(segment, dict) for segment in content):
        raise NoSpeakers(f'{path}: it has no "segments" as whisperX writes them, nor pyannote\'s "diarization"')
    if not any(isinstance(segment, dict) and ("speaker" in segment or "words" in segment) for segment in content):
        raise NoSpeakers(f"{path}: it names no speaker; whisperX does with --diarize")
    for number, segment in enumerate(content, 1):
        with at(path, number, "segment"):
            if not isinstance(segment, dict) or not {"start", "end"} <= segment.keys():
                raise ValueError('expected "start", "end" and "speaker"')
            turn = loose_entry(segment["start"], segment["end"], segment.get("speaker"), segment.get("text"))
            yield from _by_speaker(turn, _words(turn, segment.get("words")))


def _words(turn: Turn, listed: Any) -> list[Turn]:
    """whisperX may leave a word, such as a number, without times or a speaker. It goes with the word before."""
    if not isinstance(listed, list) or not all(isinstance(word, dict) and "word" in word for word in listed):
        return []
    words = []
    last = Turn(turn.start, turn.start, turn.speaker)
    for word in listed:
        start = word.get("start", last.end)
        last = loose_entry(start, word.get("end", start), word.get("speaker", last.speaker), word["word"])
        words.append(last)
    return words if any("start" in word for word in listed) else []


def _by_speaker(turn: Turn, words: list[Turn]) -> Iterator[Turn]:
    """A segment bears the name of whoever says most of it. Its words show where someone else talks."""
    if all(word.speaker == turn.speaker for word in words):
        yield replace(turn, words=tuple(words))
        return
    separator = " " if " " in (turn.text or " ") else ""  # in Chinese and Japanese, each character is a word
    for speaker, group in groupby(words, lambda word: word.speaker):
        own = tuple(group)
        text = separator.join(word.text or "" for word in own)
        yield Turn(own[0].start, max(word.end for word in own), speaker, text, words=own)
