"""Write the files in `stored/` with the ps4_hf that is on PYTHONPATH. README.md says how to run it."""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import soundfile
import torch

from ps4_hf import PS4Config, PS4Extractor, audio, load_dataset
from ps4_hf.corpus import Rules, build_corpus
from ps4_hf.evaluation.run import evaluate
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.arguments import TrainingArguments
from ps4_hf.training.loop import Run, train

SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())
TURNS = [  # start, end, speaker and text
    (0.0, 0.4, "john", "I measured"),
    (0.5, 0.9, "ljspeech", "the ferry"),
    (1.0, 1.4, "john", "the kitchen"),
    (1.1, 1.5, "ljspeech", "leaves at"),
]


def write_recording(name, offset):
    samples = np.zeros(round(1.5 * audio.SAMPLE_RATE), np.float32)
    for start, end, speaker, _ in TURNS:
        piece = audio.read(VOICES_FOLDER / speaker / "speech.flac", start=offset + start, end=offset + end)
        samples[round(start * audio.SAMPLE_RATE) :][: len(piece)] += piece / 2
    soundfile.write(f"recordings/{name}.flac", samples, audio.SAMPLE_RATE)
    lines = [("start", "end", "speaker", "text"), *TURNS]
    Path(f"recordings/{name}.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def train_until(step, **arguments):
    """Press Ctrl-C once the checkpoint of that step is saved."""
    save = Run.save

    def save_and_stop(run):
        save(run)
        if run.progress.step == step:
            raise KeyboardInterrupt

    with patch.object(Run, "save", save_and_stop), suppress(KeyboardInterrupt):
        train(TrainingArguments(**arguments))


def write_everything():
    Path("recordings").mkdir()
    write_recording("monday", 0.3)
    write_recording("tuesday", 2.0)
    build_corpus("recordings", "corpus", rules=Rules(**SETTINGS["rules"]), **SETTINGS["corpus"])

    torch.manual_seed(0)
    model = PS4Extractor(PS4Config(**SETTINGS["supervised"]["model_config"]))
    torch.nn.init.normal_(model.separator.fusions[0].gain.weight)  # so that the enrollment matters
    model.save_pretrained("model")

    adapter = {"model_name_or_path": "mini", "lora_rank": 1, "output_dir": "lora"}
    train(TrainingArguments(**SETTINGS["proxy"] | adapter))
    shutil.copytree("lora", "adapter", ignore=shutil.ignore_patterns("checkpoint-*", "curves.png"))
    train(TrainingArguments(**SETTINGS["proxy"] | {"output_dir": "uninterrupted"}))
    train_until(2, **SETTINGS["proxy"])
    shutil.copytree(VOICES_FOLDER, "voices")
    train_until(2, **SETTINGS["supervised"])
    evaluate(**SETTINGS["evaluation"], split="train[:1]")

    Path("expected").mkdir()
    shutil.copyfile("uninterrupted/checkpoint-4/model.safetensors", "expected/proxy-step-4.safetensors")
    rows = load_dataset("corpus", split="all", cache_dir="cache")
    for name in ("model", "adapter", "proxy", "supervised"):
        inputs = rows[0]["mixture"]["array"], rows[0]["enrollment"]["array"]
        np.save(f"expected/{name}.npy", PS4Extractor.from_pretrained(name).separate(*inputs, "float32"))
    listed = [row | {key: Path(row[key]["path"]).name for key in ("mixture", "enrollment")} for row in rows]
    Path("expected/rows.json").write_text(json.dumps(listed, indent=1) + "\n")


if __name__ == "__main__":
    stored = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_everything()
        for path in Path("evaluation").rglob("*"):
            if path.suffix in (".json", ".csv"):
                path.write_bytes(path.read_bytes().replace(os.getcwdb(), b"FOLDER"))
        for name in ("recordings", "corpus", "model", "adapter", "proxy", "supervised", "evaluation", "expected"):
            shutil.copytree(name, stored / name, ignore=shutil.ignore_patterns("samples", ".lock"))
