"""The token error rate, and the rules that turn transcripts into tokens.

`final` puts the hypothesis through Whisper's English normalizer, or its basic one for any other language, and leaves
the reference as written, so that its capitals and punctuation are errors. `early` uses transformers' copy of the
English normalizer, for Chinese too. `both` is `final` for both sides. Every rule removes full stops from English, and
simplifies Chinese characters on both sides. Unlike in the official scorer, a transcript "None" is text.
"""

import re
from collections.abc import Callable
from functools import cache

from ..io.extras import require

RULES = {
    "final": "the leaderboard's: only the hypothesis is normalized",
    "early": "the challenge's first: only the hypothesis is normalized, Chinese by the English normalizer",
    "both": "reference and hypothesis are both normalized",
}
UNSPACED = frozenset({"zh", "yue", "ja", "th", "lo", "km", "my"})  # languages whose tokens are characters


def check_rule(rule: str) -> None:
    if rule not in RULES:
        raise ValueError(f"the text rule is {rule!r}, but must be one of {', '.join(RULES)}")


def tokens(text: str, language: str, rule: str, *, is_reference: bool) -> list[str]:
    """The words or characters that are compared."""
    check_rule(rule)
    if rule == "both":
        # The official rule would glue the words around an ellipsis, and split them at a curly apostrophe.
        text = text.replace("…", " ").replace("’", "'")
    if language == "en":
        text = text.strip().replace("…", "")
    if rule == "both" or not is_reference:
        text = _normalizer(language, rule)(re.sub(r"[()]", "", text))
    if language == "zh":
        text = _simplifier()(text)
    if language in UNSPACED:
        return list("".join(text.split()))
    return (text.replace(".", "") if language == "en" else text).split()


def token_errors(hypothesis: str, reference: str, language: str, rule: str) -> tuple[int, int]:
    """The Levenshtein distance, and the number of the reference's tokens."""
    said = tokens(reference, language, rule, is_reference=True)
    recognized = tokens(hypothesis, language, rule, is_reference=False)
    return require("rapidfuzz.distance", "evaluate").Levenshtein.distance(said, recognized), len(said)


def token_error_rate(hypothesis: str, reference: str, language: str, rule: str = "both") -> float | None:
    """Errors per reference token, which may exceed 1. None if the reference has no tokens."""
    errors, count = token_errors(hypothesis, reference, language, rule)
    return errors / count if count else None


@cache
def _normalizer(language: str, rule: str) -> Callable[[str], str]:
    """Whisper's normalizers. The first scorer used transformers' copy, which leaves "kinda" and "cause" alone."""
    english = require("whisper_normalizer.english", "evaluate")
    if rule == "early" and language in ("en", "zh"):
        from transformers.models.whisper.english_normalizer import EnglishTextNormalizer  # slow to import

        return EnglishTextNormalizer(english.EnglishSpellingNormalizer().mapping)
    if language == "en":
        return english.EnglishTextNormalizer()
    # Many scripts write their vowels as combining marks.
    return require("whisper_normalizer.basic", "evaluate").BasicTextNormalizer(preserve_marks=language != "zh")


@cache
def _simplifier() -> Callable[[str], str]:
    return require("opencc", "evaluate").OpenCC("t2s").convert
