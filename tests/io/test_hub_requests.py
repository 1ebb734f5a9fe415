"""Whatever speaks to the Hub for a dataset or a frozen model fails with one line that names the cause."""

import socket
import threading

import pytest
from huggingface_hub import constants, hf_api
from support.corpora import write_real_ps4
from support.disks import room_for

from ps4_hf import load_dataset
from ps4_hf.data import publishing
from ps4_hf.data.checking import check
from ps4_hf.teachers.recognizers import load_recognizer
from ps4_hf.teachers.speaker import SpeakerEncoder
from ps4_hf.teachers.vad import FireRedVad
from ps4_hf.teachers.whisper import Whisper

REPO = "authors/thing"
READERS = {
    "load": load_dataset,
    "stream": lambda repo: next(iter(load_dataset(repo, split="train", streaming=True))),
    "check": check,
    "propose": publishing.propose,
    "speaker": SpeakerEncoder.from_pretrained,
    "vad": FireRedVad.from_pretrained,
    "recognizer": load_recognizer,
    "whisper": Whisper.from_pretrained,
}


@pytest.fixture
def corpus(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    write_real_ps4(tmp_path / "corpus", splits={"TRAIN": 1}, seconds=1)
    hub.seed(REPO, tmp_path / "corpus", "dataset", gated=True)
    hub.seed(REPO, dict.fromkeys(["avg_model", "cmvn.ark", "config.json"], b"{}"), gated=True)
    return tmp_path / "corpus"


@pytest.fixture
def unplug(monkeypatch):
    """Points the client at a port of our own on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"

        def run():
            monkeypatch.setattr(constants, "ENDPOINT", url)
            monkeypatch.setattr(
                constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
            )
            monkeypatch.setattr(hf_api.api, "endpoint", url)

        yield run


def message(function, *arguments):
    with pytest.raises(OSError) as caught:
        function(*arguments)
    assert REPO in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_each_refusal_is_named(hub, corpus, reader, unplug, monkeypatch):
    assert "no such folder, and the Hub has no such repository" in message(reader, REPO + "s")
    monkeypatch.delenv("HF_TOKEN")
    assert "it is gated" in message(reader, REPO) and "it is gated" in message(reader, REPO)  # with the listing cached
    hub.fail(429)
    assert "rate limit" in message(reader, REPO + "2")
    unplug()
    assert "the Hub can't be reached" in message(reader, REPO + "3")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "offline mode is on" in message(reader, REPO + "4")


def test_a_push_names_each_refusal(hub, corpus, unplug):
    hub.fail(429, "/commit/")
    assert "rate limit" in message(publishing.push, corpus, REPO + "s")
    unplug()
    assert "the Hub can't be reached" in message(publishing.push, corpus, REPO + "s")


def test_a_download_that_breaks_off_says_so_once(corpus, unplug, caplog):
    load_dataset(REPO, split="train[:1]")
    unplug()
    assert "the Hub can't be reached" in message(load_dataset, REPO)
    assert "Retrying" not in caplog.text


def test_a_full_cache(corpus):
    with room_for(20_000):
        assert "doesn't fit in the Hugging Face cache" in message(load_dataset, REPO)
    assert [len(row["mixture"]["array"]) for row in load_dataset(REPO, split="train")] == [16_000] * 4


def test_waiting_downloads_cannot_keep_the_process_from_ending(hub, corpus, monkeypatch):
    daemons = []
    monkeypatch.setattr("time.sleep", lambda _: daemons.append(threading.current_thread().daemon))
    hub.fail(429, "/AMI/mixtures/", times=3)  # one file's: the client retries a first refusal without waiting
    load_dataset(REPO)
    assert daemons and all(daemons)
