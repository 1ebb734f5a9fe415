"""`ps4 dataset check` and `publish`, and what stock `datasets` then loads."""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import yaml
from support.corpora import write_real_ps4, write_real_t
from support.meetings import digests, write_meeting
from typer.testing import CliRunner

from ps4_hf import load_dataset
from ps4_hf.cli.dataset import app
from ps4_hf.corpus import build_corpus
from ps4_hf.data import publishing
from ps4_hf.data.checking import check

AUTHORS_CARD = "---\nlicense: cc-by-4.0\npretty_name: REAL-PS4\n---\n\n# Their own words\n"
STOCK = """
import json, sys
import datasets
datasets.config.USE_PARQUET_EXPORT = False
found = []
for request in json.loads(sys.argv[1]):
    rows = list(datasets.load_dataset(**request))
    found.append([row | {c: row[c]["array"][::97].tolist() for c in ("mixture", "enrollment")} for row in rows])
assert "ps4_hf" not in sys.modules
print(json.dumps(found))
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def front_matter(card):
    return yaml.safe_load(card.decode().split("---\n")[1])


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def corpus(tmp_path):
    write_real_ps4(tmp_path / "corpus", ["AISHELL-4", "AMI"], seconds=0.5)
    return tmp_path / "corpus"


@pytest.fixture
def torchcodec(tmp_path):
    """The variables with which a subprocess's torchcodec finds FFmpeg's libraries, in PyAV's wheel."""
    libraries = Path(av.__file__).parents[1] / "av.libs"
    if not find_spec("torchcodec"):
        pytest.skip("needs the stock-datasets extra")
    if sys.platform != "linux" or not libraries.is_dir():
        pytest.skip("needs the FFmpeg libraries of PyAV's wheel for Linux")
    (tmp_path / "ffmpeg").mkdir()
    for library in libraries.glob("lib[as][vw]*"):  # libavcodec-1a2b3c.so.62.1.100 as libavcodec.so.62
        name = re.sub(r"-\w+(\.so\.\d+).*", r"\1", library.name)
        (tmp_path / "ffmpeg" / name).symlink_to(library)
    return {"LD_LIBRARY_PATH": f"{tmp_path / 'ffmpeg'}:{libraries}"}


def test_stock_datasets_gives_the_same_rows(hub, corpus, tmp_path, torchcodec):
    labels = corpus / "AMI/TRAIN/target_activity_segments.jsonl"
    labels.write_text("".join(labels.read_text().splitlines(keepends=True)[1:]))
    hub.seed("authors/REAL-PS4", corpus, "dataset", writable=False)
    run("publish", "authors/REAL-PS4", "--pull-request")
    for name in "ab":
        write_meeting(tmp_path / "source", name)
    build_corpus(tmp_path / "source", tmp_path / "built", format="folder", name="Talks", validation=1, workers=1)
    run("publish", tmp_path / "built", "tester/talks")
    requests = [
        {"path": "authors/REAL-PS4", "name": "AMI", "split": "train", "revision": "refs/pr/1"},
        {"path": "authors/REAL-PS4", "split": "train", "revision": "refs/pr/1", "streaming": True},
        {"path": "tester/talks", "name": "Talks", "split": "validation"},
        {"path": str(tmp_path / "built"), "split": "train"},
    ]
    command = [sys.executable, "-c", STOCK, json.dumps(requests)]
    stock = subprocess.run(command, env=hub.env | torchcodec, capture_output=True, text=True, check=False)
    assert stock.returncode == 0, stock.stderr
    for request, rows, count in zip(requests, json.loads(stock.stdout), [8, 16, 3, 3], strict=True):
        ours = [
            row | {c: row[c]["array"][::97].tolist() for c in ("mixture", "enrollment")}
            for row in load_dataset(**request)
        ]
        assert len(rows) == count and list(rows[0]) == list(ours[0])
        assert sorted(rows, key=lambda row: row["source"]) == ours  # stock `datasets` takes subsets in any order


def test_a_pull_request_holds_only_the_metadata_and_card(hub, corpus):
    (corpus / "README.md").write_text(AUTHORS_CARD)
    repo = hub.seed("authors/REAL-PS4", corpus, "dataset", writable=False)
    before, local = dict(repo.files()), digests(corpus)
    assert "discussions/1" in run("publish", corpus, "authors/REAL-PS4", "--pull-request").stdout
    proposed = repo.files("refs/pr/1")
    changed = {path for path in proposed | before if proposed.get(path) != before.get(path)}
    assert changed == {"README.md", "AISHELL-4/metadata.parquet", "AMI/metadata.parquet"}
    assert repo.files() == before and digests(corpus) == local and not any(".wav" in p for p in hub.downloads())
    header = front_matter(proposed["README.md"])
    assert [config["config_name"] for config in header.pop("configs")] == ["all", "AISHELL-4", "AMI"]
    assert header == front_matter(before["README.md"]) and proposed["README.md"].endswith(b"\n\n# Their own words\n")

    hub.seed("authors/REAL-PS4", proposed, "dataset")
    with pytest.raises(ValueError, match="nothing to propose"):
        run("publish", "authors/REAL-PS4", "--pull-request")
    edit(corpus / "AMI/TRAIN/AMI_meta.csv", "friday", "monday")
    with pytest.raises(ValueError, match=r"AMI_meta\.csv: .* another version"):
        run("publish", corpus, "authors/REAL-PS4", "--pull-request")
    assert repo.pull_requests == ["refs/pr/1"]


def test_a_push_is_private_and_takes_only_the_corpus(hub, corpus):
    for stray in (".env", "AMI/consent.pdf", "AMI/mixtures/whole meeting.wav"):
        (corpus / stray).write_text("secret")
    assert "datasets/tester/mine" in run("publish", corpus, "mine").stdout
    repo = hub.repo("tester/mine", "dataset")
    assert repo.private and b"secret" not in repo.files().values()
    assert len(repo.files()) == len(digests(corpus)) - 3 + 1  # and .gitattributes
    assert "license" not in front_matter(repo.files()["README.md"]) and not check("tester/mine").problems


def test_a_public_repository_needs_asking_for(hub, corpus, monkeypatch):
    repo = hub.seed("tester/open", {"README.md": AUTHORS_CARD.encode()}, "dataset")
    with pytest.raises(PermissionError, match="is public; add --public"):
        run("publish", corpus, "tester/open")
    assert list(repo.files()) == ["README.md"]
    run("publish", corpus, "tester/open", "--public", "--license", "MIT")
    card = repo.files()["README.md"]
    assert b"Their own words" in card and front_matter(card)["license"] == "mit"
    hub.seed("authors/theirs", {"README.md": b""}, "dataset", writable=False)
    with pytest.raises(PermissionError, match="--pull-request"):
        run("publish", corpus, "authors/theirs", "--public")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(PermissionError, match="hf auth login"):
        run("publish", corpus, "tester/new")


def test_an_interrupted_push_shows_no_rows_and_resumes(hub, corpus, monkeypatch):
    monkeypatch.setattr(publishing, "FILES_PER_COMMIT", 8)
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.fail(500, "/commit/", after=2)
    with pytest.raises(OSError):
        run("publish", corpus, "tester/mine")
    repo = hub.repo("tester/mine", "dataset")
    assert sum(path.endswith(".wav") for path in repo.files()) == 16 == len(repo.files()) - 1
    hub.failures.clear()
    hub.fail(429, "/commit/", times=2)
    run("publish", corpus, "tester/mine")
    assert len(repo.messages) == 1 + 3 + 1 and len(load_dataset("tester/mine", split="train")) == 16


def test_pushing_keeps_other_subsets_and_replaces_only_on_request(hub, corpus, tmp_path):
    run("publish", corpus, "tester/mine")
    repo = hub.repo("tester/mine", "dataset")
    write_real_ps4(tmp_path / "smaller", ["AMI"], {"TRAIN": 1}, seconds=0.5)
    with pytest.raises(FileExistsError, match="--overwrite"):
        run("publish", tmp_path / "smaller", "tester/mine")
    run("publish", tmp_path / "smaller", "tester/mine", "--overwrite")
    card, findings = repo.files()["README.md"], check("tester/mine")
    assert [config["config_name"] for config in front_matter(card)["configs"]] == ["all", "AISHELL-4", "AMI"]
    assert findings.statistics in card.decode() and not findings.problems and "no row uses" not in str(findings.notes)
    assert sum(path.startswith("AMI/mixtures") for path in repo.files()) == 1


def test_what_cannot_be_published_is_refused_before_any_request(hub, corpus, tmp_path, monkeypatch):
    write_real_t(tmp_path / "real-t", ["AMI", "DipCo"], seconds=0.3)
    with pytest.raises(ValueError, match="shares its audio folders"):
        run("publish", tmp_path / "real-t", "tester/mine")
    monkeypatch.setattr(publishing, "FILES_PER_FOLDER", 7)
    with pytest.raises(ValueError, match="enrolment_speakers: it has 8 files"):
        run("publish", corpus, "tester/mine")
    shutil.rmtree(corpus / "AMI/mixtures")
    with pytest.raises(FileNotFoundError, match="the file is missing"):
        run("publish", corpus, "tester/mine")
    assert not hub.requests and not (corpus / "README.md").exists()


def test_the_card_shows_text_as_text(corpus):
    edit(corpus / "AMI/TRAIN/AMI_meta.csv", ",en,", ",<b>|[x](y),")
    run("publish", corpus)
    first = digests(corpus)
    assert "<b>" not in (corpus / "README.md").read_text() and "[x]" not in (corpus / "README.md").read_text()
    run("publish", corpus)
    assert digests(corpus) == first


def test_a_subset_is_up_to_date_beside_a_model_labelled_one(corpus):
    table = corpus / "AMI/TRAIN/AMI_meta.csv"
    header, *lines = table.read_text().splitlines()
    table.write_text("\n".join([f"{header},model_labelled", *(f"{line},turns by a model" for line in lines)]))
    run("publish", corpus)
    assert not check(corpus).problems and not check(corpus, "AISHELL-4").problems
    edit(table, "by a model", "by another")
    (problem,) = check(corpus).problems
    assert "AMI/metadata.parquet: it no longer matches" in problem


def test_check_prints_the_statistics(corpus):
    result = run("check", corpus)
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.splitlines()[2:5]]
    assert result.exit_code == 0 and result.stdout.endswith("No problems.\n")
    assert table == [
        ["AISHELL-4", "train", "zh", "2", "8", "8", "0.00", "0.5", "0.30"],
        ["AMI", "train", "en", "2", "8", "8", "0.00", "0.5", "0.30"],
        ["Total", "", "en, zh", "4", "16", "16", "0.00", "0.5", "0.30"],
    ]


def test_check_lists_every_problem(corpus):
    run("publish", corpus)
    train, clips = corpus / "AMI/TRAIN", sorted((corpus / "AMI/enrolment_speakers").iterdir())
    clips[0].unlink()
    clips[1].write_bytes(clips[1].read_bytes()[:900])
    soundfile.write(clips[2], np.zeros(8000), 8000)
    shutil.copytree(train, corpus / "AMI/VALIDATION")
    (corpus / "AISHELL-4/TRAIN/AISHELL-4_meta.csv").write_text("")
    edit(train / "target_activity_segments.jsonl", "}\n", "\n")
    edit(train / "target_activity_segments.jsonl", "[0.2, 0.5]", "[0.2, 9]")
    table = train / "AMI_meta.csv"
    table.write_text(table.read_text() + table.read_text().splitlines()[-1].replace(",0.3,", ",x,"))
    result = run("check", corpus)
    assert result.exit_code == 1
    for problem in [
        "AISHELL-4_meta.csv: the file is empty",
        "segments.jsonl, line 1: not valid JSON",
        "line 10: mixture_ratio is 'x'",
        f"{clips[0]}: the file is missing",
        "line 2: there are no activity labels for 005",
        "line 4: the activity labels reach outside",
        "line 10: it repeats the pair on line 9",
        "metadata.parquet: it no longer matches the table",
        f"{clips[1]}: the file is truncated",
        f"{clips[2]}: it has 1 channels at 8000 Hz",
        f"{clips[2]}: it lasts 1.00 s, but the table says 0.5 s",
        "the recording AMI_AMIT_00 is in the training split too",
    ]:
        assert problem in result.stdout
