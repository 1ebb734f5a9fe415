"""`ps4 evaluate` from end to end, on small corpora."""

import base64
import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from statistics import fmean

import numpy as np
import pytest
import soundfile
from huggingface_hub import ModelCard
from support.corpora import COLUMNS as CARD_COLUMNS
from support.corpora import write_csv, write_real_ps4, write_real_t
from support.disks import read_only, room_for
from support.meetings import digests
from support.scoring_models import write_energy_vad, write_transducer
from support.teacher_files import campplus_file  # noqa: F401
from typer.testing import CliRunner

from ps4_hf import PS4Extractor, audio
from ps4_hf.cli import app
from ps4_hf.evaluation import listening, published, systems
from ps4_hf.evaluation.columns import COLUMNS, METRICS
from ps4_hf.evaluation.journal import Journal
from ps4_hf.evaluation.run import evaluate
from ps4_hf.evaluation.systems import system_names
from ps4_hf.extraction.inference import Inference

RATE = 16_000
SECONDS = 2.4  # DNSMOS repeats this to a single window


def name(row):
    return f"{row['mixture_utterance']}-{row['enrolment_speakers_utterance']}"


def scores(folder, file="scores.csv"):
    with (folder / file).open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def gated(row):
    """The mixture, silenced outside the target's turn."""
    samples, ((start, end),) = audio.read(row["mixture"]), row["segments"]
    time = np.arange(len(samples)) / RATE
    return samples * ((start <= time) & (time < end))


def write_outputs(folder, rows, make=gated):
    paths = [folder / row["source"] / "wav" / f"{name(row)}.wav" for row in rows]
    for row, path in zip(rows, paths, strict=True):
        audio.write(path, make(row), subtype="PCM_16")
    return paths


def write_targets(rows):
    for row in rows:
        audio.write(
            row["mixture"].parents[1] / "targets" / f"{row['mixture_utterance']}-{row['speaker']}.flac", gated(row)
        )


def counting(monkeypatch, owner, function, calls):
    original = getattr(owner, function)
    monkeypatch.setattr(owner, function, lambda *given: calls.update([function]) or original(*given))


@pytest.fixture
def corpus(tmp_path):
    return write_real_ps4(tmp_path / "corpus", splits={"TRAIN": 1}, seconds=SECONDS)


@pytest.fixture
def run(tmp_path):
    """Evaluate the corpus with the one metric that needs no model."""
    return lambda **options: evaluate(tmp_path / "corpus", tmp_path / "out", **{"metrics": "leak", **options})


@pytest.fixture(scope="module")
def full(tmp_path_factory, campplus_file):  # noqa: F811
    """Every metric in two languages, through the command, for a good system and one with gaps."""
    root = tmp_path_factory.mktemp("full")
    rows = write_real_ps4(root / "corpus", ["AISHELL-4", "AMI"], {"TRAIN": 1}, seconds=SECONDS)
    write_targets(rows)
    write_outputs(root / "good", rows)
    gaps = write_outputs(root / "gaps", rows)
    gaps[0].unlink()
    gaps[5].write_bytes(gaps[5].read_bytes()[:5000])
    arguments = [
        *("evaluate", root / "corpus", "--outputs", root / "gaps", "--outputs", root / "good", "-o", root / "out"),
        *(
            "--asr-model",
            write_transducer(root / "en", "FRIDAY"),
            "--asr-model",
            f"zh={write_transducer(root / 'zh', '好')}",
        ),
        *("--speaker-model", campplus_file, "--second-speaker-model", campplus_file),
        *("--vad-model", write_energy_vad(root / "vad")),
    ]
    calls = Counter()
    with pytest.MonkeyPatch.context() as monkeypatch:
        for function in ("embedding", "quality", "speech"):
            counting(monkeypatch, listening, function, calls)
        result = CliRunner().invoke(app, list(map(str, arguments)))
    assert (root / "out/report.html").exists(), result.exception
    summary = json.loads((root / "out/summary.json").read_text(encoding="utf-8"))
    return {"root": root, "out": root / "out", "rows": rows, "result": result, "calls": calls, "summary": summary}


def test_a_row_per_pair_in_the_datasets_order(full):
    table = scores(full["out"])
    wanted = [(system, name(row)) for system in ("gaps", "good") for row in full["rows"]]
    assert [(row["system"], f"{row['mixture']}-{row['enrollment']}") for row in table] == wanted
    good, mixture = table[8:], scores(full["out"], "mixture_scores.csv")
    assert [row["hypothesis"] for row in good] == ["好"] * 4 + ["FRIDAY"] * 4
    assert [float(row["ter"]) for row in good[::2]] == pytest.approx([1, 5 / 6, 5 / 6, 1])
    assert [row["sim_mixture"] for row in good] == [row["sim"] for row in mixture]
    assert (good[0]["sim2"], good[1]["sim2"]) == (good[1]["sim"], good[0]["sim"])  # one output, and two enrollments
    for after, before in zip(good, mixture, strict=True):
        assert float(after["f1"]) > 0.95 > 0.85 > float(before["f1"])
        assert float(after["leak"]) == -60 and float(before["leak"]) > -6
        assert float(after["si_sdr"]) > 60 > 10 > float(before["si_sdr"])
        assert float(after["si_sdr_gain"]) == pytest.approx(float(after["si_sdr"]) - float(before["si_sdr"]), abs=1e-5)


def test_each_distinct_clip_is_heard_once(full):
    # Two mixtures and four distinct outputs serve 24 rows. There are eight enrollments.
    assert full["calls"] == {"quality": 6, "speech": 6, "embedding": 14}


def test_missing_and_failed_outputs_count_against_the_system(full):
    table, summary = scores(full["out"])[:8], full["summary"]
    assert [row["status"] for row in table] == ["missing", "ok", "ok", "ok", "ok", "failed", "ok", "ok"]
    assert "truncated" in table[5]["note"]
    assert [float(table[0][column]) for column in ("ter", "sim", "ovrl", "f1")] == [1, 0, 1, 0]
    overall = summary["systems"]["gaps"]["overall"]
    assert (overall["pairs"], overall["missing"], overall["failed"]) == (8, 1, 1)
    for column in COLUMNS:
        assert overall["scores"][column]["mean"] == pytest.approx(fmean(float(row[column]) for row in table), abs=1e-5)
    assert list(summary["ranks"]) == ["good", "gaps"]
    assert "gaps has 1 missing and 1 failed of 8 outputs" in str(full["result"].exception)
    assert re.search(r"Missing or failed +0 +2 +0", full["result"].stdout)


def test_the_summary_says_how_it_was_measured(full):
    summary = full["summary"]
    judges = [(judge["metric"], judge["languages"], judge["source"]) for judge in summary["scoring_models"]]
    assert judges[:2] == [("ter", ["en"], "en"), ("ter", ["zh"], "zh")]
    assert {metric for metric, *_ in judges} == set(METRICS) - {"si_sdr", "leak"}
    assert summary["protocol"]["text_rule"] == "both"
    assert list(summary["systems"]["good"]["languages"]) == ["zh", "en"]
    assert summary["published"] == []
    assert "same encoder" in summary["notes"][0]


def test_the_report_holds_everything_and_no_private_path(full):
    page = (full["out"] / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith(("data:", "#")) for source in sources)
    chart, *players = (base64.b64decode(source.partition(",")[2]) for source in sources if source[0] != "#")
    assert all(label in chart.decode() for label in ("AISHELL-4", "Overall", "OVRL", "gaps"))
    assert len(players) == 2 * 2 * 3  # systems, mixtures, clips
    assert soundfile.info(io.BytesIO(players[0])).duration == pytest.approx(SECONDS, abs=0.1)
    assert "1 missing and 1 failed" in page and "truncated" in page
    assert not any(str(full["root"]) in path.read_text(encoding="utf-8") for path in full["out"].glob("[!.]*"))


def test_a_model_runs_as_in_the_challenge(corpus, run, tmp_path):
    record = run(models="mini", precision="float32")["systems"]["mini"]
    assert (record["precision"], record["median_peak"]) == ("float32", 0.9)
    mapping = scores(tmp_path / "out/mini/AMI", "tse_audio_mapping.csv")
    assert mapping == [{"utterance": name(r), "path": f"{tmp_path}/out/mini/AMI/wav/{name(r)}.wav"} for r in corpus]
    info = soundfile.info(mapping[3]["path"])
    assert (info.samplerate, info.channels, info.subtype) == (RATE, 1, "PCM_16")
    clips = (audio.read(corpus[3][role]) for role in ("mixture", "enrollment"))
    raw = PS4Extractor.from_pretrained("mini").separate(*clips, "float32")
    np.testing.assert_allclose(audio.read(mapping[3]["path"]), 0.9 * raw / np.abs(raw).max(), atol=1e-4)
    original = scores(tmp_path / "out")
    shutil.copytree(tmp_path / "out/mini", tmp_path / "copy")
    (tmp_path / "copy/AMI/wav" / f"{name(corpus[0])}.wav").unlink()  # its mapping still names the original
    run(outputs=tmp_path / "copy", overwrite=True)
    missing, *others = scores(tmp_path / "out")
    assert missing["status"] == "missing"
    assert [row["leak"] for row in others] == [row["leak"] for row in original[1:]]


def test_a_run_resumes_and_notices_changes(corpus, run, tmp_path, monkeypatch):
    model, calls = PS4Extractor.from_pretrained("mini"), Counter()
    model.save_pretrained(tmp_path / "model")
    options = {"models": tmp_path / "model", "metrics": "timing,leak", "vad_model": write_energy_vad(tmp_path / "vad")}
    counting(monkeypatch, systems, "at_peak", calls)  # once for each output that is written
    counting(monkeypatch, listening, "speech", calls)

    def work():
        calls.clear()
        run(**options)
        return calls["at_peak"], calls["speech"]

    assert work()[0] == 4
    first = scores(tmp_path / "out")
    (journal,) = (tmp_path / "out/.cache").glob("*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])  # as when the process is killed
    next((tmp_path / "out/model/AMI/wav").iterdir()).write_bytes(b"damaged")
    assert work() == (1, 1)
    assert scores(tmp_path / "out") == first
    audio.write(corpus[0]["enrollment"], gated(corpus[0]))
    assert work()[0] == 1
    next(model.separator.parameters()).data += 0.1
    model.save_pretrained(tmp_path / "model")
    assert work()[0] == 4


def test_a_models_failure_is_counted_and_tried_again(corpus, run, tmp_path, monkeypatch):
    outputs = iter([np.full(RATE, np.nan, np.float32), *[gated(corpus[0])] * 7])
    monkeypatch.setattr(Inference, "separate", lambda _, mixtures, speakers: [next(outputs) for _ in mixtures])
    assert run(models="mini")["systems"]["mini"]["overall"]["failed"] == 1
    assert scores(tmp_path / "out")[0]["note"] == "the model failed: its output is NaN or infinite"
    assert len(scores(tmp_path / "out/mini/AMI", "tse_audio_mapping.csv")) == 3
    monkeypatch.chdir(tmp_path / "out")  # where "mini" is now also a folder
    assert run(models="mini")["systems"]["mini"]["overall"]["failed"] == 0


def test_two_processes_give_the_result_of_one(corpus, tmp_path):
    vad = write_energy_vad(tmp_path / "vad")
    arguments = ["evaluate", tmp_path / "corpus", "--model", "mini", "--metrics", "timing,leak", "--vad-model", vad]
    arguments = [*map(str, arguments), "--device", "cpu", "--precision", "float32", "-o"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc_per_node=2",
    ]
    command = [*launch, "-m", "ps4_hf", *arguments, tmp_path / "two"]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "OMP_NUM_THREADS": "1"}, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == 1
    assert CliRunner().invoke(app, [*arguments, str(tmp_path / "one")]).exit_code == 0
    for one, two in zip(scores(tmp_path / "one"), scores(tmp_path / "two"), strict=True):
        assert (one["enrollment"], one["f1"]) == (two["enrollment"], two["f1"])
        assert float(one["leak"]) == pytest.approx(float(two["leak"]), abs=1e-3)  # the thread counts may differ
    shares = [path.read_text().splitlines() for path in (tmp_path / "two/.cache").glob("*.jsonl")]
    (whole,) = (path.read_text().splitlines() for path in (tmp_path / "one/.cache").glob("*.jsonl"))
    assert len(shares) == 2 and sum(map(len, shares)) == len(whole)


def test_real_t_from_the_hub(hub, tmp_path, monkeypatch):
    rows = write_real_t(tmp_path / "repo/REAL-T-dev", ["AMI"], recordings=1)
    for row in rows:
        row["ground_truth_transcript"] = "Friday"
    write_csv(tmp_path / "repo/REAL-T-dev/DEV/AMI_meta.csv", CARD_COLUMNS, rows)
    write_targets(rows)
    hub.seed("REAL-TSE/REAL-T", tmp_path / "repo", repo_type="dataset")
    write_outputs(tmp_path / "system", rows)
    monkeypatch.setitem(published.DEV_PAIRS, "AMI", 4)
    models = {
        "asr_model": write_transducer(tmp_path / "asr", "FRIDAY"),
        "vad_model": write_energy_vad(tmp_path / "vad"),
    }
    summary = evaluate(
        "REAL-TSE/REAL-T", tmp_path / "out", outputs=tmp_path / "system", metrics="ter,timing,si_sdr", **models
    )
    assert summary["dataset"]["revision"] == hub.repo("REAL-TSE/REAL-T", "dataset").sha("main")
    measured = summary["systems"]["system"]["overall"]["scores"]
    assert measured["ter"]["mean"] == 1  # the official rule leaves the reference's capital
    assert measured["f1"]["mean"] > 0.95 and measured["si_sdr"]["pairs"] == 4
    assert [(row["system"], row["scores"]) for row in summary["published"]] == [("PS4", {"f1": 0.902})]
    assert "0.902" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_outputs_as_people_keep_them(corpus, run, tmp_path):
    folder = tmp_path / "system"
    audio.write(folder / "ami/deep/er" / f"{name(corpus[0])}.FLAC", gated(corpus[0]))
    audio.write(folder / "ami" / f"{name(corpus[1])}.wav", np.repeat(gated(corpus[1]), 3), 48_000)
    audio.write(folder / "ami/wav/renamed.wav", gated(corpus[2]))
    audio.write(folder / "ami" / f"{name(corpus[3])}.wav", np.zeros(RATE, np.float32))
    (folder / "ami/tse_audio_mapping.csv").write_text(f"Utterance;Path\n{name(corpus[2])};C:\\gone\\wav\\renamed.wav\n")
    run(outputs=folder)
    table = scores(tmp_path / "out")
    assert [float(row["leak"]) for row in table] == [-60, -60, -60, 0]
    assert table[3]["note"] == "the output lasts 1.00 s, and the mixture 2.40 s"
    shutil.copytree(folder / "ami/deep", folder / "ami/second")
    with pytest.raises(ValueError, match="outputs for one pair"):
        run(outputs=folder)


def test_users_text_stays_text(corpus, run, tmp_path):
    corpus[0]["ground_truth_transcript"] = "=1+1 <script>alert(1)</script> {{ 6 * 7 }}"
    write_csv(tmp_path / "corpus/AMI/TRAIN/AMI_meta.csv", CARD_COLUMNS, corpus[:1])
    write_outputs(tmp_path / "<b>$x_$", corpus)
    run(outputs=tmp_path / "<b>$x_$")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 6 * 7 }}" in page and "&lt;b&gt;$x_$" in page
    assert scores(tmp_path / "out")[0]["reference"].startswith("'=1+1")


def test_an_id_is_no_formula_in_the_mapping(corpus, run, tmp_path):
    corpus[0]["mixture"].rename(corpus[0]["mixture"].with_name("=1+1.wav"))
    write_csv(tmp_path / "corpus/AMI/TRAIN/AMI_meta.csv", CARD_COLUMNS, [corpus[0] | {"mixture_utterance": "=1+1"}])
    labels = tmp_path / "corpus/AMI/TRAIN/target_activity_segments.jsonl"
    labels.write_text(labels.read_text().replace(corpus[0]["mixture_utterance"], "=1+1"))
    run(models="mini")
    assert scores(tmp_path / "out/mini/AMI", "tse_audio_mapping.csv")[0]["utterance"].startswith("'=1+1-")


def test_a_scoring_model_is_for_its_language_however_that_is_spelt(corpus, run, tmp_path):
    write_outputs(tmp_path / "system", corpus)
    options, recognizer = {"outputs": tmp_path / "system", "metrics": "ter"}, write_transducer(tmp_path / "asr", "X")
    assert run(asr_model={"en-US": recognizer}, **options)["scoring_models"][0]["source"] == "asr"
    with pytest.raises(ValueError, match="for the language 'nevr', but the rows have en"):
        run(asr_model={"nevr": recognizer}, **options)


def test_a_full_disk_leaves_the_earlier_results_whole(corpus, run, tmp_path):
    paths = write_outputs(tmp_path / "system", corpus)
    run(outputs=tmp_path / "system")
    before = digests(tmp_path / "out")
    paths[0].unlink()
    with room_for(20_000), pytest.raises(OSError, match=r"report\.html"):
        run(outputs=tmp_path / "system")
    assert digests(tmp_path / "out") == before
    with room_for(200), pytest.raises(OSError, match=r"\.cache/.*jsonl"):
        Journal(tmp_path / "out/.cache").add({"key": "x" * 300})
    assert run(outputs=tmp_path / "system")["systems"]["system"]["overall"]["missing"] == 1


def test_a_read_only_folder_is_refused_before_a_model_loads(corpus, run, tmp_path):
    with read_only(tmp_path), pytest.raises(PermissionError, match="read-only"):
        run(models="absent.pt")


def test_scores_join_a_cards_own_results(corpus, run, tmp_path):
    other = {"task": {"type": "audio-to-audio"}, "dataset": {"name": "Other", "type": "other"}}
    metadata = {
        "license": "mit",
        "model-index": [{"name": "mine", "results": [{**other, "metrics": [{"type": "x", "value": 1}]}]}],
    }
    (tmp_path / "README.md").write_text(f"---\n{json.dumps(metadata)}\n---\n# Mine\n")
    paths = write_outputs(tmp_path / "system", corpus)
    run(outputs=tmp_path / "system", card=tmp_path)
    paths[0].unlink()
    run(outputs=tmp_path / "system", card=tmp_path / "README.md")
    card = ModelCard.load(tmp_path / "README.md")
    assert (card.text, card.data.license, card.data.model_name) == ("# Mine\n", "mit", "mine")
    results = [(result.dataset_type, result.metric_type, result.metric_value) for result in card.data.eval_results]
    assert results == [("other", "x", 1), ("corpus", "leak", -45), ("corpus", "failed_pairs", 1)]


def test_other_results_are_not_replaced_unasked(corpus, run, tmp_path):
    for system in ("a", "b"):
        write_outputs(tmp_path / system, corpus)
    (tmp_path / "out/mini").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="mini: it exists already"):
        run(models="mini")
    run(outputs=tmp_path / "a")
    with pytest.raises(FileExistsError, match="name that system too"):
        run(outputs=tmp_path / "b")
    assert list(run(outputs=tmp_path / "b", overwrite=True)["systems"]) == ["mixture", "b"]


def test_the_held_out_split_is_the_default_and_slices_take_from_each_corpus(run, tmp_path):
    rows = write_real_ps4(tmp_path / "corpus", ["AMI", "CHiME6"], {"TRAIN": 1, "VALIDATION": 1})
    write_outputs(tmp_path / "system", rows + write_real_ps4(tmp_path / "corpus", ["Own"], {"TRAIN": 1}))
    summary = run(outputs=tmp_path / "system")
    assert (summary["dataset"]["split"], summary["notes"]) == (
        "validation",
        ["Left out, as they have no split validation: Own."],
    )
    run(outputs=tmp_path / "system", subsets=["chime-6", "own"], split="TRAIN[:1]", overwrite=True)
    assert [row["corpus"] for row in scores(tmp_path / "out")] == ["CHiME6", "Own"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ()}, "nothing to evaluate"),
        ({"models": ["mini", "mini"]}, "given twice"),
        ({"outputs": "absent"}, "no such folder of outputs"),
        ({"outputs": "corpus"}, "no output for any pair, such as AMI/wav/"),
        ({"split": "dev"}, "the splits are train"),
        ({"split": "train[:0]"}, "no data"),
        ({"metrics": "si_sdr"}, "no pair has the labels or clean targets"),
        ({"text_rule": "strict"}, "must be one of final"),
        ({"card": "model.safetensors"}, "a Markdown file"),
        ({"metrics": "timing", "vad_model": "corpus"}, "neither model.pth.tar"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(corpus, run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, OSError), match=message):
        run(**{"models": "mini", **options})
    assert not (tmp_path / "out").exists()


def test_a_bad_dataset_file_is_named_before_any_work(corpus, run, tmp_path):
    audio.write(corpus[3]["enrollment"], np.ones(100, np.float32))
    with pytest.raises(ValueError, match=f"{corpus[3]['enrollment'].name}: a clip must last"):
        run(models="mini")
    assert not (tmp_path / "out").exists()


def test_systems_get_names_of_their_own():
    sources = ["TaurenMountain/PS4", "runs/a/best", "runs/b/Best", "x/mixture", "mixture"]
    names = system_names(sources)
    assert names[:4] == ["PS4", "a_best", "b_Best", "x_mixture"]
    assert names[4].startswith("mixture_system")
