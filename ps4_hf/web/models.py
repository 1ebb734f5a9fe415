"""The models behind the page, and what a visitor should know of them."""

from dataclasses import dataclass, field
from threading import Lock

from ..extraction.extractor import PS4Extractor
from ..extraction.options import Options
from ..extraction.transcription import Transcriber
from ..pretrained import DEFAULT_MODEL, MINI

LIMITS = {
    MINI: "It is a small trial model that learned from read speech. In a real meeting it often confuses similar "
    "voices, and where people talk at once it turns the others down only slightly. For real work, start ps4 serve "
    "without --model.",
    DEFAULT_MODEL: "It learned from English and Mandarin meetings. Where people talk at once, some of the others may "
    "remain. Similar voices may be taken for one person, or one person for two.",
}
OTHER_LIMITS = "Its model card says what it was trained for. Similar voices may be taken for one person."
GUESSED_LANGUAGE = "It guesses the language, unless ps4 serve is started with --language."


@dataclass
class Models:
    extractor: PS4Extractor
    name: str  # the extractor's, as the user gave it
    whisper: str
    language: str | None = None
    options: Options = field(default_factory=Options)
    _transcriber: Transcriber | None = field(default=None, init=False)
    _loading: Lock = field(default_factory=Lock, init=False)

    def description(self) -> dict[str, str]:
        return {
            "model": self.name,
            "limits": LIMITS.get(self.name, OTHER_LIMITS),
            "whisper": self.whisper,
            "language": f"Language: {self.language}." if self.language else GUESSED_LANGUAGE,
        }

    def transcriber(self) -> Transcriber:
        """Whisper may be gigabytes to download, so it is loaded only when a transcript is first asked for."""
        with self._loading:
            if self._transcriber is None:
                precision = "auto" if self.options.precision == "int8" else self.options.precision  # not for Whisper
                self._transcriber = Transcriber(self.whisper, self.language, self.extractor.device, precision)
            return self._transcriber
