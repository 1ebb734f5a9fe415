"""From tracks to a conversation: each speaker's language, words and sentences."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch

from ...annotations import timeline
from ...annotations.timeline import Span, Turn
from ...audio import SAMPLE_RATE, Source
from ..options import Options
from ..recording import Recording
from ..targets import Progress, Request
from ..tracks import Extraction, Track
from .passages import Passage, Voice, passages
from .recognition import Recognition, Word

TRANSCRIBING = "Transcribing"
CPU_BATCH, GPU_BATCH = 4, 16  # passages
MEETING_SECONDS = 20.0  # the meeting's language counts as this much of each speaker's own speech
SHORTEST_RETRY = 8.0  # seconds; a longer passage that Whisper doesn't finish is tried again in halves
SHORTEST_WORD, LONGEST_PAUSE, LONGEST_TURN = 0.05, 1.0, 20.0  # seconds
SENTENCE_END = re.compile(r"(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.|[?!。？！])\W*$")


@dataclass(frozen=True)
class Transcript:
    turns: list[Turn]  # in order of time, with their timed words
    languages: dict[str, str]  # of each speaker


class Languages:
    """Each speaker's language, from all that has been heard of them and of the meeting."""

    def __init__(self, given: str | None) -> None:
        self.given = given
        self.seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))  # by language and speaker

    def add(self, passage: Passage, probabilities: Mapping[str, float]) -> None:
        for language, probability in probabilities.items():
            self.seconds[language][passage.speaker] += probability * passage.seconds

    def of(self, speaker: str) -> str:
        meeting = {language: sum(own.values()) for language, own in self.seconds.items()}
        weight = MEETING_SECONDS / (sum(meeting.values()) or 1)
        return self.given or max(meeting, key=lambda code: self.seconds[code][speaker] + weight * meeting[code])


class Transcriber:
    """Any Whisper on the Hub or in a folder. Without `language`, it finds each speaker's."""

    def __init__(
        self, source: str, language: str | None = None, device: str | torch.device = "cpu", precision: str = "auto"
    ) -> None:
        self.whisper = Recognition(source, torch.device(device), precision)
        self.batch_size = CPU_BATCH if torch.device(device).type == "cpu" else GPU_BATCH
        self.language = None if self.whisper.language_ids else "en"
        if language:
            self.language = self.whisper.prompt(language.lower()).get("language", "en")

    def __call__(
        self, voice: Source, speech: Sequence[Span], speaker: str = "", sampling_rate: int | None = None
    ) -> list[Turn]:
        """What is said in the `speech` spans of a track's audio, as a file or an array."""
        source = voice.read() if hasattr(voice, "read") else voice
        return self.transcribe({speaker: Voice(source, speech, sampling_rate)}).turns

    def conversation(
        self, tracks: Mapping[str, Track], recording: Source | Recording | None = None, progress: Progress | None = None
    ) -> list[Turn]:
        """Everyone's turns in order, with their timed `words`.

        Args:
            tracks: What `extract_tracks` returned.
            recording: Give it if the tracks are of everyone in it. Whisper then hears it where one person talks alone.
            progress: Is told the stage and the seconds done, at every token. It may raise to cancel.
        """
        turns = [Turn(*span, name) for name, track in tracks.items() for span in track.speech]
        alone = timeline.solo(turns) if len(tracks) > 1 else {}  # one track may be of one person among many
        voices = {
            name: Voice(track.audio, track.speech, track.sampling_rate, alone.get(name, ()))
            for name, track in tracks.items()
        }
        if recording is not None and not isinstance(recording, Recording):
            recording = Recording(recording, Options())
        return self.transcribe(voices, recording, progress or Request.progress).turns

    def of_extraction(self, extraction: Extraction, files: Mapping[str, Source]) -> Transcript:
        """The conversation of a finished extraction, whose tracks were written to `files`."""
        voices = {}
        for name, target in extraction.plan.targets.items():
            alone = timeline.subtract(target.turns or [], target.others)
            voices[name] = Voice(files[name], extraction.speech(name), alone=alone)
        return self.transcribe(voices, extraction.plan.recording, extraction.request.progress)

    def transcribe(
        self, voices: Mapping[str, Voice], recording: Recording | None = None, progress: Progress = Request.progress
    ) -> Transcript:
        """Like `conversation`, for tracks that may be files. Memory doesn't grow with their length."""
        speech = {name: timeline.merge(voice.speech) for name, voice in voices.items()}
        length = max((spans[-1][1] for spans in speech.values() if spans), default=0.0)
        total, done = sum(map(timeline.length, speech.values())), 0.0
        languages = Languages(self.language)
        heard: dict[tuple[str, int], tuple[str, list[Word]]] = {}  # by speaker and start

        def everyones(names: Iterable[str]) -> Iterator[Passage]:
            return (passage for name in names for passage in passages(name, voices[name], recording))

        def report() -> None:
            progress(TRANSCRIBING, length * min(1.0, done / total))

        def hear(batch: list[Passage], detect: bool) -> None:
            report()
            encoded = self.whisper.encode([passage.samples() for passage in batch])
            if detect:
                for passage, probabilities in zip(batch, self.whisper.languages(encoded), strict=True):
                    languages.add(passage, probabilities)
            codes = [languages.of(passage.speaker) for passage in batch]
            for passage, code, words in zip(batch, codes, self._words(batch, encoded, codes, report), strict=True):
                heard[passage.key] = code, words

        # Passages are written down in the language that leads so far, and again if another wins in the end.
        for batch in self._batches(everyones(sorted(voices, key=lambda name: -timeline.length(speech[name])))):
            hear(batch, detect=not self.language)
            done += sum(passage.seconds for passage in batch)
        final = {name: languages.of(name) for name in {name for name, _ in heard}}
        wrong = {key for key, (code, _) in heard.items() if code != final[key[0]]}
        again = everyones(sorted({name for name, _ in wrong}))
        for batch in self._batches(passage for passage in again if passage.key in wrong):
            hear(batch, detect=False)

        words = defaultdict(list)
        for (name, _), (_, own) in heard.items():
            words[name] += [_inside(word, speech[name]) for word in own]
        return Transcript(sorted(turn for name, own in words.items() for turn in _sentences(own, name)), final)

    def _batches(self, items: Iterator[Passage]) -> Iterator[list[Passage]]:
        return iter(lambda: list(islice(items, self.batch_size)), [])

    def _words(
        self, batch: list[Passage], encoded: torch.Tensor, codes: list[str], report: Callable[[], None]
    ) -> Iterator[list[Word]]:
        """Each passage's words, at their times in the recording."""
        texts = self.whisper.tokens(encoded, codes, report)
        for passage, own, code, (tokens, is_finished) in zip(batch, encoded, codes, texts, strict=True):
            if is_finished or passage.seconds <= SHORTEST_RETRY:
                yield _placed(self.whisper.words(own, tokens, code, passage.places()[-1][1]), passage)
            else:
                halves = passage.halves()
                retried = self._words(
                    halves, self.whisper.encode([half.samples() for half in halves]), [code] * 2, report
                )
                yield [word for words in retried for word in words]


def _placed(words: list[Word], passage: Passage) -> list[Word]:
    """Words moved from a passage's times to the recording's, without those that Whisper made up."""
    places, held = passage.places(), defaultdict(list)
    for word in words:
        held[_nearest(word, places)].append(word)
    placed = []
    for index, own in held.items():
        piece = passage.pieces[index]
        shift = piece.span[0] - places[index][0]
        if is_believable(own, len(piece.samples) / SAMPLE_RATE):
            moved = (replace(word, start=word.start + shift, end=word.end + shift) for word in own)
            placed += [_inside(word, [piece.span]) for word in moved]
    return placed


def is_believable(words: Sequence[Word], seconds: float) -> bool:
    return bool(np.isfinite(seconds))


def _nearest(word: Word, spans: Sequence[Span]) -> int:
    """The last span to begin before a word's end. Its start says little, as it may take up the pause before it."""
    return max(0, bisect_left(spans, word.end - SHORTEST_WORD, key=lambda span: span[0]) - 1)


def _inside(word: Word, spans: Sequence[Span]) -> Word:
    start, end = np.clip([word.start, word.end], *spans[_nearest(word, spans)]).round(3).tolist()
    return replace(word, start=start, end=end)


def _sentences(words: Sequence[Word], speaker: str) -> Iterator[Turn]:
    """A turn for each sentence, so that what two people say at once isn't shuffled word by word."""
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _ends(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    for group in groups:
        text = " ".join("".join(word.text for word in group).split())
        timed = tuple(Turn(word.start, word.end, speaker, word.text.strip()) for word in group)
        if any(letter.isalnum() for letter in text):
            yield Turn(group[0].start, group[-1].end, speaker, text, words=timed)


def _ends(sentence: list[Word], following: Word) -> bool:
    pause, length = following.start - sentence[-1].end, following.end - sentence[0].start
    return pause > LONGEST_PAUSE or length > LONGEST_TURN or bool(SENTENCE_END.search(sentence[-1].text))
