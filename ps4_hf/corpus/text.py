"""Transcripts: their tags, words and language."""

import re
import unicodedata
from collections.abc import Iterable

from ..annotations.languages import language_code

HAN, KANA = "\u3400-\u9fff\uf900-\ufaff", "\u3040-\u30ff"
UNSPACED = f"{HAN}{KANA}\u0e00-\u0eff"  # with Thai and Lao: scripts that put no spaces between words
TAG = re.compile(
    r"""
      \[(?![\d\s.,]+\])[^\[\]]*\] | \{(?![\d\s.,]+\})[^{}]*\} | 【[^【】]*】  # [noise], but not [1, 2]
    | <(?!/?[A-Za-z]>)/?[^\W\d][\w/-]*>                                 # <sil>, but not <b>
    | <[^\w\s<>=]+>                                                     # AISHELL-4's <%>
    | (?<![A-Za-z\d])<[^\W\d][\w :.-]+\w>(?![A-Za-z\d])                 # <door slams>, but not x<y and y>z
    """,
    re.VERBOSE,
)
UNCLEAR_SPEECH = re.compile(r"inaudible|unintelligible|crosstalk|\bunk|foreign", re.IGNORECASE)


def clean(text: str) -> str:
    """Without tags such as [noise] and <sil>, and without the spaces between Chinese characters."""
    text = TAG.sub(" ", unicodedata.normalize("NFC", text))
    text = re.sub(rf"(?<=[{HAN}，。？！、])[&`]|[&`](?=[{HAN}])|^[&`]+$", "", text)  # AISHELL-4's overlap marks
    return join(text.split()) if count_words(text) else ""


def is_speech(text: str) -> bool:
    """False for an entry that only marks a noise, a laugh or a silence."""
    return bool(clean(text) or UNCLEAR_SPEECH.search(text))


def join(texts: Iterable[str]) -> str:
    text = " ".join(filter(None, texts))
    return re.sub(rf"(?<=[{HAN}{KANA}，。？！、]) (?=[{HAN}{KANA}，。？！、])", "", text)


def count_words(text: str) -> int:
    """Words, with each character of Chinese, Japanese or Thai as one."""
    spaced = re.sub(f"([{UNSPACED}])", r" \1 ", text)
    return sum(any(map(str.isalnum, word)) for word in spaced.split())


def checked_language(language: str) -> str:
    code = language_code(language)
    if not re.fullmatch("[a-z]{2,3}", code):
        raise ValueError(f"the language is {language!r}, but must be a code such as en, zh or de")
    return code


def guess_language(texts: Iterable[str]) -> str:
    """Chinese or English, which is also the answer where there is no text. Anything else must be named."""
    text = " ".join(texts)
    letters = sum(map(str.isalpha, text))
    if len(re.findall(f"[{HAN}]", text)) > 0.3 * letters and not re.search(f"[{KANA}]", text):
        return "zh"
    if len(re.findall("[A-Za-z]", text)) >= 0.995 * letters - 2:
        return "en"
    raise ValueError("its transcript is neither English nor Chinese; name the language, as in --language de")
