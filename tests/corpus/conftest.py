import pytest
from support.meetings import write_meeting

from ps4_hf.corpus import build_corpus


@pytest.fixture
def source(tmp_path):
    write_meeting(tmp_path / "source")
    return tmp_path / "source"


@pytest.fixture
def build(tmp_path):
    def run(output="corpus", source=tmp_path / "source", **options):
        return build_corpus(source, tmp_path / output, **{"format": "folder", "name": "Talks", "workers": 1, **options})

    return run
