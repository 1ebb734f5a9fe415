"""Languages as people and corpora spell them."""

import re

SPELLINGS = {"en": ("english", "eng"), "zh": ("chinese", "mandarin", "cmn", "zho", "cn"), "lo": ("lao",)}
CODES = {spelling: code for code, spellings in SPELLINGS.items() for spelling in spellings}


def language_code(language: str) -> str:
    """The code zh from "ZH", "zh-CN", "cmn" or "Chinese". An unknown name comes back in lower case."""
    name = re.split(r"[-_(]", language.lower())[0].strip()
    if name in CODES or len(name) <= 3:
        return CODES.get(name, name)
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE  # takes seconds

    return TO_LANGUAGE_CODE.get(name, name)
