"""Folders of single speakers' clips."""

import shutil

import pytest

from ps4_hf.data.speech import speaker_clips
from ps4_hf.pretrained import VOICES_FOLDER


def test_subfolders_and_an_index_give_the_same_speakers(tmp_path):
    folder = shutil.copytree(VOICES_FOLDER, tmp_path / "voices")
    indexed = speaker_clips(folder)
    (folder / "index.tsv").unlink()
    assert speaker_clips(folder) == indexed and list(indexed) == ["john", "ljspeech"]
    shutil.rmtree(folder / "john")
    with pytest.raises(ValueError, match="two speakers"):
        speaker_clips(folder)


def test_training_never_sees_the_test_speakers(shared):
    train, test = (speaker_clips(shared / "data" / "speech", split) for split in ("train", "test"))
    assert len(test) == 20 and len(train) > 400 and not train.keys() & test.keys()
