"""Whatever speaks to the Hub for a dataset or a frozen model fails with one line that names the cause."""

import ast
import socket
import threading
from pathlib import Path

import pytest
import transformers
from huggingface_hub import close_session, constants, get_session, hf_api
from support.corpora import write_real_ps4
from support.disks import room_for
from support.hub import DROP, TOKEN, Hub
from support.models import tiny_model
from support.pages import ROOT

from ps4_hf import PS4Extractor, load_dataset
from ps4_hf.data import publishing
from ps4_hf.data.checking import check
from ps4_hf.io.hub import downloads, failures
from ps4_hf.teachers.loading import load_strictly, model_files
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


def test_no_download_outlives_a_failed_load(hub, corpus, monkeypatch):
    """One that went on retrying would close the client's connections under the program's next request."""
    running, download = [], downloads.Snapshot.download
    started, returned = threading.Event(), threading.Event()

    def slow(self, path, **options):
        if "/mixtures/" in path:
            started.wait(10)
            raise OSError(f"{REPO}: broken")
        if path.endswith(".wav"):
            running.append(path)
            started.set()
            returned.wait(0.3)
            running.remove(path)
        return download(self, path, **options)

    monkeypatch.setattr(downloads.Snapshot, "download", slow)
    assert "broken" in message(load_dataset, REPO) and started.is_set() and not running
    returned.set()


@pytest.mark.parametrize("stage", ["GET /api/datasets/[^/]*/[^/]*$", "/tree/", r"HEAD .*\.wav", r"GET .*\.wav"])
def test_a_dropped_connection_is_made_again_or_named(hub, corpus, stage):
    hub.fail(DROP, stage)
    assert "the Hub can't be reached" in message(load_dataset, REPO)
    hub.failures[0]["times"] = 2
    assert len(load_dataset(REPO, split="train")) == 4


def test_a_client_that_another_thread_closed_is_replaced(hub):
    clients = [get_session()]
    close_session()  # as the client does whenever it can't connect

    def ask():
        return (clients.pop() if clients else get_session()).post(f"{hub.url}/api/validate-yaml").status_code

    assert failures.request(REPO, ask) == 200


def test_a_commit_whose_answer_is_lost_is_not_sent_again(hub, corpus):
    hub.fail(DROP, "/commit/")
    assert "the Hub can't be reached" in message(publishing.push, corpus, REPO + "s")
    assert sum("/commit/" in request.path for request in hub.requests) == 1


@pytest.mark.parametrize("stage", ["/reconstructions/", "/blocks/"])
@pytest.mark.parametrize("status", [429, 503])
def test_xets_busy_storage_is_waited_for(xet, corpus, stage, status, caplog):
    xet.fail(status, stage, times=15)  # more than hf_xet's own tries of all five files
    loaded = load_dataset(REPO, split="train")
    assert "waiting 30 s" in caplog.text and not any(path.endswith(".wav") for path in xet.downloads())
    for path in (Path(row[column]["path"]) for row in loaded for column in ("mixture", "enrollment")):
        assert path.read_bytes() == next(corpus.rglob(path.name)).read_bytes()


@pytest.mark.parametrize(("status", "advice"), [(503, "try again later"), (403, "DISABLE_XET"), (DROP, "DISABLE_XET")])
def test_xets_failures_are_named(xet, corpus, status, advice, caplog, monkeypatch):
    monkeypatch.setattr(failures, "LONG_WAITS", 1)
    xet.fail(status, "/blocks/")
    said = message(load_dataset, REPO)
    assert "Xet storage failed" in said and advice in said and xet.url not in said
    assert ("waiting" in caplog.text) == (status == 503)


def test_a_full_cache_under_xet(xet, corpus):
    load_dataset(REPO, streaming=True)  # the stand-in writes files too, as it first lists them
    with room_for(20_000):
        assert "doesn't fit in the Hugging Face cache" in message(load_dataset, REPO)


def test_a_fault_of_our_own_keeps_its_traceback():
    def faulty():
        raise RuntimeError("HTTP status server error (503)")

    with pytest.raises(RuntimeError):
        failures.request(REPO, faulty)


def test_a_mirror_is_asked_for_every_page_wherever_it_links(hub, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("support.hub.PAGE", 2)
    with Hub(tmp_path) as origin:
        hub.linked_url = origin.url
        try:
            assert len(load_dataset(REPO, split="train")) == 4
            assert (model_files(REPO, "model", ["config.json"]) / "config.json").is_file()
        finally:
            origin.shutdown()
    pages = [request for request in hub.requests if "/tree/" in request.path]
    assert len(pages) > 3 and {page.token for page in pages} == {TOKEN} and not origin.requests


@pytest.fixture(params=["offline", "unplugged", "silent", "failing"])
def lose_the_hub(request, hub, unplug, monkeypatch):
    """Makes the Hub unreachable, and returns a list that gains each request and each pause from then on."""
    ended, attempts = threading.Event(), []

    def run():
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr("time.sleep", attempts.append)
        hub.requests = attempts
        if request.param == "offline":
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        elif request.param == "unplugged":
            unplug()
        elif request.param == "failing":
            hub.fail(503)
        else:
            monkeypatch.setattr(downloads, "ANSWER_SECONDS", 0.1)
            monkeypatch.setattr(downloads, "CACHED_ANSWER_SECONDS", 0.1)
            monkeypatch.setattr("support.hub.Handler.inject", lambda *_: ended.wait())
        return attempts

    yield run
    ended.set()


@pytest.mark.parametrize("cached", [[], ["README.md"], ["a.onnx"]], ids=["nothing", "another file", "a part"])
def test_a_model_that_cannot_be_had_is_refused_without_retries(hub, lose_the_hub, cached):
    hub.seed(REPO, dict.fromkeys(["README.md", "a.onnx", "b.onnx"], b"?"))
    if cached:
        model_files(REPO, "detector", cached)
    attempts = lose_the_hub()
    assert message(model_files, REPO, "detector", ["*.onnx"]).startswith(f"detector {REPO}: ")
    assert len(attempts) <= 1 + bool(cached) and not any(isinstance(attempt, int | float) for attempt in attempts)


@pytest.mark.parametrize("kind", ["files", "transformers", "extractor", "dataset"])
def test_a_cached_copy_loads_after_one_request_at_most(hub, corpus, lose_the_hub, kind, tmp_path):
    config = transformers.BertConfig(vocab_size=4, hidden_size=12, num_hidden_layers=0)
    model = transformers.BertModel(config) if kind == "transformers" else tiny_model()
    model.save_pretrained(tmp_path / "model")
    hub.seed(REPO, tmp_path / "model")
    load = {
        "files": lambda: (model_files(REPO, "model", ["*.json"]) / "config.json").read_text(),
        "transformers": lambda: load_strictly(transformers.AutoModel, REPO, "model").pooler.dense.weight.tolist(),
        "extractor": lambda: PS4Extractor.from_pretrained(REPO).num_parameters(),
        "dataset": lambda: load_dataset(REPO, split="train")[3]["mixture"]["array"].tolist(),
    }[kind]
    expected = load()
    attempts = lose_the_hub()
    assert load() == expected and len(attempts) <= 1


def test_a_cached_model_gives_way_to_a_newer_one(hub):
    for content in (b"old", b"new"):
        hub.seed(REPO, {"a.onnx": content})
        assert (model_files(REPO, "detector", ["*.onnx"]) / "a.onnx").read_bytes() == content


def test_only_one_package_makes_requests():
    """What the others take from the client neither reads nor writes the Hub."""
    offline = {"DatasetCard", "EvalResult", "ModelCard", "ModelCardData", "StrictDataclassError"}
    offline |= {"constants", "strict", "tqdm"}
    offline |= {"enable_progress_bars", "eval_results_to_model_index", "metadata_load", "metadata_save"}
    taken = set()
    for path in set((ROOT / "ps4_hf").rglob("*.py")) - set((ROOT / "ps4_hf/io/hub").iterdir()):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and "huggingface_hub" in ast.unparse(node):
                taken |= {alias.name for alias in node.names}
    assert "strict" in taken and taken <= offline
