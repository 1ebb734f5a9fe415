import tempfile

import pytest

from ps4_hf import PS4Extractor, audio
from ps4_hf.cli.demo_voices import conversation


@pytest.fixture(scope="session")
def models():
    pytest.importorskip("uvicorn")
    from ps4_hf.web.models import Models

    return Models(PS4Extractor.from_pretrained("mini"), "mini", "openai/whisper-tiny", "en")


@pytest.fixture
def url(models, tmp_path, monkeypatch):
    """A page that must leave none of its files behind."""
    from ps4_hf.web.server import serving

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with serving(models) as address:
        yield address
    assert not list(tmp_path.glob("ps4-*"))


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """ljspeech talks until 6.4 s and from 10.4 to 16 s, and john from 6.8 to 12.4 s."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    audio.write(path, conversation()[0])
    return path
