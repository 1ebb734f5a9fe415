"""`ps4 evaluate` from end to end, on small corpora."""

import base64
import io
import json
import re
import shutil
from collections import Counter
from statistics import fmean

import numpy as np
import pytest
import soundfile
from huggingface_hub import ModelCard
from support.corpora import COLUMNS as CARD_COLUMNS
from support.corpora import write_csv, write_real_ps4, write_real_t
from support.disks import read_only
from support.evaluations import (
    RATE,
    SECONDS,
    corpus,  # noqa: F401
    counting,
    gated,
    name,
    run,  # noqa: F401
    scores,
    write_outputs,
    write_targets,
)
from support.scoring_models import write_energy_vad, write_transducer
from support.teacher_files import campplus_file  # noqa: F401
from typer.testing import CliRunner

from ps4_hf import PS4Extractor, audio
from ps4_hf.cli import app
from ps4_hf.evaluation import published, scoring_models
from ps4_hf.evaluation.columns import COLUMNS, METRICS
from ps4_hf.evaluation.run import evaluate
from ps4_hf.evaluation.systems import system_names

# ruff: noqa: F811

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def full(tmp_path_factory, campplus_file):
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
            counting(monkeypatch, scoring_models, function, calls)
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


def test_each_distinct_clip_is_scored_once(full):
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
    models = [(model["metric"], model["languages"], model["source"]) for model in summary["scoring_models"]]
    assert models[:2] == [("ter", ["en"], "en"), ("ter", ["zh"], "zh")]
    assert {metric for metric, *_ in models} == set(METRICS) - {"si_sdr", "leak"}
    assert summary["protocol"]["text_rule"] == "both"
    assert list(summary["systems"]["good"]["languages"]) == ["zh", "en"]
    assert summary["published"] == []
    assert "same encoder" in summary["notes"][0]


def test_the_report_holds_everything_and_no_private_path(full):
    page = (full["out"] / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith(("data:", "#")) for source in sources)
    players = [base64.b64decode(source.partition(",")[2]) for source in sources if source[0] != "#"]
    assert len(players) == 2 * 2 * 3  # systems, mixtures, clips
    assert soundfile.info(io.BytesIO(players[0])).duration == pytest.approx(SECONDS, abs=0.1)
    assert "1 missing and 1 failed" in page and "truncated" in page
    assert not any(str(full["root"]) in path.read_text(encoding="utf-8") for path in full["out"].glob("[!.]*"))


def test_two_systems_are_compared_on_the_pairs_that_both_have(full):
    """They have the same outputs, except for those that one lacks."""
    (difference,) = full["summary"]["differences"]
    assert (difference["system"], difference["baseline"]) == ("good", "gaps")
    assert (difference["overall"]["pairs"], difference["overall"]["left_out"]) == (6, 2)
    nothing = {"mean": 0, "low": 0, "high": 0, "pairs": 6, "better": None}
    assert difference["overall"]["scores"] == dict.fromkeys(COLUMNS, nothing)
    assert "good minus gaps, pair by pair, on the 6 of 8 for which both have an output" in full["result"].stdout


@pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
def test_the_report_reads_on_a_phone(full, corpus, run, tmp_path):
    long_names = [tmp_path / f"{'a_very_long_name_' * 4}{number}" for number in range(4)]
    for folder in long_names:
        write_outputs(folder, corpus)
    run(outputs=long_names)
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 375, "height": 700})
        for folder in (tmp_path / "out", full["out"]):
            page.goto((folder / "report.html").as_uri())
            page.locator("details").evaluate_all("all => all.forEach(one => { one.open = true })")
            assert page.evaluate("document.documentElement.scrollWidth") == 375
        # With two systems, not even a table scrolls.
        assert not any(
            page.locator(".scrolls").evaluate_all("all => all.map(box => box.scrollWidth > box.clientWidth)")
        )
        assert page.locator("#ter").inner_text() == "TER: lower is better"
        assert page.locator("#ter + dd").inner_text().startswith("Token error rate")
        assert page.locator("dd").count() == len(COLUMNS)
        bars = page.locator("figure", has_text="F1: higher").locator(".bar").all()[-3:]  # over both corpora
        widths = np.array([bar.bounding_box()["width"] for bar in bars])
    means = np.array([result["overall"]["scores"]["f1"]["mean"] for result in full["summary"]["systems"].values()])
    np.testing.assert_allclose(widths / widths.max(), means / means.max(), atol=0.02)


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
