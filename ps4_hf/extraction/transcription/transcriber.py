"""From tracks to a conversation: everyone's passages in batches, each speaker's in one language."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import torch

from ...annotations import timeline
from ...annotations.timeline import Span, Turn
from ...audio import Source
from ..options import Options
from ..recording import Recording
from ..targets import Progress, Request
from ..tracks import Extraction, Track
from .passages import MARGIN, Passage, Voice, passages
from .recognition import Recognition, Word
from .words import inside, placed, sentences, without_leaks

TRANSCRIBING = "Transcribing"
CPU_BATCH, GPU_BATCH = 4, 16  # passages
MEETING_SECONDS = 20.0  # the meeting's language counts as this much of each speaker's own speech
SHORTEST_RETRY = 8.0  # seconds; a longer passage that Whisper doesn't finish is tried again in halves
SHORTEST_REST = 1.5  # seconds; if Whisper stops earlier than this before a passage's end, it goes on from there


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
    """Any Whisper on the Hub or in a folder. Without `language`, it finds each speaker's.

    Whisper hears only a speaker's speech, packed into passages of 30 s, and hears the rest again if it loops or stops
    early. Three or more words are dropped if they can't fit into their time, or were guessed from under 3 s. Two or
    more words in a row on two tracks at once stay only where Whisper is surer of them.
    """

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
        self, tracks: Mapping[str, Track], recording: Source | None = None, progress: Progress | None = None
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
        mixture = None if recording is None else Recording(recording, Options())
        return self.transcribe(voices, mixture, progress or Request.progress).turns

    def of_extraction(self, extraction: Extraction, files: Mapping[str, Source]) -> Transcript:
        """The conversation of a finished extraction, whose tracks were written to `files`."""
        voices = {}
        for name, target in extraction.plan.targets.items():
            alone = [] if target.turns is None else target.alone  # not sure enough without everyone's turns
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

        def recognize_batch(batch: list[Passage], detect: bool) -> None:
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
            recognize_batch(batch, detect=not self.language)
            done += sum(passage.seconds for passage in batch)
        final = {name: languages.of(name) for name in dict.fromkeys(name for name, _ in heard)}
        wrong = {key for key, (code, _) in heard.items() if code != final[key[0]]}
        again = everyones(sorted({name for name, _ in wrong}))
        for batch in self._batches(passage for passage in again if passage.key in wrong):
            recognize_batch(batch, detect=False)

        words: dict[str, list[Word]] = defaultdict(list)
        for (name, _), (_, own) in heard.items():
            words[name] += [inside(word, speech[name]) for word in own]
        turns = [turn for name, own in without_leaks(words).items() for turn in sentences(own, name)]
        return Transcript(sorted(turns, key=lambda turn: turn.start), final)

    def _batches(self, items: Iterator[Passage]) -> Iterator[list[Passage]]:
        while batch := list(islice(items, self.batch_size)):
            yield batch

    def _words(
        self, batch: list[Passage], encoded: torch.Tensor, codes: list[str], report: Callable[[], None]
    ) -> Iterator[list[Word]]:
        """Each passage's words, at their times in the recording. What Whisper leaves undone, it hears again."""
        texts = self.whisper.texts(encoded, codes, report)
        for passage, own, code, text in zip(batch, encoded, codes, texts, strict=True):
            if text.end is None and passage.seconds > SHORTEST_RETRY:
                words, left = [], passage.halves()
            else:
                rest = passage.after(text.end or math.inf)
                left = [rest] if SHORTEST_REST < rest.seconds < passage.seconds - MARGIN else []
                end = text.end if left and text.end else passage.places()[-1][1]
                words = placed(self.whisper.words(own, text.tokens, code, end), passage)
            if left:
                again = self.whisper.encode([one.samples() for one in left])
                words += chain.from_iterable(self._words(left, again, [code] * len(left), report))
            yield words
