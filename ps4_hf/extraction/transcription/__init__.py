"""Timed text for tracks, by Whisper."""

from .passages import Voice
from .transcriber import TRANSCRIBING, Transcriber, Transcript

__all__ = ["TRANSCRIBING", "Transcriber", "Transcript", "Voice"]
