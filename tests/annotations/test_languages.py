import pytest
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from ps4_hf.annotations.languages import language_code


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("en", ["EN", " en-GB", "en_US", "eng", "English (UK)"]),
        ("zh", ["zh-CN", "CN", "cmn", "Mandarin"]),
        ("klingon", ["Klingon"]),
        ("", [""]),
    ],
)
def test_spellings(code, spellings):
    assert set(map(language_code, spellings)) == {code}


def test_every_language_of_whisper_by_name_and_by_code():
    assert all(language_code(name.title()) == code == language_code(code) for name, code in TO_LANGUAGE_CODE.items())
