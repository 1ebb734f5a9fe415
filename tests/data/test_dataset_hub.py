"""`load_dataset` against the loopback Hub."""

import datasets
import numpy as np
import pytest
import soundfile
from huggingface_hub import constants
from support.corpora import write_real_ps4, write_real_t

from ps4_hf import load_dataset
from ps4_hf.data.builder import revision_of

REPO = "authors/REAL-PS4"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    (folder / "README.md").write_text("# REAL-PS4\n")
    return folder, write_real_ps4(folder, ["AMI", "CHiME6"], seconds=0.3)


@pytest.fixture
def waits(monkeypatch):
    """The pauses that were asked for, none of which is taken."""
    asked = []
    monkeypatch.setattr("time.sleep", asked.append)
    return asked


def audio_of(rows, folder):
    return sorted({row[column].relative_to(folder).as_posix() for row in rows for column in ("mixture", "enrollment")})


def fetched_audio(hub):
    return sorted(path for path in hub.downloads() if path.endswith(".wav"))


def assert_audio(loaded, rows):
    for row, truth in zip(loaded, rows, strict=True):
        assert row["segments"] == truth["segments"]
        for column in ("mixture", "enrollment"):
            assert np.array_equal(row[column]["array"], soundfile.read(truth[column], dtype="float32")[0])


def test_only_what_is_asked_for_is_downloaded_and_only_once(hub, release, monkeypatch):
    folder, rows = release
    repo = hub.seed(REPO, folder, "dataset")
    assert_audio(load_dataset(REPO, "AMI", split="train[:3]"), rows[:3])
    assert fetched_audio(hub) == audio_of(rows[:3], folder)
    loaded = load_dataset(REPO, "AMI")["train"]
    assert_audio(loaded, rows[:8])
    assert fetched_audio(hub) == audio_of(rows[:8], folder) and not any("CHiME6" in path for path in hub.downloads())
    assert revision_of(loaded) == repo.sha("main")

    hub.requests.clear()
    load_dataset(REPO, "AMI")
    assert len(hub.requests) == 1
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_audio(load_dataset(REPO, "AMI", split="train"), rows[:8])
    assert len(hub.requests) == 1


def test_a_new_release_downloads_nothing_again(hub, release, monkeypatch):
    hub.seed(REPO, release[0], "dataset")
    before = load_dataset(REPO, "AMI", split="train")
    hub.requests.clear()
    monkeypatch.setattr("ps4_hf.data.builder.__version__", "99.0")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    after = load_dataset(REPO, "AMI", split="train", num_proc=2)
    assert_audio(after, release[1][:8])
    assert after.cache_files != before.cache_files and not hub.requests


def test_real_t_subsets_share_folders_but_not_downloads(hub, tmp_path):
    rows = write_real_t(tmp_path / "REAL-T-dev", ["AMI", "DipCo"], seconds=0.3)
    hub.seed("authors/REAL-T", tmp_path, "dataset")
    assert_audio(load_dataset("authors/REAL-T", "DipCo", split="dev"), rows[8:])
    assert fetched_audio(hub) == audio_of(rows[8:], tmp_path)


@pytest.mark.parametrize("streaming", [False, True])
def test_the_rate_limit_is_waited_out(hub, release, waits, streaming):
    hub.seed(REPO, release[0], "dataset")
    for pattern in ("GET /api/datasets/[^/]*/[^/]*$", "/tree/", r"\.csv", r"HEAD .*\.wav", r"GET .*\.wav"):
        hub.fail(429, pattern, times=9)  # more than the client's own retries
    assert_audio(load_dataset(REPO, "AMI", split="train", streaming=streaming), release[1][:8])
    assert len(waits) >= 30


def test_an_interrupted_download_resumes(hub, release, waits):
    hub.seed(REPO, release[0], "dataset")
    hub.fail(500, r"\.wav", after=12)
    with pytest.raises(OSError):
        load_dataset(REPO, "AMI")
    kept = {path.name for path in (hub.home / "hub").rglob("*.wav")}
    hub.failures.clear()
    hub.requests.clear()
    assert_audio(load_dataset(REPO, "AMI", split="train"), release[1][:8])
    assert kept and not kept & {path.rpartition("/")[2] for path in fetched_audio(hub)}


def test_streams_store_no_audio_and_carry_their_token(hub, release, monkeypatch):
    folder, rows = release
    hub.seed(REPO, folder, "dataset", private=True)
    monkeypatch.delenv("HF_TOKEN")
    stream = load_dataset(REPO, split="train", streaming=True, token=hub.env["HF_TOKEN"])
    assert isinstance(stream, datasets.IterableDataset) and not fetched_audio(hub)
    assert_audio(stream.take(1), rows[:1])
    assert fetched_audio(hub) == audio_of(rows[:1], folder)
    assert_audio(stream.map(lambda row: {"n": len(row["mixture"]["array"])}).filter(lambda row: row["n"]), rows)
    assert fetched_audio(hub) == audio_of(rows, folder) and not list(hub.home.rglob("*.wav"))


def test_revisions_tokens_and_cache_dir(hub, release, tmp_path, monkeypatch):
    repo = hub.seed(REPO, release[0], "dataset", gated=True)
    table, first = "AMI/TRAIN/AMI_meta.csv", repo.sha("main")
    hub.seed(REPO, repo.files() | {table: repo.files()[table].replace(b"friday", b"monday")}, "dataset")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(PermissionError, match="gated"):
        load_dataset(REPO, "AMI")
    options = {"split": "train[:1]", "token": hub.env["HF_TOKEN"], "cache_dir": tmp_path}
    days = [load_dataset(REPO, "AMI", revision=r, **options)[0]["ground_truth_transcript"][-6:] for r in (None, first)]
    assert days == ["monday", "friday"] and not list(hub.home.rglob("*.wav")) + list(hub.home.rglob("*.arrow"))
    assert "hf_loopback" not in "".join(path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file())
    with pytest.raises(ValueError, match="no revision 'v9'"):
        load_dataset(REPO, revision="v9", **options)


def test_what_is_missing_is_named(hub, release, waits):
    folder, rows = release
    with pytest.raises(FileNotFoundError, match="no such folder, and the Hub has no such"):
        load_dataset("my/typo")
    del hub.seed(REPO, folder, "dataset").files()[rows[5]["mixture"].relative_to(folder).as_posix()]
    with pytest.raises(FileNotFoundError, match=f"{REPO}/AMI/mixtures/{rows[5]['mixture'].name}: the file is missing"):
        load_dataset(REPO, "AMI")
    assert not fetched_audio(hub)
    hub.fail(503)
    with pytest.raises(ConnectionError, match="the Hub can't be reached"):
        load_dataset("authors/other")
