"""Who speaks when: finding a recording's speakers, and matching them to enrollments."""

from .finding import Speakers, find_speakers, speakers_in
from .matching import identify, voiceprint
from .muting import Muting, find_muting
from .speech import Embed, Speech, find_speech, find_speech_in_clips

__all__ = [
    "Embed",
    "Muting",
    "Speakers",
    "Speech",
    "find_muting",
    "find_speakers",
    "find_speech",
    "find_speech_in_clips",
    "identify",
    "speakers_in",
    "voiceprint",
]
